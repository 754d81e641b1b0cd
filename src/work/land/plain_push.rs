//! Making a plain `git push` fail under a worker, so that everything published is checked first.

use crate::git::GitConfig;

/// The address that replaces a remote's. Git prints it when it finds no repository there.
const CLOSED: &str =
    "/workers do not push: use `tenure push`, or leave an item's result to Tenure/";

/// Git settings under which a plain `git push` to the repository's remotes fails. They match on
/// the address, so a project's own tests can still push between scratch repositories.
pub fn closing_settings(config: &GitConfig) -> Vec<(String, String)> {
    let mut settings = Vec::new();
    let remotes = config.remotes();
    let fetched = |prefix: &String| {
        remotes.iter().flat_map(|remote| &remote.urls).any(|url| url.starts_with(prefix))
    };
    for remote in &remotes {
        for url in remote.urls.iter().chain(&remote.push_urls) {
            settings.push((format!("url.{CLOSED}.pushInsteadOf"), url.clone()));
        }
        // `pushInsteadOf` does not apply to a remote's `pushurl`.
        for url in &remote.push_urls {
            if fetched(url) {
                // An empty value drops the earlier ones from git 2.46 on. Before that, the command
                // that would receive the push fails, which covers ssh and paths.
                let key = |name| format!("remote.{}.{name}", remote.name);
                settings.extend([
                    (key("pushurl"), String::new()),
                    (key("receivepack"), "false".into()),
                ]);
            } else {
                settings.push((format!("url.{CLOSED}.insteadOf"), url.clone()));
            }
        }
    }
    settings
}

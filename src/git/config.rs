//! The git configuration that applies in a repository, read with one process.

use indexmap::IndexMap;

use super::Git;
use crate::base::error::Result;

/// All settings, in git's order.
pub struct GitConfig(Vec<Setting>);

pub(super) struct Setting {
    pub scope: Scope,
    /// Its section and its name are in lower case.
    pub key: String,
    /// Unset for a key that stands alone, which means true.
    pub value: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    /// The user's or the system's files.
    Global,
    Repository,
    /// The environment, or Tenure's own `-c`.
    Command,
}

#[derive(Default)]
pub struct Remote {
    pub name: String,
    pub urls: Vec<String>,
    pub push_urls: Vec<String>,
}

impl Git {
    pub fn config(&self) -> Result<GitConfig> {
        Ok(GitConfig::parse(&self.run(&["config", "--list", "--show-scope", "-z"])?))
    }
}

impl GitConfig {
    pub(super) fn parse(listing: &str) -> GitConfig {
        let (mut fields, mut settings) = (listing.split('\0'), Vec::new());
        while let (Some(scope), Some(entry)) = (fields.next(), fields.next()) {
            let (key, value) = entry
                .split_once('\n')
                .map_or((entry, None), |(key, value)| (key, Some(value.into())));
            let scope = match scope {
                "command" => Scope::Command,
                "local" | "worktree" => Scope::Repository,
                _ => Scope::Global,
            };
            settings.push(Setting { scope, key: key.into(), value });
        }
        GitConfig(settings)
    }

    /// The keys that have a value, each with that.
    pub(super) fn values(&self) -> impl DoubleEndedIterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|it| Some((it.key.as_str(), it.value.as_deref()?)))
    }

    pub(super) fn in_files(&self) -> impl DoubleEndedIterator<Item = &Setting> {
        self.0.iter().filter(|it| it.scope != Scope::Command)
    }

    /// The value that the files give a key, whatever the command line says.
    pub(super) fn saved_value(&self, key: &str) -> Option<&str> {
        self.in_files().rfind(|it| it.key == key)?.value.as_deref()
    }

    pub(super) fn is_true(&self, key: &str) -> bool {
        let means_true = |text: &str| {
            ["true", "yes", "on"].iter().any(|word| text.eq_ignore_ascii_case(word))
                || text.parse::<i64>().is_ok_and(|number| number != 0)
        };
        let setting = self.0.iter().rfind(|it| it.key == key);
        setting.is_some_and(|it| it.value.as_deref().is_none_or(means_true))
    }

    pub fn remotes(&self) -> Vec<Remote> {
        let mut remotes: IndexMap<&str, Remote> = IndexMap::new();
        for (key, url) in self.values() {
            let Some((name, kind @ ("url" | "pushurl"))) =
                key.strip_prefix("remote.").and_then(|key| key.rsplit_once('.'))
            else {
                continue;
            };
            let remote = remotes
                .entry(name)
                .or_insert_with(|| Remote { name: name.into(), ..Remote::default() });
            if kind == "url" { &mut remote.urls } else { &mut remote.push_urls }.push(url.into());
        }
        remotes.into_values().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_switch_reads_as_git_reads_it() {
        let dir = tempfile::tempdir().unwrap();
        for value in ["", "=", "=true", "=Yes", "=ON", "=1", "=-2", "=false", "=no", "=off", "=0"] {
            let git = Git::at(dir.path()).configured(&format!("commit.gpgSign{value}"));
            let by_git = git.run(&["config", "--type=bool", "commit.gpgsign"]).unwrap();
            assert_eq!(
                git.config().unwrap().is_true("commit.gpgsign"),
                by_git == "true",
                "{value}"
            );
        }
    }
}

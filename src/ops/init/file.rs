//! The text of a first `tenure.toml`.

use std::path::PathBuf;

use super::{Commands, Found};
use crate::base::pattern::Pattern;
use crate::base::text::one_line;
use crate::domain::config::WorkConfig;
use crate::presets::Preset;

impl Found {
    /// A setting that was not found appears as a commented-out example, and one that failed in the
    /// rehearsal as a comment with the reason.
    pub fn config(&self) -> String {
        let path = self.backlog.as_ref().map(|path| path.to_string_lossy());
        let Commands { setup, check, caching, .. } = &self.commands;
        let defaults = WorkConfig::default();
        let timeout = crate::base::units::show_duration(defaults.timeout);
        let patterns = |list: &[Pattern]| array(list.iter().map(Pattern::as_str));
        let (copy, secrets) = (&self.local_files.copy, &self.local_files.may_hold_secrets);
        let with_secrets = paths(&[&copy[..], secrets].concat()).filter(|_| !secrets.is_empty());
        let mut lines = vec![
            "# How Tenure works this repository. Every key is optional.".into(),
            "# `tenure doctor` checks this file, and `tenure plan` shows what would start.".into(),
            "\n[backlog]".into(),
            self.guessed("path", path.as_deref(), "todo.md", "YAML, JSON, CSV or a checklist"),
            line("# skip = { kind = [\"ops\"] }", "items that are left for people"),
            "\n[agent]".into(),
            self.guessed(
                "use",
                self.agent.map(Preset::name),
                Preset::ALL[0].name(),
                &Preset::ALL.map(|preset| format!("\"{}\"", preset.name())).join(" or "),
            ),
            line("# command = [\"my-agent\"]", "instead: any that reads a prompt on stdin"),
            line("# pass_env = [\"MY_API_KEY\"]", "no API key is passed unless it is named"),
            "\n[work]".into(),
        ];
        lines.extend(self.setting("copy", paths(copy), "ignored files that each tree gets"));
        lines.extend(with_secrets.map(|list| {
            line(&format!("# copy = {list}"), "only if agents may read the secrets in these")
        }));
        lines.push(self.guessed("setup", setup.as_deref(), "npm ci", "prepares each fresh tree"));
        lines.extend(self.setting("cache", patterns(&caching.cache), "kept between attempts"));
        lines.extend(self.setting(
            "setup_inputs",
            patterns(&caching.setup_inputs),
            "setup runs again when these change",
        ));
        lines.extend([
            self.guessed(
                "check",
                check.as_deref(),
                "make test",
                "a result counts only if this passes",
            ),
            line(&format!("jobs = {}", defaults.jobs), "agents at once"),
            line("land = \"branch\"", "tenure/<id>, for review; or \"merge\", \"pr\""),
            line(&format!("attempts = {}", defaults.attempts), "then an item is parked"),
            line(&format!("timeout = {}", quoted(&timeout)), "for each attempt"),
            line(
                &format!("max_review = {}", defaults.max_review),
                "nothing starts while so many await you",
            ),
        ]);
        lines.push(line("# stack = true", "start items on results that still await you"));
        lines.push("\n[sandbox]".into());
        lines.push(match (self.sandbox, &self.sandbox_obstacle) {
            (true, _) => line("enabled = true", "steps write only to their tree, and read no keys"),
            (false, Some(obstacle)) => line("# enabled = true", &one_line(obstacle, 400)),
            (false, None) => {
                line("# enabled = true", "needs bubblewrap; `tenure doctor` then tries it")
            }
        });
        if let Some(name) = self.reviewer.map(Preset::name) {
            lines.extend([
                format!("\n# {name} is installed too. These lines have it review each result, at the cost of one more run."),
                format!("# [agents.second]\n# use = \"{name}\"\n# [review]\n# agent = \"second\""),
            ]);
        }
        lines.join("\n") + "\n"
    }

    fn guessed(&self, key: &str, value: Option<&str>, example: &str, comment: &str) -> String {
        self.setting(key, value.map(quoted), comment)
            .unwrap_or_else(|| line(&format!("# {key} = {}", quoted(example)), comment))
    }

    fn setting(&self, key: &str, value: Option<String>, comment: &str) -> Option<String> {
        let setting = format!("{key} = {}", value?);
        Some(match self.left_out.get(key) {
            Some(reason) => line(&format!("# {setting}"), &one_line(reason, 200)),
            None => line(&setting, comment),
        })
    }
}

fn line(setting: &str, comment: &str) -> String {
    format!("{setting:<32} # {comment}")
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// `None` for an empty list.
fn array<'a>(texts: impl Iterator<Item = &'a str>) -> Option<String> {
    let texts = Vec::from_iter(texts);
    (!texts.is_empty()).then(|| toml::Value::from(texts).to_string())
}

fn paths(list: &[PathBuf]) -> Option<String> {
    array(list.iter().filter_map(|path| path.to_str()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::config::Config;

    #[test]
    fn with_nothing_found_the_file_holds_the_defaults_and_its_comments_are_valid_settings() {
        let text = Found::default().config();
        assert_eq!(Config::sample(&text), Config::default());
        let (_, settings) = text.split_once("\n\n").unwrap();
        let filled = Config::sample(&settings.replace("\n# ", "\n"));
        assert_eq!(filled.work.check.as_deref(), Some("make test"));
    }

    #[test]
    fn any_path_comes_back_as_it_was_found() {
        let path = PathBuf::from("docs/\"it's\" a\\b\n[work] # é.md");
        let text = Found { backlog: Some(path.clone()), ..Found::default() }.config();
        assert_eq!(Config::sample(&text).backlog.path, [path]);
    }
}

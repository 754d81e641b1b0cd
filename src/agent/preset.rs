//! The agent CLIs that Tenure knows: it gives them the guard, and reads their streams.

use std::path::PathBuf;

use serde_json::Value;

use super::stream::Event;
use super::{claude, codex};
use crate::config::Preset;

/// How long a CLI waits for the hook before it denies. Longer than the preflight allows.
pub(super) const HOOK_SECONDS: u32 = 15;

/// What differs from one launch to the next.
pub struct Setting {
    /// The guard, as a line for a shell.
    pub hook: String,
    /// What the agent has to write to outside its tree.
    pub writable: Vec<PathBuf>,
}

/// Why an extra argument is refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Harm {
    LosesHook,
    LosesStream,
    LeavesTree,
    NoOption,
}

impl Harm {
    pub fn words(self) -> &'static str {
        match self {
            Harm::LosesHook => "would switch the guard off",
            Harm::LosesStream => "would replace the stream that Tenure reads",
            Harm::LeavesTree => "would move the work out of the worker's tree",
            Harm::NoOption => "would be taken for a prompt or a subcommand",
        }
    }
}

impl Preset {
    pub const ALL: [Preset; 2] = [Preset::Claude, Preset::Codex];

    /// Its name in `tenure.toml`, which is its program's too.
    pub fn name(self) -> &'static str {
        match self {
            Preset::Claude => "claude",
            Preset::Codex => "codex",
        }
    }

    pub fn named(name: &str) -> Option<Preset> {
        Preset::ALL.into_iter().find(|preset| preset.name() == name)
    }

    pub(super) fn package(self) -> &'static str {
        match self {
            Preset::Claude => "@anthropic-ai/claude-code",
            Preset::Codex => "@openai/codex",
        }
    }

    /// The variable that says which login the CLI uses.
    pub(super) fn home_variable(self) -> &'static str {
        match self {
            Preset::Claude => "CLAUDE_CONFIG_DIR",
            Preset::Codex => "CODEX_HOME",
        }
    }

    /// What a subscription needs in order to be found and reached. No API key is among them.
    pub(super) fn login_variables(self) -> impl Iterator<Item = &'static str> {
        let own: &[&str] = match self {
            Preset::Claude => {
                &["CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_BASE_URL", "NODE_EXTRA_CA_CERTS"]
            }
            // A login may be kept in the desktop's keyring.
            Preset::Codex => &["DBUS_SESSION_BUS_ADDRESS"],
        };
        [self.home_variable(), "SSL_CERT_FILE", "SSL_CERT_DIR"]
            .into_iter()
            .chain(own.iter().copied())
    }

    /// The first of the operator's arguments that cannot be allowed.
    pub(super) fn harmful(self, extra: &[String]) -> Option<(String, Harm)> {
        let first = extra.first().filter(|word| !word.starts_with('-'));
        if let Some(word) = first.or(extra.iter().find(|word| *word == "--")) {
            return Some((word.clone(), Harm::NoOption));
        }
        match self {
            Preset::Claude => claude::harmful(extra),
            Preset::Codex => codex::harmful(extra),
        }
    }

    pub(super) fn arguments(self, setting: &Setting, extra: &[String]) -> Vec<String> {
        match self {
            Preset::Claude => claude::arguments(setting, extra),
            Preset::Codex => codex::arguments(setting, extra),
        }
    }

    /// What one line of standard output says. `None` if it is no event that is known here.
    pub fn read(self, line: &[u8]) -> Option<Vec<Event>> {
        let event: Value = serde_json::from_slice(line).ok()?;
        match self {
            Preset::Claude => claude::read(&event),
            Preset::Codex => codex::read(&event, &jiff::ZonedDateTime::now()),
        }
    }
}

/// Both CLIs hand a hook to a shell.
pub(super) fn shell_line(words: &[String]) -> String {
    words.iter().map(|word| crate::quote::word(word)).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_argument_that_loses_the_hook_is_refused() {
        use {Harm::*, Preset::*};
        for (preset, extra, harm) in [
            (Claude, "--effort high --bare", Some(LosesHook)),
            (Claude, "--safe-mode", Some(LosesHook)),
            (Claude, "--settings={}", Some(LosesHook)),
            (Claude, "--output-format text", Some(LosesStream)),
            (Claude, "-wname", Some(LeavesTree)),
            (Claude, "mcp list", Some(NoOption)),
            (Claude, "--max-budget-usd 5 --setting-sources user", None),
            (Codex, "--disable hooks", Some(LosesHook)),
            (Codex, "--disable=codex_hooks", Some(LosesHook)),
            (Codex, "-c hooks={}", Some(LosesHook)),
            (Codex, "-chooks.PreToolUse=[]", Some(LosesHook)),
            (Codex, "-c=features={}", Some(LosesHook)),
            (Codex, "--config=features.\"hooks\"=false", Some(LosesHook)),
            (Codex, "--config features.codex_hooks=false", Some(LosesHook)),
            (Codex, "-C/tmp", Some(LeavesTree)),
            (Codex, "--oss -- resume", Some(NoOption)),
            (Codex, "--disable apps -c features.apps=false -c instructions=hooks", None),
        ] {
            let words: Vec<String> = extra.split(' ').map(String::from).collect();
            assert_eq!(preset.harmful(&words).map(|(_, harm)| harm), harm, "{extra}");
        }
    }

    #[test]
    fn a_shell_reads_the_hook_as_the_same_words() {
        let words = ["printf", "[%s]", "it's a $path", "", "a=b", "~"].map(String::from);
        let shell = std::process::Command::new("sh").args(["-c", &shell_line(&words)]).output();
        assert_eq!(shell.unwrap().stdout, b"[it's a $path][][a=b][~]");
    }
}

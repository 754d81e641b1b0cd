//! Whose name goes on commits, and what else git's configuration says about making them.

use super::{Git, GitConfig};

/// The user's identity, with Tenure's name or address for any part that git has not been given.
pub struct Author {
    unset: Vec<(&'static str, &'static str)>,
    /// Whether `commit.gpgsign` is set.
    pub gpg: bool,
    /// The events, such as `pre-commit`, for which git's configuration defines a hook.
    pub hook_events: Vec<String>,
}

impl Author {
    pub fn of(config: &GitConfig) -> Author {
        let value = |key: &str| Some(config.values().rfind(|(name, _)| *name == key)?.1);
        let is_set = |variable: &str| {
            let key = variable.trim_start_matches("GIT_").to_lowercase().replace('_', ".");
            let general = format!("user.{}", key.rsplit('.').next().unwrap_or_default());
            std::env::var_os(variable).is_some_and(|value| !value.is_empty())
                || value(&key).or(value(&general)).is_some_and(|value| !value.is_empty())
        };
        let is_event =
            |(key, _): &(&str, &str)| key.starts_with("hook.") && key.ends_with(".event");
        let mut author = Author {
            gpg: config.is_true("commit.gpgsign"),
            hook_events: config.values().filter(is_event).map(|(_, event)| event.into()).collect(),
            ..Author::fallback()
        };
        author.unset.retain(|(variable, _)| !is_set(variable));
        author
    }

    pub fn fallback() -> Author {
        let (name, email) = ("Tenure", "tenure@localhost");
        let unset = vec![
            ("GIT_AUTHOR_NAME", name),
            ("GIT_AUTHOR_EMAIL", email),
            ("GIT_COMMITTER_NAME", name),
            ("GIT_COMMITTER_EMAIL", email),
        ];
        Author { unset, gpg: false, hook_events: Vec::new() }
    }

    /// The environment variables that supply the missing parts of the identity.
    pub fn fallback_variables(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.unset.iter().copied()
    }

    pub fn applied_to(&self, git: Git) -> Git {
        self.fallback_variables().fold(git, |git, (variable, value)| git.with(variable, value))
    }
}

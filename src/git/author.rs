//! Whose name goes on commits, and what else git's configuration says about making them.

use super::Git;
use crate::base::error::Result;

/// The user's identity, with Tenure's name or address for any part that git has not been given.
pub struct Author {
    unset: Vec<(&'static str, &'static str)>,
    /// Whether `commit.gpgsign` is set.
    pub gpg: bool,
    /// The events, such as `pre-commit`, for which git's configuration defines a hook.
    pub hook_events: Vec<String>,
}

impl Author {
    pub fn of(git: &Git) -> Result<Author> {
        let keys = r"^((user|author|committer)\.(name|email)|commit\.gpgsign|hook\..*\.event)$";
        let found = git
            .ask(&["config", "-z", "--type=bool-or-str", "--get-regexp", keys])?
            .unwrap_or_default();
        let value = |key: &str| {
            found.rsplit('\0').find_map(|entry| entry.strip_prefix(key)?.strip_prefix('\n'))
        };
        let is_set = |variable: &str| {
            let key = variable.trim_start_matches("GIT_").to_lowercase().replace('_', ".");
            let general = format!("user.{}", key.rsplit('.').next().unwrap_or_default());
            std::env::var_os(variable).is_some_and(|value| !value.is_empty())
                || value(&key).or(value(&general)).is_some_and(|value| !value.is_empty())
        };
        let hooks = found.split('\0').filter_map(|it| it.strip_prefix("hook.")?.split_once('\n'));
        let mut author = Author {
            gpg: value("commit.gpgsign") == Some("true"),
            hook_events: hooks.map(|(_, event)| event.to_owned()).collect(),
            ..Author::fallback()
        };
        author.unset.retain(|(variable, _)| !is_set(variable));
        Ok(author)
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

//! The branch that attempts start from and results are meant for, here or on a remote.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::error::Error;

/// What the branch of every item's result begins with.
pub const RESULTS: &str = "tenure/";

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Target {
    pub branch: String,
    pub remote: Option<String>,
}

/// The branch on which an item's result awaits a person.
pub fn result_branch(item: &tenure_lease::ItemId) -> String {
    format!("{RESULTS}{}", item.encoded())
}

pub fn full_name(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

impl Target {
    pub fn missing(&self) -> Error {
        Error::usage(format!("the target branch {self} does not exist, or has no commit yet"))
            .hint("make a first commit on it, or set `target` under [work] in tenure.toml")
    }

    /// The ref here that shows the target, as of the last fetch.
    pub fn local_name(&self) -> String {
        match &self.remote {
            Some(remote) => format!("refs/remotes/{remote}/{}", self.branch),
            None => full_name(&self.branch),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.remote {
            Some(remote) if !remote.contains([':', '/']) => write!(f, "{remote}/{}", self.branch),
            // An address may hold a password.
            Some(_) => write!(f, "{} of the remote", self.branch),
            None => f.write_str(&self.branch),
        }
    }
}

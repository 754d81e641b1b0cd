//! The files that an agent may not read: the same keys and logins that the sandbox hides.

use std::path::{Path, PathBuf};

use super::policy::Policy;
use super::scene::resolve;
use crate::domain::credentials;
use crate::presets::footprint::{self, Footprint};

/// All paths here are resolved.
pub struct Hidden {
    hidden: Vec<PathBuf>,
    readable: Vec<PathBuf>,
}

impl Hidden {
    pub fn of(policy: &Policy) -> Hidden {
        let logins = footprint::all().flat_map(Footprint::logins);
        let listed = policy.hidden.iter().map(|path| path.0.clone());
        let hidden = credentials::places().into_iter().chain(logins).chain(listed);
        let readable = policy.readable.iter().chain(&policy.writable);
        Hidden {
            hidden: hidden.map(|path| resolve(&path, true)).collect(),
            readable: readable.map(|path| resolve(&path.0, true)).collect(),
        }
    }

    /// As in the sandbox, the rule for the longer path wins.
    pub fn covers(&self, path: &Path) -> bool {
        let longest = |rules: &[PathBuf]| {
            rules.iter().filter(|it| path.starts_with(it)).map(|it| it.as_os_str().len()).max()
        };
        longest(&self.hidden) > longest(&self.readable)
    }

    /// One that exists below this directory.
    pub fn below(&self, dir: &Path) -> Option<&Path> {
        let is_below = |it: &&PathBuf| it.starts_with(dir) && it.exists() && self.covers(it);
        self.hidden.iter().find(is_below).map(PathBuf::as_path)
    }
}

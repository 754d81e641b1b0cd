//! Finding the ignored files that agents and builds commonly need, and that a new tree lacks.

use std::path::PathBuf;

use serde::Serialize;

use crate::base::error::Result;
use crate::git::repo::Repo;
use crate::presets::footprint;

/// Local settings, which often hold secrets.
const SETTINGS: [&str; 6] =
    [".env", ".env.local", ".env.test", ".env.test.local", ".env.development.local", ".npmrc"];

/// Relative to the project's directory.
#[derive(Debug, Default, Serialize)]
pub struct LocalFiles {
    /// Instructions for agents.
    pub copy: Vec<PathBuf>,
    /// These are only suggested, because agents can read whatever is copied.
    pub may_hold_secrets: Vec<PathBuf>,
}

impl LocalFiles {
    /// Leaves out the files that `.worktreeinclude` already brings into each tree.
    pub fn find(repo: &Repo) -> Result<LocalFiles> {
        let (dir, include) = (repo.project_dir(), repo.root.join(".worktreeinclude"));
        let git = repo.git().moved_to(&dir);
        let instructions =
            Vec::from_iter(footprint::all().flat_map(|cli| cli.instructions).copied());
        let matching = |rules: &str| {
            let args = [&["ls-files", "-zoi", rules, "--"][..], &instructions, &SETTINGS];
            git.run(&args.concat())
        };
        let ignored = matching("--exclude-standard")?;
        let included = match include.is_file() {
            true => matching(&format!("--exclude-from={}", include.display()))?,
            false => String::new(),
        };
        let lists = |listing: &str, name: &str| listing.split('\0').any(|path| path == name);
        let missing = |names: &[&str]| {
            let names =
                names.iter().filter(|name| lists(&ignored, name) && !lists(&included, name));
            names.map(PathBuf::from).filter(|path| dir.join(path).exists()).collect()
        };
        Ok(LocalFiles { copy: missing(&instructions), may_hold_secrets: missing(&SETTINGS) })
    }
}

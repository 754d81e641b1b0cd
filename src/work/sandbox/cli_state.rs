//! An agent CLI's directories, such as the one with its settings, in the sandbox.
//!
//! The CLI runs hooks and scripts from there, also when the user starts it later. So each run gets a
//! new directory at the usual path, with the user's settings read-only and a copy of the login.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::mounts::{Access, Mounts};
use crate::base::files;
use crate::presets::footprint::{Footprint, StateDir};

const LARGEST_LOGIN: u64 = 1_000_000;

/// `scratch` must not exist yet. `sessions` outlasts the run. A directory that `writable` names is
/// left as it is.
pub fn provide(
    cli: Footprint,
    scratch: &Path,
    sessions: Option<&Path>,
    mounts: &mut Mounts,
) -> io::Result<Vec<Login>> {
    cli.other_logins.iter().for_each(|file| mounts.read(file));
    let mut logins = Vec::new();
    for (number, dir) in cli.state.iter().enumerate() {
        // The CLI would make it too, and there has to be something to mount on.
        std::fs::create_dir_all(&dir.path)?;
        let (users, own) = (dir.path.canonicalize()?, scratch.join(number.to_string()));
        if mounts.is_writable_by_name(&users) {
            continue;
        }
        std::fs::create_dir_all(&own)?;
        mounts.put(&own, &users, Access::Write);
        for entry in users.read_dir()? {
            let entry = entry?;
            if is_setting(dir, &entry.file_name().to_string_lossy()) {
                mounts.put(&entry.path(), &entry.path(), Access::Read);
            }
        }
        if let Some((name, kept)) = dir.sessions.zip(sessions) {
            mounts.put(kept, &users.join(name), Access::Write);
        }
        if let Some(name) = dir.login {
            let mut login = Login { users: users.join(name), own: own.join(name), known: None };
            login.synchronize()?;
            logins.push(login);
        }
    }
    Ok(logins)
}

fn is_setting(dir: &StateDir, name: &str) -> bool {
    let matches = |pattern| glob::Pattern::new(pattern).is_ok_and(|it| it.matches(name));
    dir.settings.split_whitespace().any(matches)
}

/// A login and a run's copy of it. A renewal makes the old token useless, so each follows the other.
/// The file itself cannot be mounted, because CLIs save it by renaming.
pub struct Login {
    users: PathBuf,
    own: PathBuf,
    /// What both last held.
    known: Option<Vec<u8>>,
}

impl Login {
    /// If both have changed, the user's counts. A run can neither log the user in nor out.
    pub fn synchronize(&mut self) -> io::Result<()> {
        let Some(users) = files::unless_missing(self.users.canonicalize())? else { return Ok(()) };
        let theirs = files::read_at_most(&users, LARGEST_LOGIN)?;
        if self.known.as_ref() != Some(&theirs) {
            if is_whole(&theirs) {
                replace(&self.own, &theirs)?;
                self.known = Some(theirs);
            }
        } else if let Ok(own) = files::read_plain(&self.own, LARGEST_LOGIN)
            && own != theirs
            && is_whole(&own)
        {
            replace(&users, &own)?;
            self.known = Some(own);
        }
        Ok(())
    }
}

/// `false` for a file that is being written.
fn is_whole(login: &[u8]) -> bool {
    serde_json::from_slice::<serde_json::Map<_, _>>(login).is_ok_and(|fields| !fields.is_empty())
}

/// Only the owner can read the new file.
fn replace(file: &Path, content: &[u8]) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
    draft.write_all(content)?;
    draft.persist(file).map(drop).map_err(|refused| refused.error)
}

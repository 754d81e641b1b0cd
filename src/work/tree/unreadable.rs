//! Files and directories in a tree that git cannot read.
//!
//! `git add` only warns of a directory that it cannot open, and leaves out what is in it.

use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use super::Tree;
use crate::base::error::{Error, Result};

impl Tree {
    /// Gives the owner permission to read everything. Fails if something that git does not ignore
    /// still cannot be read, such as another user's directory.
    pub(super) fn make_readable(&self) -> Result<()> {
        let (mut pending, mut unreadable) = (vec![self.root.clone()], Vec::new());
        while let Some(path) = pending.pop() {
            match open_up(&path) {
                Ok(inside) => pending.extend(inside),
                Err(cause) => unreadable.push((path, cause)),
            }
        }
        for (path, cause) in unreadable {
            if !self.ignores(&path)? {
                let message =
                    format!("{} cannot be read, so it cannot be saved: {cause}", path.display());
                return Err(Error::failed(message).caused_by(cause));
            }
        }
        Ok(())
    }

    fn ignores(&self, path: &Path) -> Result<bool> {
        let call = self.git.call(&["check-ignore", "--no-index", "-z", "--stdin"]);
        let call = call.input(path.as_os_str().as_bytes());
        let output = call.output()?;
        match output.status.code() {
            Some(code @ (0 | 1)) => Ok(code == 0),
            _ => Err(call.failure(&output)),
        }
    }
}

/// Returns what is in it, if it is a directory. Links are not followed.
fn open_up(path: &Path) -> io::Result<Vec<PathBuf>> {
    let file = path.symlink_metadata()?;
    let (needed, bits) = match file.file_type() {
        kind if kind.is_dir() => (Access::READ_OK | Access::EXEC_OK, 0o500),
        kind if kind.is_file() => (Access::READ_OK, 0o400),
        _ => return Ok(Vec::new()),
    };
    if access(path, needed).is_err() {
        fs::set_permissions(path, fs::Permissions::from_mode(file.permissions().mode() | bits))?;
    }
    match file.is_dir() {
        true => path.read_dir()?.map(|entry| Ok(entry?.path())).collect(),
        false => Ok(Vec::new()),
    }
}

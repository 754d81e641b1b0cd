//! The files of the locks that `tenure lock` knows by name.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// In the state directory.
pub const DIRECTORY: &str = "locks";
pub const EXTENSION: &str = "lock";
const LONGEST_NAME: usize = 200;

pub fn check_name(name: &OsStr) -> Result<(), String> {
    match name.len() {
        1..=LONGEST_NAME if !name.as_encoded_bytes().contains(&b'/') => Ok(()),
        0..=LONGEST_NAME => Err("a lock needs a name, or a path with a `/` in it".into()),
        long => Err(format!("a name has at most {LONGEST_NAME} bytes, and this has {long}")),
    }
}

pub fn file(directory: &Path, name: &OsStr) -> PathBuf {
    directory.join([name, OsStr::new(EXTENSION)].join(OsStr::new(".")))
}

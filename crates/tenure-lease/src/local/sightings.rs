//! When a script's ref was first seen. The ref holds no time, so a small file does.
//!
//! A note that cannot be read or written makes its ref look new, which frees nothing.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::objects::Hash;
use crate::Version;
use crate::id::hex;

const DIR: &str = "tenure/seen-1";

pub fn first_seen(common_dir: &Path, version: &Version) -> Timestamp {
    let (file, now) = (file(common_dir, version), Timestamp::now());
    let noted = fs::read_to_string(&file).ok().and_then(|text| text.parse::<Timestamp>().ok());
    // A script that releases and claims again at the same HEAD makes the same version. The time
    // of the ref's own file, where there is one, tells the two claims apart.
    let written = fs::metadata(common_dir.join(&version.key)).and_then(|file| file.modified());
    let written = written.ok().and_then(|time| Timestamp::try_from(time).ok());
    match noted {
        Some(noted) if written.is_none_or(|written| written <= noted) => noted,
        _ => {
            let _ = fs::create_dir_all(common_dir.join(DIR));
            let _ = fs::write(&file, now.to_string());
            now
        }
    }
}

pub fn keep_only<'a>(common_dir: &Path, versions: impl Iterator<Item = &'a Version>) {
    let kept: HashSet<PathBuf> = versions.map(|version| file(common_dir, version)).collect();
    for note in fs::read_dir(common_dir.join(DIR)).into_iter().flatten().flatten() {
        if !kept.contains(&note.path()) {
            let _ = fs::remove_file(note.path());
        }
    }
}

fn file(common_dir: &Path, version: &Version) -> PathBuf {
    let name = format!("{} {}", version.key, version.value.as_deref().unwrap_or_default());
    common_dir.join(DIR).join(hex(&Hash::Sha256.digest(name.as_bytes())))
}

//! When a script's ref was first seen. The ref holds no time, so the time is kept in a small file.
//!
//! If that file cannot be read or written, the ref looks new, so no lease is freed too early.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::objects::Hash;
use crate::Version;
use crate::id::hex;

const DIR: &str = "tenure/seen-2";

pub fn first_seen(common_dir: &Path, version: &Version) -> Timestamp {
    let (file, now) = (file(common_dir, &version.key), Timestamp::now());
    let value = version.value.as_deref().unwrap_or_default();
    let noted = fs::read_to_string(&file)
        .ok()
        .and_then(|text| text.strip_prefix(value)?.trim().parse::<Timestamp>().ok());
    // A script that releases and claims again at the same HEAD makes the same version. The time
    // of the ref's own file, where there is one, tells the two claims apart.
    match noted {
        Some(noted) if written_at(common_dir, version).is_none_or(|at| at <= noted) => noted,
        _ => {
            let _ = fs::create_dir_all(common_dir.join(DIR));
            let _ = fs::write(&file, format!("{value} {now}\n"));
            now
        }
    }
}

/// A ref that is packed, or is in a reftable, has no time of its own.
pub fn written_at(common_dir: &Path, version: &Version) -> Option<Timestamp> {
    fs::metadata(common_dir.join(&version.key)).ok()?.modified().ok()?.try_into().ok()
}

pub fn keep_only<'a>(common_dir: &Path, versions: impl Iterator<Item = &'a Version>) {
    let kept: HashSet<PathBuf> = versions.map(|version| file(common_dir, &version.key)).collect();
    for note in fs::read_dir(common_dir.join(DIR)).into_iter().flatten().flatten() {
        if !kept.contains(&note.path()) {
            let _ = fs::remove_file(note.path());
        }
    }
}

/// Forgets when the refs with these names were first seen.
pub fn forget(common_dir: &Path, names: impl Iterator<Item = String>) {
    if common_dir.join(DIR).exists() {
        for name in names {
            let _ = fs::remove_file(file(common_dir, &name));
        }
    }
}

fn file(common_dir: &Path, name: &str) -> PathBuf {
    common_dir.join(DIR).join(hex(&Hash::Sha256.digest(name.as_bytes())))
}

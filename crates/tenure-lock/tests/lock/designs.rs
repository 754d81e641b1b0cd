//! The lock, and the flawed designs that the same scenarios have to catch.

use std::any::Any;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::process::{Pid, test_kill_process};
use serde::{Deserialize, Serialize};
use tenure_lock::{Lock, Owner, Verdict};

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Design {
    Tenure,
    /// A file that is removed once it is a minute old.
    StealByAge,
    /// A file that is removed once `kill(pid, 0)` fails.
    TrustSignalZero,
    /// A file that is removed if its owner is dead and its bytes and inode are still the same.
    JudgeThenUnlink,
    /// `flock`, with the file removed on release.
    ReleaseByPath,
}

pub type Claim = Box<dyn Any>;

impl Design {
    pub fn take(self, path: &Path) -> Option<Claim> {
        match self {
            Design::Tenure => Some(Box::new(Lock::new(path).try_acquire().unwrap().ok()?)),
            Design::StealByAge => create_or_steal(path, |_| {
                let written = fs::metadata(path).and_then(|file| file.modified());
                written.is_ok_and(|written| written.elapsed().unwrap_or_default().as_secs() > 60)
            }),
            Design::TrustSignalZero => create_or_steal(path, |owner| {
                test_kill_process(Pid::from_raw(owner.pid() as i32).unwrap()).is_err()
            }),
            Design::JudgeThenUnlink => {
                create_or_steal(path, |owner| owner.verdict() == Verdict::Dead)
            }
            Design::ReleaseByPath => {
                let file = File::create(path).unwrap();
                file.try_lock().ok()?;
                Some(Box::new(file))
            }
        }
    }

    pub fn release(self, path: &Path, claim: Claim) {
        drop(claim);
        if !matches!(self, Design::Tenure) {
            let _ = fs::remove_file(path);
        }
    }
}

fn create_or_steal(path: &Path, stale: impl Fn(&Owner) -> bool) -> Option<Claim> {
    let look = || Some((fs::read(path).ok()?, fs::metadata(path).ok()?.ino()));
    if let Some(seen) = look()
        && stale(&serde_json::from_slice(&seen.0).unwrap())
        && look() == Some(seen)
    {
        let _ = fs::remove_file(path);
    }
    // The file is linked into place complete, so that each design has only the flaw in its name.
    let draft = path.with_extension(std::process::id().to_string());
    fs::write(&draft, serde_json::to_vec(&Owner::current().unwrap()).unwrap()).unwrap();
    fs::hard_link(draft, path).ok()?;
    Some(Box::new(()))
}

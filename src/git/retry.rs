//! Trying a command again when another git was in its way.
//!
//! Git fails at once if another git holds the index's lock, or is halfway through adding or removing
//! a worktree. A lock of Tenure's would not keep out the user's or an agent's git, so the command is
//! tried again. Whether to do so depends on the exit code and on the files in the git directory, and
//! never on git's message, which can hold any path or name.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use super::{Call, repo, text};
use crate::base::error::Result;

/// In milliseconds, before each new try while the other git is still in the way.
const PAUSES: [u64; 5] = [5, 20, 80, 320, 1000];
/// New tries, with no pause, when the other git may have finished just after the failure.
const IMMEDIATE_TRIES: usize = 2;
/// Git can wait for the locks on refs by itself.
const REF_LOCK_TIMEOUTS: [&str; 3] =
    ["core.filesRefLockTimeout=1500", "core.packedRefsTimeout=1500", "reftable.lockTimeout=1500"];
/// Older gits do not wait for a reftable's lock, and no git waits for the others.
const LOCK_FILES: [&str; 4] =
    ["index.lock", "config.lock", "shallow.lock", "reftable/tables.list.lock"];
/// A lock or a half-made worktree that is older than this will not go away within the pauses.
const SHORT_LIVED: Duration = Duration::from_secs(60);
/// Git takes its locks first. If it gives up later than this, it waited for a server or a person.
const EARLY_FAILURE: Duration = Duration::from_secs(5);
/// The exit code of git's `die`.
const FATAL: i32 = 128;

/// What the git directory shows of other gits, just after a failure.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Contention {
    None,
    /// Files came or went during the command. The command itself may have been the cause.
    Possible,
    /// A lock file or a half-made worktree is there now.
    Present,
}

impl Call<'_> {
    /// Like [`Call::run`], but waits up to about 1.5 seconds for another git that is in the way.
    pub fn run_retrying(&self) -> Result<String> {
        self.retry(std::thread::sleep)
    }

    fn retry(&self, mut pause: impl FnMut(Duration)) -> Result<String> {
        let git = REF_LOCK_TIMEOUTS.iter().fold(self.git.clone(), |git, it| git.configured(it));
        let call = Call { git: &git, ..*self };
        let (mut pauses, mut unexplained) = (PAUSES.into_iter(), Vec::new());
        loop {
            let started = Instant::now();
            let output = call.output()?;
            if output.status.success() {
                return Ok(text(&output.stdout));
            }
            let error = call.failure(&output);
            match call.contention(output.status.code(), started) {
                Contention::Present => match pauses.next() {
                    Some(millis) => pause(Duration::from_millis(millis)),
                    None => return Err(error),
                },
                Contention::Possible if unexplained.len() < IMMEDIATE_TRIES => {
                    unexplained.push(error);
                }
                // A later try may have failed only because of what the first one left behind.
                Contention::Possible | Contention::None => {
                    return Err(unexplained.into_iter().next().unwrap_or(error));
                }
            }
        }
    }

    fn contention(&self, code: Option<i32>, started: Instant) -> Contention {
        let dir = self.git.dir.canonicalize().unwrap_or_default();
        let Some((_, own)) = repo::tree_of(&dir) else { return Contention::None };
        let common = repo::common_dir(&own);
        match (self.verb(), code) {
            // It takes no lock, and half of a patch must not be applied twice.
            ("apply", _) if !self.args.contains(&"--index") => Contention::None,
            // A fetch ends by walking from every worktree's HEAD, and exits 1 if one is broken.
            ("fetch", Some(1)) => worktrees(&common, started),
            // It always makes a lock of its own, and a new try would ask the signer again.
            ("commit", Some(FATAL)) => match locks(&[&own, &common], started) {
                Contention::Present => Contention::Present,
                Contention::Possible | Contention::None => Contention::None,
            },

            (_, Some(FATAL)) if started.elapsed() < EARLY_FAILURE => {
                locks(&[&own, &common], started).max(worktrees(&common, started))
            }
            _ => Contention::None,
        }
    }
}

fn locks(git_dirs: &[&Path], started: Instant) -> Contention {
    let files = git_dirs.iter().flat_map(|dir| LOCK_FILES.map(|name| dir.join(name)));
    let contention = |file: PathBuf| match file.parent() {
        _ if changed_within(&file, SHORT_LIVED) => Contention::Present,
        Some(dir) if changed_within(dir, started.elapsed()) => Contention::Possible,
        _ => Contention::None,
    };
    files.map(contention).max().unwrap_or(Contention::None)
}

fn worktrees(common: &Path, started: Instant) -> Contention {
    let dir = common.join("worktrees");
    let entries = dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let entries = Vec::from_iter(entries.filter(|entry| changed_within(entry, SHORT_LIVED)));
    if entries.iter().any(|entry| is_half_made(entry)) {
        Contention::Present
    } else if entries.iter().chain([&dir]).any(|it| changed_within(it, started.elapsed())) {
        Contention::Possible
    } else {
        Contention::None
    }
}

/// `git worktree add` writes these files one by one. Older gits first fill `HEAD` with zeros.
fn is_half_made(entry: &Path) -> bool {
    let is_written = |name: &&str| {
        let content = std::fs::read(entry.join(name)).unwrap_or_default();
        content.trim_ascii().iter().any(|byte| *byte != b'0')
    };
    !["gitdir", "commondir", "HEAD"].iter().all(is_written)
}

fn changed_within(path: &Path, span: Duration) -> bool {
    let Ok(modified) = path.metadata().and_then(|file| file.modified()) else { return false };
    // File times lag by a tick of the kernel's clock, and some file systems keep whole seconds.
    let is_coarse =
        modified.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|it| it.subsec_nanos() == 0);
    let lag = Duration::from_millis(if is_coarse { 2000 } else { 20 });
    modified.elapsed().unwrap_or_default() <= span + lag
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::git::{Author, Git};

    fn repository() -> (tempfile::TempDir, Git) {
        let dir = tempfile::tempdir().unwrap();
        let git = Git::at(dir.path()).with("GIT_CONFIG_GLOBAL", "/dev/null");
        let git = Author::fallback().applied_to(git);
        git.run(&["init", "-q"]).unwrap();
        git.run(&["commit", "-q", "--allow-empty", "-m", "First"]).unwrap();
        fs::write(dir.path().join("file"), "").unwrap();
        (dir, git)
    }

    #[test]
    fn a_command_that_simply_fails_does_not_wait() {
        let (dir, git) = repository();
        fs::write(dir.path().join(".git/index.lock"), "").unwrap();
        let patch = b"--- a/Cargo.lock\n+++ b/Cargo.lock\n@@ -1 +1 @@\n-a\n+b\n";
        let check = git.call(&["apply", "--check", "--index"]).input(patch);
        assert!(check.retry(|_| panic!("it waited")).unwrap_err().message.contains("Cargo.lock"));
        fs::remove_file(dir.path().join(".git/index.lock")).unwrap();
        for args in [["add", "Cargo.lock"], ["restore", "worktrees/x"], ["fetch", "./a.lock"]] {
            let error = git.call(&args).retry(|_| panic!("{args:?} waited")).unwrap_err();
            assert!(error.message.contains(args[1]), "{error}");
        }
    }

    #[test]
    fn the_lock_on_the_index_is_waited_for_but_not_for_ever() {
        let (dir, git) = repository();
        let (lock, add) = (dir.path().join(".git/index.lock"), git.call(&["add", "file"]));
        fs::write(&lock, "").unwrap();
        let mut pauses = 0;
        assert!(add.retry(|_| pauses += 1).unwrap_err().message.contains("index.lock"));
        assert_eq!(pauses, PAUSES.len());
        add.retry(|_| fs::remove_file(&lock).unwrap()).unwrap();
    }

    #[test]
    fn a_lock_that_goes_just_after_the_failure_is_no_error() {
        let (dir, git) = repository();
        fs::write(dir.path().join(".git/index.lock"), "").unwrap();
        let git =
            git.configured("alias.late=!git add file; code=$?; rm -f .git/index.lock; exit $code");
        git.call(&["late"]).retry(|_| panic!("it waited")).unwrap();
    }

    #[test]
    fn a_half_made_worktree_is_waited_for() {
        let ((dir, git), (origin, other)) = (repository(), repository());
        other.run(&["commit", "-q", "--allow-empty", "-m", "Second"]).unwrap();
        git.run(&["worktree", "add", "-q", "--detach", "tree"]).unwrap();
        let fetch = ["fetch", "-q", origin.path().to_str().unwrap(), "HEAD"];
        for (name, half, args) in
            [("commondir", "", &["worktree", "list"][..]), ("HEAD", &"0".repeat(40), &fetch)]
        {
            let file = dir.path().join(".git/worktrees/tree").join(name);
            let whole = fs::read(&file).unwrap();
            fs::write(&file, half).unwrap();
            git.call(args).retry(|_| fs::write(&file, &whole).unwrap()).unwrap();
            // Whether a broken `HEAD` fails a fetch depends on git's version.
            assert!(name == "HEAD" || fs::read(&file).unwrap() == whole, "it did not wait");
        }
    }
}

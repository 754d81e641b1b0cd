//! Compare-and-swap through `git update-ref`, and finding out what a failure meant.
//!
//! Git exits 128 alike for a lost race, a busy lock, a leftover lock and a broken ref. So after a
//! failure the refs are read, and only a ref that is not as expected makes a swap lost.

use std::path::Path;
use std::process::Output;
use std::time::{Duration, Instant, SystemTime};

use super::Local;
use super::objects::{self, Commit};
use super::read::Refs;
use super::refusal::{Cause, Refusal};
use crate::{Change, Error, RefUpdate, Swap, Version};

/// A transaction holds a lock on each of its refs until all are synced, and others wait for that.
pub const LARGEST_BATCH: usize = 250;

/// From this many on, commits are kept as one pack: one file to sync. It is git's own threshold.
const SMALLEST_PACK: usize = 100;

/// A lock file this old was left by a killed git. Tenure reports such a file, and never removes it.
const LEFTOVER_AFTER: Duration = Duration::from_secs(10);

/// When to stop, even though other writers are making progress.
const LONGEST_WAIT: Duration = Duration::from_secs(120);

/// How often to try after a failure with no known cause. `git gc` can remove a directory that a
/// write just made.
const TRIES: usize = 3;

/// One ref's part in a transaction. `None` is absence.
pub struct Step {
    pub name: String,
    pub old: Option<String>,
    pub new: Option<String>,
    pub is_lease: bool,
}

/// The steps that win or lose together.
pub struct Write {
    pub steps: Vec<Step>,
    commits: Vec<Commit>,
    pub won: Swap,
}

/// A write, and its outcome once that is known.
enum Progress {
    Pending(Write),
    Settled(Result<Swap, Error>),
}

impl Local {
    /// One outcome for each change. `refs` go with every change, so give them with only one.
    pub(super) fn write(&self, changes: &[Change], refs: &[RefUpdate]) -> Vec<Result<Swap, Error>> {
        let start = |change| match self.plan(change, refs) {
            Ok(write) => Progress::Pending(write),
            Err(error) => Progress::Settled(Err(error)),
        };
        let mut batch: Vec<Progress> = changes.iter().map(start).collect();
        let ended = self.transact(&mut batch);
        let outcome = |progress| match progress {
            Progress::Pending(write) => ended.clone().map(|()| write.won),
            Progress::Settled(outcome) => outcome,
        };
        batch.into_iter().map(outcome).collect()
    }

    pub(crate) fn plan(&self, change: &Change, refs: &[RefUpdate]) -> Result<Write, Error> {
        let commit = change.new.as_ref().map(|new| Commit::of(new, self.hash()?)).transpose()?;
        let (name, new) = (change.item.ref_name(), commit.as_ref().map(|commit| commit.id.clone()));
        let won = Swap::Won(new.clone().map(|id| Version { key: name.clone(), value: Some(id) }));
        let lease = |name, old, new| Step { name, old, new, is_lease: true };
        let mut steps = match change.old.clone() {
            None => vec![lease(name, None, new)],
            Some(Version { key, value: None }) => return Err(self.broken_error(&key)),
            Some(Version { key, value }) if key == name => vec![lease(name, value, new)],
            Some(Version { key, value })
                if crate::ItemId::of_ref(&key).as_ref() == Some(&change.item) =>
            {
                let own = new.is_some().then(|| lease(name, None, new));
                own.into_iter().chain([lease(key, value, None)]).collect()
            }
            Some(Version { key, .. }) => {
                return Err(Error::invalid(format!("a version of {key} cannot replace {name}")));
            }
        };
        let mut commits = Vec::from_iter(commit);
        for other in &change.others {
            let write = self.plan(other, &[])?;
            steps.extend(write.steps);
            commits.extend(write.commits);
        }
        for RefUpdate { name, old, new } in refs.iter().cloned() {
            // To git, an empty old value means "whatever is there".
            let is_id = |id: &String| {
                matches!(id.len(), 40 | 64) && id.bytes().all(|byte| byte.is_ascii_hexdigit())
            };
            if !name.starts_with("refs/")
                || name.contains('\0')
                || !old.iter().chain([&new]).all(is_id)
            {
                return Err(Error::invalid(format!(
                    "cannot move {name}: that takes a full ref name and full object ids"
                )));
            }
            steps.push(Step { name, old, new: Some(new), is_lease: false });
        }
        Ok(Write { steps, commits, won })
    }

    pub(crate) fn store_commits<'a>(
        &self,
        writes: impl Iterator<Item = &'a Write>,
    ) -> Result<(), Error> {
        let commits: Vec<&Commit> = writes.flat_map(|write| &write.commits).collect();
        let args = match commits.len() {
            0 => return Ok(()),
            1..SMALLEST_PACK => ["unpack-objects", "-q"],
            _ => ["index-pack", "--stdin"],
        };
        let (pack, mut tries) = (objects::pack(&commits, self.hash()?), 0);
        loop {
            let output = self.git.start(&args)?.finish(&pack)?;
            tries += 1;
            if output.status.success() {
                return Ok(());
            } else if tries == TRIES {
                return Err(self.git.failure("write", &output));
            }
        }
    }

    /// Gives each write that cannot win its outcome. The returned result applies to all the other
    /// writes.
    fn transact(&self, batch: &mut [Progress]) -> Result<(), Error> {
        let (started, mut unexplained, mut watch) = (Instant::now(), 0, LockWatch::default());
        let mut stored = false;
        loop {
            let before = pending(batch).count();
            if before == 0 {
                return Ok(());
            }
            // Start-up is most of git's cost, so this git starts while the commits are being
            // stored.
            let update = self.git.start(&["update-ref", "-z", "--stdin"])?;
            if !std::mem::replace(&mut stored, true)
                && let Err(error) = self.store_commits(pending(batch))
            {
                return update.finish(b"").and(Err(error));
            }
            let output = update.finish(&script(batch))?;
            if output.status.success() {
                return Ok(());
            }
            let names: Vec<&str> =
                pending(batch).flat_map(|write| &write.steps).map(|step| &*step.name).collect();
            let now = self.exactly(&names)?;
            settle(batch, |write| self.outcome_from_refs(write, &now, &output));
            if pending(batch).count() < before {
                continue;
            }

            // Every ref is as expected, so the obstacle is something else.
            let refusal = Refusal::parse(&output.stderr);
            let mut if_leftover = |lock: &Path| watch.is_leftover(lock).then(|| leftover(lock));
            let error = match &refusal.cause {
                Cause::LockFile(lock) => if_leftover(lock),
                Cause::ReftableLock => {
                    if_leftover(&self.common_dir()?.join("reftable/tables.list.lock"))
                }
                // The other writer has since released, or it changed another ref of the reftable.
                Cause::Overtaken => None,
                cause @ (Cause::NameConflict(_) | Cause::Unknown) => {
                    unexplained += 1;
                    (unexplained % TRIES == 0)
                        .then(|| with_blocker(self.git.failure("write", &output), cause))
                }
            };
            if let Some(error) = error {
                // An error about one item fails only that item, and not the batch.
                let named = |step: &Step| refusal.name.as_ref() == Some(&step.name);
                settle(batch, |write| write.steps.iter().any(named).then(|| Err(error.clone())));
                if pending(batch).count() == before {
                    return Err(error);
                }
            } else if started.elapsed() > LONGEST_WAIT {
                return Err(self.git.failure("write", &output));
            }
        }
    }

    /// What the refs say about a write whose transaction failed. `None` is "try again".
    fn outcome_from_refs(
        &self,
        write: &Write,
        now: &Refs,
        output: &Output,
    ) -> Option<Result<Swap, Error>> {
        if let Some(step) = write.steps.iter().find(|step| now.get(&step.name) == Some(&None)) {
            return Some(Err(self.broken_error(&step.name)));
        }
        let is = |step: &Step, id: &Option<String>| now.get(&step.name).unwrap_or(&None) == id;
        if write.steps.iter().all(|step| is(step, &step.old)) {
            return None;
        }
        // Our commit is unique, so finding it proves that we wrote it. Absence proves nothing.
        let ours = |step: &Step| step.is_lease && step.new.is_some() && is(step, &step.new);
        let wrote = write.steps.iter().any(ours);
        if wrote && write.steps.iter().all(|step| is(step, &step.new)) {
            return Some(Ok(write.won.clone()));
        }
        let refused =
            output.status.code().is_some() && !Refusal::parse(&output.stderr).while_committing;
        Some(if refused && !wrote {
            Ok(Swap::Lost)
        } else {
            Err(self.git.failure("finish writing", output))
        })
    }

    fn broken_error(&self, name: &str) -> Error {
        Error::unreadable(format!("cannot change {name}: {}", self.broken(name)))
            .with_hint(crate::store::BROKEN_REF_HINT)
    }
}

fn pending(batch: &[Progress]) -> impl Iterator<Item = &Write> {
    batch.iter().filter_map(|progress| match progress {
        Progress::Pending(write) => Some(write),
        Progress::Settled(_) => None,
    })
}

fn settle(batch: &mut [Progress], outcome: impl Fn(&Write) -> Option<Result<Swap, Error>>) {
    for progress in batch {
        if let Progress::Pending(write) = progress
            && let Some(outcome) = outcome(write)
        {
            *progress = Progress::Settled(outcome);
        }
    }
}

/// Git applies nothing unless it reads the final `commit`, so a writer that is killed halfway
/// through sending this changes nothing.
fn script(batch: &[Progress]) -> Vec<u8> {
    let mut steps: Vec<&Step> = pending(batch).flat_map(|write| &write.steps).collect();
    // Git locks in the order given. One order for everybody, so that no two wait for each other.
    steps.sort_by_key(|step| &step.name);
    let mut script = String::from("start\0");
    for Step { name, old, new, is_lease } in steps {
        if *is_lease {
            script += "option no-deref\0";
        }
        script += &match (old, new) {
            (None, Some(new)) => format!("create {name}\0{new}\0"),
            (Some(old), Some(new)) => format!("update {name}\0{new}\0{old}\0"),
            (Some(old), None) => format!("delete {name}\0{old}\0"),
            (None, None) => format!("verify {name}\0\0"),
        };
    }
    (script + "prepare\0commit\0").into_bytes()
}

/// Distinguishes a lock file that many gits take in turn from one that was left behind.
#[derive(Default)]
struct LockWatch {
    /// The modification time last seen, and since when.
    seen: Option<(SystemTime, Instant)>,
}

impl LockWatch {
    fn is_leftover(&mut self, lock: &Path) -> bool {
        let Ok(modified) = lock.symlink_metadata().and_then(|file| file.modified()) else {
            return false;
        };
        match self.seen {
            // The file must be seen twice, because after the machine has slept a live git's lock is
            // old too.
            Some((same, since)) if same == modified => {
                // Gits before 2.47 do not wait for a reftable's lock themselves.
                std::thread::sleep(Duration::from_millis(20));
                modified.elapsed().unwrap_or_default().max(since.elapsed()) > LEFTOVER_AFTER
            }
            _ => {
                self.seen = Some((modified, Instant::now()));
                false
            }
        }
    }
}

/// Adds a hint if a script's ref is in the way. No ref can be another's directory, and a script
/// does not encode its names to avoid that.
fn with_blocker(error: Error, cause: &Cause) -> Error {
    let Cause::NameConflict(name) = cause else { return error };
    match crate::ItemId::of_ref(name) {
        Some(item) => error.with_hint(format!(
            "a script's lease on {item} is in the way; wait for its release, or \
             have `tenure lease reclaim` free it once it is abandoned"
        )),
        None => error,
    }
}

fn leftover(lock: &Path) -> Error {
    Error::store(format!("cannot write leases: git's lock file {} is in the way", lock.display()))
        .with_hint("a git that was killed leaves it behind; if no git is running there, remove it")
}

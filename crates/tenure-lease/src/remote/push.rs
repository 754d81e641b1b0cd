//! Compare-and-swap through `git push --force-with-lease`, and finding out what a failure meant.
//!
//! The exit code is never trusted, because a server can die after it committed. The outcome comes
//! from the porcelain's line for each ref or, failing that, from reading the refs. A retry sends
//! the same unique commit, so it recognises its own earlier success, and at most one try can apply.

use std::time::Duration;

use super::porcelain::{self, Porcelain, PushResult};
use super::{Remote, link};
use crate::deadline::{DEFAULT_LIMIT, TimeLimit};
use crate::error::Detail;
use crate::id::REF_PREFIX;
use crate::local::{Refs, Step, Write};
use crate::{Change, Error, Holder, Record, RefUpdate, State, Swap};

/// How many refs go on one command line.
pub const LARGEST_BATCH: usize = 250;

const FENCE_LIMIT: Duration = Duration::from_secs(600);

/// How often to try a remote that fails or does not answer.
const TRIES: usize = 4;

/// How often to try a remote that is only busy. The pauses between them add up to about seven
/// seconds.
const TRIES_WHEN_BUSY: usize = 9;

/// Git dies with this line before it sends anything. It has no porcelain for that.
const NOT_ATOMIC: &str = "fatal: the receiving end does not support --atomic push";

/// What a push said about a write.
enum Answer {
    Applied,
    /// Git saw a ref that was not as expected, and sent nothing for it.
    Stale,
    /// The server did not apply the write. Some servers report a lost race in the same words as a
    /// hook's rejection.
    Refused {
        error: Error,
        contended: bool,
    },
    /// Git sent nothing, because the server takes no atomic push.
    NotAtomic(Error),
    /// It may have been applied, or may be yet.
    Unknown(Error),
}

struct Pending {
    /// Its place in the batch.
    index: usize,
    change: Change,
    write: Write,
    /// The outcome of an earlier try is unknown.
    maybe_applied: bool,
    failures: usize,
    most_failures: usize,
}

enum Next {
    Settled(Result<Swap, Error>),
    /// Try again. The error is the outcome if there is no time for that.
    Again(Error),
    /// Make this change instead.
    Instead(Box<Change>, Error),
}

impl Remote {
    /// One outcome for each change. `refs` go with every change, so give them with only one.
    pub(super) fn write(&self, changes: &[Change], refs: &[RefUpdate]) -> Vec<Result<Swap, Error>> {
        let mut time_limit =
            self.deadline.start(if refs.is_empty() { DEFAULT_LIMIT } else { FENCE_LIMIT });
        let mut outcomes = vec![Ok(Swap::Lost); changes.len()];
        let mut pending = Vec::new();
        for (index, change) in changes.iter().cloned().enumerate() {
            match self.here.plan(&change, refs) {
                Ok(write) => pending.push(Pending {
                    index,
                    change,
                    write,
                    maybe_applied: false,
                    failures: 0,
                    most_failures: TRIES,
                }),
                Err(error) => outcomes[index] = Err(error),
            }
        }
        // `--atomic` covers a whole push, so a write of several refs goes alone.
        let (single, several): (Vec<_>, Vec<_>) =
            pending.into_iter().partition(|it| it.write.steps.len() == 1);
        for mut batch in several.into_iter().map(|it| vec![it]).chain([single]) {
            while !batch.is_empty() {
                batch = self.round(batch, refs, &time_limit, &mut outcomes);
                if !batch.is_empty() && !time_limit.pause() {
                    break;
                }
            }
        }
        outcomes
    }

    /// Pushes once, notes how each write stands, and returns those that need another try.
    fn round(
        &self,
        batch: Vec<Pending>,
        refs: &[RefUpdate],
        time_limit: &TimeLimit,
        outcomes: &mut [Result<Swap, Error>],
    ) -> Vec<Pending> {
        if let Err(error) = self.here.store_commits(batch.iter().map(|it| &it.write)) {
            batch.iter().for_each(|it| outcomes[it.index] = Err(error.clone()));
            return Vec::new();
        }
        // Some time is kept for finding out what became of a push that hangs.
        let answers = self.push(&batch, time_limit.left().mul_f64(0.75));
        let leases = format!("{REF_PREFIX}*");
        let names: Vec<&str> = refs.iter().map(|it| &*it.name).chain([&*leases]).collect();
        let (mut now, mut again) = (None, Vec::new());
        for (mut it, answer) in batch.into_iter().zip(answers) {
            let next = match answer {
                Answer::Applied => Next::Settled(Ok(it.write.won.clone())),
                Answer::Stale if !it.maybe_applied => Next::Settled(Ok(Swap::Lost)),
                Answer::NotAtomic(error) if !it.maybe_applied => {
                    Next::Settled(Err(error.with_detail(Detail::NoAtomicPush)))
                }
                answer => {
                    let now = now.get_or_insert_with(|| self.refs(&names, time_limit));
                    it.next_from_refs(answer, now.as_ref().ok(), &self.link.shown)
                }
            };
            let index = it.index;
            outcomes[index] = match next {
                Next::Settled(outcome) => outcome,
                Next::Again(error) => {
                    again.extend((it.failures < it.most_failures).then_some(it));
                    Err(error)
                }
                Next::Instead(change, error) => {
                    let write = self
                        .here
                        .plan(&change, refs)
                        .ok()
                        .filter(|_| it.failures < it.most_failures);
                    again.extend(write.map(|write| Pending { change: *change, write, ..it }));
                    Err(error)
                }
            };
        }
        again
    }

    fn push(&self, batch: &[Pending], longest: Duration) -> Vec<Answer> {
        let steps = || batch.iter().flat_map(|it| &it.write.steps);
        let or_none = |id: &Option<String>| id.clone().unwrap_or_default();
        let mut words: Vec<String> = steps()
            .map(|it| format!("--force-with-lease={}:{}", it.name, or_none(&it.old)))
            .collect();
        words.push(if words.len() > batch.len() { "--atomic" } else { "--no-atomic" }.into());
        words.push(link::NAME.into());
        words.extend(steps().map(|it| format!("{}:{}", or_none(&it.new), it.name)));
        // Records are too small and too different for delta compression to pay off.
        let lean = ["-c", "pack.window=0", "-c", "push.negotiate=false"];
        let mut args = if steps().all(|step| step.is_lease) { lean.to_vec() } else { Vec::new() };
        args.extend(["push", "--porcelain", "--no-verify", "--no-follow-tags", "--no-signed"]);
        args.push("--recurse-submodules=no");
        args.extend(words.iter().map(String::as_str));

        let output = match self.link.run(&self.here, &args, longest) {
            Ok(output) => output,
            Err(error) => return batch.iter().map(|_| Answer::Unknown(error.clone())).collect(),
        };
        if String::from_utf8_lossy(&output.stderr).lines().any(|line| line == NOT_ATOMIC) {
            let error = Error::store(format!("{} takes no atomic pushes", self.link.shown))
                .with_hint("set `receive.advertiseAtomic` there, if the server allows that");
            return batch.iter().map(|_| Answer::NotAtomic(error.clone())).collect();
        }
        let (porcelain, said) = (String::from_utf8_lossy(&output.stdout), link::said(&output));
        let porcelain = Porcelain::parse(&porcelain);
        batch.iter().map(|it| self.answer(&it.write, &porcelain, &said)).collect()
    }

    fn answer(&self, write: &Write, porcelain: &Porcelain<'_>, said: &str) -> Answer {
        let (name, reason) = match porcelain.result_of(write.steps.iter().map(|step| &*step.name)) {
            PushResult::Applied => return Answer::Applied,
            PushResult::Stale => return Answer::Stale,
            PushResult::Unclear => return Answer::Unknown(self.link.unreachable(said)),
            PushResult::Rejected { name, reason } => (name, reason),
        };
        let said = if said.starts_with("git ended") { String::new() } else { format!(": {said}") };
        let contended = porcelain::means_contention(reason);
        let hint = match contended {
            true => {
                "if this lasts, look there for a `.lock` file that a killed git left behind".into()
            }
            false => {
                format!("let this user push to {name} there: see its hooks and protection rules")
            }
        };
        let message = format!("{} refused to update {name} {reason}{said}", self.link.shown);
        Answer::Refused { error: Error::store(message).with_hint(hint), contended }
    }
}

impl Pending {
    /// What the refs, if they could be read, say about a write that was not plainly applied.
    fn next_from_refs(&mut self, answer: Answer, now: Option<&Refs>, remote: &str) -> Next {
        let item = &self.change.item;
        let unsure = || {
            Error::store(format!("cannot tell whether {remote} applied the last write for {item}"))
                .with_hint("`tenure lease list` shows how it stands")
        };
        let (error, rejected) = match answer {
            Answer::Refused { error, contended } => {
                self.most_failures = if contended { TRIES_WHEN_BUSY } else { self.most_failures };
                (error, !contended)
            }
            Answer::Unknown(error) => {
                self.maybe_applied = true;
                (error, false)
            }
            Answer::NotAtomic(error) => (error, false),
            Answer::Applied | Answer::Stale => (unsure(), false),
        };
        self.failures += 1;
        let Some(now) = now else { return Next::Again(error) };
        let steps = &self.write.steps;
        let is = |step: &Step, id: &Option<String>| now.get(&step.name).unwrap_or(&None) == id;
        let (is_old, is_new) = (|it: &Step| is(it, &it.old), |it: &Step| is(it, &it.new));
        // Our commit is unique, so finding it proves that we wrote it. If a lease is gone after a
        // deletion with an unknown outcome, the deletion counts as ours.
        let wrote =
            |it: &Step| it.is_lease && is_new(it) && (it.new.is_some() || self.maybe_applied);
        if steps.iter().any(wrote) {
            return match (&self.write.won, &self.change.new) {
                (won, _) if steps.iter().all(is_new) => Next::Settled(Ok(won.clone())),
                // The server died halfway through an atomic push. The rest needs a fence again.
                (Swap::Won(Some(version)), Some(record))
                    if self.change.others.is_empty()
                        && steps.iter().all(|it| is_old(it) || is_new(it)) =>
                {
                    Next::Instead(Box::new(Change::put(Some(version), record.clone())), error)
                }
                _ => Next::Settled(Err(unsure())),
            };
        }
        if !steps.iter().all(|it| is_old(it) || (!it.is_lease && is_new(it))) {
            // A single lease that was written and then replaced is lost either way. But a branch
            // that may have moved must not be reported as unchanged.
            let unknown = self.maybe_applied && steps.len() > 1;
            return Next::Settled(if unknown { Err(unsure()) } else { Ok(Swap::Lost) });
        }
        match (rejected, &self.change.new) {
            (false, _) => Next::Again(error),
            (true, Some(_)) => Next::Settled(Err(error)),
            (true, None) if !self.change.others.is_empty() => Next::Settled(Err(error)),
            // Some servers forbid deleting refs. A released record frees the item just as well.
            (true, None) => {
                let mut record = Record::new(item.clone(), "", Holder::Detached, Duration::ZERO);
                record.state = State::Released;
                Next::Instead(Box::new(Change::put(self.change.old.as_ref(), record)), error)
            }
        }
    }
}

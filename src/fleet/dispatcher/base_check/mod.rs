//! Decides about `check_base`: no agent starts while setup or check fails on the unchanged target.
//!
//! ```text
//! unknown ──▶ passed ──a person moves the target, or a worker finds it failing──▶ checked again
//!    └──────▶ failed ──at once, then after a back-off──▶ checked again
//! ```

use std::time::{Duration, Instant};

use crate::agent::Withheld;
use crate::base::error::Error;
use crate::domain::base_check::{BaseKey, BaseResult};
use crate::domain::config::WorkConfig;
use crate::domain::lifecycle::RetryPolicy;
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::target::Target;
use crate::domain::worker::WorkerId;
use crate::git::Oid;

/// How many base checks in a row may end without a verdict, as when their worker is killed.
const TRIES: u32 = 5;
/// How many of the last lines of a failed check's output the error shows.
const LINES_SHOWN: usize = 10;
const SHORTEST_BACKOFF: Duration = Duration::from_millis(250);
/// While results wait, the cause is most likely a service that will be back.
const LONGEST_BACKOFF_IN_OUTAGE: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct BaseCheck {
    key: Option<BaseKey>,
    state: State,
    /// The dispatcher's own check, and the commit that it is of.
    running: Option<(WorkerId, Oid)>,
    /// The worker whose verdict was last taken in.
    heard: Option<WorkerId>,
    undecided: u32,
    has_passed: bool,
}

#[derive(Default)]
enum State {
    #[default]
    Unknown,
    /// Holds the last tip that was accepted, which is `None` right after the check. Work then starts
    /// on any tip, because a target that moves faster than the check runs would block it for ever.
    Passed(Option<Oid>),
    Failed(Failure),
}

struct Failure {
    commit: Oid,
    worker: WorkerId,
    outcome: Outcome,
    /// How many checks in a row have failed. One alone may be chance.
    times: u32,
    since: Instant,
    retry: Instant,
    /// The base had passed, and then failed under a result, which is kept.
    is_outage: bool,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Start,
    /// The check is running, or has failed and is not due again.
    Wait,
    StartCheck,
}

impl BaseCheck {
    pub fn applies(work: &WorkConfig) -> bool {
        work.check_base && (work.setup.is_some() || work.check.is_some())
    }

    /// Forgets all that is known if that was for other commands or variables, and takes in the
    /// project's latest result. Of one that is older than this dispatcher, only a recent pass counts.
    pub fn update(
        &mut self,
        key: Option<BaseKey>,
        latest: Option<BaseResult>,
        is_recent_pass: impl FnOnce(&BaseResult) -> bool,
        now: Instant,
    ) {
        let is_first_look = key != self.key;
        if is_first_look {
            *self = BaseCheck { key, ..BaseCheck::default() };
        }
        let is_own =
            |it: &BaseResult| self.running.as_ref().is_some_and(|(id, _)| *id == it.worker);
        let Some(latest) = latest.filter(|it| Some(it.key) == key && !is_own(it)) else { return };
        if self.heard.replace(latest.worker) == Some(latest.worker)
            || (is_first_look && !is_recent_pass(&latest))
        {
            return;
        }
        let BaseResult { commit, worker, failure, .. } = latest;
        match (&mut self.state, failure) {
            (State::Failed(known), Some(_)) => known.is_outage = self.has_passed,
            (State::Unknown | State::Passed(_), Some(outcome)) => {
                let (times, since, retry, is_outage) = (1, now, now, self.has_passed);
                self.state = State::Failed(Failure {
                    commit,
                    worker,
                    outcome,
                    times,
                    since,
                    retry,
                    is_outage,
                });
            }
            (State::Failed(known), None) if known.commit != commit => {}
            (State::Unknown | State::Failed(_), None) => self.pass(Some(commit)),
            (State::Passed(_), None) => {}
        }
    }

    fn pass(&mut self, tip: Option<Oid>) {
        (self.state, self.has_passed) = (State::Passed(tip), true);
    }

    /// Whether the check passed on another tip than this one.
    pub fn passed_on_another_tip(&self, tip: &Oid) -> bool {
        matches!(&self.state, State::Passed(Some(at)) if at != tip)
    }

    /// `launches` is `false` for a worker that only lands a result. `landed_by_tenure` says that the
    /// tip has Tenure's trailer, and so was checked before it landed. It matters only if
    /// [`BaseCheck::passed_on_another_tip`] holds.
    pub fn verdict(
        &mut self,
        launches: bool,
        tip: &Oid,
        landed_by_tenure: bool,
        now: Instant,
    ) -> Verdict {
        match &self.state {
            _ if self.key.is_none() => Verdict::Start,
            State::Unknown | State::Passed(_) if !launches => Verdict::Start,
            _ if self.running.is_some() => Verdict::Wait,
            State::Passed(_) if landed_by_tenure || !self.passed_on_another_tip(tip) => {
                self.pass(Some(tip.clone()));
                Verdict::Start
            }
            State::Failed(failure) if failure.commit == *tip && now < failure.retry => {
                Verdict::Wait
            }
            State::Unknown | State::Passed(_) | State::Failed(_) => Verdict::StartCheck,
        }
    }

    pub fn started(&mut self, id: WorkerId, tip: Oid) {
        self.running = Some((id, tip));
    }

    /// Ignores any worker but the one that runs the check.
    pub fn ended(
        &mut self,
        worker: WorkerId,
        outcome: &Outcome,
        policy: RetryPolicy,
        now: Instant,
    ) {
        let Some((_, commit)) = self.running.take_if(|(id, _)| *id == worker) else { return };
        let undecided = [Ending::Killed, Ending::Revoked, Ending::Lapsed, Ending::Interrupted]
            .contains(&outcome.ending);
        self.undecided = if undecided { self.undecided + 1 } else { 0 };
        if undecided && self.undecided < TRIES {
            return;
        }
        if matches!(outcome.ending, Ending::Finished | Ending::CheckFailed) {
            self.heard = Some(worker);
        }
        if outcome.ending == Ending::Finished {
            return self.pass(None);
        }
        let (before, since, is_outage) =
            self.failure().map_or((0, now, false), |it| (it.times, it.since, it.is_outage));
        // Only a check that ran to its end gets a second try at once.
        let times = (before + 1).max(if outcome.ending == Ending::CheckFailed { 1 } else { 2 });
        let backoff = match policy.backoff_after(times - 1).max(SHORTEST_BACKOFF) {
            _ if times == 1 => Duration::ZERO,
            backoff if is_outage => backoff.min(LONGEST_BACKOFF_IN_OUTAGE),
            backoff => backoff,
        };
        let (outcome, retry) = (outcome.clone(), now + backoff);
        self.state =
            State::Failed(Failure { commit, worker, outcome, times, since, retry, is_outage });
    }

    fn failure(&self) -> Option<&Failure> {
        if let State::Failed(failure) = &self.state { Some(failure) } else { None }
    }

    /// Whether the base has failed twice in a row, and has not passed since.
    pub fn keeps_failing(&self) -> bool {
        self.failure().is_some_and(|failure| failure.times > 1)
    }

    /// What a person has to hear, if the base [keeps failing](BaseCheck::keeps_failing).
    pub fn problem(&self, target: &Target, pass_env: &[String]) -> Option<Error> {
        let it = self.failure().filter(|_| self.keeps_failing())?;
        Some(failure(target, it, pass_env))
    }

    /// The time until a failed check is tried again.
    pub fn next_try(&self, now: Instant) -> Option<Duration> {
        self.failure()?.retry.checked_duration_since(now).filter(|left| !left.is_zero())
    }

    /// Ends the back-off.
    pub fn retry_now(&mut self, now: Instant) {
        if let State::Failed(failure) = &mut self.state {
            failure.retry = now;
        }
    }

    /// Whether a `run` should wait for the base to pass again. It waits for at most `longest`.
    pub fn is_worth_waiting_for(&self, longest: Duration, now: Instant) -> bool {
        self.failure().is_some_and(|it| it.is_outage && now.duration_since(it.since) < longest)
    }
}

fn failure(target: &Target, failure: &Failure, pass_env: &[String]) -> Error {
    let Failure { worker: id, outcome, is_outage, .. } = failure;
    if outcome.ending != Ending::CheckFailed {
        let message =
            format!("nothing starts, because the check of {target} came to no verdict ({outcome})");
        return Error::failed(message).hint(format!("see `tenure logs {id}`, and start again"));
    }
    let earlier = outcome.output.lines().count().saturating_sub(LINES_SHOWN);
    let output: String =
        outcome.output.lines().skip(earlier).map(|line| format!("\n  | {line}")).collect();
    let cause = &outcome.cause;
    let error =
        Error::failed(format!("nothing starts, because {target} itself fails: {cause}{output}"));
    if *is_outage {
        return error.hint(format!(
            "it passed earlier, so look for something that it needs and that is down. `tenure logs \
             {id}` has the whole output. Results are kept, and the work goes on when it passes again"
        ));
    }
    let withheld = Withheld::find(pass_env, &outcome.output);
    let withheld = withheld.map(|it| format!(". Also, {}", it.advice())).unwrap_or_default();
    error.hint(format!(
        "`tenure logs {id}` has the whole output. Fix {target}, or change [work] in tenure.toml: add a \
         `setup` command, `copy` an ignored file that the check needs, or, if agents are meant to make it \
         pass, set `check_base = false`{withheld}"
    ))
}

#[cfg(test)]
mod tests;

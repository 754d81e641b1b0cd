//! What the rounds have done, so that a test can tell that it has tried what it claims to.

use std::collections::BTreeMap;
use std::fmt;

use super::faults::Fault;

/// A way through the product that is worth knowing to have been taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::EnumIter)]
pub enum Path {
    AdmissionRefused,
    ReviewLimitReached,
    ClaimLost,
    ReservationLapsed,
    JobRefused,
    Recovered,
    /// Another host settled a lease whose TTL was over.
    TakenOver,
    Displaced,
    ResultResumed,
    UncommittedWorkRestored,
    FoundInTarget,
    FoundOnBranch,
    Stacked,
    StackRebuilt,
    CheckFailed,
    BaseFails,
    ChangedTestsHeld,
    Packed,
    SentBack,
    Answered,
    Published,
    PullRequestOpened,
    CheckedOnAnother,
    Superseded,
    Conflict,
    ConflictResolved,
    BatchFailed,
    BatchLanded,
    LandedWithoutTransaction,
    LandedUnattended,
    AcceptedAndLanded,
    MergedByPerson,
    Revised,
    Rejected,
    Retried,
}

#[derive(Debug, Default, PartialEq)]
pub struct Tally {
    pub rounds: u64,
    pub steps: u64,
    /// Workers that began the state machine, with an agent or with a saved result.
    pub attempts: u64,
    pub agent_runs: u64,
    pub faults: BTreeMap<Fault, u64>,
    pub paths: BTreeMap<Path, u64>,
}

impl Tally {
    pub fn reach(&mut self, path: Path) {
        *self.paths.entry(path).or_default() += 1;
    }

    pub fn add(&mut self, other: Tally) {
        self.rounds += other.rounds;
        self.steps += other.steps;
        self.attempts += other.attempts;
        self.agent_runs += other.agent_runs;
        other
            .faults
            .into_iter()
            .for_each(|(it, times)| *self.faults.entry(it).or_default() += times);
        other.paths.into_iter().for_each(|(it, times)| *self.paths.entry(it).or_default() += times);
    }

    pub fn all_faults(&self) -> u64 {
        self.faults.values().sum()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Tally { rounds, steps, attempts, agent_runs, .. }, faults) = (self, self.all_faults());
        write!(
            f,
            "{rounds} rounds, {steps} steps, {attempts} attempts, {agent_runs} agent runs, {faults} faults"
        )
    }
}

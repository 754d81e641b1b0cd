//! Setup and check on the target as it is: before any agent is paid, and before one is blamed.

use jiff::Timestamp;

use super::own_row::OwnRow;
use super::setup::Steps;
use super::supervisor::Supervisor;
use crate::admit::job::Job;
use crate::base::sys::Moment;
use crate::domain::base_check::{BaseKey, BaseResult};
use crate::domain::outcome::{Ending, Outcome};
use crate::git::Oid;
use crate::store::ledger::Ledger;

pub fn run(job: &Job, commit: &Oid, own_row: &mut OwnRow, supervisor: &mut Supervisor) -> Outcome {
    let mut steps = Steps { row: &own_row.row, work: &job.config.work, supervisor, lease: None };
    let checked = steps.check_base(&own_row.ledger, job.base_key, commit);
    checked.err().unwrap_or_else(|| Ending::Finished.because(format!("{} passes", commit.short())))
}

impl Steps<'_> {
    /// Asks whether the base passes, now that a result's check has failed on top of it. The workers of
    /// a project take turns, so that those who wait can all use the next one's answer.
    pub fn check_base_after_failure(
        &mut self,
        ledger: &Ledger,
        key: BaseKey,
        base: &Oid,
    ) -> Result<(), Outcome> {
        let (repo, failed, at) = (&self.row.repo, Moment::now(), Timestamp::now());
        let turns = ledger.home().lock_on("base", &repo.project_dir())?;
        let _turn =
            self.supervisor.wait_for(&turns, self.work.timeout, self.lease.as_deref_mut())?;
        let Some(known) = ledger.base_result(repo)?.filter(|it| it.answers(key, base, &failed, at))
        else {
            let note =
                format_args!("checking {}, to see whether the result is the cause", base.short());
            self.supervisor.log.note(note);
            // The check must not be able to tell this from the dispatcher's base check.
            let own = self.supervisor.environment.clone();
            self.supervisor.set_item("", "");
            let checked = self.check_base(ledger, key, base);
            self.supervisor.environment = own;
            return checked;
        };
        let verdict = if known.failure.is_some() { "fails too" } else { "passes" };
        let (base, worker) = (base.short(), known.worker);
        self.supervisor.log.note(format_args!("{base} {verdict}, as {worker} has just found"));
        known.failure.map_or(Ok(()), Err)
    }

    /// Checks a commit of the target, and records the verdict if there is one.
    fn check_base(&mut self, ledger: &Ledger, key: BaseKey, commit: &Oid) -> Result<(), Outcome> {
        let began = Moment::now();
        let checked = self.check(&self.row.repo.git(), commit);
        let failure = checked.clone().err();
        if failure.as_ref().is_none_or(|it| it.ending == Ending::CheckFailed) {
            let (commit, worker, ended_at) = (commit.clone(), self.row.id, Timestamp::now());
            let result = BaseResult { key, commit, worker, began, ended_at, failure };
            ledger.set_base_result(&self.row.repo, &result)?;
        }
        checked
    }
}

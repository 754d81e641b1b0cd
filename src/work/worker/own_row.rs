//! A worker's own row in the ledger.

use tenure_lock::Owner;

use crate::admit::daemon::Reply;
use crate::admit::job::Job;
use crate::agent::Agent;
use crate::base::error::{Context, Result};
use crate::base::home::Home;
use crate::base::sys::Moment;
use crate::domain::activity::Activity;
use crate::domain::agent_run::AgentRun;
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::purpose::Purpose;
use crate::domain::refusal::Refusal;
use crate::domain::worker::{Transition, Worker, WorkerId, WorkerState};
use crate::store::ledger::{Ledger, Locked};

pub struct OwnRow {
    pub ledger: Ledger,
    /// As last written by this process.
    pub row: Worker,
}

impl OwnRow {
    /// Turns the reservation into a running worker. Revoking it, and other copies of the same job,
    /// compete in transactions, so exactly one wins. A loser gets its reply, and starts nothing.
    pub fn redeem(job: &Job) -> Result<Result<OwnRow, Reply>> {
        let ledger = Ledger::open(&job.home)?;
        let me = Owner::current().cannot("identify this process")?;
        let id = job.worker;
        let row = ledger.lock(|locked| {
            let Some(row) = locked.worker(id)?.filter(|row| row.mark == job.mark) else {
                return Ok(Err(Reply::Failed(format!("the ledger has no reservation {id}"))));
            };
            if row.process.is_some() {
                return Ok(Err(Reply::Accepted));
            }
            if let Some(pause) = locked.pause()? {
                let refusal = Refusal::paused(&pause);
                locked.revoke(id, Ending::Revoked.because(&refusal.message))?;
                return Ok(Err(Reply::Refused(refusal)));
            }
            if let Some(outcome) = row.lapsed(&Moment::now()) {
                locked.revoke(id, outcome)?;
            }
            let redeemed = locked.advance(id, Transition::Redeem, |row| row.process = Some(me))?;
            redeemed.map_or_else(|| too_late(locked, id).map(Err), |row| Ok(Ok(row)))
        })?;
        Ok(row.map(|row| OwnRow { ledger, row }))
    }

    /// Takes over the row of a worker that died. If several processes try, exactly one gets it.
    pub fn take_over(home: &Home, id: WorkerId) -> Result<Option<OwnRow>> {
        let ledger = Ledger::open(home)?;
        let me = Owner::current().cannot("identify this process")?;
        let row = ledger.lock(|locked| match locked.worker(id)?.filter(Worker::is_orphaned) {
            Some(_) => locked.advance(id, Transition::Drain, |row| row.process = Some(me)),
            None => Ok(None),
        })?;
        Ok(row.map(|row| OwnRow { ledger, row }))
    }

    pub fn update(&mut self, change: impl FnOnce(&mut Worker)) -> Result<()> {
        self.row = self.ledger.lock(|locked| locked.amend(self.row.id, change))?;
        Ok(())
    }

    /// Says what the worker does, for the views.
    pub fn show(&mut self, activity: Option<Activity>) -> Result<()> {
        if self.row.activity == activity {
            Ok(())
        } else {
            self.update(|row| row.activity = activity)
        }
    }

    /// Records that an agent is about to start.
    pub fn start_run(&mut self, purpose: Purpose, agent: &Agent) -> Result<AgentRun> {
        let id = self.row.id;
        let run;
        (run, self.row) = self.ledger.lock(|locked| {
            let run = locked.start_run(id, purpose, &agent.name)?;
            Ok((
                run,
                locked.amend(id, |row| {
                    (row.scripts, row.preset) = (agent.files(), agent.preset.or(row.preset))
                })?,
            ))
        })?;
        Ok(run)
    }

    /// The agent is over, or is being ended.
    pub fn drain(&mut self, exit_code: Option<u8>) -> Result<()> {
        if (self.row.state, self.row.exit_code) == (WorkerState::Draining, exit_code) {
            return Ok(());
        }
        let step = |locked: &Locked<'_>| {
            if self.row.still_holds() != Default::default() {
                locked.make_room();
            }
            locked.advance(self.row.id, Transition::Drain, |row| row.exit_code = exit_code)
        };
        if let Some(row) = self.ledger.lock(step)? {
            self.row = row;
        }
        Ok(())
    }

    /// Why it was asked to end, if it was.
    pub fn stop_request(&self) -> Option<Outcome> {
        let row = self.ledger.known(self.row.id);
        row.inspect_err(|error| log::warn!("{} may miss a stop: {error}", self.row.id)).ok()?.stop
    }

    pub fn end(self, outcome: Outcome) -> Result<()> {
        let end = |locked: &Locked<'_>| {
            locked.advance(self.row.id, Transition::End, |row| row.outcome = Some(outcome.clone()))
        };
        let (ended, home) = (self.ledger.lock(end)?, self.ledger.home());
        let Some(ended) = ended.filter(|_| self.ledger.check().is_err() && Ledger::exists(home))
        else {
            return Ok(());
        };
        // A new ledger has inherited the row as it was then, and would take this worker for killed.
        Ledger::open(home)?.lock(|locked| {
            if locked.worker(ended.id)?.is_some_and(|row| row.mark == ended.mark) {
                locked.advance(ended.id, Transition::End, |row| *row = ended)?;
            }
            Ok(())
        })
    }
}

fn too_late(locked: &Locked<'_>, id: WorkerId) -> Result<Reply> {
    let cause = locked.known(id)?.outcome.map(|outcome| outcome.cause).unwrap_or_default();
    Ok(Reply::Failed(format!("reservation {id} was revoked: {cause}")))
}

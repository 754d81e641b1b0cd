//! The rows of agent runs. A worker's own row repeats their total usage, for the budget's sums.

use jiff::Timestamp;

use super::locked::json;
use super::{Ledger, Locked};
use crate::base::error::Result;
use crate::base::usage::Usage;
use crate::domain::agent_run::AgentRun;
use crate::domain::purpose::Purpose;
use crate::domain::worker::{Worker, WorkerId};

impl Ledger {
    /// The worker's agent runs, oldest first.
    pub fn runs_of(&self, worker: &Worker) -> Result<Vec<AgentRun>> {
        if worker.is_from_release_1() {
            return Ok(Vec::from_iter(AgentRun::of_release_1(worker)));
        }
        // A worker that was killed could not record the end of its run.
        let ended = |run: AgentRun| AgentRun { ended_at: run.ended_at.or(worker.ended_at), ..run };
        Ok(self.stored_runs(worker.id)?.into_iter().map(ended).collect())
    }

    /// The mean of the last workers that used anything.
    pub fn typical_run(&self) -> Result<Usage> {
        const UNTIL_KNOWN: Usage = Usage::new(1.0, 500_000);
        let query = "SELECT avg(usd), avg(tokens) FROM (SELECT usd, tokens FROM workers \
                     WHERE tokens > 0 AND NOT live ORDER BY id DESC LIMIT 20)";
        self.checked(self.db.query_row(query, [], |row| {
            let mean = row.get::<_, Option<f64>>(0)?.zip(row.get::<_, Option<f64>>(1)?);
            Ok(mean.map_or(UNTIL_KNOWN, |(usd, tokens)| Usage::new(usd, tokens as u64)))
        }))
    }

    fn stored_runs(&self, worker: WorkerId) -> Result<Vec<AgentRun>> {
        self.records("SELECT record FROM agent_runs WHERE worker = ? ORDER BY number", [worker.0])
    }
}

impl Locked<'_> {
    /// Records a run that is about to start. From here on it counts as paid for.
    pub fn start_run(&self, worker: WorkerId, purpose: Purpose, agent: &str) -> Result<AgentRun> {
        let run = AgentRun {
            worker,
            number: self.stored_runs(worker)?.last().map_or(1, |last| last.number + 1),
            purpose,
            agent: agent.to_owned(),
            session: None,
            usage: None,
            usage_before: None,
            exit_code: None,
            started_at: Timestamp::now(),
            ended_at: None,
        };
        self.save_run(&run).map(|_| run)
    }

    /// Returns the worker's row with its new totals.
    pub fn save_run(&self, run: &AgentRun) -> Result<Worker> {
        let save = "REPLACE INTO agent_runs VALUES (?, ?, ?)";
        self.checked(self.db.execute(save, (run.worker.0, run.number, json(run)?)))?;
        self.update_totals(run.worker)
    }

    /// For a run whose program could not be started, so that it does not count.
    pub fn cancel_run(&self, run: &AgentRun) -> Result<Worker> {
        let delete = "DELETE FROM agent_runs WHERE worker = ? AND number = ?";
        self.checked(self.db.execute(delete, (run.worker.0, run.number)))?;
        self.update_totals(run.worker)
    }

    fn update_totals(&self, worker: WorkerId) -> Result<Worker> {
        let runs = self.stored_runs(worker)?;
        self.amend(worker, |row| {
            row.usage = runs.iter().filter_map(|run| run.usage).reduce(|sum, usage| sum + usage);
            row.progress.usage = row.usage;
            row.progress.other_runs =
                runs.iter().filter(|run| run.purpose != Purpose::Author).count() as u32;
            row.progress.launched = runs.iter().any(|run| run.purpose == Purpose::Author);
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::home::Home;

    #[test]
    fn each_run_has_its_row_and_the_budget_counts_them_all() {
        let dir = tempfile::tempdir().unwrap();
        let ledger = Ledger::open(&Home::at(dir.path().to_owned())).unwrap();
        let write = |locked: &Locked<'_>| {
            let id = locked.reserve(Worker::sample)?.id;
            for (purpose, usd) in [(Purpose::Author, 2.0), (Purpose::Reviewer, 0.5)] {
                let run = locked.start_run(id, purpose, "agent")?;
                locked.save_run(&AgentRun { usage: Some(Usage::new(usd, 10)), ..run })?;
            }
            locked.cancel_run(&locked.start_run(id, Purpose::Author, "missing")?)
        };
        let row = ledger.lock(write).unwrap();
        let runs = ledger.runs_of(&row).unwrap();
        let runs = Vec::from_iter(runs.iter().map(|run| (run.number, run.purpose)));
        assert_eq!(runs, [(1, Purpose::Author), (2, Purpose::Reviewer)]);
        let spent = ledger.spent_since(Timestamp::MIN).unwrap();
        assert_eq!((spent.runs, spent.usage), (2, Usage::new(2.5, 20)));
        assert!(row.progress.launched);
    }
}

//! The modelled agent, and the collecting of what it leaves.

use super::{Performed, Worker};
use crate::domain::attempt::{Event, LeaseChange};
use crate::domain::outcome::{Ending, Outcome, Saved};
use crate::domain::worker::Transition;
use crate::model::simulation::faults::Fault;
use crate::model::simulation::git::{Change, CommitId, Quality, SHARED_FILES, id, oid};
use crate::model::simulation::host::Tree;
use crate::model::simulation::progress::Phase;
use crate::model::simulation::tally::Path;
use crate::model::simulation::{SECOND, Simulation};

impl Simulation {
    pub(super) fn run_agent(&mut self, it: &mut Worker, start: CommitId) -> Performed {
        let is_over = self.has_waited(it, 70 * SECOND)?;
        if !self.progress(it).launched {
            self.launch(it, start);
        }
        if !is_over {
            return Ok(None);
        }
        let (host, worker) = (it.job.host, it.job.worker);
        self.hosts[host].advance(worker, Transition::Drain);
        if let Some(handed_back) = self.progress(it).handed_back.clone() {
            return Err(handed_back);
        }
        if self.phase != Phase::Finishing && self.dice.one_in(12) {
            return Err(self
                .dice
                .pick(&[Ending::AgentFailed, Ending::TimedOut])
                .because("by itself"));
        }
        if let Some(tree) = self.hosts[host].trees.get_mut(&worker) {
            tree.is_finished = true;
            self.accounts[it.item()].has_sound_result |= self.own_lease(&it.job).is_ok();
        }
        Ok(Some(Event::Packs(Vec::new())))
    }

    fn launch(&mut self, it: &Worker, start: CommitId) {
        self.check_launch(it.item(), &it.lease);
        self.tally.agent_runs += 1;
        self.progress(it).launched = true;
        let is_careful = self.phase == Phase::Finishing;
        if !is_careful && self.dice.one_in(12) {
            let ending = self.dice.pick(&[Ending::Asked, Ending::Asked, Ending::Declined]);
            let words = format!("the last word at {}", self.now);
            self.progress(it).handed_back = Some(ending.because(&words));
            self.accounts[it.item()].question = Some((it.job.token.clone(), words));
        }
        if !is_careful && self.dice.one_in(30) {
            return;
        }
        let quality = if is_careful { Quality::Sound } else { self.draw_quality(start) };
        let file = self.dice.one_in(3).then(|| self.dice.below(SHARED_FILES.len()));
        let change = Change { trailer: Some(it.trailer()), quality, file, ..Change::default() };
        let change = self.git.add_change(change);
        let work = self.git.commit(change, start, it.job.host);
        self.hosts[it.job.host].trees.insert(it.job.worker, Tree { work, is_finished: false });
    }

    fn draw_quality(&mut self, start: CommitId) -> Quality {
        match self.dice.below(25) {
            0 => Quality::HasSecret,
            1 => Quality::EditsProtectedFile,
            2..=3 => Quality::HidesFault,
            _ if !self.scenario.has_check() => Quality::Sound,
            4..=5 => Quality::FailsCheck,
            6..=7 => Quality::WeakensTests,
            8 => Quality::EditsTests,
            9..=12 if self.git.commits[start].clashes == 0 => Quality::Clashes,
            _ => Quality::Sound,
        }
    }

    pub(super) fn restore(
        &mut self,
        it: &Worker,
        work: &Saved,
        start: CommitId,
    ) -> Result<Event, Outcome> {
        self.tally.reach(Path::UncommittedWorkRestored);
        let restored = self.replay(it, id(&work.commit), start)?;
        let tree = Tree { work: restored, is_finished: true };
        self.hosts[it.job.host].trees.insert(it.job.worker, tree);
        Ok(Event::Prepared(Vec::new()))
    }

    pub(super) fn collect(&mut self, it: &mut Worker) -> Result<Event, Outcome> {
        let Some(tree) = self.hosts[it.job.host].trees.get(&it.job.worker) else {
            return Err(Ending::NoChange.because("the agent changed nothing"));
        };
        let saved = self.git.saved(tree.work);
        let result = Saved { uncommitted: self.meets(Fault::CommitFails), ..saved.clone() };
        let progress = self.progress(it);
        (progress.saved, progress.result) = (Some(saved), Some(result.clone()));
        if result.uncommitted {
            return Err(Ending::Error.because("the signing key is locked"));
        }
        if let Some(included) = it.lease.history().rework.as_ref().map(id)
            && self.progress(it).launched
        {
            let tip = self.git.branches[it.item()].unwrap_or(included);
            self.write_lease(it, &LeaseChange::OnBranch(result.clone(), oid(tip)))?;
        }
        Ok(Event::Collected(result))
    }
}

//! An attempt's actions up to the end of its agent: the tree, the prompt and the run.

use std::path::Path;

use super::Attempt;
use crate::agent::{self, EarlierWork};
use crate::base::error::Error;
use crate::domain::agent_run::{AgentRun, Session};
use crate::domain::attempt::SetupChanges;
use crate::domain::feedback::Feedback;
use crate::domain::outcome::{Ending, Outcome, Prevented};
use crate::domain::pack_id::PackId;
use crate::domain::purpose::Purpose;
use crate::domain::worker::Worker;
use crate::git::Oid;
use crate::guard::hook_scripts;
use crate::work::tree::Filled;
use crate::work::worker::commit::HookScripts;
use crate::work::worker::confine;
use crate::work::worker::launch::{Launch, launch};
use crate::work::worker::own_row::OwnRow;

impl Attempt<'_> {
    pub(super) fn prepare_for_agent(&mut self, start: &Oid) -> Result<SetupChanges, Outcome> {
        let (number, item) = (self.lease.record().attempts + 1, &self.item);
        self.supervisor
            .log
            .note(format_args!("attempt {number} at {item}, from {}", start.short()));
        self.own_row.update(|row| row.base = Some(start.clone()))?;
        let tree = self.tree.clone();
        let filled = self.steps().set_up(&tree, start, Ending::NotStarted)?;
        let by_setup = self.finish_tree(filled, start)?;
        let named =
            by_setup.iter().filter_map(|(path, it)| Some((path.to_str()?.into(), it.clone())));
        let named: Vec<_> = named.collect();
        if !named.is_empty() {
            self.own_row.update(|row| row.by_setup = named)?;
        }
        Ok(by_setup)
    }

    /// For a tree that was filled with `start`, and in which `setup` has passed.
    pub(super) fn finish_tree(
        &mut self,
        filled: Filled,
        start: &Oid,
    ) -> Result<SetupChanges, Outcome> {
        let tree = self.tree.clone();
        let filled = self.filled.insert(filled);
        if self.job.config.work.setup.is_none() {
            self.hooks = HookScripts::read(&tree.hooks_dir(filled));
            return Ok(Vec::new());
        }
        // Setup may have pointed git at hooks that the user's own checkout does not use.
        let dir = tree.git.call(&["rev-parse", "--git-path", "hooks"]).with_hooks().run()?;
        let dir = tree.root.join(dir);
        self.hooks = HookScripts::read(&dir);
        self.protect_hooks(&dir)?;
        let changes = self.tree.git.differences(start, &self.tree.snapshot()?)?;
        self.tree.git.run(&["reset", "-q"])?;
        Ok(changes.into_iter().map(|change| (change.path, change.new)).collect())
    }

    /// Does nothing if they lie outside the tree.
    fn protect_hooks(&mut self, dir: &Path) -> Result<(), Outcome> {
        let inside = hook_scripts(dir).strip_prefix(&self.tree.root).ok();
        if let Some(path) = inside.filter(|path| path.file_name().is_some()) {
            self.also_protected.push(path.to_owned());
            self.supervisor
                .channel()
                .map_or(Ok(()), |it| it.change_rules(|rules| rules.protecting(path)))?;
        }
        Ok(())
    }

    /// Returns the packs that the agent proposed.
    pub(super) fn run_agent(&mut self, start: &Oid) -> Result<Vec<PackId>, Outcome> {
        let mut feedback = self.history().feedback;
        feedback.iter_mut().for_each(|feedback| self.add_output(feedback));
        let earlier = self.earlier_work(&feedback, start);
        let prompt = self.order.prompt.clone() + &agent::feedback_text(&feedback, &earlier);
        let environment = self.supervisor.environment.clone();
        self.wrap_trackers().map_err(|error| Ending::NotStarted.because(error))?;
        let (order, is_restored) = (self.order, matches!(earlier, EarlierWork::Restored { .. }));
        let agent = order.agent.as_ref().ok_or(Ending::NotStarted.because("no agent is set"))?;
        let continues = agent.preset.is_some()
            && (is_restored || feedback.iter().any(|it| it.failure().is_none()));
        let session = if continues { self.last_session()? } else { None };
        let (tree, prompt, session) = (&self.tree.root, prompt.as_bytes(), session.as_ref());
        let run = Launch { agent, purpose: Purpose::Author, tree, prompt, session };
        let before = agent.settings.limit_exit_code.and_then(|_| self.changes());
        let ran = launch(self.job, run, self.own_row, self.supervisor, Some(&mut self.lease));
        self.supervisor.environment = environment;
        // A command does not say whether it got anything done before its usage limit.
        let seems_free = self.own_row.row.progress.prevented == Some(Prevented::AtOnce);
        if seems_free && before.is_some_and(|before| Some(before) != self.changes()) {
            self.own_row.update(|row| row.progress.prevented = Some(Prevented::Midway))?;
        }
        let noted = self.note_own_closing();
        // Also after a failure, so that a person hears of them.
        let proposals = confine::proposals(self.own_row);
        if let Some(handed_back) = self.own_row.row.progress.handed_back.clone() {
            self.tree.unmark_finished(self.own_row.row.id)?;
            return Err(handed_back);
        }
        ran.map_err(|failure| self.unless_tree_was_deleted(failure))?;
        noted?;
        self.proposed = proposals.as_ref().is_ok_and(|packs| !packs.is_empty());
        Ok(proposals?.into_iter().map(|pack| pack.id).collect())
    }

    /// Differs whenever the tree has been worked in.
    fn changes(&self) -> Option<[String; 2]> {
        let run = |args: &[&str]| self.tree.git.run(args).ok();
        Some([
            run(&["status", "--porcelain=v2", "--branch"])?,
            run(&["diff", "--numstat", "HEAD"])?,
        ])
    }

    /// The session of the item's last paid run on this host, if that had the same agent and generation.
    fn last_session(&self) -> Result<Option<Session>, Error> {
        let (OwnRow { ledger, row }, generation) = (&self.own_row, self.lease.record().generation);
        let earlier = ledger.attempts(&self.item, Some(&row.repo))?.into_iter();
        let was_paid =
            |it: &Worker| it.progress.launched && it.progress.prevented != Some(Prevented::AtOnce);
        let is_same = |it: &Worker| {
            it.agent_key == row.agent_key
                && it.claim.as_ref().is_some_and(|claim| claim.generation == generation)
        };
        let Some(last) = earlier.filter(|it| it.id != row.id).rfind(was_paid).filter(is_same)
        else {
            return Ok(None);
        };
        let author = ledger.runs_of(&last)?.into_iter().rfind(|run| run.purpose == Purpose::Author);
        Ok(author.and_then(AgentRun::into_session))
    }

    /// A shared store is not given a failure's output. The ledger has it, if the attempt ran here.
    fn add_output(&self, feedback: &mut Feedback) {
        let ledger = &self.own_row.ledger;
        let here =
            feedback.attempt.as_ref().filter(|it| ledger.id().is_ok_and(|id| id == it.ledger));
        let stored = here.and_then(|attempt| ledger.worker(attempt.worker).ok()??.outcome);
        if let (Some(failure), Some(stored)) = (feedback.failure_mut(), stored)
            && failure.output.is_empty()
        {
            failure.output = stored.output;
        }
    }
}

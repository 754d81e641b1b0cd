//! Going on from work that an earlier attempt saved: with no agent, or in the next agent's tree.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::Attempt;
use crate::agent::EarlierWork;
use crate::base::error::Result;
use crate::base::fault;
use crate::domain::attempt::{Event, LeaseChange};
use crate::domain::feedback::Feedback;
use crate::domain::lifecycle::History;
use crate::domain::outcome::{Ending, Outcome, Saved};
use crate::domain::worker::Worker;
use crate::git::{Entry, Oid};
use crate::store::pack::{Packs, State};
use crate::store::saved;
use crate::work::land::{self, WithBranch};

/// How much of the last attempt's diff goes into the prompt.
const DIFF_SHOWN: usize = 20_000;
/// How many of the commits that landed meanwhile do.
const LANDED_SHOWN: &str = "--max-count=20";

impl Attempt<'_> {
    pub(super) fn take_up(&mut self, mut result: Saved, start: &Oid) -> Result<Event, Outcome> {
        self.supervisor.log.note(format_args!("landing the saved result {}", result.name));
        self.own_row.drain(None)?;
        // An accepted result is not examined again, and keeps what was found.
        if let History { accepted: Some(_), flags, opinion, .. } = self.history() {
            self.own_row
                .update(|row| (row.progress.flags, row.progress.opinion) = (flags, opinion))?;
        }
        if !result.uncommitted {
            result = self.with_branch(result, start)?;
            // A branch on a base that was dropped or replaced would bring that back. A merge replays
            // the work anyway.
            let stands = match self.order.parents.is_empty() {
                true => self.rules.merges() || self.landing.git.contains(start, &result.base)?,
                false => result.base == *start,
            };
            if !stands {
                result = self.rebase(&result, start)?;
            }
        }
        let waiting = Packs::of(&self.landing.repo).readable(State::Waiting)?.into_iter();
        let own = waiting.filter(|pack| pack.origin.item.as_ref() == Some(&self.item));
        Ok(Event::Resumed(result, own.map(|pack| pack.id).collect()))
    }

    /// Makes the result one commit on `base`, and saves that as the result.
    pub(super) fn rebase(&mut self, result: &Saved, base: &Oid) -> Result<Saved, Outcome> {
        let result = self.save(base, &self.landing.rebased(result, base)?)?;
        fault::point("rebased");
        self.own_row.update(|row| row.progress.result = Some(result.clone()))?;
        fault::point("rebase_noted");
        self.write_lease(&LeaseChange::Result(result.clone())).map(|()| result)
    }

    /// The result with the commits that a person has added to its branch.
    fn with_branch(&mut self, result: Saved, start: &Oid) -> Result<Saved, Outcome> {
        let Some(included) = self.history().rework else { return Ok(result) };
        let WithBranch { work, tip, conflicts } =
            self.landing.with_branch(&result, &included, start)?;
        if self.history().accepted.is_some_and(|accepted| accepted != tip) {
            return Err(Ending::Blocked.because("its branch has moved since it was accepted"));
        }
        if !conflicts.is_empty() {
            let paths = conflicts.join(", ");
            return Err(
                Ending::Conflict.because(format!("its branch has new commits that change {paths}"))
            );
        }
        if work == result {
            return Ok(result);
        }
        let result = self.save(&work.base, &work.commit)?;
        fault::point("combined");
        self.write_lease(&LeaseChange::OnBranch(result.clone(), tip)).map(|()| result)
    }

    fn save(&self, base: &Oid, commit: &Oid) -> Result<Saved> {
        saved::save(&self.landing.git, Some(&self.item), self.own_row.row.id, base, commit)
    }

    /// Puts the earlier work into the agent's tree, or else finds the diff that it is shown.
    pub(super) fn earlier_work(&mut self, feedback: &[Feedback], start: &Oid) -> EarlierWork {
        let Some((last, work)) = feedback.iter().rev().find_map(|it| Some((it, it.work.as_ref()?)))
        else {
            return EarlierWork::Missing;
        };
        let continues = self
            .job
            .config
            .retries_from_work(self.order.agent.as_ref().is_some_and(|it| it.preset.is_some()))
            || self.history().rework.is_some()
            || feedback.iter().any(|it| it.failure().is_none());
        if continues || last.failure().is_some_and(|it| it.ending.leaves_work_to_continue()) {
            match self.restore(work, start, continues) {
                Ok(Some(restored)) => return restored,
                Ok(None) => self
                    .supervisor
                    .log
                    .note(format_args!("{} conflicts with the target", work.name)),
                Err(error) => {
                    self.supervisor.log.note(format_args!("{} is not restored: {error}", work.name))
                }
            }
        }
        // This fails if the work is on another host. The feedback alone is still worth giving.
        match self.tree.git.diff_excerpt(&work.base, &work.commit, DIFF_SHOWN) {
            Ok(diff) if diff.is_empty() => EarlierWork::Missing,
            Ok(diff) => EarlierWork::Shown(work.clone(), diff),
            Err(error) => {
                self.supervisor
                    .log
                    .note(format_args!("the agent is not shown {}: {error}", work.name));
                EarlierWork::Missing
            }
        }
    }

    /// `None` if the work conflicts with `start`, and is not to be put there with markers.
    fn restore(&mut self, work: &Saved, start: &Oid, marks: bool) -> Result<Option<EarlierWork>> {
        let (git, mut work) = (self.landing.git.clone(), self.agents_part(work)?);
        let (mut branch, mut conflicts) = (None, Vec::new());
        if let Some(included) = self.history().rework {
            let with = self.landing.with_branch(&work, &included, start)?;
            (work, branch, conflicts) = (with.work, Some(with.tip), with.conflicts);
        }
        let merged = land::replay(&git, &work, start)?;
        conflicts.extend(merged.conflicts);
        if !conflicts.is_empty() && !marks {
            return Ok(None);
        }
        // Where `setup` has just written a file that the work changes too, the work wins.
        self.tree.git.run(&["read-tree", "--reset", "-u", "HEAD", merged.tree.as_str()])?;
        if let Some(tip) = branch {
            // What a person has committed stays in the result, even if `setup` makes the same.
            let restored: HashSet<_> =
                git.differences(start, &merged.tree)?.into_iter().map(|it| it.path).collect();
            self.own_row.update(|row| {
                row.by_setup.retain(|(path, _)| !restored.contains(Path::new(path)));
                row.progress.branch_in_tree = Some(tip);
            })?;
            self.on_branch = restored;
        }
        let range = format!("{}..{start}", work.base);
        let mut log = vec!["log", "--format=%h %s", "--no-merges", LANDED_SHOWN, &range, "--"];
        log.extend(conflicts.iter().map(String::as_str));
        let landed = git.with("GIT_LITERAL_PATHSPECS", "1").run(&log)?;
        Ok(Some(EarlierWork::Restored { conflicts, landed }))
    }

    /// Work that was never collected still has what `setup` changed before its agent began, and the
    /// agent's edits of the backlog. Neither may cause a conflict, or reach the result.
    pub(super) fn agents_part(&self, work: &Saved) -> Result<Saved> {
        let (git, maker) = (&self.landing.git, self.maker_of(work)?);
        let is_as_left = |row: &Worker| row.progress.result.as_ref() != Some(work);
        if !work.uncommitted && !maker.as_ref().is_some_and(is_as_left) {
            return Ok(work.clone());
        }
        let by_setup = maker.iter().flat_map(|row| &row.by_setup);
        let by_setup: HashMap<&Path, &Entry> =
            by_setup.map(|(path, entry)| (Path::new(path), entry)).collect();
        let mut others = git.differences(&work.base, &work.commit)?;
        others.retain(|it| {
            by_setup.get(&*it.path) == Some(&&it.new)
                || self.order.backlog_paths.iter().any(|path| it.path.starts_with(path))
        });
        if others.is_empty() {
            return Ok(work.clone());
        }
        let tree = git.edit_tree(&work.commit, others.iter().map(|it| (&*it.path, &it.old)))?;
        let commit = git.commit_tree(&tree, &work.base, "The agent's own changes\n", false)?;
        Ok(Saved { commit, ..work.clone() })
    }

    /// The worker that first saved the work, if that ran on this host.
    pub(super) fn maker_of(&self, work: &Saved) -> Result<Option<Worker>> {
        let has_it = |Worker { progress, .. }: &Worker| {
            progress.result.iter().chain(&progress.saved).any(|it| it.commit == work.commit)
        };
        Ok(self
            .own_row
            .ledger
            .attempts(&self.item, Some(&self.landing.repo))?
            .into_iter()
            .find(has_it))
    }
}

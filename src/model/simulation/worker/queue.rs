//! A worker's entry in the merge queue. The product's [`Line`] says whose turn it is.

use super::{Performed, Worker};
use crate::domain::attempt::{Event, LeaseChange};
use crate::domain::outcome::{Outcome, Saved};
use crate::domain::queue::{self, Entry, Line, Place, Turn};
use crate::git::Oid;
use crate::model::simulation::dispatcher::Job;
use crate::model::simulation::git::{CommitId, SHARED_FILES, id, oid};
use crate::model::simulation::scenario::Flaw;
use crate::model::simulation::tally::Path;
use crate::model::simulation::{HostIndex, Millis, Role, SECOND, Simulation};

/// How long a worker may be silent before the others pass it.
const LIFETIME: Millis = 120 * SECOND;

/// An entry on the board. An item has one at most.
pub struct Notice {
    pub entry: Entry,
    posted_at: Millis,
    /// The host that can see that its worker is dead.
    dead_on: Option<HostIndex>,
}

impl Simulation {
    pub(super) fn join_queue(&mut self, it: &mut Worker, result: &Saved) -> Event {
        let file = self.git.change_of(id(&result.commit)).file.map(|at| SHARED_FILES[at].into());
        let Entry { since, parallel, .. } = *self.enter(it, Place::Waiting, Vec::from_iter(file));
        let row = self.row(it);
        (row.progress.queued_at, row.queue_checks) =
            (Some(since), it.rules.has_check.then_some(parallel));
        self.wake_dispatchers(it.job.host);
        Event::Done
    }

    fn enter<'a>(&mut self, it: &'a mut Worker, place: Place, files: Vec<String>) -> &'a Entry {
        let entry = it.entry.take().unwrap_or_else(|| self.new_entry(it));
        let entry = it.entry.insert(Entry { place, files, ..entry });
        self.post(entry);
        entry
    }

    fn new_entry(&self, it: &Worker) -> Entry {
        let (config, tip) = (&self.scenario.config.queue, oid(self.git.target));
        let recent = self.hosts[it.job.host].ended.values().rev().take(queue::RECENT as usize);
        let endings = recent.filter_map(|row| Some(row.outcome.as_ref()?.ending));
        let (parallel, batch) = match it.rules.has_check {
            true => (config.parallel, queue::batch_size(config.batch, endings)),
            false => (1, 1),
        };
        let since = it.lease.history().queued_at;
        Entry {
            item: it.lease.record.item.clone(),
            token: it.job.token.clone(),
            since: since.unwrap_or_else(|| self.line(&tip).time_to_join(self.timestamp())),
            parallel,
            batch,
            settings: 0,
            files: Vec::new(),
            place: Place::Waiting,
        }
    }

    /// A post and the look that follows it are separate steps, so two workers can claim one check.
    pub(super) fn await_turn(
        &mut self,
        it: &mut Worker,
        place: &Place,
        since: CommitId,
    ) -> Performed {
        self.go_on(it)?;
        if it.entry.as_ref().is_none_or(|entry| entry.place != *place) {
            let files = it.entry.as_ref().map_or(&it.lease.history().conflicts, |it| &it.files);
            self.enter(it, place.clone(), files.clone());
            return Ok(None);
        }
        if !self.look(it) {
            self.write_lease(it, &LeaseChange::Renew)?;
            self.post(it.entry.as_ref().unwrap());
            return Ok(None);
        }
        let tip = oid(self.git.target);
        let turn = self.line(&tip).turn_of(it.entry.as_ref().unwrap());
        if (turn != Turn::Wait || matches!(place, Place::Ready(..)))
            && let found @ Event::Found { earlier: Some(_), .. } = self.search_target(it, since)
        {
            return Ok(Some(found));
        }
        match (&turn, place) {
            (Turn::Resolve, _) => self.tally.reach(Path::ConflictResolved),
            (Turn::Check(batch), _) if batch.base != tip => {
                self.tally.reach(Path::CheckedOnAnother)
            }
            (_, Place::Failed(it)) if it.base != tip => self.tally.reach(Path::BatchFailed),
            _ => {}
        }
        it.watches_queue = turn == Turn::Wait;
        Ok((turn != Turn::Wait).then_some(Event::Turn { tip, turn }))
    }

    pub(super) fn back_off(&mut self, it: &mut Worker) -> Performed {
        let files = it.entry.as_ref().unwrap().files.clone();
        self.enter(it, Place::Waiting, files);
        Ok(self.has_waited(it, 60 * SECOND)?.then_some(Event::Done))
    }

    pub(super) fn build_candidate(
        &mut self,
        it: &Worker,
        result: &Saved,
        base: CommitId,
    ) -> Result<Event, Outcome> {
        Ok(Event::Candidate(oid(self.replay(it, id(&result.commit), base)?)))
    }

    /// Whether the check that it runs is for a candidate that can no longer land.
    pub(super) fn is_superseded(&mut self, it: &mut Worker) -> bool {
        let speculates =
            |it: &&Entry| it.parallel * it.batch > 1 && matches!(it.place, Place::Checking(_));
        let Some(entry) = it.entry.as_ref().filter(speculates) else { return false };
        it.watches_queue = true;
        if !self.look(it) {
            self.post(entry);
        }
        it.busy_until.is_some() && !self.line(&oid(self.git.target)).is_useful(entry)
    }

    pub(super) fn is_in_line(&self, it: &Worker) -> bool {
        it.entry.as_ref().is_some_and(|entry| entry.place != Place::Resolving)
    }

    pub(super) fn keep_entry(&mut self, it: &Worker) {
        let own = self.board.iter_mut().find(|notice| notice.entry.token == it.job.token);
        own.into_iter().for_each(|notice| notice.posted_at = self.now);
    }

    pub(super) fn leave_queue(&mut self, it: &mut Worker) {
        if let Some(entry) = it.entry.take() {
            self.remove_entries(|notice| notice.entry.token == entry.token);
        }
    }

    pub fn abandon_entry(&mut self, job: &Job) {
        let own = self.board.iter_mut().find(|notice| notice.entry.token == job.token);
        own.into_iter().for_each(|notice| notice.dead_on = Some(job.host));
        self.wake_queue();
    }

    pub fn wake_queue(&mut self) {
        self.wake(|role| matches!(role, Role::Worker(it) if it.watches_queue));
    }

    pub(super) fn remove_entries(&mut self, is_gone: impl Fn(&Notice) -> bool) {
        if self.board.extract_if(.., |notice| is_gone(notice)).count() > 0 {
            self.wake_queue();
        }
    }

    /// Removes the entries of dead and silent workers. Returns whether the worker's own is there.
    fn look(&mut self, it: &Worker) -> bool {
        let (now, Job { host, token, .. }) = (self.now, &it.job);
        if !self.has(Flaw::KeepsDeadEntries) {
            let is_gone = |it: &Notice| it.dead_on == Some(*host) || now > it.posted_at + LIFETIME;
            self.remove_entries(|notice| is_gone(notice) && notice.entry.token != *token);
        }
        self.board.iter().any(|notice| notice.entry.token == *token)
    }

    fn post(&mut self, entry: &Entry) {
        self.board.retain(|notice| notice.entry.item != entry.item);
        self.board.push(Notice { entry: entry.clone(), posted_at: self.now, dead_on: None });
        self.wake_queue();
    }

    fn line<'a>(&'a self, tip: &'a Oid) -> Line<'a> {
        Line::of(tip, self.board.iter().map(|notice| &notice.entry))
    }
}

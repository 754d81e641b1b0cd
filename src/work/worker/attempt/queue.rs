//! An attempt's actions in the merge queue. [`crate::domain::queue`] decides whose turn it is.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Attempt;
use crate::base::error::{Error, Result};
use crate::base::units::show_duration;
use crate::base::{backoff, fault};
use crate::domain::activity::Activity;
use crate::domain::attempt::Event;
use crate::domain::lifecycle::History;
use crate::domain::outcome::{Outcome, Saved};
use crate::domain::queue::{self, Entry, MOST_FILES, Place, Turn};
use crate::domain::worker::Worker;
use crate::git::Oid;
use crate::store::board::{Board, LocalBoard, RemoteBoard};
use crate::store::slots::Use;
use crate::work::tree::Tree;
use crate::work::worker::own_row::OwnRow;
use crate::work::worker::queue::Member;

/// How long a worker may be silent before the others pass it.
const LIFETIME: [Duration; 2] = [Duration::from_secs(3), Duration::from_secs(120)];
/// How often in a row the board may fail before the result is left for later.
const OUTAGES: u32 = 3;
const LONGEST_PAUSE: Duration = Duration::from_secs(15 * 60);

impl Attempt<'_> {
    pub(super) fn join_queue(&mut self, result: &Saved) -> Result<(), Outcome> {
        let changes = self.landing.changes_of(result)?;
        let files = changes.iter().take(MOST_FILES).map(|it| it.path.to_string_lossy().into());
        let files = files.collect();
        let is_resumed = self.supervisor.queue.is_none() && self.history().queued_at.is_some();
        self.enter(Place::Waiting, files)?;
        if is_resumed {
            self.await_older_workers()?;
        }
        if self.changes_slots() {
            self.put_tree_away()?;
            self.change_slot(Use::Wait)?;
        }
        // With no check it lands in a moment, and the next agent had better start from that.
        let Entry { since, parallel, .. } = *self.member()?.entry();
        let checks = self.rules.has_check.then_some(parallel);
        self.own_row.row = self.own_row.ledger.lock(|locked| {
            if checks.is_some() {
                locked.make_room();
            }
            let id = self.own_row.row.id;
            locked
                .amend(id, |row| (row.progress.queued_at, row.queue_checks) = (Some(since), checks))
        })?;
        fault::point("queued");
        Ok(())
    }

    /// Runs a check. In the queue, that is in a slot which has a cache for checks.
    pub(super) fn in_check_slot<T>(
        &mut self,
        check: impl FnOnce(&mut Self) -> Result<T, Outcome>,
    ) -> Result<T, Outcome> {
        self.own_row.show(Some(Activity::Checking))?;
        if !self.own_row.row.is_queued() || !self.changes_slots() {
            return check(self);
        }
        self.change_slot(Use::Check)?;
        let checked = check(self);
        self.change_slot(Use::Wait)?;
        checked
    }

    /// Otherwise each result that waits would keep a cache from the agents and checks that run.
    fn changes_slots(&self) -> bool {
        self.rules.has_check && !self.job.config.work.cache.is_empty()
    }

    fn change_slot(&mut self, purpose: Use) -> Result<()> {
        let OwnRow { ledger, row } = &mut *self.own_row;
        *row = ledger.lock(|locked| locked.change_slot(row, purpose))?;
        self.tree = Tree::of(row, &self.landing.git);
        self.supervisor.set_variables(row, &self.job.home);
        Ok(())
    }

    pub(super) fn await_turn(&mut self, place: Place, since: &Oid) -> Result<Event, Outcome> {
        if self.supervisor.queue.is_none() {
            self.enter(place.clone(), self.history().conflicts)?;
        }
        // A result that has passed usually lands at once, which then needs no post.
        let mut may_skip_post = matches!(place, Place::Passed(_));
        self.member()?.change(|entry| entry.place = place);
        let mut outages = 0;
        loop {
            self.supervisor.go_on(Some(&mut self.lease))?;
            let was_silent = std::mem::take(&mut may_skip_post);
            match self.find_turn(was_silent) {
                Ok(None) => {
                    self.lease.write(self.lease.record().clone())?;
                    continue;
                }
                Ok(Some(turn)) => {
                    if let Some(event) = self.take_turn(turn, since)? {
                        return Ok(event);
                    }
                    outages = 0;
                }
                Err(error) if outages == OUTAGES => return Err(error.into()),
                Err(error) => {
                    self.supervisor.log.note(error);
                    outages += 1;
                }
            }
            if !was_silent {
                self.supervisor.await_queue(self.lease.until_renewal())?;
            }
        }
    }

    /// `None` if its entry was removed. That may be because its lease is lost.
    fn find_turn(&mut self, skip_post: bool) -> Result<Option<Turn>> {
        let member = self.member()?;
        if !skip_post {
            member.post()?;
        }
        if !member.look()? {
            return Ok(None);
        }
        let (line, me) = (member.line(), member.entry());
        if line.turn_of(me) != Turn::Wait
            || !line.explains_all()
            || is_ready(me)
            || member.is_stalled()
        {
            member.read_tip()?;
        }
        Ok(Some(member.line().turn_of(member.entry())))
    }

    /// `None` if it has to wait.
    fn take_turn(&mut self, turn: Turn, since: &Oid) -> Result<Option<Event>, Outcome> {
        let member = self.member()?;
        let (line, me, tip) = (member.line(), member.entry(), member.tip().clone());
        let activity = match (&turn, line.resolver_ahead(me)) {
            (Turn::Resolve, _) => None,
            (Turn::Land(_) | Turn::Allow(_), _) => Some(Activity::Landing),
            _ if is_ready(me) => Some(Activity::Landing),
            _ if line.is_being_checked(me) || me.place.runs_check() => Some(Activity::Checking),
            (_, Some(resolver)) => Some(Activity::Behind(resolver.item.clone())),
            (_, None) => Some(Activity::Queued(line.position(me))),
        };
        if (turn != Turn::Wait || is_ready(me)) && self.searched.as_ref() != Some(&tip) {
            if let found @ Event::Found { earlier: Some(_), .. } =
                self.search_target(since, &tip)?
            {
                return Ok(Some(found));
            }
            self.searched = Some(tip.clone());
        }
        if !matches!(turn, Turn::Build(_) | Turn::Claim | Turn::Yield) {
            self.own_row.show(activity)?;
        }
        Ok((turn != Turn::Wait).then_some(Event::Turn { tip, turn }))
    }

    pub(super) fn back_off(&mut self, overtaken: u8) -> Result<(), Outcome> {
        let first = self.job.config.work.backoff;
        let pause =
            backoff::jittered(backoff::doubled(first, overtaken.into(), LONGEST_PAUSE), 0.25);
        self.supervisor.log.note(format_args!(
            "{} has moved during each of {overtaken} checks, so the next is in {}",
            self.order.target,
            show_duration(pause)
        ));
        self.own_row.show(Some(Activity::BackingOff))?;
        self.member()?.change(|entry| entry.place = Place::Waiting);
        self.member()?.post()?;
        self.supervisor.sleep_until(Instant::now() + pause, Some(&mut self.lease))
    }

    pub(super) fn leave_queue(&mut self) {
        if let Some(Err(error)) = self.supervisor.queue.take().map(Member::leave) {
            self.supervisor.log.note(error);
        }
    }

    pub(super) fn member(&mut self) -> Result<&mut Member> {
        self.supervisor.queue.as_mut().ok_or_else(|| Error::failed("it is not in the merge queue"))
    }

    fn enter(&mut self, place: Place, files: Vec<String>) -> Result<()> {
        if let Some(member) = &mut self.supervisor.queue {
            member.change(|entry| (entry.place, entry.files) = (place, files));
            return member.post();
        }
        let (config, repo, target) = (&self.job.config, &self.landing.repo, &self.order.target);
        let (parallel, batch) = match config.work.check {
            Some(_) => (config.queue.parallel, self.batch_size()?),
            None => (1, 1),
        };
        let queued_at = self.history().queued_at;
        let entry = Entry {
            item: self.item.clone(),
            token: self.order.token.clone(),
            since: queued_at.unwrap_or_else(Timestamp::now),
            parallel,
            batch,
            settings: config.check_key(&repo.subdir),
            files,
            place,
        };
        let lifetime = self.lifetime();
        let join = |board: Box<dyn Board>| {
            let mut member =
                Member::new(board, (&self.landing.git, target), entry.clone(), lifetime)?;
            member.look()?;
            // Another host's clock may be ahead of this one's.
            let since = queued_at.unwrap_or(member.line().time_to_join(Timestamp::now()));
            member.change(|entry| entry.since = since);
            member.post().map(|()| member)
        };
        let remote =
            RemoteBoard::open(repo, target).filter(|_| config.lease.shared_store().is_some());
        let shared =
            remote.map(|board| join(Box::new(board))).transpose().unwrap_or_else(|error| {
                self.supervisor
                    .log
                    .note(format_args!("it queues with this clone's results only: {error}"));
                None
            });
        let local = || join(Box::new(LocalBoard::open(repo, target)?));
        self.supervisor.queue = Some(shared.map_or_else(local, Ok)?);
        Ok(())
    }

    fn lifetime(&self) -> Duration {
        let ([shortest, longest], config) = (LIFETIME, &self.job.config);
        config.lease.ttl.min(config.work.timeout).clamp(shortest, longest)
    }

    fn batch_size(&self) -> Result<usize> {
        let most = self.job.config.queue.batch;
        if most == 1 {
            return Ok(1);
        }
        let recent = self.own_row.ledger.latest(Some(&self.landing.repo), queue::RECENT)?;
        let attempts = recent.into_iter().filter(|row| row.item().is_some());
        Ok(queue::batch_size(most, attempts.filter_map(|row| Some(row.outcome?.ending))))
    }

    /// After a crash, a dispatcher starts a worker for each result. They have to join in their old order.
    fn await_older_workers(&mut self) -> Result<(), Outcome> {
        let since = self.member()?.entry().since;
        self.wait_until(Instant::now() + self.lifetime(), |it| {
            let is_older = |row: &Worker| {
                let queued_at = row.claim.as_ref().and_then(|claim| History::of(claim).queued_at);
                let is_coming = row.agent.is_none() && !row.is_queued();
                is_coming
                    && row.is_attempt_in(&it.landing.repo)
                    && queued_at.is_some_and(|at| at < since)
            };
            Ok(!it.own_row.ledger.counting()?.iter().any(is_older))
        })
    }

    fn wait_until(
        &mut self,
        end: Instant,
        is_over: impl Fn(&Self) -> Result<bool>,
    ) -> Result<(), Outcome> {
        while Instant::now() < end && !is_over(self)? {
            self.supervisor.go_on(Some(&mut self.lease))?;
            let left = end.saturating_duration_since(Instant::now());
            self.supervisor.await_queue(left.min(self.lease.until_renewal()))?;
        }
        Ok(())
    }
}

/// Another worker may land it at any moment.
fn is_ready(entry: &Entry) -> bool {
    matches!(entry.place, Place::Ready(..))
}

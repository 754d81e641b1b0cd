//! The person who looks in now and then, and accepts, revises, rejects, answers and retries.

use tenure_lease::{Record, State};

use super::git::{id, oid};
use super::progress::Phase;
use super::store::{Push, Stored, Writer};
use super::tally::Path;
use super::{ItemIndex, Role, SECOND, Simulation};
use crate::backlog::Status;
use crate::domain::feedback::Message;
use crate::domain::lifecycle::{self, Review, decision};
use crate::domain::outcome::Ending;

const NAME: &str = "Ada";

impl Simulation {
    pub fn visit(&mut self) {
        self.hosts.iter_mut().for_each(|host| host.ledger.pause = None);
        for item in 0..self.leases.len() {
            if self.phase == Phase::Finishing
                || (self.phase == Phase::Faults && self.dice.one_in(2))
            {
                self.attend_to(item);
            }
        }
        self.advance_phase();
        let absence = self.dice.between(10 * SECOND, 90 * SECOND);
        self.spawn(Role::Person, absence);
    }

    fn attend_to(&mut self, item: ItemIndex) {
        if self.scenario.items[item].status == Status::Done {
            return;
        }
        let Some(stored) = self.leases[item].as_ref().map(|it| it.stored.clone()) else { return };
        let decided = match (&stored.record.state, &stored.history().review) {
            (State::Done, _) => return self.scenario.items[item].status = Status::Done,
            (State::Review, Some(review)) if !self.git.has_landed(item) => {
                self.review(item, &stored, review)
            }
            _ if self.is_parked(item) => Some(self.unpark(item, &stored)),
            _ => None,
        };
        if let Some(record) = decided {
            self.apply(Push::of_lease(Writer::Person, self.lease_write(item, Stored::new(record))));
            let host = self.dice.below(self.hosts.len());
            self.wake_dispatchers(host);
        }
    }

    fn review(&mut self, item: ItemIndex, stored: &Stored, review: &Review) -> Option<Record> {
        let (record, now) = (&stored.record, self.timestamp());
        let is_fussy = self.phase == Phase::Faults;
        if stored.history().setback.is_some() || (is_fussy && self.dice.one_in(6)) {
            return Some(self.revise(item, record));
        }
        if is_fussy && self.dice.one_in(12) {
            self.tally.reach(Path::Rejected);
            self.git.branches[item] = None;
            return Some(decision::rejected(record, NAME, "not like this", now));
        }
        // A stacked result on a branch is built again once its dependency has landed.
        let is_stacked = review.published.is_some() && !review.parents.is_empty();
        if is_stacked || self.scenario.dependency_of(item).is_some_and(|it| !self.is_done(it)) {
            return None;
        }
        let commit = id(&review.work().expect("no agent proposes only a pack").commit);
        self.git.change_mut(commit).is_accepted = true;
        let has_pull = review.published.as_ref().is_some_and(|it| it.pull.is_some());
        let can_merge_by_hand = review.published.is_some() && self.dice.one_in(4);
        if !has_pull && review.packs.is_empty() && !can_merge_by_hand {
            let tip = review.published.as_ref().and(self.git.branches[item]);
            return Some(decision::accepted(record, oid(tip.unwrap_or(commit)), now));
        }
        match self.git.replay(commit, self.git.target, 0) {
            Ok(merged) if self.git.commits[merged].passes() => {
                self.tally.reach(Path::MergedByPerson);
                self.move_target(merged);
                None
            }
            Ok(_) | Err(_) => Some(self.revise(item, record)),
        }
    }

    fn revise(&mut self, item: ItemIndex, record: &Record) -> Record {
        self.tally.reach(Path::Revised);
        self.accounts[item].start_afresh();
        let comment = Message::Comment { by: NAME.into(), text: "once more".into() };
        decision::revised(record, comment, self.timestamp())
    }

    fn unpark(&mut self, item: ItemIndex, stored: &Stored) -> Record {
        let (history, account) = (stored.history(), &mut self.accounts[item]);
        if let Some(asked) = history.setback.as_ref().filter(|it| it.ending == Ending::Asked) {
            let text = format!("the answer at {}", self.now);
            account.start_afresh();
            account.answer = Some(text.clone());
            let answer = Message::Answer { question: asked.cause.clone(), by: NAME.into(), text };
            return decision::revised(&stored.record, answer, self.timestamp());
        }
        account.paid_runs = 0;
        // A result that was turned down is not expected to land.
        account.has_sound_result &=
            history.setback.as_ref().is_none_or(|it| it.ending != Ending::Withdrawn);
        self.tally.reach(Path::Retried);
        lifecycle::retried(&stored.record, self.timestamp())
    }
}

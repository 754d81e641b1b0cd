//! A dispatcher's survey: it gathers the facts, and the product's planner says what follows from them.

use std::collections::HashMap;

use tenure_lease::Record;

use super::dispatcher::{Errand, Order};
use super::git::{id, oid};
use super::host::BLANK_ROW;
use super::store::{Lease, Stored};
use super::tally::Path;
use super::{HostIndex, ItemIndex, Simulation};
use crate::backlog::Status;
use crate::domain::admission::Room;
use crate::domain::lifecycle::{Closed, Delivered, Holding, Review};
use crate::domain::plan::{
    self, Answer, Facts, FirstStep, HolderFacts, HolderVerdict, Question, Reason, Start, Work,
};

enum Seen {
    AsItIs(plan::Lease),
    /// This record has to be written first.
    Outdated(Box<Record>),
}

impl Simulation {
    pub fn survey(&mut self, host: HostIndex) -> Vec<Errand> {
        let (mut leases, mut work, mut updates) = (HashMap::new(), Work::default(), Vec::new());
        for (at, item) in self.scenario.items.iter().enumerate() {
            // No item is reopened, so the plan has no use for a closed lease.
            let lease = self.leases[at].as_ref().filter(|it| it.stored.history().closed.is_none());
            let Some(lease) = lease else { continue };
            match self.judge(host, at, lease) {
                Seen::AsItIs(seen) => _ = leases.insert(item.id.clone(), seen),
                Seen::Outdated(record) => updates.push(self.update(at, *record)),
            }
            let history = lease.stored.history();
            if !history.conflicts.is_empty() {
                work.conflicts.insert(item.id.clone(), history.conflicts.clone());
            }
            let is_published = history.review.as_ref().is_some_and(|it| it.published.is_some());
            if let Some(tip) = self.git.branches[at].filter(|_| is_published) {
                work.tips.insert(item.id.clone(), oid(tip));
            }
        }
        if !updates.is_empty() {
            return updates;
        }
        let (items, config) = (&self.scenario.items, &self.scenario.config);
        let (ledger, postponed) = (&self.hosts[host].ledger, &self.hosts[host].postponed);
        plan::add_workers(&mut leases, &ledger.workers, &BLANK_ROW.repo);
        work.queued = ledger.workers.iter().filter(|row| row.is_queued()).count();
        let postponed = postponed.iter().filter(|(_, until)| **until > self.now);
        let postponed = &postponed.map(|(at, _)| (items[*at].id.clone(), String::new())).collect();
        let facts =
            Facts { items, leases: &leases, postponed, work: &work, config, now: self.timestamp() };
        let (busy, room) =
            (ledger.workers.len() - work.queued, Room::of(&self.scenario.host_config, ledger));
        let plan = plan::plan(&facts, &plan::standings(&facts), busy, &room);
        let errands = plan.start.iter().map(|start| self.first_step(host, start, &facts)).collect();
        if let Reason::Review { .. } = plan.reason {
            self.tally.reach(Path::ReviewLimitReached);
        }
        errands
    }

    fn update(&self, item: ItemIndex, record: Record) -> Errand {
        Errand::Write(self.lease_write(item, Stored::new(record)))
    }

    fn judge(&self, at: HostIndex, item: ItemIndex, lease: &Lease) -> Seen {
        let (host, record, history) =
            (&self.hosts[at], &lease.stored.record, lease.stored.history());
        let (ledger_id, expired) = (host.name.as_str(), lease.has_expired(self.now));
        let own =
            record.state.is_held().then(|| Holding { record, ledger_id }.own_worker()).flatten();
        let facts = HolderFacts {
            ledger_id,
            live: &host.ledger.workers,
            row: own.and_then(|id| host.ended.get(&id).cloned()),
            expired,
            lacks_result: self.git.lacks(at, history.result.as_ref().map(|it| &it.commit)),
            shared: self.hosts.len() > 1,
            retry_policy: self.scenario.retry_policy(),
            now: self.timestamp(),
        };
        let taken = |by| plan::Lease::Taken { role: record.role.clone(), by };
        match plan::judge_holder(record, facts) {
            HolderVerdict::Taken(by) => return Seen::AsItIs(taken(by)),
            HolderVerdict::Abandoned(settled) => return Seen::Outdated(settled),
            HolderVerdict::Settled => {}
        }
        let status = Some(&self.scenario.items[item].status);
        let answer = match plan::question(record, history, status) {
            Some(Question::Reviewed(review)) => self.fate_of(review, (item, record.generation)),
            Some(Question::Closed { .. }) => Some(Answer::Closed(Closed::default())),
            Some(Question::Reopened { .. }) | None => None,
        };
        if let Some(newer) =
            answer.and_then(|it| plan::catch_up(record, history, it, self.timestamp()))
        {
            return Seen::Outdated(newer.into());
        }
        let lacks = self.git.lacks(at, plan::needed_commit(record, history));
        let keeper = plan::kept_for_result(record, ledger_id, expired, lacks);
        let keeper = keeper.filter(|_| status == Some(&Status::Open));
        Seen::AsItIs(
            keeper.map_or_else(|| plan::settled_lease(record.clone(), history, status), taken),
        )
    }

    /// What git shows of a result in review.
    fn fate_of(&self, review: &Review, trailer: (ItemIndex, u32)) -> Option<Answer> {
        let result = review.work()?;
        if let Some(commit) = self.git.find(trailer, id(&result.base), self.git.target) {
            let (target, result) = (review.target.clone(), Some(result));
            let delivered =
                Delivered { target, result, sample: None, branch: None, dropped: false };
            return Some(Answer::Merged(oid(commit), delivered.into()));
        }
        let needs_branch = review.published.as_ref().is_some_and(|it| it.pull.is_none());
        (needs_branch && self.git.branches[trailer.0].is_none())
            .then(|| Answer::Rejected("its branch was deleted".into()))
    }

    fn first_step(&self, host: HostIndex, start: &Start, facts: &Facts<'_>) -> Errand {
        let (item, launches) = (start.index, start.agent.is_some());
        let old = self.leases[item].clone();
        let stored = old.as_ref().map(|it| &it.stored);
        let result = stored.and_then(|it| it.history().result.as_ref());
        let lacks = self.git.lacks(host, result.map(|it| &it.commit));
        match plan::first_step(stored.map(|it| &*it.record), launches, lacks, facts.now) {
            FirstStep::DropResult(record) => self.update(item, *record),
            FirstStep::Claim { .. } => {
                let parents = facts.parents(&facts.items[item]);
                Errand::Reserve(Order { item, launches, parents }, old)
            }
        }
    }
}

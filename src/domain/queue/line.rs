//! The order of the queue's entries, and each one's turn.

use std::cmp::Reverse;
use std::time::Duration;

use jiff::Timestamp;

use super::{Batch, Candidate, Carried, Entry, Place, Turn};
use crate::git::Oid;

pub struct Line<'a> {
    tip: &'a Oid,
    /// Oldest first.
    entries: Vec<&'a Entry>,
    /// The entries whose candidates stand on each other, from the target's tip on.
    chain: Vec<&'a Entry>,
}

impl<'a> Line<'a> {
    pub fn of(tip: &'a Oid, entries: impl IntoIterator<Item = &'a Entry>) -> Line<'a> {
        let mut entries = Vec::from_iter(entries);
        entries.sort_by_key(|entry| age(entry));
        Line { tip, chain: chain_on(tip, &entries), entries }
    }

    pub fn turn_of(&self, me: &Entry) -> Turn {
        match &me.place {
            Place::Resolving if self.is_ahead_on_its_files(me) => Turn::Wait,
            Place::Resolving => Turn::Resolve,
            Place::Rechecking if self.running() > self.parallel() => Turn::Yield,
            Place::Rechecking => Turn::Recheck,
            // Any turn but `Wait` makes its worker search the target, and find that out.
            _ if self.has_landed(me) => Turn::Build(self.tip.clone()),
            Place::Checking(_) => match self.batch_ending_in(me) {
                Some(batch) if self.is_useful(me) && self.running() <= self.parallel() => {
                    Turn::Check(batch)
                }
                Some(_) | None => Turn::Yield,
            },
            // The user's tree may still be following the last landing.
            _ if self.entries.iter().any(|it| it.place.ends_batch() && self.has_landed(it)) => {
                Turn::Wait
            }
            _ if self.next_to_build() == Some(me) => Turn::Build(self.end().clone()),
            _ if self.next_to_check() == Some(me) => Turn::Claim,
            _ => self.turn_in_landing(me).unwrap_or(Turn::Wait),
        }
    }

    /// Whether the entry's candidate can still land as it is.
    pub fn is_useful(&self, me: &Entry) -> bool {
        let mut ahead = self.chain.iter().take_while(|it| **it != me);
        self.chain.contains(&me) && !ahead.any(|it| matches!(it.place, Place::Failed(_)))
    }

    /// Whether every candidate leads back to the tip. If not, the target may have moved.
    pub fn explains_all(&self) -> bool {
        self.entries.iter().filter(|it| it.place.candidate().is_some()).count() == self.chain.len()
    }

    /// A time that puts a new entry after all of these.
    pub fn time_to_join(&self, now: Timestamp) -> Timestamp {
        let after = |entry: &&Entry| entry.since.checked_add(Duration::from_nanos(1)).ok();
        self.entries.last().and_then(after).map_or(now, |after| after.max(now))
    }

    /// From 1.
    pub fn position(&self, me: &Entry) -> usize {
        let is_left = |it: &&&Entry| !self.chain.contains(it) && !self.has_landed(it);
        let all = self.chain.iter().chain(self.entries.iter().filter(is_left));
        all.take_while(|it| **it != me).count() + 1
    }

    /// Whether a check that covers the entry is running.
    pub fn is_being_checked(&self, me: &Entry) -> bool {
        let own = self.batches().find(|batch| batch.contains(&me));
        own.and_then(<[_]>::last).is_some_and(|last| last.place.runs_check())
    }

    /// The earlier item whose conflict is being resolved in files that the entry changes too.
    pub fn resolver_ahead(&self, me: &Entry) -> Option<&'a Entry> {
        let holds_up = |it: &&Entry| it.place == Place::Resolving && age(it) < age(me);
        self.entries.iter().copied().filter(holds_up).find(|it| share_a_file(it, me))
    }

    /// An agent that started now would meet the same conflict again.
    fn is_ahead_on_its_files(&self, me: &Entry) -> bool {
        let is_ahead = |it: &Entry| it != me && (age(it) < age(me) || self.chain.contains(&it));
        self.entries.iter().any(|it| is_ahead(it) && share_a_file(it, me))
    }

    fn has_landed(&self, entry: &Entry) -> bool {
        match &entry.place {
            Place::Ready(_, commit) => commit == self.tip,
            place => place.candidate().is_some_and(|it| it.commit == *self.tip),
        }
    }

    fn parallel(&self) -> usize {
        self.entries.iter().map(|it| it.parallel).min().unwrap_or(1)
    }

    fn batch(&self) -> usize {
        self.entries.iter().map(|it| it.batch).min().unwrap_or(1)
    }

    /// A check that has become useless counts until it has ended.
    fn running(&self) -> usize {
        self.entries.iter().filter(|it| it.place.runs_check() && !self.has_landed(it)).count()
    }

    fn end(&self) -> &Oid {
        self.chain.last().and_then(|it| it.place.candidate()).map_or(self.tip, |it| &it.commit)
    }

    /// The last may have no check yet.
    fn batches(&self) -> impl Iterator<Item = &[&'a Entry]> {
        self.chain.split_inclusive(|it| it.place.ends_batch())
    }

    fn has_failure(&self) -> bool {
        self.chain.iter().any(|it| matches!(it.place, Place::Failed(_)))
    }

    fn next_to_build(&self) -> Option<&'a Entry> {
        if self.has_failure() || self.chain.len() >= self.parallel().saturating_mul(self.batch()) {
            return None;
        }
        let is_in_chain = |commit: &Oid| {
            self.chain.iter().any(|it| it.place.candidate().is_some_and(|it| it.commit == *commit))
        };
        let can_build = |entry: &&Entry| match &entry.place {
            Place::Resolving | Place::Rechecking => false,
            Place::ConflictsWith(commit) if is_in_chain(commit) => false,
            _ => !self.chain.contains(entry) && self.resolver_ahead(entry).is_none(),
        };
        self.entries.iter().copied().filter(|it| !self.has_landed(it)).find(can_build)
    }

    /// A batch that failed is halved once all ahead of it have landed. Its first half gets a check of
    /// its own, which makes it a batch. A candidate that is left alone checks again.
    fn next_to_check(&self) -> Option<&'a Entry> {
        if self.running() >= self.parallel() {
            return None;
        }
        if self.has_failure() {
            let first = self.batches().next()?;
            let has_failed = matches!(first.last()?.place, Place::Failed(_));
            return has_failed.then(|| first[(first.len() / 2).saturating_sub(1)]);
        }
        let open = self.batches().last().filter(|it| !it[it.len() - 1].place.ends_batch())?;
        let alike = open.iter().take_while(|it| it.settings == open[0].settings).count();
        let size = alike.min(self.batch());
        let may_grow = size == open.len() && size < self.batch() && self.next_to_build().is_some();
        (!may_grow).then(|| open[size - 1])
    }

    fn batch_ending_in(&self, me: &Entry) -> Option<Batch> {
        let own = self.batches().find(|batch| batch.last() == Some(&me))?;
        let carried = |it: &&Entry| Carried { item: it.item.clone(), token: it.token.clone() };
        Some(Batch {
            base: own[0].place.candidate()?.base.clone(),
            others: own[..own.len() - 1].iter().map(carried).collect(),
        })
    }

    /// The first batch lands once it has passed, and each of its other workers has allowed it.
    fn turn_in_landing(&self, me: &Entry) -> Option<Turn> {
        let (last, others) = self.batches().next()?.split_last()?;
        let Place::Passed(Candidate { commit, .. }) = &last.place else { return None };
        let is_ready = |it: &Entry| matches!(&it.place, Place::Ready(_, it) if it == commit);
        if *last == me {
            let all_ready = others.iter().all(|it| is_ready(it));
            return self.batch_ending_in(me).filter(|_| all_ready).map(Turn::Land);
        }
        (others.contains(&me) && !is_ready(me))
            .then(|| Turn::Allow(Candidate { base: self.tip.clone(), commit: commit.clone() }))
    }
}

fn age(entry: &Entry) -> impl Ord {
    (entry.since, &entry.item)
}

fn share_a_file(one: &Entry, other: &Entry) -> bool {
    one.files.iter().any(|file| other.files.contains(file))
}

/// Of two that were built on the same commit at once, the one that a check already covers stays.
/// Otherwise the older one does.
fn chain_on<'a>(base: &Oid, entries: &[&'a Entry]) -> Vec<&'a Entry> {
    let continued = |entry: &&'a Entry| {
        let candidate = entry.place.candidate().filter(|it| it.base == *base)?;
        let rest = Vec::from_iter(entries.iter().copied().filter(|it| it != entry));
        Some([vec![*entry], chain_on(&candidate.commit, &rest)].concat())
    };
    let has_check = |chain: &Vec<&Entry>| Reverse(chain.iter().any(|it| it.place.ends_batch()));
    entries.iter().filter_map(continued).min_by_key(has_check).unwrap_or_default()
}

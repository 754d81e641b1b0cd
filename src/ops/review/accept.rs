//! Accepting: a result lands through the merge queue or the forge, a pack is applied, and a
//! suggestion becomes an item.

use std::time::Duration;

use tenure_lease::{Change, ItemId};

use super::decide::{refuse_while_packs_wait, wrong_kind};
use super::waiting::Waiting;
use super::{Decided, Entry, EntryKind, Subject, shown, suggestion};
use crate::admit::broker::Broker;
use crate::base::error::{Error, Result};
use crate::base::fault;
use crate::base::home::Home;
use crate::domain::lifecycle::{History, Review, decision};
use crate::domain::outcome::Ending;
use crate::domain::plan::State;
use crate::fleet::project::{Overrides, SurveyMode};
use crate::fleet::run::{self, Event};
use crate::ops::packs::{self, Choice};
use crate::ops::{BacklogRef, Person};
use crate::work::land::forge;

/// How often to look whether another dispatcher's worker has landed a result.
const POLL: Duration = Duration::from_millis(500);

#[derive(Debug, Clone)]
pub enum Selection {
    /// The results that need no attention, and stand on none that does.
    All,
    These(Vec<Subject>),
}

struct Accepting<'a> {
    person: Person,
    home: &'a Home,
    backlog: &'a BacklogRef,
    report: &'a mut dyn FnMut(Event<'_>),
}

/// Returns when all have landed or failed. Every id is checked first, so a wrong one changes nothing.
pub fn accept(
    person: Person,
    home: &Home,
    backlog: &BacklogRef,
    selection: &Selection,
    report: &mut dyn FnMut(Event<'_>),
) -> Result<Vec<Decided>> {
    let mut it = Accepting { person, home, backlog, report };
    let mut waiting = it.read()?;
    let (mut decided, mut for_queue) = (Vec::new(), Vec::new());
    for entry in choose(&mut waiting, backlog, selection)? {
        let outcome = match entry.kind {
            EntryKind::Pack => it.apply(&entry),
            EntryKind::Suggestion => {
                it.read().and_then(|now| suggestion::accept(person, home, backlog, &now, &entry))
            }
            _ if review_of(&waiting, &entry)?.published.is_some_and(|it| it.pull.is_some()) => {
                it.merge(&entry)
            }
            _ => {
                for_queue.push(entry);
                continue;
            }
        };
        decided.push(outcome.unwrap_or_else(|error| Decided::failed(&entry.id, error)));
    }
    decided.extend(it.land(&for_queue)?);
    Ok(decided)
}

/// Fails as [`accept`] would before it changes anything.
pub fn verify_acceptable(home: &Home, backlog: &BacklogRef, selection: &Selection) -> Result<()> {
    choose(&mut Waiting::read(home, backlog, SurveyMode::View)?, backlog, selection).map(drop)
}

/// Each after those that it stands on.
fn choose(
    waiting: &mut Waiting,
    backlog: &BacklogRef,
    selection: &Selection,
) -> Result<Vec<Entry>> {
    let (all, mut order) = (waiting.entries()?, Vec::new());
    let mut subjects = &Vec::new();
    match selection {
        Selection::These(these) => subjects = these,
        Selection::All => {
            all.iter()
                .filter(|it| it.is_clean)
                .for_each(|it| it.add_with_parents(&all, &mut order));
        }
    }
    for Subject { id, .. } in subjects {
        let entry =
            all.iter().find(|entry| entry.id == *id).ok_or_else(|| waiting.not_waiting(id))?;
        entry.add_with_parents(&all, &mut order);
    }
    for entry in &order {
        match entry.kind {
            EntryKind::Question | EntryKind::Declined | EntryKind::Parked => {
                return Err(wrong_kind(entry, "be accepted"));
            }
            EntryKind::Pack | EntryKind::Suggestion => continue,
            EntryKind::Result => {}
        }
        let held = entry.flags.iter().find(|it| it.kind.holds(&waiting.survey.config.verify.allow));
        if let Some(flag) = held.filter(|_| !subjects.iter().any(|it| it.id == entry.id)) {
            let id = crate::base::quote::typed(&entry.id);
            return Err(Error::failed(format!(
                "that would also land {id}, which is held for {}",
                flag.kind
            ))
            .hint(format!("read it with `tenure show {id}`, and accept it first")));
        }
        let unnamed = Subject::named(&entry.id);
        let subject =
            subjects.iter().find(|it| it.shown.contains_key(&entry.id)).unwrap_or(&unnamed);
        shown::confirm(&backlog.repo, subject, entry, false)?;
        refuse_while_packs_wait(backlog, entry, Some(&review_of(waiting, entry)?))?;
    }
    Ok(order.into_iter().cloned().collect())
}

/// For a result that was accepted, and is in review again.
fn not_landed(waiting: &Waiting, entry: &Entry, standing: String) -> Result<Decided> {
    let id = entry.item()?;
    let why = History::of(waiting.record(&id)?).setback.map_or(standing, |it| it.to_string());
    let message = format!("did not land, and stays in review: {why}");
    waiting.record_event(&id, format!("{id} {message}"))?;
    let typed = crate::base::quote::typed(&id);
    let hint = format!("fix that and accept it again, or use `tenure revise {typed} -m TEXT`");
    Ok(Decided { ok: false, ..Decided::done(&entry.id, format!("{message}\nhint: {hint}")) })
}

fn review_of(waiting: &Waiting, entry: &Entry) -> Result<Review> {
    History::of(waiting.record(&entry.item()?)?)
        .review
        .ok_or_else(|| waiting.not_waiting(&entry.id))
}

impl Accepting<'_> {
    fn read(&self) -> Result<Waiting> {
        Waiting::read(self.home, self.backlog, SurveyMode::Dispatch)
    }

    fn apply(&self, entry: &Entry) -> Result<Decided> {
        let (repo, id) = (&self.backlog.repo, entry.pack_id()?);
        Ok(match packs::decide(self.person, self.home, repo, &id, Choice::Apply, None)?.commit {
            Some(commit) => {
                Decided::done(&entry.id, format!("is applied, as commit {}", commit.short()))
            }
            None => {
                Decided::done(&entry.id, "is applied to your files, and left for you to commit")
            }
        })
    }

    /// Through the forge. A stacked result is first built on the target, which has its parents by now.
    fn merge(&mut self, entry: &Entry) -> Result<Decided> {
        let (mut waiting, mut entry) = (self.read()?, entry.clone());
        if !entry.after.is_empty() {
            self.deliver(std::slice::from_ref(&entry))?;
            waiting = self.read()?;
            entry = waiting.find(&entry.id)?;
        }
        let Review { target, published, parents, .. } = review_of(&waiting, &entry)?;
        let (Some(url), Some(head), []) =
            (published.and_then(|it| it.pull), &entry.commit, &parents[..])
        else {
            return Err(Error::failed(format!("it stays in review: {}", entry.why)));
        };
        let forge = forge::of(&self.backlog.repo, &target);
        if entry.flags.iter().any(|flag| flag.kind.holds(&waiting.survey.config.verify.allow)) {
            forge.set_draft(&url, false)?;
        }
        fault::point("merging");
        forge.merge_pull(&url, head)?;
        fault::point("merged");
        waiting.note(&entry.item()?, "accepted", "")?;
        Ok(Decided::done(&entry.id, format!("is merged: {url}")))
    }

    fn land(&mut self, entries: &[Entry]) -> Result<Vec<Decided>> {
        let mut refused = self.deliver(entries)?;
        let mut waiting = self.read()?;
        let mut outcome = |entry: &Entry| {
            if let Some(at) = refused.iter().position(|it| it.id == entry.id) {
                return Ok(refused.remove(at));
            }
            let standing = waiting
                .standing(&entry.id)
                .cloned()
                .ok_or_else(|| waiting.not_waiting(&entry.id))?;
            let review = review_of(&waiting, entry).ok().filter(|it| it.parents.is_empty());
            match (standing.state, review.and_then(|it| it.published?.pull)) {
                (State::Done, _) => Ok(Decided::done(&entry.id, standing.why)),
                // It was kept from the forge until it was accepted.
                (State::Review, Some(_)) => self.merge(&waiting.find(&entry.id)?),
                (State::Review, None) => not_landed(&waiting, entry, standing.why),
                (state, _) => Err(Error::failed(format!("it is {state}: {}", standing.why))),
            }
        };
        Ok(entries
            .iter()
            .map(|it| outcome(it).unwrap_or_else(|error| Decided::failed(&it.id, error)))
            .collect())
    }

    /// Has workers deliver the results, and waits for them. Returns those that it could not hand over.
    fn deliver(&mut self, entries: &[Entry]) -> Result<Vec<Decided>> {
        let (waiting, mut only, mut refused, mut branch) =
            (self.read()?, Vec::new(), Vec::new(), None);
        for entry in entries {
            let mut accept = || {
                let (id, review) = (entry.item()?, review_of(&waiting, entry)?);
                let record = waiting.record(&id)?;
                let is_same = entry.change.as_ref().map(|it| &it.published)
                    == review.work().map(|it| it.commit).as_ref();
                let commit = entry.commit.clone().ok_or_else(|| {
                    Error::failed("this clone does not have its work")
                        .hint("accept it on the host that made it")
                })?;
                if record.state != tenure_lease::State::Review
                    || !is_same
                    || waiting.standing(&entry.id).is_none()
                {
                    return Err(Error::failed("it has moved on, or has left the backlog"));
                }
                branch = Some(review.target.branch);
                waiting
                    .decide(decision::accepted(record, commit, waiting.survey.now), "accepted", "")
                    .map(|()| id)
            };
            accept().map_or_else(
                |error| refused.push(Decided::failed(&entry.id, error)),
                |id| only.push(id),
            );
        }
        if !only.is_empty() {
            fault::point("accepted");
            let stopped_by = self.run(&only, branch).unwrap_or_else(Some);
            self.take_back(&only, stopped_by)?;
        }
        Ok(refused)
    }

    /// Returns what kept it from starting a worker, if anything did.
    fn run(&mut self, only: &[ItemId], branch: Option<String>) -> Result<Option<Error>> {
        loop {
            let overrides =
                Overrides { only: only.to_vec(), lands_only: true, ..Overrides::default() };
            let mut project = self.backlog.open(self.home, overrides)?;
            project.default_target.clone_from(&branch);
            let summary = run::run(Broker::open(self.home)?, project, self.report)?;
            let waiting = self.read()?;
            let is_running = |id: &ItemId| {
                waiting.standing(id.as_str()).is_some_and(|it| it.state == State::Running)
            };
            if summary.interrupted || !only.iter().any(is_running) {
                return Ok(summary.error.clone().or(summary.obstacle()));
            }
            std::thread::sleep(POLL);
        }
    }

    /// What no worker took goes back into review, so that nothing lands later unasked.
    fn take_back(&self, ids: &[ItemId], stopped_by: Option<Error>) -> Result<()> {
        let waiting = self.read()?;
        for record in ids.iter().filter_map(|id| waiting.survey.record(id)) {
            if History::of(record).accepted.is_some() {
                let own = waiting
                    .standing(record.item.as_str())
                    .map(|it| it.why.clone())
                    .filter(|it| !it.is_empty());
                let why = own
                    .or(stopped_by.clone().map(|error| error.message))
                    .unwrap_or("no worker started".into());
                let back = decision::not_landed(
                    record,
                    Ending::Undelivered.because(why),
                    waiting.survey.now,
                );
                let _ = waiting
                    .project
                    .leases
                    .store()
                    .swap(Change::put(waiting.survey.versions.get(&record.item), back))?;
            }
        }
        Ok(())
    }
}

//! Making a suggestion an item.
//!
//! The decision is written first, so that two people who accept at once add one item. It names the
//! process that is adding the item. If that dies, the suggestion waits for a person again.

use jiff::Timestamp;
use tenure_lease::{Change, Holder, ItemId, Record};
use tenure_lock::{Owner, Verdict};

use super::waiting::Waiting;
use super::{Decided, Entry};
use crate::base::error::{Context, Error, Result};
use crate::base::fault;
use crate::base::home::Home;
use crate::domain::lifecycle::{History, decision};
use crate::domain::suggestion::{Decision, Suggestion};
use crate::ops::add::{self, NewItem};
use crate::ops::{BacklogRef, Person};

/// The record's suggestion, if it waits for a person.
pub fn open(record: &Record, now: Timestamp) -> Option<Suggestion> {
    History::of(record).suggestion.filter(|it| match it.decision {
        None => true,
        Some(Decision::Accepted(None)) => is_abandoned(record, now),
        Some(Decision::Accepted(Some(_)) | Decision::Rejected) => false,
    })
}

fn is_abandoned(record: &Record, now: Timestamp) -> bool {
    matches!(&record.holder, Holder::Process(owner) if owner.verdict() == Verdict::Dead)
        || record.renewed_at.checked_add(record.ttl).is_ok_and(|end| end <= now)
}

pub fn accept(
    person: Person,
    home: &Home,
    backlog: &BacklogRef,
    waiting: &Waiting,
    entry: &Entry,
) -> Result<Decided> {
    let (id, subdir, now) = (entry.item()?, &backlog.repo.subdir, waiting.survey.now);
    let open = open(waiting.record(&id)?, now).ok_or_else(|| waiting.not_waiting(&entry.id))?;
    let suggestion_of = |id: &ItemId| History::of(waiting.survey.record(id)?).suggestion;
    let as_item = |id: &ItemId| match suggestion_of(id).map(|it| it.decision) {
        None => Some(Ok(id.clone())),
        Some(Some(Decision::Accepted(Some(item)))) => Some(Ok(item)),
        Some(Some(Decision::Rejected)) => None,
        Some(None | Some(Decision::Accepted(None))) => {
            Some(Err(Error::failed(format!("{id} has to come first"))))
        }
    };
    let after = open.after.iter().filter_map(as_item).collect::<Result<_>>()?;
    let record = |decision| {
        decision::suggested(id.clone(), Suggestion { decision, ..open.clone() }, subdir, now)
    };
    let mut begun = record(Some(Decision::Accepted(None)));
    begun.holder = Holder::Process(Owner::current().cannot("identify this process")?);
    begun.ttl = waiting.survey.config.lease.ttl;
    waiting.decide(begun, "accepted", "")?;
    fault::point("adding");

    let new = NewItem { id: None, title: open.title.clone(), body: open.body.clone(), after };
    let added = add::add_unless_listed(person, home, backlog, &new);
    let store = waiting.project.leases.store();
    if let (Ok(item), Some(finding)) = (&added, open.finding.clone().filter(|it| it.confirmed)) {
        let _ =
            store.swap(Change::put(None, decision::to_fix(item.clone(), finding, subdir, now)))?;
        fault::point("probe_stored");
    }
    let outcome = added.as_ref().ok().map(|item| Decision::Accepted(Some(item.clone())));
    let _ =
        store.swap(Change::put(store.read(&id)?.map(|it| it.version).as_ref(), record(outcome)))?;
    added.map(|item| Decided {
        item: Some(item.clone()),
        ..Decided::done(&entry.id, format!("is added as {item}"))
    })
}

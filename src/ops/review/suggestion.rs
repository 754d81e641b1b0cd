//! Making a suggestion an item.
//!
//! The decision is written first, so that two people who accept at once add one item. It names the
//! process that is adding the item. If that dies, the suggestion waits for a person again.

use tenure_lease::{Change, Holder, ItemId};
use tenure_lock::Owner;

use super::waiting::Waiting;
use super::{Decided, Entry};
use crate::base::error::{Context, Error, Result};
use crate::base::fault;
use crate::base::home::Home;
use crate::domain::lifecycle::{History, decision};
use crate::domain::suggestion::{Decision, Suggestion};
use crate::ops::add::{self, NewItem};
use crate::ops::{BacklogRef, Person};

pub fn accept(
    person: Person,
    home: &Home,
    backlog: &BacklogRef,
    waiting: &Waiting,
    entry: &Entry,
) -> Result<Decided> {
    let (id, subdir, now) = (entry.item()?, &backlog.repo.subdir, waiting.survey.now);
    let open = waiting
        .survey
        .open_suggestion(&id, subdir)
        .ok_or_else(|| waiting.not_waiting(&entry.id))?;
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

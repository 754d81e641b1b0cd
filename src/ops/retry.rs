//! Giving items new attempts.

use std::collections::{HashMap, HashSet};

use serde::Serialize;
use tenure_lease::{Change, ItemId, Record, Swap};

use super::{BacklogRef, Person};
use crate::backlog::{Item, Status};
use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::base::{fault, quote};
use crate::domain::lifecycle::{self, History};
use crate::domain::outcome::{Ending, Saved};
use crate::domain::plan::{self, Facts, Lease, Standing, State};
use crate::fleet::project::{Overrides, SurveyMode};
use crate::git::repo::Repo;
use crate::git::trailer::Trailers;
use crate::store::ledger::{Event, Kind, Ledger};

#[derive(Debug, Clone)]
pub enum Selection {
    AllParked,
    /// With `again`, an item that is in review or has landed is worked once more.
    Items {
        ids: Vec<ItemId>,
        again: bool,
    },
    /// The items count as done although the target lacks their work.
    AcceptLoss(Vec<ItemId>),
}

/// What a retry needs to know beside the planner's facts.
#[derive(Default)]
struct Extra {
    /// See the fields of [`crate::fleet::project::Survey`].
    closed_early: HashSet<ItemId>,
    dropped: HashMap<ItemId, Saved>,
}

#[derive(Debug, Serialize)]
pub struct Retried {
    pub retried: Vec<ItemId>,
    /// How many attempts each of them now has.
    #[serde(skip)]
    pub attempts: usize,
    /// Those whose dropped work is delivered again.
    #[serde(skip)]
    pub redelivered: Vec<ItemId>,
    #[serde(skip)]
    pub loss_accepted: bool,
    /// The items that `--all` passed over, each with the reason.
    #[serde(skip)]
    pub passed_over: Vec<(ItemId, &'static str)>,
}

/// All items are checked before any is changed, so one wrong id changes nothing.
pub fn retry(
    _: Person,
    home: &Home,
    backlog: &BacklogRef,
    selection: &Selection,
) -> Result<Retried> {
    let mut project = backlog.open(home, Overrides::default())?;
    let ledger = Ledger::open(home)?;
    let survey = project.survey(&ledger, SurveyMode::Dispatch)?;
    let extra =
        Extra { closed_early: survey.closed_early.clone(), dropped: survey.dropped.clone() };
    let (mut retried, mut redelivered) = (Vec::new(), Vec::new());
    let loss_accepted = matches!(selection, Selection::AcceptLoss(_));
    let detail = if loss_accepted { "it counts as done, without its work" } else { "" };
    let postponed = HashMap::new();
    let facts = survey.facts(&postponed);
    for (id, record) in decide(&facts, &extra, selection)? {
        if let Some(mut record) = record {
            if matches!(selection, Selection::Items { again: true, .. })
                && History::of(&record).result.is_none()
            {
                record.generation = record.generation.max(unused_generation(&project.repo, &id)?);
            } else if extra.dropped.contains_key(&id) {
                redelivered.push(id.clone());
            }
            let change = Change::put(survey.versions.get(&id), record);
            if !matches!(project.leases.store().swap(change)?, Swap::Won(_)) {
                return Err(Error::busy(format!("the lease of {id} changed just now"))
                    .hint("look with `tenure items`, and try again"));
            }
        }
        fault::point("retried");
        let (repo, item) = (Some(project.repo.project_dir()), Some(id.clone()));
        ledger.lock(|locked| {
            locked.make_room();
            locked.record(&Event { repo, item, ..Event::new(Kind::Retried, detail) })
        })?;
        retried.push(id);
    }
    crate::fleet::updates::tell(&project, &ledger);
    let passed_over = match selection {
        Selection::AllParked => {
            let parked = facts
                .items
                .iter()
                .zip(plan::standings(&facts))
                .filter(|(_, it)| it.state == State::Parked);
            let why = |item| settled_record(&facts, item).and_then(needs_naming);
            parked.filter_map(|(item, _)| Some((item.id.clone(), why(item)?))).collect()
        }
        Selection::Items { .. } | Selection::AcceptLoss(_) => Vec::new(),
    };
    let attempts = survey.config.work.attempts;
    Ok(Retried { retried, attempts, redelivered, loss_accepted, passed_over })
}

/// A clone with leases of its own may have worked the item again already. Its trailer must not
/// answer this request.
fn unused_generation(repo: &Repo, item: &ItemId) -> Result<u32> {
    let fetched = ["--branches", "--remotes", "--glob=refs/tenure/targets"];
    let all = Trailers::for_item(&repo.git(), item, &repo.subdir, &fetched)?;
    let own = all.iter().filter(|it| !it.other_scope);
    Ok(own.map(|it| it.generation.saturating_add(1)).max().unwrap_or(1))
}

/// The selected items, each with its next lease record. An item that was never tried needs none.
fn decide(
    facts: &Facts<'_>,
    extra: &Extra,
    selection: &Selection,
) -> Result<Vec<(ItemId, Option<Record>)>> {
    let (ids, again) = match selection {
        Selection::AllParked => (None, false),
        Selection::Items { ids, again } => (Some(ids), *again),
        Selection::AcceptLoss(ids) => (Some(ids), false),
    };
    let is_unknown = |id: &&ItemId| !facts.items.iter().any(|item| item.id == **id);
    if let Some(id) = ids.into_iter().flatten().find(is_unknown) {
        return Err(Error::not_found(format!("the backlog has no item {id}"))
            .hint("`tenure items` lists them"));
    }
    let is_selected = |(item, standing): &(&Item, Standing)| {
        let is_parked = || {
            standing.state == State::Parked
                && settled_record(facts, item).and_then(needs_naming).is_none()
        };
        ids.map_or_else(is_parked, |ids| ids.contains(&item.id))
    };
    let next = |item: &Item, standing: &Standing| -> Result<Option<Record>> {
        let (id, closed_early) = (&item.id, extra.closed_early.contains(&item.id));
        let mut next = match (selection, dropped_record(facts, item)) {
            (Selection::AcceptLoss(_), dropped) => {
                let given_up = settled_record(facts, item)
                    .filter(|_| closed_early && standing.state == State::Parked);
                let old = dropped.or(given_up).ok_or_else(|| {
                    Error::usage(format!("{id} has no lost work to accept"))
                        .hint(format!("see `tenure why {}`", quote::typed(id)))
                })?;
                return Ok(Some(lifecycle::loss_accepted(old, facts.now)));
            }
            (_, Some(old)) if again => Some(lifecycle::again(old, facts.now)),
            (_, Some(old)) => {
                let work = extra.dropped.get(id).cloned().ok_or_else(|| not_here(id))?;
                Some(lifecycle::redelivered(old, work, facts.now))
            }
            (_, None) => next_record(facts, item, standing, again)?,
        };
        if closed_early {
            next = next.as_ref().map(lifecycle::closed_early);
        }
        Ok(next)
    };
    let selected = facts.items.iter().zip(plan::standings(facts)).filter(is_selected);
    selected.map(|(item, standing)| Ok((item.id.clone(), next(item, &standing)?))).collect()
}

/// Why `--all` leaves a parked item alone, if it does.
fn needs_naming(record: &Record) -> Option<&'static str> {
    let history = History::of(record);
    match history.setback.as_ref().map(|it| it.ending) {
        _ if history.is_dropped() => Some("a rewrite of the target dropped its work"),
        _ if history.rejected => Some("it was turned down"),
        Some(Ending::Asked) => Some("its question has no answer yet"),
        Some(Ending::Declined) => Some("its agent declined it"),
        _ => None,
    }
}

fn settled_record<'a>(facts: &Facts<'a>, item: &Item) -> Option<&'a Record> {
    match facts.leases.get(&item.id)? {
        Lease::Settled(record) => Some(record),
        _ => None,
    }
}

/// The item's record, if a rewrite of the target dropped its work.
fn dropped_record<'a>(facts: &Facts<'a>, item: &Item) -> Option<&'a Record> {
    settled_record(facts, item).filter(|it| History::of(it).is_dropped())
}

fn not_here(id: &ItemId) -> Error {
    Error::not_found(format!("this clone does not have the work of {id} that was dropped")).hint(format!(
        "retry it on the host that worked it, or have an agent do it anew with `tenure retry --again {}`",
        quote::typed(id)
    ))
}

fn next_record(
    facts: &Facts<'_>,
    item: &Item,
    standing: &Standing,
    again: bool,
) -> Result<Option<Record>> {
    let (id, typed, why) = (&item.id, quote::typed(&item.id), &standing.why);
    let lease = facts.leases.get(id);
    if item.status == Status::Done || matches!(lease, Some(Lease::ClosedElsewhere)) {
        return Err(Error::usage(format!("the backlog says that {id} is done")).hint(format!(
            "reopen it there, and it is worked again; if you have, pull, or run \
             `tenure lease release --force {typed}`"
        )));
    }
    let record = match lease {
        Some(Lease::Unreadable(cause)) => return Err(plan::unreadable(id, cause)),
        Some(Lease::OfOtherProject(owner)) => return Err(plan::id_in_use(id, owner)),
        Some(Lease::Settled(record)) => Some(record),
        Some(Lease::Taken { .. } | Lease::Free | Lease::ClosedElsewhere) | None => None,
    };
    match standing.state {
        State::Running => Err(Error::busy(format!("{id} is running ({why})"))
            .hint(format!("wait for it, or end it with `tenure stop {typed}`"))),
        State::Skipped => Err(Error::usage(format!("{id} is skipped: {why}"))
            .hint("change that in the backlog, or under [backlog] in tenure.toml")),
        State::Waiting | State::Parked
            if again && record.is_some_and(|it| lifecycle::awaits_commit(it)) =>
        {
            Ok(record.map(|old| lifecycle::again(old, facts.now)))
        }
        State::Review | State::Done if again => {
            Ok(record.map(|old| lifecycle::again(old, facts.now)))
        }
        State::Review | State::Done => {
            let state = if standing.state == State::Done { "is done" } else { "awaits review" };
            Err(Error::usage(format!("{id} {state} ({why})"))
                .hint(format!("to have it worked once more, run `tenure retry --again {typed}`")))
        }
        State::Parked | State::Ready | State::Waiting => {
            Ok(record.map(|old| lifecycle::retried(old, facts.now)))
        }
    }
}

#[cfg(test)]
mod tests {
    use tenure_lease::State as LeaseState;

    use super::*;
    use crate::base::error::ErrorKind;
    use crate::domain::config::Config;
    use crate::ops::items;
    use crate::ops::scratch::{Scratch, record};

    fn named(ids: &str, again: bool) -> Selection {
        Selection::Items { ids: ids.split(' ').map(|id| id.parse().unwrap()).collect(), again }
    }

    /// Decides on a backlog in which each item is named after its situation.
    fn decided(selection: &Selection) -> Result<Vec<(ItemId, Option<Record>)>> {
        let settled = |id, state| (id, Lease::Settled(record(id, state).into()));
        let leases = [
            settled("parked", LeaseState::Parked),
            settled("review", LeaseState::Review),
            settled("landed", LeaseState::Done),
            ("running", Lease::Taken { role: "default".into(), by: "worker w-1".into() }),
            ("unreadable", Lease::Unreadable("it is newer".into())),
            ("closed-elsewhere", Lease::ClosedElsewhere),
        ];
        let mut items = Vec::from_iter(leases.iter().map(|(id, _)| Item::sample(id)));
        let skipped = Status::Skipped("it is for a person".into());
        for (id, status) in [("new", Status::Open), ("closed", Status::Done), ("skipped", skipped)]
        {
            let mut item = Item::sample(id);
            item.status = status;
            items.push(item);
        }
        let leases = leases.into_iter().map(|(id, lease)| (id.parse().unwrap(), lease)).collect();
        let (postponed, config, now) =
            (&HashMap::new(), &Config::default(), jiff::Timestamp::now());
        decide(
            &Facts {
                items: &items,
                leases: &leases,
                postponed,
                work: &Default::default(),
                config,
                now,
            },
            &Extra::default(),
            selection,
        )
    }

    #[test]
    fn all_means_the_parked_items_and_resets_their_attempts() {
        let [(id, Some(record))] = &decided(&Selection::AllParked).unwrap()[..] else { panic!() };
        assert_eq!(
            (id.as_str(), &record.state, record.attempts),
            ("parked", &LeaseState::Released, 0)
        );
    }

    #[test]
    fn an_item_that_was_never_tried_gets_no_lease() {
        assert!(matches!(&decided(&named("new", false)).unwrap()[..], [(_, None)]));
    }

    #[test]
    fn a_finished_item_needs_again_and_then_starts_a_new_generation() {
        for id in ["review", "landed"] {
            let hint = decided(&named(id, false)).unwrap_err().hint.unwrap();
            assert!(hint.contains("--again"), "{hint}");
            let [(_, Some(next))] = &decided(&named(id, true)).unwrap()[..] else { panic!() };
            assert_eq!(next.generation, record(id, LeaseState::Done).generation + 1);
        }
    }

    #[test]
    fn each_refusal_has_its_kind_even_with_again() {
        for (id, kind) in [
            ("running", ErrorKind::Busy),
            ("unreadable", ErrorKind::Failed),
            ("closed", ErrorKind::Usage),
            ("closed-elsewhere", ErrorKind::Usage),
            ("skipped", ErrorKind::Usage),
            ("absent", ErrorKind::NotFound),
        ] {
            assert_eq!(decided(&named(id, true)).unwrap_err().kind, kind, "{id}");
        }
    }

    #[test]
    fn one_refused_item_leaves_the_others_as_they_were() {
        let s = Scratch::new("");
        s.write("todo.md", "- [ ] A-1: One\n- [x] A-2: Two\n");
        s.park("A-1");
        let state = || items::list(&s.home, &s.backlog()).unwrap().items[0].state;
        retry(Person::SAMPLE, &s.home, &s.backlog(), &named("A-1 A-2", false)).unwrap_err();
        assert_eq!(state(), State::Parked);
        retry(Person::SAMPLE, &s.home, &s.backlog(), &named("A-1", false)).unwrap();
        assert_eq!(state(), State::Ready);
    }
}

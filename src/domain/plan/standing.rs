//! Decides each item's state, the reason for it, and what a dispatcher can do next.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use tenure_lease::{ItemId, Record, State as LeaseState};

use super::lease::project_name;
use super::{Facts, Lease};
use crate::backlog::{Item, Status};
use crate::base::text::count;
use crate::base::units::show_duration;
use crate::domain::flag;
use crate::domain::lifecycle::{History, RetryPolicy};

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", const_into_str)]
pub enum State {
    Running,
    Ready,
    Waiting,
    Review,
    Parked,
    Done,
    Skipped,
}

/// What a dispatcher can do about an item.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Next {
    Nothing,
    /// `--only` does not name the item, so this dispatcher leaves it in whatever state it is.
    LeftOut,
    Launch,
    /// The item has a result, and needs no agent.
    Land,
    /// The item backs off for this long.
    Later(Duration),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Standing {
    pub state: State,
    /// In plain words. Empty where the state says it all.
    pub why: String,
    pub next: Next,
    /// A run repeats `why` as a warning.
    pub doubtful: bool,
    /// Its result stands on another that has changed, and has to be built again.
    pub is_outdated: bool,
}

/// How the `why` of a result ends that is to be built again.
const CHANGED: &str = " that has changed since; the next run builds it again";

impl Standing {
    /// Whether results that stand on this one cannot be merged as they are.
    fn is_in_doubt(&self) -> bool {
        self.state != State::Done && (self.state != State::Review || self.is_outdated)
    }
}

fn idle(state: State, why: impl Into<String>) -> Standing {
    Standing { state, why: why.into(), next: Next::Nothing, doubtful: false, is_outdated: false }
}

/// Returns one standing for each item, in the backlog's order.
pub fn standings(facts: &Facts<'_>) -> Vec<Standing> {
    let mut all: Vec<Standing> = facts.items.iter().map(|item| own_standing(item, facts)).collect();
    let depends = |at: &usize| {
        let (item, standing) = (&facts.items[*at], &all[*at]);
        let may_be_stacked = standing.state == State::Review && item.status == Status::Open;
        !item.depends_on.is_empty() && (standing.next != Next::Nothing || may_be_stacked)
    };
    let dependent: Vec<usize> = (0..all.len()).filter(depends).collect();
    if dependent.is_empty() {
        return all;
    }
    let position: HashMap<&ItemId, usize> =
        facts.items.iter().map(|item| &item.id).zip(0..).collect();
    let outdated: HashSet<&ItemId> = dependent
        .iter()
        .map(|at| &facts.items[*at])
        .filter(|it| facts.is_outdated(it))
        .map(|it| &it.id)
        .collect();
    for at in dependent.iter().copied() {
        let blocks = |id: &ItemId| match position.get(id).map(|at| all[*at].state) {
            None => Some(format!("it depends on {id}, which is not in the backlog")),
            Some(State::Done) => None,
            Some(State::Review) if outdated.contains(id) => {
                Some(format!("it depends on {id}, which has to be built again"))
            }
            Some(State::Review) if facts.tip_in_review(id).is_some() => None,
            Some(State::Review) => Some(format!("it depends on {id}, which awaits review")),
            Some(State::Ready | State::Waiting) => {
                Some(format!("it depends on {id}, which is not done"))
            }
            Some(state @ (State::Running | State::Parked | State::Skipped)) => {
                Some(format!("it depends on {id}, which is {}", state.into_str()))
            }
        };
        let item = &facts.items[at];
        match (item.depends_on.iter().find_map(blocks), all[at].state) {
            (_, State::Review) if !outdated.contains(&item.id) => {}
            (Some(why), _) => all[at] = idle(State::Waiting, why),
            (None, State::Review) => {
                all[at].why += &format!(", on a dependency{CHANGED}");
                all[at].is_outdated = true;
                all[at].next =
                    if facts.postponed.contains_key(&item.id) { Next::Nothing } else { Next::Land };
            }
            (None, _) => {}
        }
    }
    // A result also holds all that its parent stands on, so it is no better than that.
    let is_stacked = |at: &usize| !facts.built_on(&facts.items[*at]).is_empty();
    let mut stacked = Vec::from_iter(dependent.into_iter().filter(is_stacked));
    while let Some((index, parent)) = stacked.iter().enumerate().find_map(|(index, at)| {
        let is_in_doubt = |id: &&ItemId| position.get(id).is_some_and(|at| all[*at].is_in_doubt());
        let parent = facts.items[*at].depends_on.iter().find(is_in_doubt);
        Some((index, parent.filter(|_| !all[*at].is_in_doubt())?))
    }) {
        let at = stacked.swap_remove(index);
        match all[position[parent]].state {
            State::Review => {
                all[at].why += &format!(", on {parent}{CHANGED}");
                all[at].is_outdated = true;
            }
            _ => {
                all[at] = idle(State::Waiting, format!("it depends on {parent}, which is not done"))
            }
        }
    }
    all
}

/// The item's standing if it had no dependencies.
fn own_standing(item: &Item, facts: &Facts<'_>) -> Standing {
    let by_lease = match facts.leases.get(&item.id).filter(|_| item.status != Status::Done) {
        None | Some(Lease::Free) => Standing { next: Next::Launch, ..idle(State::Ready, "") },
        Some(Lease::Taken { by, .. }) => idle(State::Running, by),
        Some(Lease::Settled(record)) => {
            of_record(item, record, RetryPolicy::of(&facts.config.work), facts.now)
        }
        Some(Lease::ClosedElsewhere) => idle(State::Done, "a newer state of the backlog says done"),
        Some(Lease::OfOtherProject(owner)) => {
            idle(State::Waiting, format!("its id is in use by {}", project_name(owner)))
        }
        Some(Lease::Unreadable(cause)) => {
            idle(State::Waiting, format!("its lease cannot be read: {cause}"))
        }
    };
    let finished = matches!(by_lease.state, State::Running | State::Review | State::Done);
    match &item.status {
        Status::Done => idle(State::Done, ""),
        Status::Skipped(why) if !finished => idle(State::Skipped, why),
        Status::Waiting(why) if !finished => idle(State::Waiting, why),
        Status::Open
            if let (Next::Launch, Some(error)) = (by_lease.next, facts.unknown_agent(item)) =>
        {
            idle(State::Waiting, error.message)
        }
        Status::Open | Status::Skipped(_) | Status::Waiting(_) => {
            match facts.postponed.get(&item.id) {
                Some(why) if by_lease.next != Next::Nothing => idle(State::Waiting, why),
                Some(_) | None => by_lease,
            }
        }
    }
}

/// What the lease under an item's former id says of it. Several items may have had that id.
pub fn status_by_former(item: &Item, former: &Item, record: &Record) -> Option<Status> {
    let is_own = History::of(record).title? == crate::backlog::description::title_of(former);
    match record.state {
        _ if !is_own || item.status == Status::Done => None,
        LeaseState::Done => Some(Status::Done),
        LeaseState::Review => {
            Some(Status::Waiting(format!("its result awaits review as {}", former.id)))
        }
        _ => None,
    }
}

fn landed(item: &Item, history: History) -> Standing {
    let why = history.landed.as_ref().map(|commit| format!("landed as of {}", commit.short()));
    let mut done = idle(State::Done, why.unwrap_or_default() + &flags(&history));
    // Its id may have been given to new work, or its title only corrected. A person can tell.
    if let Some(old) =
        history.title.filter(|old| *old != crate::backlog::description::title_of(item))
    {
        let again = format!("tenure retry --again {}", crate::base::quote::typed(&item.id));
        done.why += &format!(" under the title `{old}`; if this is new work, run `{again}`");
        done.doubtful = true;
    }
    done
}

/// " (flaky)".
fn flags(history: &History) -> String {
    flag::in_brackets(history.flags.iter().map(|it| it.kind))
}

/// "1 attempt and 5 interrupted runs".
fn runs(record: &Record, history: &History) -> String {
    let attempts = count(record.attempts as usize, "attempt");
    let cut_short = count(history.cut_short as usize, "interrupted run");
    match (record.attempts, history.cut_short) {
        (_, 0) => attempts,
        (0, _) => cut_short,
        _ => format!("{attempts} and {cut_short}"),
    }
}

fn of_record(item: &Item, record: &Record, retry_policy: RetryPolicy, now: Timestamp) -> Standing {
    let history = History::of(record);
    let setback = history.setback.as_ref().map(ToString::to_string).unwrap_or_default();
    let parked = || {
        let why =
            history.setback.as_ref().map(|it| format!("{it} (after {})", runs(record, &history)));
        idle(
            State::Parked,
            Vec::from_iter(why.into_iter().chain(retry_policy.capped(record))).join(": "),
        )
    };
    let backoff = match record.state {
        LeaseState::Review => {
            let place = history.review.as_ref().map(ToString::to_string).unwrap_or_default();
            let failure = history.setback.as_ref().map(|it| format!("; it did not land ({it})"));
            return idle(State::Review, place + &flags(&history) + &failure.unwrap_or_default());
        }
        LeaseState::Done => return landed(item, history),
        LeaseState::Parked if history.is_dropped() => {
            return idle(State::Parked, history.setback.map(|it| it.cause).unwrap_or_default());
        }
        LeaseState::Parked if history.rejected => {
            return idle(State::Parked, history.setback.map(|it| it.cause).unwrap_or_default());
        }
        LeaseState::Parked
            if history.setback.as_ref().is_some_and(|it| it.ending.is_agents_choice()) =>
        {
            return idle(State::Parked, setback);
        }
        LeaseState::Parked => return parked(),
        // A record from the future means that the clock was set back, which must not lengthen
        // the back-off.
        LeaseState::Retry { not_before } if record.renewed_at <= now => {
            not_before.duration_since(now).try_into().unwrap_or_default()
        }
        LeaseState::Retry { .. }
        | LeaseState::Released
        | LeaseState::Held
        | LeaseState::Landing { .. } => Duration::ZERO,
    };
    if history.result.is_some() {
        Standing { next: Next::Land, ..idle(State::Waiting, setback) }
    } else if retry_policy.is_spent_by(record) {
        parked()
    } else if backoff.is_zero() {
        Standing { next: Next::Launch, ..idle(State::Ready, setback) }
    } else {
        let why = format!("{setback}; the next attempt is in {}", show_duration(backoff));
        Standing { next: Next::Later(backoff), ..idle(State::Waiting, why) }
    }
}

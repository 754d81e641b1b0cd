//! The planner: pure functions that decide what each lease means and which items start. They read
//! nothing and change nothing. `fleet::project` gathers their facts.

mod agent;
mod catch_up;
mod expiry;
mod forecast;
mod holder;
mod lease;
mod lost_lease;
mod other_hosts;
mod reason;
mod related;
mod saved_result;
mod standing;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::time::Duration;

pub use agent::{Choice, Chooser};
pub use catch_up::{
    Answer, Question, catch_up, outlasts_closing, question, review_before_closing, settled_lease,
};
pub use expiry::{Expiry, VersionAge};
pub use forecast::{Forecast, forecast};
pub use holder::{
    HolderFacts, HolderVerdict, Parsed, claimed_since, judge_holder, parse, script_lease,
};
use jiff::Timestamp;
pub use lease::{Lease, add_workers, id_in_use, unreadable};
pub use lost_lease::rebuilt_lease;
pub use other_hosts::{OtherHosts, SharedFacts};
pub use reason::{Reason, show_tally, tally};
pub use related::Work;
pub use saved_result::{FirstStep, first_step, kept_for_result, needed_commit, waiting_result};
pub use standing::{Next, Standing, State, standings, status_by_former};
use tenure_lease::ItemId;

use crate::backlog::{Item, Status};
use crate::base::error::Error;
use crate::domain::admission::Room;
use crate::domain::config::{Config, Land, Role};
use crate::domain::lifecycle::History;

/// The role of an item that no configured role takes.
pub const DEFAULT_ROLE: &str = "default";

pub struct Facts<'a> {
    /// In working order.
    pub items: &'a [Item],
    pub leases: &'a HashMap<ItemId, Lease>,
    /// Items that this dispatcher leaves alone for now, with the reason.
    pub postponed: &'a HashMap<ItemId, String>,
    pub work: &'a Work,
    pub config: &'a Config,
    pub now: Timestamp,
}

impl Facts<'_> {
    /// An error for each open item whose id another project of the repository uses.
    pub fn clashing_ids(&self) -> impl Iterator<Item = Error> {
        let open = self.items.iter().filter(|item| item.status == Status::Open);
        open.filter_map(|item| match self.leases.get(&item.id)? {
            Lease::OfOtherProject(owner) => Some(id_in_use(&item.id, owner)),
            _ => None,
        })
    }
}

#[derive(Debug, PartialEq)]
pub struct Plan {
    pub start: Vec<Start>,
    /// Why the plan starts no more items.
    pub reason: Reason,
    /// When the first back-off ends.
    pub next_retry: Option<Duration>,
}

#[derive(Debug, PartialEq)]
pub struct Start {
    /// The item's index in [`Facts::items`].
    pub index: usize,
    pub role: String,
    /// Unset if the item has a result that only needs landing.
    pub agent: Option<Choice>,
    /// The spare capacity under the role's `max` and `max_review`, if either applies: how many
    /// workers other dispatchers may start before this one no longer fits. Admission checks it again.
    pub spare: Option<usize>,
}

/// `busy` is how many of its `jobs` this dispatcher has in use. A result in the queue uses none.
pub fn plan(facts: &Facts<'_>, standings: &[Standing], busy: usize, room: &Room) -> Plan {
    let work = &facts.config.work;
    let mut in_role: HashMap<&str, usize> = HashMap::new();
    for lease in facts.leases.values() {
        if let Lease::Taken { role, .. } = lease {
            *in_role.entry(role).or_default() += 1;
        }
    }
    // Running items will need a review too, unless results are merged automatically.
    let reviewed = work.land != Land::Merge;
    let running = if reviewed { in_role.values().sum() } else { 0 };
    let waiting = facts.leases.values().filter(|lease| lease.awaits_a_person()).count();

    let (mut start, mut launched, mut reason) = (Vec::new(), 0, None);
    let mut chooser = Chooser::new(facts, room);
    let urgency = urgency(facts, standings);
    let is_urgent = |index: &usize| {
        urgency.is_some() && role_of(facts.config, &facts.items[*index]).1.is_some_and(|r| r.urgent)
    };
    let rank_of = |index: &usize| match room.last.contains(&facts.items[*index].id) {
        true => 2,
        false => u8::from(!is_urgent(index)),
    };
    let with_rank = |rank| standings.iter().enumerate().filter(move |(at, _)| rank_of(at) == rank);
    let mut files_in_work = facts.files_in_work(standings);
    let needs_agent =
        (0..3).flat_map(with_rank).filter(|(_, standing)| standing.next != Next::Land);
    for (index, standing) in to_land(facts, standings).into_iter().chain(needs_agent) {
        let launches = match standing.next {
            Next::Launch => true,
            Next::Land => false,
            Next::Nothing | Next::LeftOut | Next::Later(_) => continue,
        };
        if room.workers.left == 0 {
            reason = Some(Reason::Host(room.workers.then.clone()));
            break;
        } else if busy + start.len() >= work.jobs {
            reason = Some(Reason::Jobs(work.jobs));
            break;
        } else if start.len() >= room.workers.left {
            reason = Some(Reason::Host(room.workers.then.clone()));
            break;
        }
        let (name, role) = role_of(facts.config, &facts.items[index]);
        let (mut spare, mut agent) = (None, None);
        if launches {
            let (item, longest) = (&facts.items[index], facts.config.longest_queue());
            if facts.work.queued >= longest {
                reason = Some(Reason::Queue(longest));
                break;
            }
            let files = facts.files(item);
            let shared = |(other, its): &(&ItemId, Vec<&str>)| {
                let file = related::overlap(&files, its)?.to_owned();
                Some(Reason::SameFile { item: item.id.clone(), other: (*other).clone(), file })
            };
            if let Some(shared) = files_in_work.iter().find_map(shared) {
                reason.get_or_insert(shared);
                continue;
            }
            let coming = if reviewed { running + launched } else { 0 };
            let review_room = work.max_review.saturating_sub(waiting + coming);
            let own_max = role.and_then(|role| role.max);
            let lowered = urgency
                .filter(|(_, max)| !is_urgent(&index) && own_max.is_none_or(|own| *max < own));
            let max = lowered.map(|(_, max)| max).or(own_max);
            let role_room =
                max.map(|max| max.saturating_sub(in_role.get(name).copied().unwrap_or(0)));
            if launched >= room.launches.left || review_room == 0 || role_room == Some(0) {
                // Later items may be in another role, or need only landing, so the loop goes on.
                reason.get_or_insert_with(|| match max {
                    _ if launched >= room.launches.left => Reason::Host(room.launches.then.clone()),
                    Some(max) if review_room > 0 => match lowered {
                        Some((name, _)) => {
                            Reason::Urgent { name: name.to_owned(), others_max: max }
                        }
                        None => Reason::Role { name: name.to_owned(), max },
                    },
                    Some(_) | None => Reason::Review { waiting, coming, max: work.max_review },
                });
                continue;
            }
            match chooser.choose(item) {
                Ok(choice) => chooser.take(agent.insert(choice)),
                // Later items may have another agent.
                Err(refusal) => {
                    reason.get_or_insert(Reason::Host(refusal));
                    continue;
                }
            }
            spare = role_room
                .into_iter()
                .chain(reviewed.then_some(review_room))
                .min()
                .map(|room| room - 1);
            *in_role.entry(name).or_default() += 1;
            launched += 1;
            files_in_work.extend((!files.is_empty()).then_some((&item.id, files)));
        }
        start.push(Start { index, role: name.to_owned(), agent, spare });
    }
    let later = |standing: &Standing| match standing.next {
        Next::Later(backoff) => Some(backoff),
        Next::Nothing | Next::LeftOut | Next::Launch | Next::Land => None,
    };
    let not_ready =
        standings.iter().filter(|standing| !matches!(standing.next, Next::Launch | Next::Land));
    let reason = reason.unwrap_or_else(|| match tally(not_ready) {
        rest if rest.contains_key(&State::Ready)
            && standings.iter().any(|it| it.next == Next::LeftOut) =>
        {
            Reason::LeftOut
        }
        rest => Reason::NothingReady(rest),
    });
    Plan { start, reason, next_retry: standings.iter().filter_map(later).min() }
}

/// The results that only need landing, in the order of the merge queue.
fn to_land<'a>(facts: &Facts<'_>, standings: &'a [Standing]) -> Vec<(usize, &'a Standing)> {
    let mut results =
        Vec::from_iter(standings.iter().enumerate().filter(|(_, it)| it.next == Next::Land));
    let queued_at = |at: usize| History::of(facts.settled(&facts.items[at])?).queued_at;
    results.sort_by_cached_key(|(at, _)| queued_at(*at).unwrap_or(Timestamp::MAX));
    results
}

/// Of the urgent roles with an open item, the one with the lowest `others_max`, and that value. An
/// item that waits for a person or a dependency does not count: it would block the others for ever.
fn urgency<'a>(facts: &Facts<'a>, standings: &[Standing]) -> Option<(&'a str, usize)> {
    if !facts.config.role.values().any(|role| role.urgent) {
        return None;
    }
    let is_open = |standing: &Standing| {
        standing.state == State::Running || matches!(standing.next, Next::Launch | Next::Later(_))
    };
    let open = facts.items.iter().zip(standings).filter(|(_, standing)| is_open(standing));
    let urgent = open.filter_map(|(item, _)| match role_of(facts.config, item) {
        (name, Some(role)) if role.urgent && role.max != Some(0) => Some((name, role.others_max)),
        _ => None,
    });
    urgent.min_by_key(|(_, others_max)| *others_max)
}

/// The first role that matches, else the first that has no `match`.
pub fn role_of<'a>(config: &'a Config, item: &Item) -> (&'a str, Option<&'a Role>) {
    let mut roles = config.role.iter();
    let matching =
        roles.clone().find(|(_, role)| role.filter.as_ref().is_some_and(|f| f.matches_all(item)));
    match matching.or_else(|| roles.find(|(_, role)| role.filter.is_none())) {
        Some((name, role)) => (name, Some(role)),
        None => (DEFAULT_ROLE, None),
    }
}

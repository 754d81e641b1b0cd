//! Decides how a settled lease follows what people did: they close and reopen items, and merge or
//! delete branches, and rewrite the target.
//!
//! [`question`] says what to look up in git, which for most leases is nothing. [`catch_up`] turns
//! the answer into the next record.

use std::sync::Arc;

use jiff::Timestamp;
use tenure_lease::{Holder, Record, State};

use super::Lease;
use crate::backlog::Status;
use crate::domain::lifecycle::{self, Closed, Delivered, History, Review};
use crate::domain::outcome::Ending;
use crate::domain::presence::Presence;
use crate::git::Oid;

#[derive(Debug, PartialEq)]
pub enum Question<'a> {
    /// The backlog says done. That closes the item, unless the item was reopened by this edit and
    /// the checkout has not seen the edit yet.
    Closed { reopened: Option<&'a Closed> },
    /// The backlog says open. That reopens the item if the checkout has seen the edit that closed it.
    Reopened { closed: &'a Closed },
    /// Has a person merged or rejected this result?
    Reviewed(&'a Review),
}

/// What a person turned out to have done.
#[derive(Debug, Clone, PartialEq)]
pub enum Answer {
    /// Holds where this checkout's backlog is in history, as `Reopened` does.
    Closed(Closed),
    Reopened(Closed),
    Merged(Oid, Box<Delivered>),
    /// The commit by which the item landed has left the target, or is back.
    Rewritten(Box<Presence>),
    /// Holds the cause.
    Rejected(String),
}

/// Whether the item is unfinished even if the backlog says done. While an attempt holds it, its
/// worker has yet to find out who closed it.
pub fn outlasts_closing(record: &Record, history: &History) -> bool {
    let is_worked = record.state.is_held() && matches!(record.holder, Holder::Attempt { .. });
    is_worked || history.closed_early || history.is_dropped()
}

/// The result that has to be looked for before the backlog closes its item. A merge often does both.
pub fn review_before_closing<'a>(
    record: &Record,
    history: &'a History,
    status: Option<&Status>,
) -> Option<&'a Review> {
    let closes = status == Some(&Status::Done) && !outlasts_closing(record, history);
    history.review.as_ref().filter(|_| closes && record.state == State::Review)
}

/// `status` is unset for an item that is not in the backlog.
pub fn question<'a>(
    record: &Record,
    history: &'a History,
    status: Option<&Status>,
) -> Option<Question<'a>> {
    let status = status.filter(|it| **it != Status::Done || !history.closed_early);
    match (status, &history.closed) {
        // A rewrite can also drop the edit that closed the item. That is no reopening.
        _ if history.is_dropped() => None,
        (Some(Status::Done), Some(Closed { only_in: None, .. })) => None,
        (Some(Status::Done), _) => Some(Question::Closed { reopened: history.reopened.as_ref() }),
        (Some(Status::Open), Some(closed)) => Some(Question::Reopened { closed }),
        (Some(Status::Open | Status::Skipped(_) | Status::Waiting(_)) | None, _) => {
            // A result that seemed rejected may still be merged, from a branch that was renamed.
            let undecided =
                matches!(record.state, State::Review | State::Parked) || history.rework.is_some();
            history.review.as_ref().filter(|_| undecided).map(Question::Reviewed)
        }
    }
}

/// Returns `None` if the record already says it.
pub fn catch_up(
    record: &Record,
    history: &History,
    answer: Answer,
    now: Timestamp,
) -> Option<Record> {
    match answer {
        // A closing that was not committed is recorded a second time only once it is.
        Answer::Closed(at) if history.closed.is_some() && at.only_in.is_some() => None,
        Answer::Closed(at) => Some(lifecycle::close(record, at, now)),
        Answer::Reopened(at) => Some(lifecycle::reopen(record, at, now)),
        Answer::Merged(commit, delivered) => {
            Some(lifecycle::delivered(&lifecycle::done(record, false, commit, now), *delivered))
        }
        Answer::Rewritten(presence) => match (*presence, history.is_dropped()) {
            // The tip stands in for the commit, so that the next survey need not search again.
            (Presence::Found(target, commit), _) | (Presence::Undecided(target, commit), false) => {
                Some(lifecycle::found_in(record, target, commit, now))
            }
            (Presence::Dropped(target, _), false) => Some(lifecycle::dropped(record, target, now)),
            (Presence::Dropped(..) | Presence::Undecided(..), true) | (Presence::Unknown, _) => {
                None
            }
        },
        Answer::Rejected(_) if record.state == State::Parked => None,
        Answer::Rejected(cause) => {
            Some(lifecycle::turned_down(record, Ending::Withdrawn.because(cause), now))
        }
    }
}

/// What a record that has caught up means for its item. If it is still closed although the
/// backlog says open, this checkout is behind the edit that closed it.
pub fn settled_lease(record: Arc<Record>, history: &History, status: Option<&Status>) -> Lease {
    match status == Some(&Status::Open) && history.closed.is_some() && !history.is_dropped() {
        true => Lease::ClosedElsewhere,
        false => Lease::Settled(record),
    }
}

//! Decides how a settled lease follows what people did: they close and reopen items, and merge or
//! delete branches.
//!
//! [`question`] says what to look up in git, which for most leases is nothing. [`catch_up`] turns
//! the answer into the next record.

use std::sync::Arc;

use jiff::Timestamp;
use tenure_lease::{Record, State};

use super::Lease;
use crate::backlog::Status;
use crate::domain::lifecycle::{self, Closed, History, Review};
use crate::domain::outcome::Ending;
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
    Merged(Oid),
    /// Holds the cause.
    Rejected(String),
}

/// `status` is unset for an item that is not in the backlog.
pub fn question<'a>(
    record: &Record,
    history: &'a History,
    status: Option<&Status>,
) -> Option<Question<'a>> {
    match (status, &history.closed) {
        (Some(Status::Done), Some(Closed { only_in: None, .. })) => None,
        (Some(Status::Done), _) => Some(Question::Closed { reopened: history.reopened.as_ref() }),
        (Some(Status::Open), Some(closed)) => Some(Question::Reopened { closed }),
        (Some(Status::Open | Status::Skipped(_) | Status::Waiting(_)) | None, _) => {
            // A result that seemed rejected may still be merged, from a branch that was renamed.
            let undecided = matches!(record.state, State::Review | State::Parked);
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
        Answer::Merged(commit) => Some(lifecycle::done(record, false, commit, now)),
        Answer::Rejected(_) if record.state == State::Parked => None,
        Answer::Rejected(cause) => {
            Some(lifecycle::parked(record, Ending::Withdrawn.because(cause), now))
        }
    }
}

/// What a record that has caught up means for its item. If it is still closed although the
/// backlog says open, this checkout is behind the edit that closed it.
pub fn settled_lease(record: Arc<Record>, history: &History, status: Option<&Status>) -> Lease {
    match status == Some(&Status::Open) && history.closed.is_some() {
        true => Lease::ClosedElsewhere,
        false => Lease::Settled(record),
    }
}

//! How a settled lease follows the backlog and a person's review.

use super::*;
use crate::domain::lifecycle::{Closed, Review};
use crate::domain::outcome::Ending;

fn committed() -> Closed {
    Closed { head: Some(commit()), ..Closed::default() }
}

fn uncommitted() -> Closed {
    Closed { only_in: Some("here:/r".into()), ..committed() }
}

fn review() -> Review {
    serde_json::from_value(json!({"target": {"branch": "main"}, "packs": []})).unwrap()
}

fn in_review() -> Record {
    lifecycle::in_review(&held_on("here"), true, review(), NOW)
}

fn rejected() -> Record {
    lifecycle::parked(&in_review(), Ending::Withdrawn.because("deleted"), NOW)
}

fn closed(at: Closed) -> Record {
    lifecycle::close(&in_review(), at, NOW)
}

#[test]
fn git_is_asked_only_where_the_backlog_or_a_review_may_be_ahead_of_the_lease() {
    let (edit, review) = (committed(), review());
    let reopened = lifecycle::reopen(&closed(committed()), committed(), NOW);
    let landed = lifecycle::done(&in_review(), false, commit(), NOW);
    let (open, done) = (Some(&Status::Open), Some(&Status::Done));
    for (record, status, expected) in [
        (in_review(), done, Some(Question::Closed { reopened: None })),
        (closed(uncommitted()), done, Some(Question::Closed { reopened: None })),
        (closed(committed()), done, None),
        (reopened.clone(), done, Some(Question::Closed { reopened: Some(&edit) })),
        (reopened, open, None),
        (closed(committed()), open, Some(Question::Reopened { closed: &edit })),
        (closed(committed()), None, None),
        (in_review(), open, Some(Question::Reviewed(&review))),
        (in_review(), None, Some(Question::Reviewed(&review))),
        (rejected(), open, Some(Question::Reviewed(&review))),
        (landed, open, None),
    ] {
        let history = History::of(&record);
        assert_eq!(question(&record, &history, status), expected, "{status:?}, {record:?}");
    }
}

#[test]
fn an_answer_changes_the_record_unless_the_record_already_says_it() {
    let deleted = || Answer::Rejected("deleted".into());
    // The state, the generation, and where the item was closed.
    let released = |at| Some((LeaseState::Released, 2, at));
    for (record, answer, expected) in [
        (in_review(), Answer::Closed(uncommitted()), released(Some(uncommitted()))),
        (closed(uncommitted()), Answer::Closed(uncommitted()), None),
        (closed(uncommitted()), Answer::Closed(committed()), released(Some(committed()))),
        (closed(committed()), Answer::Reopened(committed()), released(None)),
        (in_review(), Answer::Merged(commit()), Some((LeaseState::Done, 1, None))),
        (rejected(), Answer::Merged(commit()), Some((LeaseState::Done, 1, None))),
        (in_review(), deleted(), Some((LeaseState::Parked, 1, None))),
        (rejected(), deleted(), None),
    ] {
        let newer = catch_up(&record, &History::of(&record), answer.clone(), NOW);
        let newer = newer.map(|it| (it.state.clone(), it.generation, History::of(&it).closed));
        assert_eq!(newer, expected, "{answer:?}, {record:?}");
    }
}

#[test]
fn an_item_that_is_open_here_and_still_closed_in_its_lease_was_closed_elsewhere() {
    for (record, status, expected) in [
        (closed(committed()), Status::Open, true),
        (closed(committed()), Status::Done, false),
        (in_review(), Status::Open, false),
    ] {
        let history = History::of(&record);
        let lease = settled_lease(record.into(), &history, Some(&status));
        assert_eq!(matches!(lease, Lease::ClosedElsewhere), expected, "{status:?}");
    }
}

//! How a settled lease follows the backlog and a person's review.

use super::*;
use crate::domain::lifecycle::{Closed, Delivered, Review};
use crate::domain::outcome::{Ending, Saved};
use crate::domain::presence::Presence;

fn committed() -> Closed {
    Closed { head: Some(commit()), ..Closed::default() }
}

fn uncommitted() -> Closed {
    Closed { only_in: Some("here:/r".into()), ..committed() }
}

fn review() -> Review {
    serde_json::from_value(json!({"target": {"branch": "main"}, "packs": []})).unwrap()
}

fn delivered() -> Delivered {
    Delivered { target: review().target, result: None, sample: None, branch: None, dropped: false }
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
fn an_item_whose_branch_is_deleted_while_it_is_revised_can_be_retried() {
    let published = json!({"branch": "tenure/A", "commit": commit(), "base": commit()});
    let review = Review { published: serde_json::from_value(published).unwrap(), ..review() };
    let waiting = lifecycle::in_review(&held_on("here"), true, review, NOW);
    let revised = lifecycle::decision::sent_back(&waiting, Vec::new(), Vec::new(), NOW);
    let deleted = Answer::Rejected("deleted".into());
    let parked = catch_up(&revised, &History::of(&revised), deleted, NOW).unwrap();

    let retried = lifecycle::retried(&parked, NOW);
    assert_eq!(question(&retried, &History::of(&retried), Some(&Status::Open)), None);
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
        (
            in_review(),
            Answer::Merged(commit(), delivered().into()),
            Some((LeaseState::Done, 1, None)),
        ),
        (
            rejected(),
            Answer::Merged(commit(), delivered().into()),
            Some((LeaseState::Done, 1, None)),
        ),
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

#[test]
fn dropped_work_parks_its_item_until_it_is_back_whatever_the_backlog_says() {
    let target = || review().target;
    let after = |record: &Record, presence: Presence| {
        catch_up(record, &History::of(record), Answer::Rewritten(presence.into()), NOW)
    };
    let landed = lifecycle::done(&in_review(), false, commit(), NOW);
    for done in [lifecycle::close(&landed, committed(), NOW), landed] {
        assert_eq!(after(&done, Presence::Unknown), None);
        let parked = after(&done, Presence::Dropped(target(), None)).unwrap();
        let history = History::of(&parked);
        assert!(parked.state == LeaseState::Parked && outlasts_closing(&parked, &history));
        for status in [Status::Open, Status::Done] {
            assert_eq!(question(&parked, &history, Some(&status)), None);
        }
        assert_eq!(after(&parked, Presence::Dropped(target(), None)), None);
        assert_eq!(after(&parked, Presence::Undecided(target(), commit())), None);

        let back = after(&parked, Presence::Found(target(), commit())).unwrap();
        let accepted = lifecycle::loss_accepted(&parked, NOW);
        for record in [&back, &accepted] {
            assert_eq!((&record.state, record.generation), (&done.state, done.generation));
        }
        assert_eq!(History::of(&accepted).landing(&accepted), None);
        let work = Saved::new("kept".into(), commit(), commit());
        let retried = lifecycle::redelivered(&parked, work, NOW);
        assert_eq!((retried.generation, History::of(&retried).is_dropped()), (1, false));
    }
}

#[test]
fn an_item_that_its_agent_closed_is_closed_only_once_its_result_is_merged() {
    let held = lifecycle::closed_early(&held_on("here"));
    let (waiting, review) = (lifecycle::in_review(&held, true, review(), NOW), review());
    let done = Some(&Status::Done);
    assert_eq!(question(&waiting, &History::of(&waiting), done), Some(Question::Reviewed(&review)));
    let merged = lifecycle::done(&waiting, false, commit(), NOW);
    let closes = Some(Question::Closed { reopened: None });
    assert_eq!(question(&merged, &History::of(&merged), done), closes);
}

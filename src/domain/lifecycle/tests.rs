use std::time::Duration;

use tenure_lease::Holder;

use super::*;
use crate::domain::feedback::Message;
use crate::domain::outcome::{Ending, Progress};
use crate::domain::target::Target;

const POLICY: RetryPolicy = RetryPolicy {
    attempts: 3,
    backoff: Duration::from_secs(10),
    cap: crate::base::usage::Cap::NONE,
};
const NOW: Timestamp = Timestamp::UNIX_EPOCH;

fn held(old: Option<&Record>) -> Record {
    claim(Record::new("A".parse().unwrap(), "r", Holder::Detached, Duration::ZERO), old)
}

fn saved() -> Saved {
    Saved::new("refs/x".into(), Oid::new(&"c".repeat(40)), Oid::new(&"b".repeat(40)))
}

fn after(old: Option<&Record>, ending: Ending, launched: bool, result: bool) -> Record {
    let progress = Progress { launched, result: result.then(saved), ..Progress::default() };
    settle(&held(old), &ending.because("test"), &progress, POLICY, NOW)
}

fn retry_in(seconds: i64) -> State {
    State::Retry { not_before: Timestamp::from_second(seconds).unwrap() }
}

#[test]
fn failures_back_off_by_doubling_and_park_at_the_limit() {
    let first = after(None, Ending::NoChange, true, false);
    let second = after(Some(&first), Ending::TimedOut, true, false);
    let third = after(Some(&second), Ending::CheckFailed, true, true);
    assert_eq!([first.state, second.state], [retry_in(10), retry_in(20)]);
    assert_eq!((third.attempts, History::of(&third).result), (3, None));
    assert_eq!(third.state, State::Parked);
}

#[test]
fn what_is_not_the_items_fault_uses_no_attempt() {
    for (ending, launched) in
        [(Ending::Revoked, false), (Ending::Killed, false), (Ending::Interrupted, true)]
    {
        let record = after(None, ending, launched, false);
        assert_eq!((record.attempts, record.state), (0, retry_in(0)), "{ending:?}");
    }
}

#[test]
fn an_error_just_after_the_commit_keeps_the_result() {
    let record = after(None, Ending::CommitFailed, true, true);
    assert_eq!((History::of(&record).result, record.state), (Some(saved()), retry_in(0)));
}

fn packed_in_review() -> Record {
    let target = Target { branch: "main".into(), remote: None };
    let (packs, parents) = Default::default();
    let review = Review { target, published: None, packs, packed: Some(saved()), parents };
    in_review(&held(None), true, review, NOW)
}

#[test]
fn a_result_in_review_still_counts_the_runs_that_were_cut_short() {
    let killed = after(None, Ending::Killed, true, false);
    let review = History::of(&packed_in_review()).review.unwrap();
    assert_eq!(paid_runs(&in_review(&held(Some(&killed)), true, review, NOW)), 2);
}

fn comment() -> Message {
    Message::Comment { by: "Ada".into(), text: "once more".into() }
}

#[test]
fn an_acceptance_ends_with_its_result() {
    let accepted = decision::accepted(&packed_in_review(), saved().commit, NOW);
    for (record, state) in [
        (without_result(&accepted, NOW), State::Review),
        (decision::revised(&accepted, comment(), NOW), State::Released),
        (decision::rejected(&accepted, "Ada", "", NOW), State::Parked),
        (turned_down(&accepted, Ending::Withdrawn.because("deleted"), NOW), State::Parked),
    ] {
        assert_eq!((History::of(&record).accepted, record.state), (None, state));
    }
}

#[test]
fn a_retry_begins_a_new_generation_only_after_a_rejection() {
    let revised = decision::revised(&packed_in_review(), comment(), NOW);
    let stopped = after(Some(&revised), Ending::Stopped, true, true);
    let rejected = decision::rejected(&packed_in_review(), "Ada", "", NOW);
    let parked = [without_result(&stopped, NOW), stopped, rejected];
    assert_eq!(parked.map(|it| retried(&it, NOW).generation), [1, 1, 2]);
}

#[test]
fn runs_that_are_cut_short_use_no_attempt_and_park_the_item_at_twice_its_attempts() {
    let mut record = None;
    for runs in 1..=6 {
        let next = after(record.as_ref(), Ending::Killed, true, false);
        assert_eq!((next.attempts, paid_runs(&next)), (0, runs));
        assert_eq!(next.state == State::Parked, runs == 6);
        record = Some(next);
    }
    assert_eq!(paid_runs(&retried(&record.unwrap(), NOW)), 0);
}

#[test]
fn a_result_outlives_its_worker_even_on_the_last_attempt() {
    let first = after(None, Ending::NoChange, true, false);
    let second = after(Some(&first), Ending::NoChange, true, false);
    let killed = after(Some(&second), Ending::Killed, true, true);
    let refused = after(Some(&killed), Ending::Undelivered, false, false);
    assert!(History::of(&refused).result.is_some());
    assert_eq!((refused.attempts, &refused.state), (3, &retry_in(0)));
    assert_eq!(after(Some(&refused), Ending::Conflict, false, false).state, State::Parked);
}

#[test]
fn closing_twice_advances_the_generation_once() {
    let closed =
        close(&done(&held(None), true, Oid::new(&"c".repeat(40)), NOW), Closed::default(), NOW);
    let reopened = held(Some(&close(&closed, Closed::default(), NOW)));
    assert_eq!((reopened.generation, reopened.attempts), (2, 0));
    assert_eq!(History::of(&reopened), History::default());
}

#[test]
fn uncommitted_work_waits_with_no_further_attempt_until_its_files_are_blamed() {
    let (work, mut record) = (Some(Saved { uncommitted: true, ..saved() }), None);
    for launched in [true, false, false, false] {
        let progress = Progress { launched, result: work.clone(), ..Progress::default() };
        let failure = Ending::CommitFailed.because("test");
        let next = settle(&held(record.as_ref()), &failure, &progress, POLICY, NOW);
        assert_eq!(
            (next.attempts, &next.state, &History::of(&next).result),
            (1, &retry_in(0), &work)
        );
        record = Some(next);
    }
    let blamed = after(record.as_ref(), Ending::CommitFailed, false, false);
    assert_eq!((History::of(&blamed).result, blamed.state), (None, retry_in(10)));
}

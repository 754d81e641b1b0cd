use std::time::Duration;

use super::*;
use crate::domain::outcome::Ending;

fn oid(name: char) -> Oid {
    Oid::new(&format!("{:040x}", u32::from(name)))
}

/// Each word is an entry, oldest first: `b=Ca` is the item b, whose candidate `b` is built on `a`
/// and is being checked. The tip is `0`. A word that ends in `!` changes one shared file.
fn entries(words: &str, parallel: usize, batch: usize) -> Vec<Entry> {
    let entry = |(word, at): (&str, u64)| {
        let letters = Vec::from_iter(word.chars());
        let base = || oid(letters[3]);
        let candidate = || Candidate { base: base(), commit: oid(letters[0]) };
        Entry {
            item: word[..1].parse().unwrap(),
            token: Entry::sample("a", Place::Waiting).token,
            since: Timestamp::UNIX_EPOCH + Duration::from_secs(at),
            parallel,
            batch,
            settings: u64::from(word.ends_with('*')),
            files: Vec::from_iter(word.ends_with('!').then(|| "shared".into())),
            place: match letters[2] {
                'W' => Place::Waiting,
                'S' => Place::Resolving,
                'K' => Place::Rechecking,
                'X' => Place::ConflictsWith(base()),
                'B' => Place::Built(candidate()),
                'C' => Place::Checking(candidate()),
                'P' => Place::Passed(candidate()),
                'F' => Place::Failed(candidate()),
                _ => Place::Ready(candidate(), oid(letters[4])),
            },
        }
    };
    words.split(' ').zip(0..).map(entry).collect()
}

/// The turns of those that do not wait.
fn turns(words: &str, parallel: usize, batch: usize) -> String {
    let (all, tip) = (entries(words, parallel, batch), oid('0'));
    let line = Line::of(&tip, all.iter().rev());
    let name = |commit: &Oid| "0abcdefgh".chars().find(|it| oid(*it) == *commit).unwrap();
    let others = |batch: &Batch| String::from_iter(batch.others.iter().map(|it| it.item.as_str()));
    let shown = |entry: &Entry| {
        let turn = match line.turn_of(entry) {
            Turn::Wait => return None,
            Turn::Build(base) => format!("Build({})", name(&base)),
            Turn::Check(batch) => format!("Check({})", others(&batch)),
            Turn::Land(batch) => format!("Land({})", others(&batch)),
            Turn::Allow(landing) => format!("Allow({})", name(&landing.commit)),
            turn => format!("{turn:?}"),
        };
        Some(format!("{}:{turn}", entry.item))
    };
    Vec::from_iter(all.iter().filter_map(shown)).join(" ")
}

#[track_caller]
fn assert_turns(parallel: usize, batch: usize, cases: &[(&str, &str)]) {
    for (words, expected) in cases {
        assert_eq!(turns(words, parallel, batch), *expected, "{words}");
    }
}

#[test]
fn one_at_a_time_the_oldest_goes_first_and_a_check_that_runs_is_not_overtaken() {
    let cases = [
        ("a=W b=W", "a:Build(0)"),
        ("a=B0 b=W", "a:Claim"),
        ("a=W b=C0", "b:Check()"),
        ("a=B0 b=C0", "b:Check()"),
        ("a=B0 b=B0", "a:Claim"),
        ("a=C0 b=C0", "a:Yield b:Yield"),
        ("a=P0 b=W", "a:Land()"),
        ("a=Ph b=W", "a:Build(0)"),
    ];
    assert_turns(1, 1, &cases);
}

#[test]
fn in_parallel_each_is_built_on_the_one_ahead_and_lands_after_it() {
    let cases = [
        ("a=C0 b=W c=W", "a:Check() b:Build(a)"),
        ("a=C0 b=Ba c=W", "a:Check() b:Claim"),
        ("a=C0 b=Pa c=W", "a:Check()"),
        ("a=P0 b=Pa", "a:Land()"),
        ("a=C0 b=Fa", "a:Check()"),
        ("a=F0 b=Ca", "a:Claim b:Yield"),
        ("a=K b=Pa c=W", "a:Recheck b:Build(0)"),
    ];
    assert_turns(2, 1, &cases);
}

#[test]
fn a_batch_takes_all_that_wait_up_to_its_size_and_lands_once_each_has_allowed_it() {
    let cases = [
        ("a=B0 b=W", "b:Build(a)"),
        ("a=B0 b=Ba", "b:Claim"),
        ("a=B0 b=Ba c=Bb d=W", "c:Claim"),
        ("a=B0 b=Ba c=Bb*", "b:Claim"),
        ("a=B0 b=Ba c=Cb", "c:Check(ab)"),
        ("a=R0c b=Ba c=Pb", "b:Allow(c)"),
        ("a=R0c b=Rac c=Pb", "c:Land(ab)"),
        ("a=R0c c=Pb", "c:Build(a)"),
    ];
    assert_turns(1, 3, &cases);
}

#[test]
fn a_failed_batch_is_halved_until_one_is_left() {
    let cases = [
        ("a=B0 b=Ba c=Bb d=Fc e=W", "b:Claim"),
        ("a=B0 b=Fa c=Bb d=Fc", "a:Claim"),
        ("a=B0 b=Pa c=Bb d=Fc", "a:Allow(b)"),
        ("c=B0 d=Fc", "c:Claim"),
        ("d=F0", "d:Claim"),
    ];
    assert_turns(1, 8, &cases);
}

#[test]
fn a_result_that_does_not_fit_on_a_candidate_is_passed_until_that_one_is_decided() {
    assert_turns(4, 1, &[("a=C0 b=Xa c=W", "a:Check() c:Build(a)"), ("b=Xa c=W", "b:Build(0)")]);
}

#[test]
fn while_a_conflict_is_resolved_only_later_results_in_its_files_wait() {
    let cases = [
        ("a=S! b=W! c=W", "a:Resolve c:Build(0)"),
        ("a=S! b=C0!", "b:Check()"),
        ("a=S! b=S! c=S", "a:Resolve c:Resolve"),
        ("a=W! b=S!", "a:Build(0)"),
    ];
    assert_turns(1, 1, &cases);
}

#[test]
fn nothing_lands_until_the_worker_of_the_last_landing_has_left() {
    let (all, tip) = (entries("a=P0 b=Pa", 2, 1), oid('a'));
    assert_eq!(Line::of(&tip, &all).turn_of(&all[1]), Turn::Wait);
    assert!(matches!(Line::of(&tip, &all[1..]).turn_of(&all[1]), Turn::Land(_)));
}

#[test]
fn batches_shrink_as_more_results_fail() {
    let size = |landed, failed| {
        batch_size(8, [vec![Ending::Landed; landed], vec![Ending::CheckFailed; failed]].concat())
    };
    assert_eq!([size(0, 0), size(36, 4), size(28, 12), size(10, 30)], [8, 8, 2, 1]);
}

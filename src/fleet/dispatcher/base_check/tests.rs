use std::sync::LazyLock;

use super::*;

const POLICY: RetryPolicy = RetryPolicy {
    attempts: 3,
    backoff: Duration::from_secs(10),
    cap: crate::base::usage::Cap::NONE,
};
const HOUR: Duration = Duration::from_secs(3600);
static NOW: LazyLock<Instant> = LazyLock::new(Instant::now);

fn tip(digit: &str) -> Oid {
    Oid::new(&digit.repeat(40))
}

fn key() -> Option<BaseKey> {
    Some(BaseKey::of(&WorkConfig::default(), 0))
}

fn failed() -> Outcome {
    Ending::CheckFailed.because("why")
}

/// With the problem in place of a wait, if there is one.
fn verdict(check: &mut BaseCheck, digit: &str, landed_by_tenure: bool) -> String {
    let problem = check.problem(&Target { branch: "main".into(), remote: None }, &[]);
    match (check.verdict(true, &tip(digit), landed_by_tenure, *NOW), problem) {
        (Verdict::Wait, Some(error)) => error.message,
        (other, _) => format!("{other:?}"),
    }
}

/// Runs the dispatcher's own check of the tip `a`.
fn run(check: &mut BaseCheck, outcome: &Outcome) {
    check.started(WorkerId(1), tip("a"));
    check.ended(WorkerId(2), &Ending::Finished.because("another worker"), POLICY, *NOW);
    assert_eq!(check.verdict(true, &tip("a"), false, *NOW), Verdict::Wait);
    check.ended(WorkerId(1), outcome, POLICY, *NOW);
}

fn after(outcomes: &[Outcome]) -> BaseCheck {
    let mut check = BaseCheck::default();
    check.update(key(), None, |_| false, *NOW);
    outcomes.iter().for_each(|outcome| run(&mut check, outcome));
    check
}

#[test]
fn the_verdict_follows_from_how_the_last_checks_ended() {
    let ended = |ending: Ending, times| vec![ending.because("why"); times];
    let no_verdict =
        "nothing starts, because the check of main came to no verdict (worker killed: why)";
    for (outcomes, tip, expected) in [
        (Vec::new(), "a", "StartCheck"),
        (ended(Ending::Finished, 1), "a", "Start"),
        (ended(Ending::Finished, 1), "b", "Start"),
        (ended(Ending::CheckFailed, 1), "a", "StartCheck"),
        (ended(Ending::CheckFailed, 2), "a", "nothing starts, because main itself fails: why"),
        (ended(Ending::CheckFailed, 2), "b", "StartCheck"),
        (ended(Ending::Killed, 4), "a", "StartCheck"),
        (ended(Ending::Killed, 5), "a", no_verdict),
    ] {
        assert_eq!(verdict(&mut after(&outcomes), tip, false), expected, "{outcomes:?}");
    }
}

#[test]
fn a_pass_carries_over_only_to_tips_that_tenure_landed_and_to_the_same_commands() {
    let mut check = after(&[Ending::Finished.because("")]);
    let tips = [("a", false), ("b", true), ("b", false), ("c", false)];
    let verdicts = tips.map(|(tip, landed)| verdict(&mut check, tip, landed));
    assert_eq!(verdicts, ["Start", "Start", "Start", "StartCheck"]);
    check.update(key(), None, |_| false, *NOW);
    assert_eq!(verdict(&mut check, "b", false), "Start");
    let work = WorkConfig { check: Some("make".into()), ..WorkConfig::default() };
    check.update(Some(BaseKey::of(&work, 0)), None, |_| false, *NOW);
    assert_eq!(verdict(&mut check, "b", false), "StartCheck");
}

#[test]
fn a_failure_shows_the_end_of_the_output() {
    let output = (1..=12).map(|n| format!("{n}\n")).collect();
    let mut check = after(&[failed(), failed().with_output(output)]);
    let message = verdict(&mut check, "a", false);
    assert!(message.contains("why\n  | 3\n") && message.ends_with("\n  | 12"), "{message}");
}

#[test]
fn a_new_dispatcher_relies_only_on_a_recent_pass_of_the_same_tip() {
    for (failure, recent, tip_now, expected) in [
        (None, true, "a", "Start"),
        (None, true, "b", "StartCheck"),
        (None, false, "a", "StartCheck"),
        (Some(failed()), false, "a", "StartCheck"),
    ] {
        let (mut check, latest) = (BaseCheck::default(), BaseResult::sample(7, tip("a"), failure));
        for _ in 0..2 {
            check.update(key(), Some(latest.clone()), |_| recent, *NOW);
        }
        assert_eq!(verdict(&mut check, tip_now, false), expected);
    }
}

#[test]
fn a_failure_that_a_worker_found_holds_all_starts_and_is_waited_out_for_a_while() {
    let mut check = after(&[Ending::Finished.because("")]);
    check.update(key(), Some(BaseResult::sample(7, tip("a"), Some(failed()))), |_| false, *NOW);
    assert_eq!(check.verdict(false, &tip("a"), false, *NOW), Verdict::StartCheck);
    assert!(!check.keeps_failing());
    run(&mut check, &failed());
    assert_eq!(check.verdict(false, &tip("a"), false, *NOW), Verdict::Wait);
    assert_eq!(check.next_try(*NOW), Some(POLICY.backoff));
    assert_eq!(check.verdict(false, &tip("a"), false, *NOW + POLICY.backoff), Verdict::StartCheck);
    assert!(
        check.is_worth_waiting_for(HOUR, *NOW) && !check.is_worth_waiting_for(HOUR, *NOW + HOUR)
    );
    run(&mut check, &Ending::Finished.because(""));
    assert_eq!(verdict(&mut check, "a", false), "Start");

    assert!(!after(&[failed(), failed()]).is_worth_waiting_for(HOUR, *NOW));
}

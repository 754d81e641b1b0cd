use super::*;

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

/// Worker number `worker` reports, while `newest` is the last that was admitted.
fn after(health: Health, sign: Observation, worker: u32, newest: u32) -> Health {
    let [worker, newest] = [worker, newest].map(|n| format!("w-{n}").parse().unwrap());
    let backoff = Duration::from_secs(10);
    health.after(&sign, &Report { worker, agent: "a", item: None, backoff, newest, now: NOW })
}

fn pause(health: &Health) -> Option<u64> {
    health.cooldown.as_ref().map(|cooldown| cooldown.left(NOW).as_secs())
}

/// The pause after each of these runs, one at a time.
fn pauses(signs: impl IntoIterator<Item = Observation>) -> Vec<Option<u64>> {
    let mut health = Health::default();
    let next = |(sign, n)| {
        health = after(std::mem::take(&mut health), sign, n, n);
        pause(&health)
    };
    signs.into_iter().zip(1..).map(next).collect()
}

fn limit(reset: Option<i64>) -> Observation {
    let reset = reset.map(|second| Timestamp::from_second(second).unwrap());
    Observation::Prevented(Trouble { cause: Cause::Limit, message: String::new(), reset })
}

fn failed(item: &str) -> Observation {
    Observation::FailedQuickly(item.parse().unwrap())
}

#[test]
fn probes_back_off_until_a_run_works_to_its_end() {
    let signs = [
        limit(None),
        limit(None),
        Observation::Answered,
        limit(None),
        Observation::Worked,
        limit(None),
    ];
    assert_eq!(pauses(signs), [Some(10), Some(20), None, Some(40), None, Some(10)]);
    assert_eq!(pauses(vec![limit(None); 40])[39], Some(900));
}

#[test]
fn a_reset_is_waited_for_unless_it_is_past_or_absurd() {
    let signs = [limit(Some(5000)), limit(Some(-1)), limit(Some(1 << 32))];
    assert_eq!(pauses(signs), [Some(5000), Some(20), Some(8 * 86_400)]);
}

#[test]
fn runs_from_before_a_cooldown_neither_end_it_nor_double_it() {
    let cooling_down = after(Health::default(), limit(None), 1, 4);
    for sign in [Observation::Worked, Observation::Answered, limit(None), failed("A")] {
        assert_eq!(after(cooling_down.clone(), sign, 2, 4), cooling_down);
    }
    assert_eq!(pause(&after(cooling_down, limit(Some(5000)), 2, 4)), Some(5000));
}

#[test]
fn the_pause_after_quick_failures_grows_with_the_items_and_not_with_their_retries() {
    let grown = pauses(["A", "A", "B", "A", "C", "D", "E", "A", "B"].map(failed));
    assert_eq!(grown[..4], [None; 4]);
    assert_eq!(grown[4..], [10, 15, 22, 22, 22].map(Some));
    assert_eq!(pauses((0..99).map(|n| failed(&format!("T-{n}"))))[98], Some(600));
    assert_eq!(pauses([failed("A"), failed("B"), Observation::Worked, failed("C")]), [None; 4]);
}

#[test]
fn a_trial_after_quick_failures_has_to_last() {
    let signs = [failed("A"), failed("B"), failed("C"), Observation::Answered, Observation::Lasted];
    assert_eq!(pauses(signs)[2..], [Some(10), Some(10), None]);
}

#[test]
fn a_clock_that_is_set_back_does_not_lengthen_a_cooldown() {
    let cooldown = after(Health::default(), limit(None), 1, 1).cooldown.unwrap();
    assert_eq!(cooldown.left(Timestamp::from_second(-8 * 3600).unwrap()), Duration::ZERO);
}

#[test]
fn the_stored_names_are_those_of_release_1() {
    let time = "1970-01-01T00:00:00Z";
    let stored = serde_json::json!({
        "rest": {
            "agent": "a", "cause": "outage", "message": "m", "since": time, "until": time,
            "after": "w-4",
        },
        "strikes": 2, "failed": ["A"], "choked": ["B"], "alerted": true, "changed": time,
    });
    assert_eq!(serde_json::to_value(Health::deserialize(&stored).unwrap()).unwrap(), stored);
}

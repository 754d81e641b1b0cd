//! Caps for an item, the day's budget, and `hours`.

use super::Preset;
use crate::fleet::{WAITS, WRITES, ids};
use crate::harness::Scratch;

#[test]
fn a_cap_covers_an_items_retries_and_the_cli_is_told_what_is_left() {
    let p = Preset::stand_in("claude", "A-1", "work");
    p.config("claude", "", "max_usd = 0.4\ncheck = '[ ! -e A-1.txt ]'\nattempts = 9");
    p.tenure(&["run"]).exits(1);
    assert!(p.s.read("args").ends_with("--max-budget-usd\n0.15\n"), "{}", p.s.read("args"));
    p.tenure(&["revise", "A-1", "-m", "More"]).exits(1).says("raise `max_usd`");
    p.tenure(&["retry", "A-1"]).ok();
    p.tenure(&["run"]);
    p.tenure(&["why", "A-1"]).prints("it has used $0.50 of $0.40");
    assert_eq!((p.s.launches(), p.s.states()), ("A-1 A-1".into(), "A-1:parked".into()));
}

#[test]
fn a_run_is_ended_at_the_cap_and_goes_on_from_its_work_once_that_is_raised() {
    let p = Preset::stand_in(
        "claude",
        "A-1",
        "echo $n >> draft; [ $n = 2 ] || { answer Hm; exec sleep 999; }; work",
    );
    p.config("claude", "", "max_tokens = 5");
    p.tenure(&["run"]).exits(1).prints("cap reached").prints("7 of 5 tokens");
    p.config("claude", "", "max_tokens = 500");
    p.tenure(&["retry", "A-1"]).ok();
    p.tenure(&["run"]).ok();
    assert_eq!(p.s.git(&["show", "tenure/A-1:draft"]), "1\n2");
}

#[test]
fn the_clis_own_cap_parks_the_item() {
    let capped = r#"echo '{"type":"result","subtype":"error_max_budget_usd","is_error":true,"total_cost_usd":1.02}'"#;
    let p = Preset::stand_in("claude", "A-1", capped);
    p.tenure(&["run"]).exits(1);
    assert_eq!((p.s.launches(), p.s.states()), ("A-1".into(), "A-1:parked".into()));
}

#[test]
fn running_agents_hold_their_caps_of_the_budget() {
    let p = Preset::stand_in("claude", &ids(8), &format!("{WAITS}; work"));
    p.config("claude", "", "max_usd = 4\njobs = 8");
    p.s.host_config("budget.usd = 10");
    p.tenure(&["plan"]).prints("Would start 3 items");
    let runs = [p.spawn(&["run"]), p.spawn(&["run"])];
    p.s.started(3);
    p.tenure(&["why", "T-08"]).prints("held for the agents that are running");
    assert_eq!(p.tenure(&["dispatch", "--json"]).exits(75).json()["refused"], "budget");
    assert_eq!(p.s.workers().len(), 3);
    p.s.release("all");
    runs.into_iter().for_each(|run| drop(run.wait().ok()));
    assert_eq!(p.s.launches(), ids(8));
}

#[test]
fn a_run_that_names_no_price_is_not_free() {
    for (cli, script) in
        [("claude", "answer Hm"), ("codex", r#"echo '{"type":"item.started","item":{"id":"1"}}'"#)]
    {
        let p = Preset::stand_in(cli, "A-1 A-2", &format!("{script}; exec sleep 999"));
        p.config(cli, "usd_per_million_tokens = 1e6", "timeout = '2s'\njobs = 1");
        p.s.host_config("budget.usd = 1");
        p.tenure(&["run"]);
        assert_eq!(p.s.launches(), "A-1");
        p.tenure(&["report"]).prints("is an estimate");
        p.tenure(&["plan"]).prints("today's budget is spent");
    }
}

#[test]
fn items_start_only_within_the_hours() {
    let s = Scratch::project("A-1", WRITES, "");
    let hour: i64 = s.sh("date +%H").stdout.trim().parse().unwrap();
    let set = |from: i64, to: i64| {
        let at = |later: i64| format!("{}:00", (hour + later).rem_euclid(24));
        s.host_config(&format!("hours = '{}-{}'", at(from), at(to)));
    };
    set(2, 4);
    s.run().exits(75).says("items start only in the hours");
    assert_eq!(s.tenure(&["why", "--json", "A-1"]).json()["obstacles"][0]["cause"], "hours");
    s.tenure(&["dispatch", "--wait", "--", "true"]).ok();
    assert_eq!(s.launches(), "");
    set(-2, 2);
    s.run().ok();
    assert_eq!(s.launches(), "A-1");
}

#[test]
fn reviewers_hold_their_part_of_the_budget_too() {
    let review = r#"[ -e "$TENURE_ITEM.txt" ] || { work; exit; }
echo '{"summary": "", "findings": []}' | tenure verdict; echo >> $S/reviews; echo '{"type":"result","total_cost_usd":3.7}'"#;
    let p = Preset::stand_in("claude", &ids(6), review);
    // No check ends until all six results are there.
    let check = "check_base = false\ncheck = 'echo >> $S/checks; until [ $(wc -l < $S/checks) -ge 6 ]; do sleep 0.05; done'";
    p.config("claude", "", &format!("{check}\nmax_usd = 4\njobs = 6\n[review]\nagent = 'default'"));
    p.s.host_config("budget.usd = 5\ntick = '100ms'");
    p.tenure(&["run"]);
    assert_eq!((p.s.read("checks").lines().count(), p.s.read("reviews").lines().count()), (6, 1));
}

//! Limits, logins, outages and quick failures.

use super::{Preset, events};
use crate::fleet::{WRITES, ids, text};
use crate::harness::{Scratch, until};

#[test]
fn a_usage_limit_rests_the_agent_for_every_caller_and_ends_with_one_trial_run() {
    let script = r#"case $n in
1) echo half > draft.txt; limited $(($(date +%s) + 3600));;
2) echo >> "$S/trial"; until [ -e "$S/go-answer" ]; do sleep 0.02; done
   answer Back; until [ -e "$S/go-all" ]; do sleep 0.02; done;;
esac; work"#;
    let p = Preset::stand_in("claude", "A-1 A-2 A-3", script);
    p.config("claude", "", "attempts = 1");
    let mut first = p.spawn(&["run", "-j", "1"]);
    first.await_saying("waiting: claude is in cooldown until");
    drop(first);

    let refusal = p.tenure(&["dispatch", "--json"]).exits(75).says("usage limit").json();
    assert_eq!(refusal["refused"], "capacity");
    let until_reset = text(&refusal["retry_at"]).parse::<jiff::Timestamp>().unwrap();
    assert!(until_reset.duration_since(jiff::Timestamp::now()).as_secs() > 3000);
    p.tenure(&["plan"]).prints("Would start nothing: claude is in cooldown until");
    p.tenure(&["status"]).prints("claude is in cooldown until");
    p.tenure(&["dispatch", "--wait", "--", "true"]).ok();

    let mut run = p.spawn(&["run"]);
    run.await_saying("claude is in cooldown until");
    p.tenure(&["resume"]).prints("claude gets its trial run now");
    p.s.lines("trial", 1);
    p.tenure(&["dispatch"]).exits(75).says("one trial run");
    assert_eq!(p.s.workers().len(), 1);
    // The others start as soon as the model answers, while the trial still runs.
    p.s.release("answer");
    p.s.lines("launches", 4);
    p.s.release("all");
    run.wait().ok();
    assert_eq!(p.s.states(), "A-1:review A-2:review A-3:review");
    assert_eq!(p.s.git(&["show", "tenure/A-1:draft.txt"]), "half");
    assert!(p.s.read("launch-2/prompt").contains("already in your tree"));
}

#[test]
fn a_run_waits_for_the_reset_and_no_longer() {
    let script = r#"now=$(date +%s); [ $n = 1 ] && echo $((now + 3)) > "$S/reset" && limited $((now + 3))
[ $now -ge $(cat "$S/reset") ] && work"#;
    let p = Preset::stand_in("claude", "A-1", script);
    p.config("claude", "", "attempts = 1");
    p.s.host_config("tick = '1h'");
    p.tenure(&["run"]).ok();
    assert_eq!((&*p.s.launches(), &*p.s.states()), ("A-1 A-1", "A-1:review"));
}

#[test]
fn an_agent_that_succeeds_while_writing_about_a_rate_limit_changes_nothing() {
    let script = "answer 'API Error: 429 rate limit'; echo 'usage limit' >&2; touch x
succeed 'Hit a rate limit; it cost $9'";
    let p = Preset::stand_in("claude", "A-1 A-2", script);
    p.tenure(&["run", "-j", "1"]).ok();
    assert_eq!((&*p.s.launches(), events(&p.s, "rested")), ("A-1 A-2", vec![]));
    assert_eq!(p.log("A-1")["usd"], 0.25);
}

#[test]
fn a_login_that_fails_from_the_third_launch_on_alerts_once_and_parks_nothing() {
    let script = r#"[ $n -le 2 ] || [ -e "$S/go-login" ] || refused 401; work"#;
    let p = Preset::stand_in("claude", &ids(5), script);
    p.config("claude", "", "attempts = 1");
    p.s.host_config("tick = '1h'\nnotify = 'cat >> \"$S/told\"'");
    p.tenure(&["up", "."]).ok();
    p.s.lines("launches", 8);
    p.s.release("login");
    until("the backlog is done", || p.s.states().matches(":review").count() == 5);
    let told = p.s.lines("told", 1);
    assert!(matches!(&told[..], [alert] if alert.contains("login failure")), "{told:?}");
    assert_eq!(events(&p.s, "locked_out").len(), 1);
}

#[test]
fn an_item_that_the_server_chokes_on_holds_up_no_other() {
    let script = r#"[ $TENURE_ITEM != A-1 ] || [ -e "$S/go-on" ] || refused 500
touch "$S/go-on"; work"#;
    let p = Preset::stand_in("claude", "A-1 A-2", script);
    p.tenure(&["run", "-j", "1"]).ok();
    assert_eq!(p.s.lines("launches", 4), ["A-1", "A-1", "A-2", "A-1"]);
}

#[test]
fn runs_that_are_paid_for_count_however_they_end() {
    let script = r#"[ $n -gt 9 ] && work && exit; answer Working; refused 500"#;
    let p = Preset::stand_in("claude", "A-1", script);
    p.config("claude", "", "attempts = 2");
    p.tenure(&["run"]).exits(1).prints("4 interrupted runs");
    assert_eq!((&*p.s.launches(), &*p.s.states()), ("A-1 A-1 A-1 A-1", "A-1:parked"));
}

#[test]
fn a_limit_keeps_what_the_next_attempt_is_told_of_an_earlier_failure() {
    let script = "case $n in 1) touch bad; answer Oops; exit 3;; 2) refused 529;; esac; work";
    let p = Preset::stand_in("claude", "A-1", script);
    p.config("claude", "", "attempts = 2\nretry_from = 'target'");
    p.tenure(&["run"]).ok().says("outage");
    assert!(p.s.read("launch-3/prompt").contains("exited with 3"));
    assert_eq!(p.s.git(&["diff", "--name-only", "main", "tenure/A-1"]), "A-1.txt");
}

#[test]
fn an_agent_that_waits_for_the_network_until_its_deadline_uses_no_attempt() {
    let script = r#"if [ $n = 1 ]; then
  echo '{"type":"error","message":"Reconnecting... waiting for network (Connection failed: x)"}'
  exec sleep 1000
fi; touch x; echo '{"type":"turn.completed","usage":{"input_tokens":5,"output_tokens":2}}'"#;
    let p = Preset::stand_in("codex", "A-1", script);
    p.config("codex", "", "attempts = 1\ntimeout = '3s'");
    p.tenure(&["run"]).ok().says("codex could not go on (outage");
    assert_eq!(p.log("A-1")["tokens"], 7);
}

#[test]
fn quick_failures_on_several_items_rest_the_agent_and_spare_the_backlog() {
    let script = format!(r#"{WRITES}; [ -e "$S/go-mended" ]"#);
    let s = Scratch::project(&ids(8), &script, "backoff = '1h'\nattempts = 2");
    let mut run = s.spawn(&["run", "-j", "1"]);
    run.await_saying("agent.sh is in cooldown until");
    assert_eq!(s.launches(), "T-01 T-02 T-03");
    assert_eq!(s.status()["resting"][0]["cause"], "failing");
    // Another script of the same name is another agent.
    s.write("agent.sh", "");
    s.tenure(&["dispatch", "--wait", "--", "sh", "agent.sh"]).ok();
    s.release("mended");
    s.tenure(&["resume"]).ok();
    until("the rest of the backlog is done", || s.states().matches(":review").count() == 5);
}

#[test]
fn trials_go_to_untried_items_and_a_backlog_that_always_fails_is_still_parked() {
    let s = Scratch::project(&ids(6), &format!("{WRITES}; exit 1"), "attempts = 3");
    s.tenure(&["run", "-j", "1"]).exits(1);
    assert_eq!(s.states().matches(":parked").count(), 6);
    let launches = s.lines("launches", 18);
    let third = launches.iter().position(|item| item == "T-03").unwrap();
    assert_eq!(launches[third..third + 4], ["T-03", "T-04", "T-05", "T-06"]);
    assert_eq!(launches.len(), 18);
}

#[test]
fn items_that_fail_in_other_ways_never_rest_the_agent() {
    let script = "case $TENURE_ITEM in T-0[123]) touch bad;; esac";
    let s = Scratch::project(&ids(6), script, "attempts = 1\ncheck = '! test -e bad'");
    s.run().exits(1);
    assert_eq!((s.states().matches(":parked").count(), events(&s, "rested")), (6, vec![]));
}

#[test]
fn a_timer_that_meets_a_usage_limit_fires_again_after_the_reset() {
    let p = Preset::stand_in(
        "claude",
        "A-1",
        "[ $n = 1 ] && limited $(($(date +%s) + 1)); succeed Done",
    );
    p.s.host_config("[[timer]]\nname = 'weekly'\nevery = '7d'\nrepo = '~/repo'\nprompt = 'Look'");
    p.tenure(&["up"]).ok();
    p.s.lines("launches", 2);
    assert_eq!(p.s.read("launch-2/prompt"), "Look");
}

#[test]
fn an_agent_that_waits_silently_for_its_server_uses_no_attempt() {
    let script = r#"[ $n = 1 ] && echo '{"type":"system","subtype":"api_retry","error_status":529,"error":"overloaded"}' && sleep 999; work"#;
    let p = Preset::stand_in("claude", "A-1", script);
    p.config("claude", "", "attempts = 1");
    p.s.host_config("tick = '100ms'\nmax_silence = '2s'");
    p.tenure(&["up", "."]).ok();
    until("the item is in review", || p.s.states() == "A-1:review");
}

#[test]
fn a_budget_that_cannot_bind_an_agent_is_pointed_out() {
    let s = Scratch::project("A-1", WRITES, "");
    s.host_config("[budget]\nusd = 5");
    s.run().ok().says("agent.sh does not report usd");
}

#[test]
fn doctor_warns_of_a_login_that_has_failed() {
    let p = Preset::stand_in("claude", "A-1", "refused 401");
    p.config("claude", "", "backoff = '1h'");
    p.tenure(&["dispatch", "--wait", "--prompt", "Work"]).exits(1);
    p.tenure(&["doctor"]).prints("claude is in cooldown until").prints("log in again");
}

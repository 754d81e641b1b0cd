//! How a preset is started, and what is made of its stream.

use serde_json::{Value, json};

use super::{Preset, events};

#[test]
fn a_preset_gets_the_hook_the_model_and_its_login_but_no_api_key() {
    let mut p = Preset::stand_in("claude", "A-1", "work");
    p.config("claude", "model = 'opus'\nargs = ['--effort', 'low']", "check = 'env > $S/check'");
    p.variables =
        ["CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_API_KEY"].map(|name| (name, "dummy".into())).into();
    p.tenure(&["run"]).ok();
    let (args, env) = (p.s.read("args"), p.s.read("env"));
    assert!(args.ends_with("--model\nopus\n--effort\nlow\n"), "{args}");
    let settings = args.lines().skip_while(|word| *word != "--settings").nth(1).unwrap();
    let settings: Value = serde_json::from_str(settings).unwrap();
    let hook = &settings["hooks"]["PreToolUse"][0]["hooks"][0];
    assert!(hook["command"].as_str().unwrap().ends_with(" guard hook"), "{hook}");
    assert_eq!(hook["onFailure"], "block");
    assert!(env.contains("CLAUDE_CODE_OAUTH_TOKEN=dummy") && !env.contains("ANTHROPIC_API_KEY"));
    assert!(p.s.read("check").contains("PATH=") && !p.s.read("check").contains("dummy"));
}

#[test]
fn a_configuration_that_would_lose_the_hook_starts_nothing() {
    let p = Preset::stand_in("claude", "A-1", "work");
    for (name, agent, cause) in [
        ("claude", "args = ['--bare']", "would switch the guard off"),
        ("codex", "args = ['--disable', 'hooks']", "`--disable hooks` among `args`"),
        ("claude", "command = ['sh']", "both `use` and `command`"),
        ("Claud", "", "did you mean `claude`"),
    ] {
        p.config(name, agent, "");
        p.tenure(&["run"]).exits(2).says(cause);
        p.tenure(&["dispatch"]).exits(2).says(cause);
    }
    assert_eq!(p.s.launches(), "");
}

#[test]
fn reported_cost_is_recorded_and_spends_the_budget() {
    let p = Preset::stand_in("claude", "A-1 A-2 A-3", "work");
    p.s.host_config("[budget]\nusd = 0.5");
    p.tenure(&["run", "-j", "1"]).exits(75).says("$0.50 of $0.50");
    assert_eq!(p.s.states(), "A-1:review A-2:review A-3:ready");
    let log = p.log("A-1");
    assert_eq!((&log["usd"], &log["tokens"]), (&json!(0.25), &json!(120)));
}

#[test]
fn an_agent_that_prints_its_result_and_never_exits_is_ended_with_its_result_kept() {
    let p = Preset::stand_in("claude", "A-1", "work; exec sleep 1000");
    p.s.host_config("stop_grace = '100ms'");
    p.tenure(&["run"]).ok();
    assert_eq!(p.s.git(&["show", "tenure/A-1:A-1.txt"]), "done");
    p.tenure(&["logs", "A-1"]).prints("gave its result and did not exit");
    p.tenure(&["dispatch", "--wait"]).ok();
}

#[test]
fn an_agent_that_awaits_its_own_background_command_gets_its_next_turn() {
    let script = r#"tasks() { echo '{"type":"system","subtype":"background_tasks_changed","tasks":['$1']}'; }
tasks {}; answer Waiting; succeed Waiting; sleep 2; tasks; work"#;
    let p = Preset::stand_in("claude", "A-1", script);
    p.s.host_config("stop_grace = '100ms'");
    p.config("claude", "", "attempts = 1");
    p.tenure(&["run"]).ok();
    assert_eq!(p.s.git(&["show", "tenure/A-1:A-1.txt"]), "done");
}

#[test]
fn a_result_that_only_answers_the_deadline_is_no_result() {
    let script = "trap 'work; exit 0' INT TERM; answer Slow; sleep 1000 & wait";
    let p = Preset::stand_in("claude", "A-1", script);
    p.config("claude", "", "attempts = 1\ntimeout = '1s'");
    p.tenure(&["run"]).exits(1).prints("timed out");
}

#[test]
fn a_reported_failure_uses_an_attempt_whatever_the_exit_code() {
    let failure = r#"{"type":"result","subtype":"error_max_turns","is_error":true}"#;
    let p = Preset::stand_in("claude", "A-1", &format!("answer Hm; touch x; echo '{failure}'"));
    p.config("claude", "", "attempts = 2");
    p.tenure(&["run"]).exits(1).prints("claude reported: error_max_turns");
    assert_eq!(p.s.launches(), "A-1 A-1");
    assert!(p.s.read("launch-2/prompt").contains("Hm\n= failed: error_max_turns"));
    assert_eq!(p.log("A-1")["tokens"], 0);
}

#[test]
fn logs_show_steps_and_keep_what_is_unknown() {
    let script = r#"printf '{"type":"assistant","message":{"content":[{"type":"tool_use",'
echo warning >&2; echo '"name":"Bash","input":{"command":"ls -l"}}]}}'
echo '{"type":"user","message":{"content":[{"type":"tool_result","content":"total 0"}]}}'
echo '{"type":"novel"}'; echo '[not json'; work"#;
    let p = Preset::stand_in("claude", "A-1", script);
    p.tenure(&["run"]).ok();
    let steps = p.tenure(&["logs", "A-1"]).prints("warning\n").stdout.replace("warning\n", "");
    let expected = "$ ls -l\n  | total 0\n{\"type\":\"novel\"}\n[not json\nWorking\n\
                    = 120 tokens, $0.250\n= finished\n";
    assert!(steps.contains(expected), "{steps}");
    p.tenure(&["logs", "--raw", "A-1"]).prints(r#"[{"type":"tool_use","name":"Bash","#);
    // Nothing in this stream says that a hook saw the command.
    assert!(steps.contains("not guarded") && events(&p.s, "unguarded").len() == 1);
}

#[test]
fn a_line_without_end_stays_within_the_cap_and_hides_no_later_result() {
    let p =
        Preset::stand_in("claude", "A-1", "head -c 20000000 /dev/zero | tr '\\0' x; echo; work");
    p.s.host_config("max_log = '100KB'");
    p.tenure(&["run"]).ok();
    assert!(p.s.read("home/logs/w-1.log").len() <= 100_000);
    assert_eq!(p.log("A-1")["usd"], 0.25);
}

#[test]
fn a_run_that_is_cut_short_is_asked_for_its_cost_and_does_not_pass_for_a_success() {
    let script = r#"trap 'succeed Interrupted; exit 0' INT; answer Working
echo "w-1 $$" >> "$S/started"; sleep 600 & wait"#;
    let p = Preset::stand_in("claude", "A-1", script);
    let dispatch = p.spawn(&["dispatch", "--wait", "--prompt", "Work"]);
    p.s.started(1);
    p.tenure(&["stop", "w-1"]).ok();
    dispatch.wait().exits(143);
    let log = p.log("w-1");
    assert_eq!((&log["outcome"]["ending"], &log["usd"]), (&"stopped".into(), &0.25.into()));
}

#[test]
fn codex_may_write_to_its_workers_channel_and_to_no_other_state() {
    let p = Preset::stand_in("codex", "A-1", "");
    p.tenure(&["dispatch", "--wait", "--prompt", "Work"]);
    let (args, env) = (p.s.read("args"), p.s.read("env"));
    let mark = env.lines().find_map(|line| line.strip_prefix("TENURE_MARK=")).unwrap();
    let home = p.s.home.to_str().unwrap();
    let in_home: Vec<&str> = args.lines().filter(|word| word.starts_with(home)).collect();
    assert_eq!(in_home, [format!("{home}/run/channels/{mark}/calls")]);
}

#[test]
fn a_tool_call_that_closes_the_agents_own_item_withdraws_nothing() {
    let script = r#"echo '{"type":"assistant","message":{"id":"m","content":[{"type":"tool_use","id":"t","name":"Bash","input":{"command":"./tickets close A-1"}}]}}'
sed -i s/open/closed/ "$S/tickets"; work"#;
    let p = Preset::stand_in("claude", "", script);
    p.s.write("../tickets", r#"[{"id": "A-1", "title": "One", "status": "open"}]"#);
    p.config("claude", "", "[backlog]\ncommand = 'cat $S/tickets'");
    p.tenure(&["run"]).ok();
    assert_eq!(p.s.states(), "A-1:review");
}

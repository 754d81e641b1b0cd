//! Which agent an item gets, and which login.

use super::{Preset, events};
use crate::harness::Scratch;

/// Each agent notes its name, adds it to the item's file, and then runs `$S/NAME.sh` if there is one.
fn project(backlog: &str, tables: [&str; 3], rest: &str) -> Scratch {
    let s = Scratch::new();
    s.write("backlog.yml", backlog);
    s.agent(r#"echo "$TENURE_ITEM:$1" >> $S/launches; echo $1 >> $TENURE_ITEM.txt; [ ! -e $S/$1.sh ] || . $S/$1.sh"#);
    let table = |(name, (head, more)): (&str, (&str, &str))| {
        format!(
            "[{head}]\ncommand = ['sh', {:?}, '{name}']\npass_env = 'S'\n{more}\n",
            s.root.join("agent.sh")
        )
    };
    let heads = ["agent", "agents.spare", "agents.strong"].into_iter().zip(tables);
    let tables = String::from_iter(["first", "spare", "strong"].into_iter().zip(heads).map(table));
    s.write("tenure.toml", tables + rest);
    s.commit();
    s
}

#[test]
fn an_item_comes_before_its_role_and_can_name_only_a_configured_agent() {
    let backlog = "- {id: A, title: a}\n- {id: B, title: b, kind: hard}\n- {id: C, title: c, kind: hard, agent: spare}\n- {id: D, title: d, agent: touch x}\n";
    let s = project(backlog, ["", "", ""], "[role.hard]\nmatch.kind = 'hard'\nagent = 'strong'");
    s.tenure(&["plan"]).ok().prints("strong (the role hard names it)").says("backlog.yml:4");
    s.tenure(&["why", "C"]).prints("Its next agent is spare (the item names it)");
    s.run().says("there is no agent named `touch x`");
    assert_eq!(
        (s.launches(), s.refs("refs/lease/D").len()),
        ("A:first B:strong C:spare".into(), 0)
    );
    s.tenure(&["accept", "B"]).ok();
    let agents = s.tenure(&["report", "--json"]).ok().json()["agents"].clone();
    let accepted =
        agents.as_array().unwrap().iter().map(|it| format!("{} {}", it["agent"], it["accepted"]));
    assert_eq!(Vec::from_iter(accepted), [r#""agent.sh" 0"#, r#""spare" 0"#, r#""strong" 1"#]);
    s.tenure(&["report"]).prints("ATTEMPTS FOR EACH").prints("by strong");
}

#[test]
fn a_fallback_goes_on_from_the_work_until_the_first_is_back() {
    let backlog = "- {id: A, title: a}\n- {id: B, title: b}\n";
    let s = project(
        backlog,
        ["fallback = 'spare'\nlimit_exit_code = 75", "", ""],
        "[work]\nbackoff = '1h'\nattempts = 1",
    );
    s.write("../first.sh", "exit 75");
    s.tenure(&["run", "--only", "A"]).ok().says("by spare (agent.sh is in cooldown");
    assert_eq!(s.git(&["show", "tenure/A:A.txt"]), "first\nspare");
    s.write("../first.sh", "");
    s.tenure(&["resume"]).ok();
    s.run().ok();
    assert_eq!(s.launches(), "A:first A:spare B:first");
}

#[test]
fn an_agent_that_cannot_work_holds_up_no_other() {
    let backlog = "- {id: A, title: a}\n- {id: B, title: b, agent: strong}\n";
    let s = project(backlog, ["limit_exit_code = 75", "", ""], "[work]\nbackoff = '1h'\njobs = 1");
    s.write("../first.sh", "exit 75");
    s.spawn(&["run"]).await_saying("B ready for review");
    assert_eq!(s.launches(), "A:first B:strong");
}

#[test]
fn a_failed_item_is_escalated() {
    let s = project(
        "- {id: A, title: a}\n",
        ["escalate = 'spare'", "escalate = 'strong'", ""],
        "[work]\nbackoff = '10ms'",
    );
    s.sh("echo false | tee ../first.sh > ../spare.sh").ok();
    s.run().ok().says("by strong (escalated after a failed attempt)");
    assert_eq!(s.launches(), "A:first A:spare A:strong");
}

#[test]
fn a_wrong_name_a_loop_and_a_missing_program_are_refused_before_any_claim() {
    for (tables, rest, cause) in [
        (
            ["fallback = 'nobody'", "", ""],
            "",
            "`fallback` under [agent]: there is no agent named `nobody`",
        ),
        (["", "escalate = 'x'", ""], "", "`escalate` under [agents.spare]"),
        (["", "", ""], "[role.hard]\nagent = 'x'", "`agent` under [role.hard]"),
        (
            ["fallback = 'spare'", "fallback = 'strong'", "fallback = 'default'"],
            "",
            "a loop: default, spare, strong, default",
        ),
        (
            ["", "", ""],
            "[agents.gone]\ncommand = ['no-such-agent']",
            "[agents.gone]: the agent is not installed",
        ),
    ] {
        let s = project("- {id: A, title: a}\n", tables, rest);
        s.run().exits(2).says(cause).says("tenure.toml");
        assert_eq!(s.refs("refs/lease").len(), 0);
    }
}

#[test]
fn a_personal_login_goes_to_no_gateway_and_no_provider_changes_in_silence() {
    let mut p = Preset::stand_in("claude", "A-1", "work");
    let gateway = ("ANTHROPIC_BASE_URL", "http://127.0.0.1:1".to_owned());
    for variable in ["CLAUDE_CODE_USE_BEDROCK", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"] {
        p.variables = vec![gateway.clone(), (variable, "1".into())];
        p.tenure(&["run"])
            .exits(2)
            .says(&format!("add `pass_env = [\"{variable}\"]` under [agent]"));
    }
    let both = "pass_env = ['S', 'ANTHROPIC_AUTH_TOKEN']\n[agents.own]\nuse = 'claude'";
    p.config("claude", both, "[role.all]\nagent = 'own'");
    p.tenure(&["run"]).ok();
    assert!(!p.s.read("env").contains("ANTHROPIC_"), "{}", p.s.read("env"));
    p.tenure(&["dispatch", "--wait"]).ok();
    assert_eq!(p.s.read("env").matches("ANTHROPIC_").count(), 2);
}

#[test]
fn a_long_cooldown_and_a_spend_limit_are_told_and_use_no_attempt() {
    let spend_limit = r#"echo '{"type":"result","is_error":true,"api_error_status":400,"result":"You have reached your specified API usage limits"}'"#;
    for (script, kind) in
        [("limited $(($(date +%s) + 7200))", "problem"), (spend_limit, "locked_out")]
    {
        let p = Preset::stand_in("claude", "A-1", script);
        p.config("claude", "", "backoff = '10m'");
        p.spawn(&["run"]).await_saying("waiting: claude is in cooldown");
        assert_eq!(events(&p.s, kind).len(), 1);
        assert_eq!(p.tenure(&["why", "--json", "A-1"]).json()["attempts_used"], 0);
    }
}

#[test]
fn work_is_not_put_off_or_moved_and_an_edit_that_the_cli_refused_is_shown() {
    let script = r#"echo '{"tool_name":"Agent","tool_input":{"isolation":"worktree"}}' | tenure guard hook
touch a; echo '{"type":"result","permission_denials":[{"tool_name":"Edit","tool_input":{"file_path":"'$PWD'/.npmrc"}}]}'"#;
    let p = Preset::stand_in("claude", "A-1", script);
    p.tenure(&["run"]).ok();
    assert!(p.s.read("args").contains("ScheduleWakeup"));
    assert!(events(&p.s, "denied").concat().contains("isolation"));
    p.tenure(&["why", "A-1"]).prints("was not allowed to change .npmrc");
}

#[test]
fn a_reviewer_has_its_fallback_and_a_command_that_worked_before_its_limit_was_paid() {
    let limited = "limit_exit_code = 75\nfallback = 'strong'";
    let s = project(
        "- {id: A, title: a}\n",
        ["", limited, ""],
        "[work]\nbackoff = '1h'\n[review]\nagent = 'spare'",
    );
    s.write("../spare.sh", "exit 75");
    s.write("../strong.sh", r#"echo '{"summary": "", "findings": []}'"#);
    s.run().ok();
    assert_eq!((s.launches(), s.flags("A")), ("A:first A:spare A:strong".into(), String::new()));

    let s = project(
        "- {id: A, title: a}\n",
        ["limit_exit_code = 75", "", ""],
        "[work]\nbackoff = '10ms'\nattempts = 1",
    );
    s.write("../first.sh", "exit 75");
    s.run().exits(1);
    assert_eq!((s.launches(), s.states()), ("A:first A:first".into(), "A:parked".into()));
}

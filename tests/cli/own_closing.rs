//! An item is closed in a tracker while its agent works.

use crate::fleet::{WAITS, WRITES};
use crate::harness::{Ran, Scratch, Signal, signal};

/// Beads with the issues `bd-1` and `bd-2`, of which the second waits for the first. `bd` is a stand-in.
fn beads(script: &str, work: &str) -> Scratch {
    let s = Scratch::project("", script, work);
    s.sh("git rm -q todo.md").ok();
    s.write(
        ".beads/issues.jsonl",
        r#"{"id":"bd-1","title":"One","status":"open"}
{"id":"bd-2","title":"Two","status":"open","dependencies":[{"depends_on_id":"bd-1","type":"blocks"}]}
"#,
    );
    s.commit();
    let close = r#"sed -i "/^{\"id\":\"$2\"/s/open/closed/" "$S/repo/.beads/issues.jsonl""#;
    s.write("../draft", format!("#!/bin/sh\n{close}\n"));
    s.sh("mkdir ../bin && install ../draft ../bin/bd").ok();
    s
}

fn run(s: &Scratch) -> Ran {
    s.sh("PATH=$S/bin:$PATH tenure run")
}

#[test]
fn the_result_of_an_agent_that_closes_its_own_item_goes_to_review() {
    let s = beads(&format!("{WRITES}; bd close $TENURE_ITEM --reason 'All done'"), "");
    run(&s).ok().prints("Ready for review");
    assert!(s.read("repo/.beads/issues.jsonl").contains("closed"));
    assert_eq!((&*s.states(), &*s.launches()), ("bd-1:review bd-2:waiting", "bd-1"));
    s.git(&["merge", "-q", "tenure/bd-1"]);
    assert_eq!(s.states(), "bd-1:done bd-2:ready");
}

#[test]
fn an_agent_cannot_finish_its_item_by_closing_it() {
    let script = format!("{WRITES}; touch bad; bd update $TENURE_ITEM --status=closed");
    let s = beads(&script, "land = 'merge'\nattempts = 2\ncheck = '! test -e bad'");
    run(&s).exits(1).prints("check failed");
    assert_eq!((&*s.states(), &*s.launches()), ("bd-1:parked bd-2:waiting", "bd-1 bd-1"));
    s.agent(WRITES);
    s.tenure(&["retry", "bd-1"]).ok();
    run(&s).ok();
    assert_eq!(s.landed(".git"), "bd-1 1, bd-2 1");
}

#[test]
fn an_item_that_a_person_closes_meanwhile_is_still_withdrawn() {
    let s = beads(&format!("{WRITES}\n{WAITS}"), "");
    std::thread::scope(|scope| {
        let run = scope.spawn(|| s.sh("PATH=$S/bin:$PATH tenure run --only bd-1"));
        s.started(1);
        s.sh("../bin/bd close bd-1").ok();
        s.release("all");
        run.join().unwrap().ok().prints("withdrawn");
    });
    assert_eq!((&*s.states(), s.refs("refs/heads/tenure").len()), ("bd-1:done bd-2:ready", 0));
}

#[test]
fn an_item_that_its_agent_closed_is_not_done_because_its_worker_was_killed() {
    let s = beads(&format!("{WRITES}; bd close $TENURE_ITEM\n{WAITS}"), "");
    std::thread::scope(|scope| {
        let run = scope.spawn(|| run(&s));
        s.started(1);
        signal(s.worker_pid(), Signal::KILL);
        s.started(2);
        s.release("all");
        run.join().unwrap().ok();
    });
    assert_eq!((&*s.states(), &*s.launches()), ("bd-1:review bd-2:waiting", "bd-1 bd-1"));
}

#[test]
fn a_named_preset_that_closes_its_item_with_a_tool_is_seen_to_do_so() {
    let mut s = beads(
        "",
        "[agents.second]\nuse = 'claude'\npass_env = ['S']\n[role.all]\nagent = 'second'",
    );
    s.put_on_path("claude", r#"[ "$1" != --version ] || exec echo '2.1.0 (Claude Code)'
        cat > /dev/null; touch code; $S/bin/bd close bd-1
        echo '{"type":"assistant","message":{"id":"m","content":[{"type":"tool_use","id":"t","name":"mcp__beads__close","input":{"issue_id":"bd-1"}}]}}'
        echo '{"type":"result","subtype":"success","is_error":false,"result":"ok"}'"#);
    run(&s).ok();
    assert_eq!(s.states(), "bd-1:review bd-2:waiting");
}

//! One attempt at an item: what the agent gets, and what becomes of its work.

use crate::fleet::{WAITS, WRITES};
use crate::harness::{Scratch, Signal, alive, ran, signal};

/// A file of the item's only saved attempt.
fn saved(s: &Scratch, file: &str) -> String {
    let refs = s.refs("refs/tenure/attempts/A-1");
    s.git(&["show", &format!("{}:{file}", refs[0])])
}

#[test]
fn done_means_verified() {
    let script = r#"cat >> "$S/prompts-$TENURE_ITEM"
        if [ $TENURE_ITEM = A-1 ]; then echo oops > bad; git add bad; git commit -qm Bad; fi"#;
    let s = Scratch::project("A-1 A-2", script, "attempts = 2\ncheck = 'echo looking; ! cat bad'");
    s.run()
        .exits(1)
        .prints("A-1  check failed")
        .prints("A-2  no change")
        .prints("after 2 attempts");
    assert_eq!(
        (s.states(), s.refs("refs/heads/tenure").len()),
        ("A-1:parked A-2:parked".into(), 0)
    );
    let told = s.read("prompts-A-1");
    assert!(
        told.contains("check failed") && told.contains("looking\noops") && told.contains("+oops"),
        "{told}"
    );
    assert_eq!(s.read("prompts-A-2").matches("no change").count(), 1);
    assert_eq!(saved(&s, "bad"), "oops");
    s.assert_tidy();
}

#[test]
fn the_check_sees_the_commit_and_nothing_else() {
    let script = format!("{WRITES}; echo helper > .gitignore; touch helper");
    let s = Scratch::project(
        "A-1",
        &script,
        "attempts = 1\ncheck = 'test -e helper'\ncheck_base = false",
    );
    s.run().exits(1).prints("check failed");
}

#[test]
fn a_large_hostile_body_reaches_the_agent_byte_for_byte() {
    let s = Scratch::project("", r#"cat > "$S/prompt"; echo x > f"#, "");
    let body = "-n \"quoted\" 'single' `touch y` $(touch x) {{ 7 * 7 }} \\n é\t\n".repeat(6000);
    let item = serde_json::json!([{"id": "A-1", "title": "--help $(touch z)", "body": body}]);
    s.write("backlog.yml", item.to_string());
    s.tenure(&["run", "--backlog", "backlog.yml"]).ok();
    assert!(body.len() > 300_000 && s.read("prompt").contains(&body));
    assert_eq!(s.sh("find .. -name x -o -name y -o -name z").stdout, "");
    assert_eq!(s.git(&["diff", "--name-only", "main", "tenure/A-1"]), "f");
}

#[test]
fn an_agent_that_never_reads_its_prompt_blocks_nothing() {
    let s = Scratch::project("", WRITES, "");
    s.write("todo.md", format!("- [ ] A-1: Long\n  {}\n", "word ".repeat(100_000)));
    s.run().ok().prints("Ready for review");
}

#[test]
fn an_agent_sees_a_secret_only_if_pass_env_names_it() {
    let s = Scratch::project("A-1", r#"env > "$S/env"; echo x > f"#, "");
    let secrets = [
        ("ANTHROPIC_API_KEY", "k"),
        ("SSH_AUTH_SOCK", "s"),
        ("GIT_DIR", "/nowhere"),
        ("LC_TIME", "C"),
    ];
    ran(s.tenure_command(&["run"]).envs(secrets)).ok();
    let seen = s.read("env");
    let has = |name: &str| seen.lines().any(|line| line.starts_with(name));
    assert!(
        [
            "S=",
            "PATH=",
            "LC_TIME=C",
            "TENURE_ITEM=A-1",
            "TENURE_ROLE=default",
            "TENURE_WORKER=w-1",
            "TENURE_HOME="
        ]
        .into_iter()
        .all(has),
        "{seen}"
    );
    assert!(!["ANTHROPIC", "SSH_AUTH", "GIT_DIR"].into_iter().any(has), "{seen}");
}

#[test]
fn the_agents_script_is_the_operators_copy_and_not_the_trees() {
    let s = Scratch::project("A-1", "", "");
    s.write("agent.sh", "echo committed > who");
    s.commit();
    s.write("agent.sh", "echo operator > who");
    s.tenure(&["run", "--", "sh", "agent.sh"]).ok();
    assert_eq!(s.git(&["show", "tenure/A-1:who"]), "operator");
}

#[test]
fn edits_to_the_backlog_are_neither_a_change_nor_part_of_a_result() {
    let script = r"sed -i 's/\[ \]/[x]/' todo.md; git commit -qam 'Tick it'
        [ $TENURE_ITEM = A-2 ] || echo x > f";
    let s = Scratch::project("A-1 A-2", script, "attempts = 1");
    s.run().exits(1).prints("A-2  no change");
    assert_eq!(s.git(&["log", "--format=", "--name-only", "main..tenure/A-1"]), "f");
    assert_eq!(s.git(&["status", "--porcelain"]), "");
}

#[test]
fn an_agents_commits_become_one_with_their_words_and_without_their_trailers() {
    let script = "echo 1 > a; git add a; git commit -qm 'Add a' -m 'Tenure-Item: A-2 1'
        git switch -qc mine; echo 2 > b; git add b; git commit -qm 'Add b'; echo 3 > c";
    let s = Scratch::project("A-1", script, "");
    s.git(&["config", "user.name", "Owner"]);
    s.run().ok();
    let message = "Owner|A-1: Write about A-1\n\n* Add a\n\n* Add b\n\nTenure-Title: f54bd84f342399a8\nTenure-Item: A-1 1";
    assert_eq!(s.git(&["log", "--format=%an|%B", "main..tenure/A-1"]), message);
    assert_eq!(s.git(&["diff", "--name-only", "main", "tenure/A-1"]), "a\nb\nc");
}

#[test]
fn an_agent_past_its_deadline_is_ended_and_its_work_is_kept() {
    let s = Scratch::project(
        "A-1",
        &format!("trap '' TERM; echo half > notes\n{WAITS}"),
        "attempts = 1\ntimeout = '2s'",
    );
    s.host_config("stop_grace = '50ms'");
    s.run().exits(1).prints("timed out").prints("work: refs/tenure/attempts/A-1/");
    assert!(!alive(s.started(1)));
    assert_eq!(saved(&s, "notes"), "half");
}

#[test]
fn work_is_saved_from_a_tree_that_the_agent_wrecked() {
    let script = r#"echo half > notes; touch "$(git rev-parse --git-dir)/index.lock"; rm .git
        mkdir ro; touch ro/f; chmod 555 ro; exit 1"#;
    let s = Scratch::project("A-1", script, "attempts = 1");
    s.run().exits(1);
    assert_eq!(saved(&s, "notes"), "half");
    s.assert_tidy();
}

#[test]
fn work_inside_a_nested_repository_keeps_its_tree() {
    let s = Scratch::project(
        "A-1",
        "git init -q lib; cd lib; echo x > f; git add f; git commit -qm x",
        "attempts = 1",
    );
    s.run().exits(1).prints("its tree is kept");
    assert_eq!(s.sh("cat ../home/trees/*/lib/f").stdout, "x\n");
}

#[test]
fn a_killed_worker_never_leaves_its_agent_beside_a_successor() {
    // The agent hides a writer from its parent, session, environment and descriptors.
    let script = format!(
        r#"if [ -s "$S/hidden" ]; then grep -sq '^State:.[RSD]' /proc/$(cat "$S/hidden")/status && touch "$S/overlap"; {WRITES}; exit; fi
        echo half > notes
        (cd /; setsid env -i sh -c "trap '' TERM; echo \$\$ > $S/hidden; while [ -d $S ]; do sleep 0.05; done" <&- >&- 2>&- &)
        {WAITS}"#
    );
    for daemon_dies_too in [false, true] {
        let s = Scratch::project("A-1", &script, "");
        s.host_config("stop_grace = '300ms'");
        let run = s.spawn(&["run"]);
        let (agent, hidden) = (s.started(1), s.lines("hidden", 1)[0].parse().unwrap());
        if daemon_dies_too {
            signal(s.daemon_pid(), Signal::KILL);
        }
        signal(s.worker_pid(), Signal::KILL);
        run.wait().ok().says("worker killed");
        assert!(!alive(agent) && !alive(hidden) && !s.root.join("overlap").exists());
        assert_eq!((saved(&s, "notes"), s.states()), ("half".into(), "A-1:review".into()));
    }
}

#[test]
fn no_crash_of_the_daemon_or_a_worker_strands_anything() {
    // From `drained` on the agent has finished, and is not paid for a second time.
    let points = "received booting redeemed launching drained committed saved publishing settling \
                  settled ending";
    for point in points.split(' ') {
        let s = Scratch::project("A-1", WRITES, "");
        s.arm(point, Signal::KILL);
        s.run().ok().prints("Ready for review (1)");
        s.hit(point);
        assert_eq!(s.lines("launches", 1).len(), 1, "{point}");
        assert_eq!(s.git(&["show", "tenure/A-1:A-1.txt"]), "done");
        s.assert_tidy();
    }
}

#[test]
fn a_displaced_worker_publishes_nothing_and_keeps_its_work() {
    let s = Scratch::project("A-1", WRITES, "");
    let (run, worker) = s.suspended_at("publishing", &["run"]);
    s.git(&["update-ref", "refs/lease/A-1", "HEAD"]);
    signal(worker, Signal::CONT);
    run.wait().says("lease lost");
    assert_eq!((s.refs("refs/heads/tenure").len(), saved(&s, "A-1.txt")), (0, "done".into()));
}

#[test]
fn a_worker_that_finds_its_lease_lost_ends_its_agent() {
    let s = Scratch::project("A-1", WAITS, "[lease]\nttl = '300ms'");
    let run = s.spawn(&["run"]);
    let agent = s.started(1);
    s.git(&["-c", "core.filesRefLockTimeout=9000", "update-ref", "refs/lease/A-1", "HEAD"]);
    run.wait().says("lease lost");
    assert!(!alive(agent));
}

#[test]
fn logs_are_found_by_item_and_can_be_followed_to_their_end() {
    let s = Scratch::project("A-1", &format!("echo before\n{WAITS}\necho after >&2; {WRITES}"), "");
    let run = s.spawn(&["run"]);
    s.started(1);
    let mut follow = s.spawn(&["logs", "-f", "A-1"]);
    while follow.line() != "before" {}
    s.release("all");
    follow.wait().ok().prints("after\n[tenure] ready for review");
    run.wait().ok();
    s.tenure(&["logs", "w-1"]).ok().prints("before\nafter\n");
    s.tenure(&["logs", "A-9"]).exits(2).says("no worker");
}

#[test]
fn a_signal_to_the_worker_that_nobody_asked_for_counts_as_a_paid_run() {
    let s = Scratch::project("A-1", &format!("{WRITES}; kill $PPID\n{WAITS}"), "attempts = 1");
    s.run().exits(1).prints("worker killed");
    assert_eq!(s.launches(), "A-1 A-1");
}

#[test]
fn stop_parks_an_item_that_is_between_attempts() {
    let s = Scratch::project("A-1", &format!("{WRITES}; false"), "backoff = '1h'");
    let mut run = s.spawn(&["run"]);
    run.await_saying("agent failed");
    s.tenure(&["stop", "A-1"]).ok().prints("A-1 is parked");
    run.wait().exits(1);
}

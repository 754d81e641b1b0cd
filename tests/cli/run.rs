//! `tenure run`: dispatchers, plans and what they say.

use serde_json::json;

use crate::fleet::{WAITS, WRITES, ids, pid};
use crate::harness::{Running, Scratch, Signal, alive, ran, signal, until};

#[test]
fn a_checklist_is_worked_with_no_configuration_and_no_git_identity() {
    let s = Scratch::new();
    s.write("my tasks.md", "- [ ] A-1: First\n- [x] A-2: Done\n- [ ] A-3: Third\n");
    s.write("README", "an edit of the user's\n");
    let before = s.git(&["status", "--porcelain"]);
    let run = ["run", "--backlog", "my tasks.md", "-j", "4", "--", "sh", "-c", "cat > prompt"];
    s.tenure(&run).ok().prints("Ready for review (2)").prints("tenure/A-3").says("A-1 started");
    assert!(s.git(&["show", "tenure/A-3:prompt"]).starts_with("# A-3: Third"));
    assert_eq!(
        s.git(&["log", "--format=%s|%an|%(trailers:separator=)", "main..tenure/A-1"]),
        "A-1: First|Tenure|Tenure-Title: 89d7ed7f996f1d41Tenure-Item: A-1 1"
    );
    assert_eq!(s.git(&["status", "--porcelain"]), before);
    s.tenure(&run).ok().prints("No agent was started");
    s.assert_tidy();
}

#[test]
fn one_winner_per_item_among_dispatchers_of_two_homes() {
    let s = Scratch::project(&ids(24), WRITES, "max_review = 99");
    let other = s.root.join("other");
    s.sh("cp -r \"$S/home\" \"$S/other\"").ok();
    let start = |home| Running::start(s.tenure_command(&["run"]).env("TENURE_HOME", home));
    for run in [&s.home, &s.home, &other].map(start) {
        run.wait().ok();
    }
    assert_eq!(s.launches(), ids(24));
    assert_eq!(s.refs("refs/heads/tenure").len(), 24);
}

#[test]
fn a_dispatcher_that_loses_a_claim_moves_on_to_the_next_item() {
    let s = Scratch::project("A-1 A-2", WRITES, "jobs = 1");
    let (run, dispatcher) = s.suspended_at("reserved", &["run"]);
    s.git(&["update-ref", "refs/lease/A-1", "HEAD", ""]);
    signal(dispatcher, Signal::CONT);
    run.wait().ok();
    assert_eq!(s.launches(), "A-2");
    assert_eq!(s.states(), "A-1:running A-2:review");
}

#[test]
fn a_claim_from_a_stale_plan_loses_to_a_rival_that_has_finished_the_item() {
    // A first claim expects no ref, and a later one the very record that it planned by.
    for earlier in ["", "tenure run; git branch -D tenure/A-1; tenure run; tenure retry A-1"] {
        let s = Scratch::project("A-1", WRITES, "");
        s.sh(&format!("cp -r ../home ../other\n{earlier}")).ok();
        let (run, dispatcher) = s.suspended_at("reserved", &["run"]);
        s.sh("TENURE_HOME=$S/other tenure run").ok();
        let finished = s.git(&["rev-parse", "refs/lease/A-1"]);
        signal(dispatcher, Signal::CONT);
        run.wait().ok();
        assert_eq!(s.git(&["rev-parse", "refs/lease/A-1"]), finished, "{earlier}");
    }
}

#[test]
fn a_run_of_some_items_counts_those_as_its_work_and_the_others_as_they_are() {
    let s = Scratch::project("A-1 A-2 A-3 A-4 A-5", WRITES, "max_review = 1");
    let run = s.tenure(&["run", "--only", "A-1"]).ok();
    run.says("1 item ready\n").prints("The backlog: 4 ready, 1 in review.");
    let run = s.tenure(&["run", "--json", "--only", "A-2", "--only", "A-3"]).exits(75);
    let run = run.says("2 items ready; none can run").says("2 ready items not started");
    assert_eq!(run.json()["counts"], serde_json::json!({"ready": 4, "review": 1}));
    let run = s.tenure(&["run", "--json", "--only", "A-1"]).ok();
    assert_eq!(run.json()["reason"], "--only names no other item that is ready");
}

#[test]
fn a_worker_that_settles_late_frees_only_its_own_claim() {
    let s = Scratch::project("A-1", "exit 3", "");
    let (run, worker) = s.suspended_at("settling", &["run"]);
    s.sh("tenure lease release --force A-1 && tenure lease claim --ttl 1h A-1").ok();
    let successors = s.git(&["rev-parse", "refs/lease/A-1"]);
    signal(worker, Signal::CONT);
    run.wait();
    assert_eq!(s.git(&["rev-parse", "refs/lease/A-1"]), successors);
}

#[test]
fn sixteen_worktrees_made_at_once_all_start_and_leave_no_stray_branch() {
    let s = Scratch::project(&ids(16), &format!("{WAITS}\n{WRITES}"), "jobs = 16");
    s.host_config("max_workers = 16");
    let run = s.spawn(&["run"]);
    s.started(16);
    s.release("all");
    run.wait().ok();
    assert_eq!(s.launches(), ids(16));
    assert_eq!(s.refs("refs/heads").len(), 17);
    s.assert_tidy();
}

#[test]
fn a_freed_slot_and_an_edited_backlog_are_seen_without_a_tick() {
    let s = Scratch::project("A-1 A-2 A-3", &format!("{WAITS}\n{WRITES}"), "jobs = 2");
    s.host_config("tick = '1h'");
    let run = s.spawn(&["run"]);
    s.started(2);
    s.release("A-1");
    s.started(3);
    s.release("A-3");
    until("A-3 is in review", || s.states().ends_with("A-3:review") && s.workers().len() == 1);
    s.sh("echo '- [ ] A-4: Late' >> todo.md").ok();
    s.started(4);
    s.release("all");
    run.wait().ok();
    assert_eq!(s.launches(), "A-1 A-2 A-3 A-4");
}

#[test]
fn a_backlog_that_breaks_midway_starts_nothing_and_ends_no_worker() {
    let s = Scratch::project("A-1 A-2", &format!("{WAITS}\n{WRITES}"), "");
    let mut run = s.spawn(&["run"]);
    s.started(2);
    s.checklist("A-1 A-2 A-3 A-3");
    run.await_saying("A-3");
    s.checklist("A-1 A-2 A-3");
    s.started(3);
    s.release("all");
    run.wait().ok().prints("Ready for review (3)");
}

#[test]
fn the_plan_follows_priority_dependencies_skip_and_roles_and_changes_nothing() {
    let s = Scratch::new();
    s.write(
        "backlog.yml",
        "\
- {id: low, title: L, priority: P3}
- {id: ops, title: O, priority: P1, kind: ops}
- {id: b1, title: One, priority: P2, kind: bug}
- {id: b2, title: Two, priority: P2, kind: bug}
- {id: top, title: T, priority: P1}
- {id: later, title: D, priority: P1, depends_on: [top]}
",
    );
    s.write("tenure.toml", "[backlog]\nskip = { kind = ['ops'] }\n[role.fix]\nmatch = { kind = ['bug'] }\nmax = 1\nprompt = 'Fix {{ item.id }}: {{ item.title }}'\n");
    let plan = s.tenure(&["plan", "--json"]).ok().json();
    let start = json!([{"id": "top", "role": "default"}, {"id": "b1", "role": "fix"}, {"id": "low", "role": "default"}]);
    assert_eq!(plan, json!({"start": start, "reason": "the role fix has max = 1"}));
    assert_eq!(s.sh("ls -A \"$S/home\"; git for-each-ref refs/lease").stdout, "config.toml\n");

    s.tenure(&["run", "--", "sh", "-c", "{ echo $TENURE_ROLE; cat; } > seen"]).ok();
    assert_eq!(s.git(&["show", "tenure/b2:seen"]), "fix\nFix b2: Two");
    assert_eq!(s.states(), "ops:skipped top:review later:waiting b1:review b2:review low:review");
}

#[test]
fn max_review_holds_exactly_across_racing_dispatchers() {
    let s = Scratch::project(&ids(6), WRITES, "max_review = 2");
    // The first has planned on two free places, and only its first start is in the ledger.
    let (first, dispatcher) = s.suspended_at("sending", &["run"]);
    s.write("later.md", "- [ ] U-1: Other\n- [ ] U-2: Other\n");
    s.tenure(&["run", "--backlog", "later.md"]).exits(75).says("max_review is 2");
    signal(dispatcher, Signal::CONT);
    first.wait().exits(75);
    assert_eq!(s.launches(), "T-01 U-1");
}

#[test]
fn an_item_that_always_fails_is_parked_after_its_attempts_across_restarts() {
    let s = Scratch::project("A-1", &format!("{WRITES}\n{WAITS}\nexit 3"), "attempts = 3");
    for attempt in 1..=2 {
        let run = s.spawn(&["run"]);
        s.started(attempt);
        drop(run);
        s.release("all");
        s.await_no_workers();
        std::fs::remove_file(s.root.join("go-all")).unwrap();
    }
    s.release("all");
    s.run().exits(1).prints("Parked (1)").prints("exited with 3").prints("tenure logs w-3");
    s.run().ok();
    assert_eq!((s.launches(), s.states()), ("A-1 A-1 A-1".into(), "A-1:parked".into()));
}

#[test]
fn no_crash_of_a_dispatcher_strands_anything() {
    for point in ["reserved", "claimed", "sending"] {
        let s = Scratch::project("A-1 A-2", WRITES, "attempts = 1");
        // Only a reservation that may have been sent has to be waited out.
        s.host_config(if point == "sending" { "boot_grace = '3s'" } else { "boot_grace = '1h'" });
        s.arm(point, Signal::KILL);
        s.run().exits(137);
        s.run().ok();
        assert_eq!(s.launches(), "A-1 A-2", "{point}");
    }
}

#[test]
fn a_run_adopts_the_workers_of_a_dead_dispatcher() {
    let s = Scratch::project("A-1", &format!("{WAITS}\n{WRITES}"), "");
    let first = s.spawn(&["run"]);
    let agent = s.started(1);
    drop(first);
    let mut second = s.spawn(&["run"]);
    second.await_saying("adopted");
    s.release("all");
    second.wait().ok().prints("Ready for review (1)");
    assert!(!alive(agent));
    assert_eq!(s.launches(), "A-1");
}

#[test]
fn the_first_interrupt_starts_nothing_new_and_lets_workers_finish() {
    let s = Scratch::project("A-1 A-2", &format!("{WAITS}\n{WRITES}"), "jobs = 1");
    let mut run = s.spawn(&["run"]);
    s.started(1);
    run.signal(Signal::INT);
    run.await_saying("starting nothing new");
    s.release("all");
    run.wait().exits(130).prints("Ready for review (1)");
    assert_eq!(s.states(), "A-1:review A-2:ready");
}

#[test]
fn the_second_interrupt_stops_the_workers_and_the_next_run_goes_on_from_their_work() {
    let s = Scratch::project("A-1", &format!("echo half >> notes\n{WAITS}"), "attempts = 1");
    let mut run = s.spawn(&["run"]);
    let agent = s.started(1);
    run.signal(Signal::INT);
    run.await_saying("starting nothing new");
    run.signal(Signal::INT);
    run.wait().exits(130).prints("interrupted");
    assert!(!alive(agent));
    s.release("all");
    s.run().ok();
    assert_eq!(s.git(&["show", "tenure/A-1:notes"]), "half\nhalf");
}

#[test]
fn a_daemon_that_was_started_on_demand_leaves_when_it_is_idle() {
    let s = Scratch::project("A-1", WAITS, "attempts = 1");
    let run = s.spawn(&["run"]);
    s.started(1);
    let status = s.status();
    let worker = &status["workers"][0];
    assert_eq!(
        (&worker["id"], &worker["state"], &worker["item"]),
        (&json!("w-1"), &json!("running"), &json!("A-1"))
    );
    assert!(alive(pid(worker)) && alive(pid(&status["daemon"])));
    s.release("all");
    run.wait().exits(1);
    until("nothing is left running", || s.processes().is_empty());
    assert_eq!(s.status()["daemon"], json!(null));
}

#[test]
fn a_run_waits_out_a_full_host() {
    let s = Scratch::project("A-1", WRITES, "");
    s.host_config("max_workers = 1");
    s.tenure(&["dispatch", "--", "sh", "-c", WAITS]).ok();
    let mut run = s.spawn(&["run"]);
    run.await_saying("the host is full");
    s.release("all");
    run.wait().ok();
    assert_eq!(s.launches(), "A-1");
}

#[test]
fn a_spent_budget_leaves_ready_items_and_says_so() {
    let s = Scratch::project("A-1 A-2 A-3", WRITES, "");
    s.host_config("[budget]\nruns = 2");
    s.run().exits(75).says("2 of 2 runs");
    assert_eq!(s.tenure(&["dispatch", "--json"]).exits(75).json()["refused"], "budget");
    assert_eq!(s.launches(), "A-1 A-2");
}

#[test]
fn bad_input_names_the_place_the_cause_and_the_next_step_and_claims_nothing() {
    let yaml = |text: &str| format!("rm todo.md; printf -- '{text}' > backlog.yml");
    for (damage, place, cause) in [
        ("rm -rf .git".into(), "repo", "not in a git repository"),
        ("rm -rf .git; git init -q -b main".into(), "main", "no commit"),
        ("git checkout -q --detach".into(), "repo", "no branch is checked out"),
        ("git branch tenure".into(), "tenure/<id>", "a branch is named"),
        ("rm todo.md".into(), "repo", "no backlog"),
        (yaml("- id: A\\n  title: [\\n"), "backlog.yml:", ""),
        (yaml("- {id: A, title: a}\\n- {id: A, title: b}\\n"), "backlog.yml:2", "A"),
        (
            yaml("- {id: A, title: a, depends_on: B}\\n- {id: B, title: b, depends_on: A}\\n"),
            "backlog.yml:",
            "cycle",
        ),
        ("echo 'jbos = 2' >> tenure.toml".into(), "tenure.toml:7", "did you mean `jobs`"),
        ("echo 'timeout = 60' >> tenure.toml".into(), "tenure.toml:7", "needs a unit"),
        (
            "printf '[role.a]\\nprompt = \"{{ titel }}\"' >> tenure.toml".into(),
            "tenure.toml:8",
            "titel",
        ),
        (
            "printf '[role.a]\\nprompt = \"{{ item.size }}\"' >> tenure.toml".into(),
            "A-1",
            "item.size",
        ),
        ("echo 'max_wokers = 1' >> ../home/config.toml".into(), "config.toml:3", "max_workers"),
        (
            "sed -i \"s/'sh'/'no-such-agent'/\" tenure.toml".into(),
            "tenure.toml",
            "`no-such-agent` is not on PATH",
        ),
        ("rm ../agent.sh".into(), "agent.sh", "does not exist"),
        ("rm tenure.toml".into(), "tenure.toml", "no agent is set"),
    ] {
        let s = Scratch::project("A-1", WRITES, "");
        s.sh(&damage).ok();
        s.run().exits(2).says(place).says(cause).says("\nhint: ");
        assert_eq!(s.sh("git for-each-ref refs/lease").stdout + &s.launches(), "", "{damage}");
    }
}

#[test]
fn a_terminal_gets_live_lines_that_are_cleared_again() {
    let s = Scratch::project("A-1", WRITES, "");
    let mut script = s.command("script");
    if script.args(["-V"]).output().is_err() {
        return eprintln!("skipped: script(1) is not installed");
    }
    let shown = ran(s.command("script").env("TERM", "xterm").args([
        "-qec",
        "stty cols 100 rows 24; tenure run",
        "/dev/null",
    ]))
    .ok();
    assert!(
        shown.stdout.contains("\x1b[2K") && !shown.stdout.contains("A-1 started:"),
        "{shown:?}"
    );
    shown.prints("A-1 Write about A-1").prints("A-1 ready for review");
}

#[test]
fn the_demo_observes_every_promise_and_leaves_nothing() {
    let s = Scratch::new();
    s.sh("mkdir ../tmp").ok();
    let demo =
        ran(s.tenure_command(&["demo", "--json"]).env("TMPDIR", s.root.join("tmp"))).ok().json();
    assert_eq!((&demo["launches"]["DOC-3"], &demo["launches"]["DOC-8"]), (&json!(2), &json!(1)));
    assert_eq!((s.processes(), s.sh("ls -A ../tmp").stdout), (vec![], String::new()));
}

#[test]
fn the_views_say_why_nothing_starts_and_show_a_result_whose_item_is_gone() {
    let s = Scratch::project("A-1", WRITES, "max_review = 1\ncheck = '! ls $S/broken'");
    s.run().ok();
    s.checklist("B-1");
    for view in ["status", "report"] {
        s.tenure(&[view])
            .ok()
            .prints("nothing starts: max_review is 1")
            .prints("no longer in the backlog");
    }
    s.config("check = '! ls $S/broken'");
    s.write(s.root.join("broken"), "");
    s.commit();
    s.run().exits(1).says("the base check failed");
    s.tenure(&["report"]).ok().prints("Attempts: 1 (").prints("the target failed its last check");
    s.tenure(&["up", "."]).ok().says("the target failed its last check");
}

#[test]
fn a_backlog_that_displaces_the_one_that_was_found_counts_before_an_item_lands() {
    let s = Scratch::project("A-1", &format!("{WAITS}\n{WRITES}"), "land = 'merge'");
    // Only a file that has been still for a moment is taken to be unchanged later.
    let age = || s.repo.join("todo.md").metadata().unwrap().modified().unwrap().elapsed().unwrap();
    until("the backlog has settled", || age().as_millis() > 100);
    let run = s.spawn(&["run"]);
    s.started(1);
    s.write("backlog.yml", "- {id: A-1, title: t, status: done}\n- {id: A-2, title: t}\n");
    s.release("all");
    run.wait().ok();
    assert_eq!(s.landed(".git"), "A-2 1");
}

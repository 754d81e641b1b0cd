//! `tenure lock`, and through it the running of a command in the foreground.

use std::io::Write;
use std::process::{ChildStdin, Stdio};

use rustix::process::{Pid, kill_process_group};
use serde_json::{Value, json};

use crate::harness::{Ran, Running, Scratch, Signal, alive, ran, signal, until};

/// Holds `./lock` with a shell that runs `prelude` and then sleeps. Gives the command's pid too.
fn hold(s: &Scratch, prelude: &str) -> (Running, u32) {
    let script = format!("{prelude}\necho $$; exec sleep 600");
    let mut holder = s.spawn(&["lock", "run", "./lock", "--", "bash", "-c", &script]);
    let command = holder.line().parse().unwrap();
    (holder, command)
}

fn attempt(s: &Scratch) -> Ran {
    s.tenure(&["lock", "run", "--wait", "0s", "./lock", "--", "true"])
}

fn status(s: &Scratch) -> Value {
    s.tenure(&["lock", "status", "./lock", "--json"]).ok().json()
}

/// Runs a bash script on a terminal of its own, and gives that terminal's keyboard.
fn at_a_terminal(s: &Scratch, script: &str) -> (Running, ChildStdin) {
    s.write("session.sh", script);
    let words = ["-qec", "exec env --default-signal bash session.sh", "/dev/null"];
    let mut terminal = Running::start(s.command("script").args(words).stdin(Stdio::piped()));
    let keys = terminal.child.stdin.take().unwrap();
    (terminal, keys)
}

fn kill(pid: u32) {
    signal(pid, Signal::KILL);
    until("it has died", || !alive(pid));
}

#[test]
fn the_command_keeps_its_streams_its_words_and_its_status() {
    let s = Scratch::new();
    let script =
        r#"echo in | tenure lock run n -- sh -c 'cat; echo "$1" >&2; exit 7' - '$(x) --wait'"#;
    let ran = s.sh(script).exits(7);
    assert_eq!((&*ran.stdout, &*ran.stderr), ("in\n", "$(x) --wait\n"));
    s.tenure(&["lock", "run", "n", "--", "sh", "-c", "kill -KILL $$"]).exits(137);
    s.tenure(&["lock", "run", "n", "--", "sh", "-c", "kill -PIPE $$"]).exits(141);
}

#[test]
fn it_runs_whatever_state_its_caller_left() {
    let s = Scratch::new();
    let script = "trap '' CHLD; exec tenure lock run n -- sh -c 'exit 3'";
    ran(s.command("bash").args(["-c", script])).exits(3);
    s.sh("tenure lock run ./lock -- sh -c 'echo out; echo err >&2' <&- >&- 2>&-").ok();
    assert_eq!(s.read("repo/lock"), "");
    s.write("plain", "echo $#");
    s.sh("chmod +x plain; tenure lock run n -- ./plain $(seq 50000)").ok().prints("50000");
}

#[test]
fn a_command_that_cannot_start_exits_as_in_a_shell_and_frees_the_lock() {
    let s = Scratch::new();
    let run = |program| s.tenure(&["lock", "run", "./lock", "--", program]);
    run("no-such-program").exits(127).says("cannot run `no-such-program`");
    run("echo hello").exits(127).says("sh -c");
    run("./README").exits(126).says("Permission denied");
    assert_eq!(s.read("repo/lock"), "");
    attempt(&s).ok();
}

#[test]
fn losers_learn_who_holds_it() {
    let s = Scratch::new();
    let (_holder, command) = hold(&s, "");
    signal(command, Signal::STOP);
    let by = format!("held by pid {command} on ");
    attempt(&s).exits(75).says(&format!("refused: ./lock is {by}")).says("(bash -c echo $$");
    s.tenure(&["lock", "run", "--wait", "20ms", "./lock", "--", "true"])
        .exits(75)
        .says(&format!("waiting for ./lock, {by}"));
    assert_eq!(s.sh("tenure lock run -q --wait 1ms ./lock -- true").exits(75).stderr, "");
    s.tenure(&["lock", "status", "./lock"]).ok().prints(&by);
    let report = status(&s);
    assert_eq!([&report["pid"], &report["verdict"]], [&json!(command), &json!("alive")]);
}

#[test]
fn sixteen_waiters_outlive_a_killed_holder_and_are_never_two_inside() {
    let s = Scratch::new();
    let (holder, _) = hold(&s, "");
    let inside = "echo in >> $S/log; sleep 0.01; echo out >> $S/log";
    let waiter = |n| {
        let wait: &[&str] = if n % 2 == 0 { &["--wait", "1h"] } else { &[] };
        s.spawn(&[&["lock", "run"], wait, &["./lock", "--", "sh", "-c", inside]].concat())
    };
    let waiters: Vec<_> = (0..16).map(waiter).collect();
    until("all sixteen are blocked", || s.blocked_on("repo/lock") == 16);
    kill_process_group(Pid::from_child(&holder.child), Signal::KILL).unwrap();
    waiters.into_iter().for_each(|waiter| drop(waiter.wait().ok()));
    assert_eq!(s.read("log"), "in\nout\n".repeat(16));
}

#[test]
fn killing_only_the_wrapper_frees_nothing() {
    let s = Scratch::new();
    let (holder, command) = hold(&s, "");
    kill(holder.pid());
    attempt(&s).exits(75);
    s.sh("flock -n lock true").exits(1);
    kill(command);
    attempt(&s).ok();
}

#[test]
fn a_command_that_closed_the_descriptor_still_holds() {
    let s = Scratch::new();
    let (holder, command) = hold(&s, r#"for fd in {3..20}; do eval "exec $fd>&-"; done"#);
    kill(holder.pid());
    s.sh("flock -n lock true").ok();
    attempt(&s).exits(75).says(&format!("pid {command}"));
    assert_eq!(status(&s)["pid"], command);
    let mut waiter = s.spawn(&["lock", "run", "./lock", "--", "true"]);
    waiter.await_saying("waiting for");
    kill(command);
    waiter.wait().ok();
}

#[test]
fn a_daemon_that_the_command_left_holds_nothing() {
    let s = Scratch::new();
    let left = s.sh("tenure lock run ./lock -- sh -c 'sleep 600 >/dev/null 2>&1 & echo $!'").ok();
    assert!(alive(left.stdout.trim().parse().unwrap()));
    assert_eq!(status(&s)["state"], "free");
    attempt(&s).ok();
}

#[test]
fn after_a_kill_a_child_that_still_works_keeps_the_lock() {
    let s = Scratch::new();
    let (holder, command) = hold(&s, "sleep 600 &");
    kill(holder.pid());
    kill(command);
    attempt(&s).exits(75).says(&format!("a process left behind by pid {command}"));
}

#[test]
fn it_excludes_flock_and_is_excluded_by_it() {
    let s = Scratch::new();
    s.sh("tenure lock run ./lock -- flock -n -E 9 lock true").exits(9);
    let mut flock =
        Running::start(s.command("flock").args(["lock", "sh", "-c", "echo; sleep 600"]));
    flock.line();
    attempt(&s).exits(75).says(&format!("pid {}", flock.pid()));
    assert_eq!(status(&s)["state"], "held");
}

#[test]
fn a_record_of_a_stranger_is_taken_over_and_the_stranger_is_left_alone() {
    let s = Scratch::new();
    let (_stranger, pid) = hold(&s, "");
    let record: Value = serde_json::from_str(&s.read("repo/lock")).unwrap();
    let run = || s.tenure(&["lock", "run", "--wait", "0s", "./copy", "--", "true"]);
    s.write("copy", record.to_string());
    run().exits(75);
    for (field, value) in [("start", json!(1)), ("boot", json!("an earlier one"))] {
        let mut record = record.clone();
        record["owner"][field] = value;
        s.write("copy", record.to_string());
        s.tenure(&["lock", "status", "./copy"]).ok().prints("free");
        run().ok();
    }
    assert!(alive(pid));
}

#[test]
fn from_another_pid_namespace_the_holder_is_seen_and_not_robbed() {
    let s = Scratch::new();
    let inside = |command| s.sh(&format!("unshare -rpf --mount-proc {command}"));
    if inside("true").code != 0 {
        return eprintln!("skipped: this user cannot make namespaces");
    }
    let (_holder, command) = hold(&s, "");
    inside("tenure lock run --wait 10ms ./lock -- true").exits(75).says(&format!("pid {command}"));
    assert_eq!(inside("tenure lock status --json ./lock").ok().json()["verdict"], "unknown");
}

#[test]
fn an_older_tools_lock_file_follows_the_debris_rule() {
    let s = Scratch::new();
    s.write("lock", "4242\n");
    let run = |options| s.sh(&format!("tenure lock run {options} ./lock -- true"));
    run("--wait 0s --debris-after 1h").exits(75).says("no owner record").says("--debris-after");
    run("--debris-after 50ms").ok();
    s.sh("touch -d '31 seconds ago' lock").ok();
    attempt(&s).ok();
    assert_eq!(s.read("repo/lock"), "4242\n");
}

#[test]
fn a_filesystem_whose_locks_fail_or_always_succeed_is_refused() {
    let s = Scratch::new();
    for (answer, cause) in [("0", "granted the same lock twice"), ("-1", "No locks available")] {
        let flock = format!("int flock(int fd, int how) {{ errno = ENOLCK; return {answer}; }}");
        s.write("broken.c", format!("#include <errno.h>\n{flock}\n"));
        s.sh("cc -shared -fPIC -o broken.so broken.c").ok();
        s.sh("LD_PRELOAD=./broken.so tenure lock run ./lock -- touch ran")
            .exits(1)
            .says("locks do not work on the filesystem of ./lock")
            .says(cause);
        assert!(!s.repo.join("ran").exists());
    }
}

#[test]
fn a_disk_that_takes_half_a_record_leaves_no_debris() {
    let s = Scratch::new();
    let script = "trap '' XFSZ; prlimit --fsize=40 tenure lock run ./lock -- flock -nE9 lock true";
    s.sh(script).exits(9);
    assert_eq!(s.read("repo/lock"), "");
}

#[test]
fn bad_input_names_the_cause_and_runs_nothing() {
    let s = Scratch::new();
    let run = |lock: &str| s.tenure(&["lock", "run", lock, "--", "touch", "ran"]);
    run("").exits(2).says("a lock needs a name");
    run(&"n".repeat(201)).exits(2).says("at most 200 bytes");
    run("missing/lock").exits(1).says("cannot open missing/lock").says("create its directory");
    s.write("lock", r#"{"tenure_lock":9}"#);
    run("./lock").exits(1).says("format 9").says("upgrade");
    s.tenure(&["lock", "status", "./lock"]).exits(1).prints("unknown");
    s.sh("tenure lock run --wait soon n -- touch ran").exits(2).says("not a duration");
    s.sh("tenure lock run n").exits(2);
    assert!(!s.repo.join("ran").exists());
}

#[test]
fn status_lists_named_locks_and_creates_nothing() {
    let s = Scratch::new();
    assert_eq!(s.tenure(&["lock", "status", "--json"]).ok().json(), json!([]));
    s.tenure(&["lock", "status", "new"]).ok().prints("new  free");
    assert!(!s.home.join("locks").exists());
    for name in [".", "..", "a b.lock", "日本"] {
        s.tenure(&["lock", "run", name, "--", "true"]).ok();
    }
    let listed = s.sh("tenure lock run z -- tenure lock status --json").ok().json();
    let field = |name| Value::from_iter(listed.as_array().unwrap().iter().map(|l| l[name].clone()));
    assert_eq!(field("lock"), json!([".", "..", "a b.lock", "z", "日本"]));
    assert_eq!(field("state"), json!(["free", "free", "free", "held", "free"]));
}

#[test]
fn signals_reach_the_command_and_the_lock_is_held_until_it_ends() {
    let s = Scratch::new();
    let names = ["HUP", "INT", "QUIT", "TERM", "USR1", "USR2"];
    let traps = names.map(|name| format!("trap 'echo {name}' {name};")).concat();
    let script = traps + "trap 'exit 5' ALRM; echo ready; while :; do sleep 0.01; done";
    // A test run in the background of a script starts with INT and QUIT ignored.
    let words = ["--default-signal", "tenure", "lock", "run", "./lock", "--", "sh", "-c", &script];
    let mut holder = Running::start(s.command("env").args(words));
    assert_eq!(holder.line(), "ready");
    for name in names {
        s.sh(&format!("kill -{name} {}", holder.pid())).ok();
        assert_eq!(holder.line(), name);
    }
    attempt(&s).exits(75);
    holder.signal(Signal::ALARM);
    holder.wait().exits(5);
}

#[test]
fn a_signal_that_the_caller_ignores_stays_ignored() {
    let script = "trap '' HUP; tenure lock run n -- sh -c 'kill -HUP $PPID $$; echo lived'";
    Scratch::new().sh(script).ok().prints("lived");
}

#[test]
fn a_waiter_that_is_killed_leaves_nothing_waiting() {
    let s = Scratch::new();
    let _holder = hold(&s, "");
    let waiter = s.spawn(&["lock", "run", "--wait", "1h", "./lock", "--", "true"]);
    until("it is blocked", || s.blocked_on("repo/lock") == 1);
    waiter.signal(Signal::TERM);
    waiter.wait().exits(143);
    until("nothing is blocked", || s.blocked_on("repo/lock") == 0);
}

#[test]
fn the_command_reads_the_terminal_and_ctrl_c_ends_the_calling_loop() {
    let s = Scratch::new();
    s.write("ask.sh", "read -r word < /dev/tty; echo $word >> $S/log; exec sleep 600");
    let script = "for i in 1 2; do tenure lock run ./lock -- sh ask.sh; echo on >> $S/log; done";
    let (terminal, mut keys) = at_a_terminal(&s, script);
    keys.write_all(b"typed\n").unwrap();
    s.lines("log", 1);
    keys.write_all(b"\x03").unwrap();
    terminal.wait().exits(130);
    assert_eq!(s.read("log"), "typed\n");
    assert_eq!(s.read("repo/lock"), "");
}

#[test]
fn one_ctrl_c_reaches_the_command_once() {
    let s = Scratch::new();
    let traps =
        "for name in INT USR1; do trap \"echo $name >> $S/log\" $name; done; trap exit USR2";
    s.write("count.sh", format!("{traps}; echo $PPID >> $S/log; while :; do sleep 0.01; done"));
    let (terminal, mut keys) = at_a_terminal(&s, "trap : INT; tenure lock run n -- sh count.sh; :");
    let wrapper = s.lines("log", 1)[0].parse().unwrap();
    // Held back until the command has had the key, or the kernel could merge the two signals.
    signal(wrapper, Signal::STOP);
    keys.write_all(b"\x03").unwrap();
    s.lines("log", 2);
    signal(wrapper, Signal::CONT);
    signal(wrapper, Signal::USR1);
    s.lines("log", 3);
    signal(wrapper, Signal::USR2);
    terminal.wait().ok();
    assert_eq!(s.lines("log", 3)[1..], ["INT", "USR1"]);
}

#[test]
fn a_script_can_be_its_own_lock() {
    let s = Scratch::new();
    s.write("text", "#!/bin/sh\nflock -n \"$0\" true || echo held\n");
    s.sh("install text s.sh; tenure lock run --debris-after 0s ./s.sh -- ./s.sh")
        .ok()
        .prints("held");
}

//! The daemon's socket, and workers that outlive everything around them.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;

use crate::fleet::{WAITS, WRITES, pid};
use crate::harness::{Running, Scratch, Signal, TENURE, alive, ran, signal, until};

fn connect(s: &Scratch) -> UnixStream {
    UnixStream::connect(s.home.join("run/daemon.sock")).unwrap()
}

/// Speaks the protocol by hand.
fn ask(s: &Scratch, version: &str, key: &str, request: &str) -> String {
    let mut stream = connect(s);
    let _ = writeln!(stream, "{{\"version\":\"{version}\",\"key\":\"{key}\"}}\n{request}");
    BufReader::new(stream).lines().next().unwrap().unwrap()
}

const VERSION: &str = concat!("1/", env!("CARGO_PKG_VERSION"));

fn with_daemon(script: &str) -> (Scratch, Running) {
    let s = Scratch::project("", script, "");
    let mut daemon =
        Running::start(s.tenure_command(&["daemon", "--stay"]).env("STARTER", "secret"));
    daemon.line();
    (s, daemon)
}

#[test]
fn the_socket_is_private_and_takes_only_the_control_key() {
    let (s, daemon) = with_daemon(WRITES);
    for (path, mode) in [("run", 0o700), ("run/control.key", 0o600), ("run/daemon.sock", 0o600)] {
        assert_eq!(
            s.home.join(path).metadata().unwrap().permissions().mode() & 0o777,
            mode,
            "{path}"
        );
    }
    assert!(ask(&s, VERSION, "guess", "\"leave\"").contains("wrong control key"));
    assert!(alive(daemon.pid()));
}

#[test]
fn a_daemon_of_another_release_makes_way() {
    let (s, daemon) = with_daemon(WRITES);
    assert_eq!(ask(&s, "2/9.9.9", &s.read("home/run/control.key"), "{}"), "\"leaving\"");
    daemon.wait().ok();
    s.tenure(&["dispatch", "--wait"]).ok();
}

#[test]
fn a_silent_slow_or_oversized_client_blocks_no_other() {
    let (s, _daemon) = with_daemon(WRITES);
    let mut idlers: Vec<UnixStream> = (0..50).map(|_| connect(&s)).collect();
    idlers[0].write_all(b"{\"version\":").unwrap();
    assert!(ask(&s, &"x".repeat(100_000), "", "").contains("over 1024 bytes"));
    s.host_config("dispatch_timeout = '9s'");
    s.tenure(&["dispatch", "--wait"]).ok();
}

#[test]
fn agents_get_their_dispatchers_environment_and_not_the_daemons() {
    let (s, _daemon) = with_daemon("echo \"$STARTER|$MINE|$OTHER\" > \"$S/seen\"");
    s.sh("sed -i \"s/'S'/'S', 'STARTER', 'MINE'/\" tenure.toml; MINE=1 OTHER=2 tenure dispatch --wait").ok();
    assert_eq!(s.read("seen"), "|1|\n");
}

#[test]
fn nothing_under_a_worker_can_dispatch_even_after_a_double_fork_with_no_environment() {
    let s = Scratch::project("A-1", "", "");
    s.git(&["worktree", "add", "-q", "../sibling"]);
    let (root, home) = (s.root.display(), s.home.display());
    s.agent(&format!(
        "(cd ../sibling; setsid env -i /bin/sh -c '
            export TENURE_HOME={home}; {TENURE} dispatch --json -- /bin/true; echo $?
            {TENURE} run; echo $?; {TENURE} resume; echo $?' > {root}/answers &)\n{WAITS}"
    ));
    s.tenure(&["dispatch"]).ok();
    let answers = s.lines("answers", 4);
    assert!(answers[0].starts_with(r#"{"refused":"nested""#), "{answers:?}");
    assert_eq!(answers[1..], ["75"; 3]);
}

#[test]
fn the_daemon_refuses_a_worker_that_speaks_the_protocol_by_hand() {
    // The agent is this test binary, running the test below.
    let this = std::env::current_exe().unwrap();
    let script =
        format!("env -i SPEAK_TO=\"$S\" {this:?} --exact daemon::speaks_by_hand --ignored");
    let s = Scratch::project("", &script, "");
    s.tenure(&["dispatch", "--wait"]).ok();
    assert!(
        s.read("reply").starts_with(r#"{"refused":{"refused":"nested""#),
        "{}",
        s.read("reply")
    );
}

#[test]
#[ignore = "a part of the test above, which runs it as an agent"]
fn speaks_by_hand() {
    let Some(root) = std::env::var_os("SPEAK_TO").map(std::path::PathBuf::from) else { return };
    let key = std::fs::read_to_string(root.join("home/run/control.key")).unwrap();
    let mut stream = UnixStream::connect(root.join("home/run/daemon.sock")).unwrap();
    let launch = r#"{"launch":{"worker":"w-1","environment":[],"job":""}}"#;
    let _ = writeln!(stream, "{{\"version\":\"{VERSION}\",\"key\":\"{key}\"}}\n{launch}");
    std::fs::write(root.join("reply"), BufReader::new(stream).lines().next().unwrap().unwrap())
        .unwrap();
}

#[test]
fn workers_outlive_the_daemon() {
    let s = Scratch::project("", &format!("echo before\n{WAITS}\necho after; exit 7"), "");
    for tree in ["../a", "../b", "../c"] {
        s.git(&["worktree", "add", "-q", tree]);
        s.tenure(&["dispatch", "--repo", tree]).ok();
    }
    s.started(3);
    signal(s.daemon_pid(), Signal::KILL);
    s.release("w-2");
    until("one has ended", || s.workers().len() == 2);
    s.tenure(&["dispatch", "--wait", "--", "true"]).ok();
    let listed: Vec<String> =
        s.workers().iter().map(|w| format!("{} {}", w["id"], w["state"])).collect();
    assert_eq!(listed, [r#""w-1" "running""#, r#""w-3" "running""#]);
    let ended = s.tenure(&["logs", "--json", "w-2"]).ok().json();
    assert_eq!(ended["exit_code"], 7);
    assert!(ended["log"].as_str().unwrap().starts_with("before\nafter\n"));
    assert_eq!(s.lines("started", 3).len(), 3);
}

#[test]
fn a_run_and_its_workers_outlive_an_upgrade_of_the_binary_and_workers_the_terminal() {
    let s = Scratch::project("A-1 A-2", &format!("{WAITS}\n{WRITES}"), "jobs = 1");
    s.sh(&format!("cp {TENURE} ../installed")).ok();
    let run = Running::start(s.command(s.root.join("installed").to_str().unwrap()).arg("run"));
    s.started(1);
    // The successor is the guard from now on, and must be asked for nothing else.
    s.write(
        s.root.join("successor"),
        format!("#!/bin/sh\n[ $1 = guard ] && exec {TENURE} \"$@\"\n"),
    );
    s.sh("rm ../installed; install ../successor ../installed").ok();
    signal(s.daemon_pid(), Signal::KILL);
    s.release("A-1");
    s.started(2);
    s.sh(&format!("kill -HUP -{}", run.pid())).ok();
    run.wait().exits(129);
    s.release("all");
    s.await_no_workers();
    assert_eq!(s.states(), "A-1:review A-2:review");
}

#[test]
fn a_callers_lock_does_not_leak_into_the_daemon() {
    let s = Scratch::project("", WAITS, "");
    s.sh("flock ../cron.lock tenure dispatch && flock -n ../cron.lock true").ok();
}

/// Leaves a process that ignores TERM and writes to the tree, out of reach of a group kill.
const LEAVES_A_WRITER: &str = r#"(setsid sh -c 'trap "" TERM; echo $$ > "$S/writer"; while :; do date >> scribble; sleep 0.01; done' &)
until [ -s "$S/writer" ]; do sleep 0.01; done"#;

#[test]
fn a_detached_grandchild_is_gone_before_the_tree_is_offered_again() {
    let s = Scratch::project("", LEAVES_A_WRITER, "");
    s.host_config("stop_grace = '500ms'");
    s.tenure(&["dispatch"]).ok();
    let writer = s.lines("writer", 1)[0].parse().unwrap();
    until("the tree is offered again", || s.tenure(&["dispatch", "--", "true"]).code == 0);
    assert!(!alive(writer));
}

#[test]
fn stop_ends_every_descendant_and_nothing_else_and_parks_the_item() {
    let s = Scratch::project(
        "A-1 A-2",
        &format!("[ $TENURE_ITEM = A-2 ] || {{ {LEAVES_A_WRITER}; }}\n{WAITS}\n{WRITES}"),
        "",
    );
    s.host_config("stop_grace = '100ms'");
    let run = s.spawn(&["run"]);
    s.started(2);
    let mut outsider = s.command("sh");
    let outsider = Running::start(
        outsider
            .arg(s.root.join("agent.sh"))
            .envs([("TENURE_ITEM", "A-2"), ("TENURE_WORKER", "w-1")])
            .current_dir(&s.root),
    );
    s.started(3);
    s.tenure(&["stop", "A-1"]).ok().prints("A-1 is parked");
    assert!(!alive(s.read("writer").trim().parse().unwrap()) && alive(outsider.pid()));
    assert_eq!(s.states(), "A-1:parked A-2:running");
    s.release("all");
    run.wait().exits(1);
    s.tenure(&["stop", "A-1"]).ok().prints("had already ended");
    assert_eq!(s.lines("started", 3).len(), 3);
}

#[test]
fn stop_reaches_a_suspended_worker_a_reservation_and_the_agent_of_a_killed_worker() {
    let s = Scratch::project("", WAITS, "");
    for (n, fate) in [(1, Signal::STOP), (2, Signal::KILL)] {
        s.tenure(&["dispatch"]).ok();
        let (agent, status) = (s.started(n), s.status());
        signal(pid(&status["daemon"]), Signal::KILL);
        signal(pid(&status["workers"][0]), fate);
        assert_eq!(s.workers().len(), 1, "it counts for as long as its agent lives");
        s.tenure(&["stop", &format!("w-{n}")]).ok().prints("Stopped");
        assert!(!alive(agent));
    }
    let (dispatch, worker) = s.suspended_at("booting", &["dispatch"]);
    s.tenure(&["stop", "w-3"]).ok().prints("Stopped");
    signal(worker, Signal::CONT);
    dispatch.wait().exits(1).says("revoked");
}

#[test]
fn a_dispatch_into_a_killed_workers_tree_first_ends_its_agent() {
    let s = Scratch::project("", WAITS, "");
    s.tenure(&["dispatch"]).ok();
    let (agent, worker) = (s.started(1), s.worker_pid());
    signal(s.daemon_pid(), Signal::KILL);
    signal(worker, Signal::KILL);
    until("the worker is dead", || !alive(worker));
    let alone = format!("! grep -sq '^State:.[RSD]' /proc/{agent}/status");
    s.tenure(&["dispatch", "--wait", "--", "sh", "-c", &alone]).ok();
    assert!(!alive(agent));
}

#[test]
fn a_flood_of_output_stays_bounded_and_its_end_is_kept() {
    let script = r#"head -c 100000000 /dev/zero | tr '\0' x; printf END; grep VmHWM /proc/$PPID/status > "$S/peak""#;
    let s = Scratch::project("", script, "");
    s.host_config("max_log = '1MB'");
    s.tenure(&["dispatch", "--wait"]).ok();
    let log = s.read("home/logs/w-1.log");
    assert!(
        log.len() <= 1_000_000
            && log.starts_with("[tenure] log cut: the first 99")
            && log.ends_with("xEND")
    );
    let peak_kb: u32 = s.read("peak").split_whitespace().nth(1).unwrap().parse().unwrap();
    assert!(peak_kb < 50_000, "{peak_kb} kB");
    assert_eq!(s.sh("ls ../home/logs").stdout, "w-1.log\n");
}

#[test]
fn a_state_directory_with_a_path_of_200_characters_works() {
    let s = Scratch::project("A-1", WRITES, "");
    let home = s.root.join("h".repeat(200));
    std::fs::rename(&s.home, &home).unwrap();
    ran(s.tenure_command(&["run"]).env("TENURE_HOME", &home)).ok().prints("Ready for review");
}

#[test]
fn without_tenure_home_state_goes_to_the_xdg_directories() {
    let s = Scratch::project("A-1", WRITES, "");
    s.sh("mkdir -p ../.config; mv ../home ../.config/tenure; unset TENURE_HOME; tenure run").ok();
    assert!(s.root.join(".local/state/tenure/logs/w-1.log").exists());
    assert_eq!(s.git(&["status", "--porcelain", "--ignored"]), "");
}

#[test]
fn agents_get_their_dispatchers_limits_and_niceness_and_not_the_daemons() {
    let show = "echo $(nice) $(ulimit -n) >> $S/seen";
    let s = Scratch::project("", show, "");
    s.sh(&format!(
        "(ulimit -n 99; nice -n 3 tenure dispatch --wait); tenure dispatch --wait; {show}"
    ))
    .ok();
    let seen = s.lines("seen", 3);
    assert!(seen[0].ends_with(" 99") && seen[1] == seen[2], "{seen:?}");
}

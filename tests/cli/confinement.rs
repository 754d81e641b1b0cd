//! An agent is confined like the command that asked for it, whoever started the daemon.

use crate::fleet::{WAITS, WRITES};
use crate::harness::{Running, Scratch, Signal, alive, signal, until};

/// Prints what a process can see of its own confinement.
const SHOW: &str = r#"readlink /proc/self/ns/mnt /proc/self/ns/net /proc/self/ns/user
grep -E '^(Umask|NoNewPrivs|Cap|Cpus_allowed:)' /proc/self/status
grep -v 'file locks' /proc/self/limits; cat /proc/self/oom_score_adj"#;

/// Runs its arguments under Landlock, which lets them make directories only in the first two
/// places. The numbers are those of `linux/landlock.h`.
const LANDLOCK: &str = r#"
import ctypes, os, struct, sys
libc, make_dir = ctypes.CDLL(None), 1 << 7
rights = make_dir | 1 << 13
rules = libc.syscall(444, struct.pack("Q", rights), 8, 0)
for place in sys.argv[1:3]:
    assert libc.syscall(445, rules, 1, struct.pack("=Qi", rights, os.open(place, os.O_PATH)), 0) == 0
assert libc.syscall(446, rules, 0) == 0
os.execvp(sys.argv[3], sys.argv[3:])
"#;

const CONTAINER: &str = "unshare -rp --kill-child --mount-proc";

fn start_daemon(s: &Scratch, wrapper: &str) -> Running {
    let script = format!("exec {wrapper} tenure daemon --stay");
    let mut daemon = Running::start(s.command("sh").args(["-c", &script]));
    daemon.line();
    daemon
}

/// Some systems allow no user namespaces.
pub fn works(s: &Scratch, wrapper: &str) -> bool {
    let works = s.sh(&format!("{wrapper} true")).code == 0;
    if !works {
        eprintln!("skipped: `{wrapper}` does not work here");
    }
    works
}

#[test]
fn an_agent_is_confined_like_its_dispatcher_and_not_like_the_daemon() {
    let s = Scratch::project("", &format!("({SHOW}) > \"$S/agent\""), "");
    let daemon = start_daemon(&s, "");
    for wrapper in [
        "setpriv --no-new-privs",
        "unshare --map-root-user --mount",
        "unshare --map-root-user --net",
        "choom -n 999 --",
        "taskset 1",
        "prlimit --sigpending=77",
        "",
    ] {
        if works(&s, wrapper) {
            s.write(s.root.join("both.sh"), format!("tenure dispatch --wait >&2\n{SHOW}"));
            let dispatcher = s.sh(&format!("{wrapper} sh -e ../both.sh")).ok().stdout;
            assert_eq!(s.read("agent"), dispatcher, "under `{wrapper}`");
        }
    }
    assert_eq!(s.daemon_pid(), daemon.pid());
}

#[test]
fn a_daemon_in_a_sandbox_does_not_confine_the_agents_of_others() {
    let s = Scratch::project("", &format!("({SHOW}) > \"$S/agent\""), "");
    let _daemon = start_daemon(&s, "setpriv --no-new-privs");
    s.tenure(&["dispatch", "--wait"]).ok();
    assert_eq!(s.read("agent"), s.sh(SHOW).ok().stdout);
}

#[test]
fn a_run_keeps_its_agent_and_its_check_away_from_what_its_sandbox_hides() {
    let unseen = r#"test ! -e "$S/private/key""#;
    let s = Scratch::project("A-1", &format!("{unseen} && {{ {WRITES}; }}"), "");
    s.config(&format!("attempts = 1\ncheck = '{unseen}'"));
    s.write(s.root.join("private/key"), "");
    let _daemon = start_daemon(&s, "");
    if works(&s, "unshare -rm") {
        s.sh("unshare -rm sh -c 'mount -t tmpfs none ../private && tenure run'").ok();
        assert_eq!(s.states(), "A-1:review");
    }
}

#[test]
#[ignore = "needs python3, and a kernel with Landlock; .ci/run has the first"]
fn landlock_binds_the_agent_although_proc_does_not_show_it() {
    let s = Scratch::project("", r#"mkdir "$S/escaped"; echo tried > "$S/tried""#, "");
    s.write("todo.md", "- [x] A-1: Finished\n");
    s.write(s.root.join("landlock.py"), LANDLOCK);
    // With this flag on both sides, Landlock is the only difference.
    let outside = "setpriv --no-new-privs";
    let inside = format!("{outside} python3 ../landlock.py . ../home");
    if works(&s, &inside) {
        s.sh(&format!("{outside} tenure up .")).ok();
        s.sh(&format!("{inside} tenure dispatch --wait")).ok();
        assert!(s.read("tried") == "tried\n" && !s.root.join("escaped").exists());
        s.sh(&format!("{inside} tenure up .")).exits(2).says("Landlock");
    }
}

#[test]
fn a_container_with_its_own_pids_is_refused_while_the_daemon_is_outside() {
    let s = Scratch::project("A-1", WRITES, "");
    let _daemon = start_daemon(&s, "");
    if works(&s, CONTAINER) {
        for command in ["dispatch --wait", "run"] {
            let refused = s.sh(&format!("{CONTAINER} tenure {command}")).exits(2);
            refused.says("its own pid namespace").says("set TENURE_HOME");
        }
        assert_eq!((s.launches(), s.workers().len()), (String::new(), 0));
        // The claim was settled, so no other host would have to wait for it to run out.
        s.tenure(&["lease", "list"]).ok().prints("A-1  retry");
        s.run().ok().prints("Ready for review (1)");
    }
}

#[test]
fn a_worker_that_the_daemon_did_not_start_outlives_its_dispatcher_and_is_recovered() {
    let s = Scratch::project("A-1", WAITS, "");
    let _daemon = start_daemon(&s, "");
    let run = Running::start(s.command("setpriv").args(["--no-new-privs", "tenure", "run"]));
    let agent = s.started(1);
    let status = std::fs::read_to_string(format!("/proc/{agent}/status")).unwrap();
    assert!(status.contains("NoNewPrivs:\t1"), "{status}");
    // The terminal is closed.
    let group = rustix::process::Pid::from_raw(run.pid() as i32).unwrap();
    rustix::process::kill_process_group(group, Signal::HUP).unwrap();
    run.wait().exits(129);
    assert!(alive(agent));
    signal(s.worker_pid(), Signal::KILL);
    until("the agent is ended", || !alive(agent));
}

#[test]
fn up_in_a_sandbox_gives_no_repository_to_a_keeper_outside() {
    let s = Scratch::project("A-1", WRITES, "");
    s.git(&["clone", "-q", ".", "../other"]);
    s.write("../other/todo.md", "- [x] B-1: Finished\n");
    s.tenure(&["up", "../other"]).ok();
    for wrapper in ["setpriv --no-new-privs", "unshare -rm", CONTAINER] {
        if works(&s, wrapper) {
            s.sh(&format!("{wrapper} tenure up .")).exits(2).says("the keeper");
        }
    }
    assert_eq!(s.status()["repositories"].as_array().unwrap().len(), 1);
    // Two terminals can differ in a limit, so that is only a warning.
    s.sh("ulimit -t 9999; tenure up .").ok().says("without this command's limit on CPU time");
    until("the item is finished", || s.states() == "A-1:review");
}

#[test]
fn a_keeper_in_a_sandbox_does_not_use_a_daemon_outside() {
    let s = Scratch::project("A-1", r#"grep NoNewPrivs /proc/self/status >> "$S/agent""#, "");
    let _daemon = start_daemon(&s, "");
    s.sh("setpriv --no-new-privs tenure up .").ok();
    assert_eq!(s.lines("agent", 1)[0], "NoNewPrivs:\t1");
}

//! `tenure up` while the services of release 1 are running. `TENURE_TEST_RELEASE_1` names its binary.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::*;
use crate::fleet::{WAITS, WRITES};
use crate::harness::{Running, TENURE};

const SERVICES: [&str; 3] = ["daemon", "keeper", "watchdog"];

/// Two items, one job, and release 1 installed as `$S/installed`.
fn project() -> Scratch {
    let s = Scratch::project("A-1 A-2", &format!("{WAITS}\n{WRITES}"), "jobs = 1");
    let release_1 = std::env::var("TENURE_TEST_RELEASE_1").unwrap();
    s.sh(&format!("install '{release_1}' ../installed")).ok();
    s
}

fn runs(pid: u32, binary: &Path) -> bool {
    let inode = |path: &Path| path.metadata().map(|file| (file.dev(), file.ino())).unwrap();
    inode(Path::new(&format!("/proc/{pid}/exe"))) == inode(binary)
}

#[test]
#[ignore = "needs the binary of release 1; .ci/release-1 runs it"]
fn up_replaces_the_services_of_release_1_and_their_worker_finishes_its_item() {
    for in_place in [true, false] {
        let s = project();
        let old = s.sh("../installed up --json .").ok().json();
        s.started(1);
        let new = if in_place { s.root.join("installed") } else { TENURE.into() };
        if in_place {
            s.sh(&format!("rm ../installed; install '{TENURE}' ../installed")).ok();
        }
        let up = || s.sh(&format!("'{}' up --json", new.display())).ok().json();
        let (first, second) = (up(), up());
        for name in SERVICES {
            assert!(runs(pid(&first[name]), &new), "the {name} is still the old one");
            assert!(!alive(pid(&old[name])));
            assert_eq!(first[name], second[name], "a second `up` restarted the {name}");
        }
        assert_eq!(s.states(), "A-1:running A-2:ready");
        s.release("all");
        s.await_states("A-1:review A-2:review");
        assert_eq!(s.launches(), "A-1 A-2");
    }
}

#[test]
#[ignore = "needs the binary of release 1; .ci/release-1 runs it"]
fn up_replaces_a_foreground_watchdog_of_release_1_unless_systemd_runs_it() {
    for (prefix, code) in [("", 0), ("SYSTEMD_EXEC_PID=$$", 1)] {
        let s = project();
        let script = format!("exec env {prefix} ../installed up --foreground .");
        let old = Running::start(s.command("sh").args(["-c", &script]));
        s.started(1);
        let up = s.tenure(&["up"]).exits(code);
        assert_eq!(up.stderr.contains("systemctl --user restart"), code == 1);
        assert_eq!(s.service("watchdog") == old.pid(), code == 1);
        s.release("all");
        s.await_states("A-1:review A-2:review");
    }
}

#[test]
#[ignore = "needs the binary of release 1; .ci/release-1 runs it"]
fn idle_services_of_release_1_keep_working_until_up_replaces_them() {
    let s = project();
    s.release("all");
    s.sh("../installed up .").ok();
    let old_status = || s.sh("../installed status --json");
    s.started(2);
    until("release 1 is idle", || old_status().ok().json()["workers"] == serde_json::json!([]));
    s.tenure(&["resume"]).ok();
    s.tenure(&["status"]).prints("of another release").prints("tenure up");
    s.checklist("A-1 A-2 A-3");
    s.await_states("A-1:review A-2:review A-3:review");
    until("release 1 is idle", || old_status().ok().json()["workers"] == serde_json::json!([]));

    let up = s.tenure(&["up", "--json"]).ok().json();
    assert!(SERVICES.iter().all(|name| runs(pid(&up[name]), Path::new(TENURE))));
    s.checklist("A-1 A-2 A-3 A-4");
    s.await_states("A-1:review A-2:review A-3:review A-4:review");
    assert_eq!(s.launches(), "A-1 A-2 A-3 A-4");
    assert!(old_status().stderr.contains("schema version"));
}

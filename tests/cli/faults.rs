//! Every named fault point, met by a kill, by a suspension and by a full disk. The fleet then runs
//! on, and one checker asserts the promises.

use std::collections::BTreeSet;
use std::path::Path;

use crate::harness::{Running, Scratch, Signal, alive, ran, signal, until};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Route {
    Branch,
    Merge,
    Remote,
    Pull,
    /// A worker is killed first, so that there is something to recover.
    Recovery,
}

/// Each point of `src/fault.rs`, with a way to get there.
const POINTS: &[(&str, Route)] = &[
    ("admitting", Route::Branch),
    ("reserved", Route::Branch),
    ("claimed", Route::Branch),
    ("sending", Route::Branch),
    ("received", Route::Branch),
    ("booting", Route::Branch),
    ("redeemed", Route::Branch),
    ("launching", Route::Branch),
    ("drained", Route::Branch),
    ("committed", Route::Branch),
    ("saved", Route::Merge),
    ("publishing", Route::Branch),
    ("checked", Route::Merge),
    ("fencing", Route::Merge),
    ("moved", Route::Merge),
    ("followed", Route::Merge),
    ("proven", Route::Remote),
    ("swapped", Route::Remote),
    ("pushed", Route::Pull),
    ("requested", Route::Pull),
    ("settling", Route::Branch),
    ("settled", Route::Branch),
    ("ending", Route::Branch),
    ("inherited", Route::Recovery),
];

/// Each run of it writes a file of its own, so that a second landing could not hide in the first.
const AGENT: &str = r#"echo $$ > "$TENURE_ITEM.$$" && echo "$TENURE_ITEM.$$" >> "$S/written""#;

struct Fleet {
    s: Scratch,
    route: Route,
    point: &'static str,
}

impl Fleet {
    /// Every timeout is short, so that a suspension outlasts them all.
    fn new(point: &'static str, route: Route) -> Fleet {
        let land = match route {
            Route::Branch | Route::Recovery => "",
            Route::Merge => "land = 'merge'",
            Route::Remote => "land = 'merge'\nremote = 'origin'",
            Route::Pull => "land = 'pr'",
        };
        let s = Scratch::project(
            "A-1 A-2",
            AGENT,
            &format!("{land}\njobs = 1\nattempts = 9\n[lease]\nttl = '3s'"),
        );
        s.add_origin();
        s.install_gh_stand_in();
        s.host_config(
            "boot_grace = '2s'\ndispatch_timeout = '2s'\nstop_grace = '2s'\ntick = '100ms'",
        );
        s.sh("cp -r ../home ../rival").ok();
        if route == Route::Recovery {
            s.arm("drained", Signal::KILL);
        }
        Fleet { s, route, point }
    }

    fn run(&self, home: &str) -> Running {
        let script = format!("PATH=$S/bin:$PATH TENURE_HOME=$S/{home} exec tenure run");
        Running::start(self.s.command("sh").args(["-c", &script]))
    }

    /// Runs as cron would, until a run leaves no item unfinished.
    fn work(&self, home: &str) {
        until(&format!("{home} finishes after {}", self.point), || {
            let said = self.run(home).wait().stdout;
            said.contains("The backlog: 2 done.") || said.contains("The backlog: 2 in review.")
        });
    }

    fn check(&self) {
        let Fleet { s, route, point } = self;
        self.work("home");
        s.await_no_workers();
        s.tenure(&["clean"]).ok();

        // Each item landed, or is published, exactly once.
        let git_dir =
            if matches!(route, Route::Remote | Route::Pull) { "../origin.git" } else { ".git" };
        let log = s.git(&[
            "--git-dir",
            git_dir,
            "log",
            "--branches",
            "--format=",
            "--name-only",
            "--",
            "A-*",
        ]);
        let mut delivered: Vec<&str> = log.lines().map(|file| &file[..3]).collect();
        delivered.sort();
        assert_eq!(delivered, ["A-1", "A-2"], "{point}");
        assert_eq!(
            s.read("pulls").lines().count(),
            if *route == Route::Pull { 2 } else { 0 },
            "{point}"
        );
        // No work is lost, by the agents' own account of it.
        let reachable = s.git(&["log", "--all", "--format=", "--name-only"]);
        for file in s.read("written").lines() {
            assert!(reachable.lines().any(|kept| kept == file), "{point}: {file} is lost");
        }
        // Nothing is stranded: no lease is held, no tree is left, and the user's tree is whole.
        assert!(
            !s.tenure(&["lease", "list", "--json"]).ok().stdout.contains("\"held\""),
            "{point}"
        );
        assert_eq!(s.git(&["status", "--porcelain"]), "", "{point}");
        until("the rival's workers are gone", || s.sh("ls -A ../rival/trees").stdout.is_empty());
        s.assert_tidy();
    }
}

/// Mostly waiting, so several at a time.
fn at_every_point(width: usize, meet: fn(&Fleet)) {
    let next = std::sync::Mutex::new(POINTS.iter());
    let take = || next.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..width {
            scope.spawn(|| {
                while let Some((point, route)) = take() {
                    let fleet = Fleet::new(point, *route);
                    meet(&fleet);
                    fleet.check();
                }
            });
        }
    });
}

#[test]
fn every_fault_point_is_in_the_table() {
    fn points(dir: &Path) -> Vec<String> {
        let within = |path: &Path| {
            let source = std::fs::read_to_string(path).unwrap();
            source
                .split("fault::point(\"")
                .skip(1)
                .map(|rest| rest.split('"').next().unwrap().to_owned())
                .collect()
        };
        let paths = dir.read_dir().unwrap().map(|entry| entry.unwrap().path());
        paths.flat_map(|path| if path.is_dir() { points(&path) } else { within(&path) }).collect()
    }
    let in_source: BTreeSet<String> =
        points(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).into_iter().collect();
    // The keeper's and the timers' own tests arm these.
    let elsewhere = ["fired", "keeping"];
    assert_eq!(
        in_source,
        POINTS.iter().map(|(point, _)| *point).chain(elsewhere).map(String::from).collect()
    );
}

#[test]
fn the_promises_hold_after_a_kill_at_every_point() {
    at_every_point(2, |fleet| {
        fleet.s.arm(fleet.point, Signal::KILL);
        let run = fleet.run("home");
        fleet.s.hit(fleet.point);
        run.wait();
    });
}

#[test]
fn the_promises_hold_after_a_suspension_at_every_point_while_a_rival_takes_over() {
    at_every_point(3, |fleet| {
        fleet.s.arm(fleet.point, Signal::STOP);
        let run = fleet.run("home");
        let suspended = fleet.s.hit(fleet.point);
        fleet.work("rival");
        signal(suspended, Signal::CONT);
        run.wait();
    });
}

#[test]
#[ignore = "needs TMPDIR on a small filesystem of its own; .ci/run mounts one"]
fn the_promises_hold_after_the_disk_fills_at_every_point() {
    let size = rustix::fs::statvfs(std::env::temp_dir()).unwrap();
    assert!(size.f_blocks * size.f_frsize < 200_000_000, "TMPDIR is too large to fill");
    at_every_point(1, |fleet| {
        let s = &fleet.s;
        s.arm(fleet.point, Signal::STOP);
        let mut run = fleet.run("home");
        let suspended = s.hit(fleet.point);
        ran(s.command("sh").args(["-c", "cat /dev/zero > ../ballast"])).says("No space left");
        signal(suspended, Signal::CONT);
        let mut looks = 0..400;
        until("the full disk has been met", || {
            !alive(suspended) || run.child.try_wait().unwrap().is_some() || looks.next().is_none()
        });
        std::fs::remove_file(s.root.join("ballast")).unwrap();
        run.wait();
    });
}

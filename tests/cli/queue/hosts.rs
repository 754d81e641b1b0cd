//! One queue for two hosts.

use std::collections::BTreeSet;

use crate::fleet::pid;
use crate::harness::{Running, Scratch, Signal, until};
use crate::witness::{Project, pin};

const HOSTS: [&str; 2] = ["home", "rival"];

/// Gives each host a clone of `origin.git`, which has the target and the leases.
fn share(s: &Scratch) {
    s.sh("git clone -q --bare . ../origin.git && cp -r ../home ../rival").ok();
    HOSTS
        .iter()
        .for_each(|host| drop(s.sh(&format!("git clone -q ../origin.git ../clone.{host}")).ok()));
}

fn on(s: &Scratch, host: &str, args: &[&str]) -> std::process::Command {
    let mut command = s.tenure_on(host, args);
    command.current_dir(s.root.join(format!("clone.{host}")));
    command
}

fn workers(s: &Scratch, host: &str) -> Vec<serde_json::Value> {
    let status = crate::harness::ran(&mut on(s, host, &["status", "--json"])).json();
    status["workers"].as_array().unwrap().clone()
}

#[test]
fn results_of_two_hosts_land_in_the_order_in_which_they_joined_and_share_a_check() {
    let s = super::project(
        "A B C D",
        "remote = 'origin'\n[lease]\nstore = 'origin'\n[queue]\nbatch = 4",
    );
    share(&s);
    let runs = [("home", "A", "C"), ("rival", "B", "D")].map(|(host, one, other)| {
        Running::start(&mut on(&s, host, &["run", "--only", one, "--only", other]))
    });
    for (id, host) in [("A", "home"), ("D", "rival"), ("C", "home"), ("B", "rival")] {
        s.release(id);
        until("it is queued", || {
            workers(&s, host).iter().any(|it| it["item"] == id && !it["activity"].is_null())
        });
        s.lines("checks", 1);
    }
    s.let_checks_end();
    for run in runs {
        run.wait().ok();
    }
    assert_eq!(
        (s.landed("../origin.git"), s.checks()),
        ("A 1, D 1, C 1, B 1".into(), "A ABCD".into())
    );
    assert_eq!(s.git(&["-C", "../origin.git", "for-each-ref", "refs/tenure"]), "");
}

/// Every fifth item adds to one file, and every seventh takes the next free number, so that two such
/// results pass alone and fail together.
const AGENT: &str = r#"work; n=${item#T-}
if [ $((n % 5)) = 0 ]; then touch log; sed -i '/^[<=>]\{7\}/d' log; grep -qx $item log || echo $item >> log; fi
if [ $((n % 7)) = 0 ]; then rm -f number-*-$item; i=1; while ls number-$i-* 2>&-; do i=$((i + 1)); done; touch number-$i-$item; fi"#;
const CHECK: &str = r#"for file in number-*; do set -- ${file%-*-*}-*; [ $# = 1 ] || exit 1; done"#;

#[test]
#[ignore = "takes a minute; .ci/run runs it"]
fn fifty_items_on_two_hosts_land_once_each_under_random_kills_and_only_as_checked() {
    let check = "check = 'sh $S/check.sh && git rev-parse HEAD >> $S/passed'";
    let work =
        format!("land = 'merge'\nremote = 'origin'\nattempts = 99\nretry_from = 'work'\n{check}");
    let s = Scratch::project(
        "",
        "",
        &format!("{work}\n[lease]\nstore = 'origin'\n[queue]\nparallel = 2\nbatch = 3"),
    );
    s.witness(AGENT);
    s.write("../check.sh", CHECK);
    s.sh("git rm -q todo.md").ok();
    let before = |n: usize| if n > 30 { format!("T-{}", n - 10) } else { String::new() };
    let item = |n| format!("- {{id: T-{n}, title: Write, depends_on: [{}]}}\n", before(n));
    s.write("backlog.yml", (1..=50).map(item).collect::<String>());
    s.commit();
    s.host_config("tick = '500ms'\nbudget.runs = 9999");
    share(&s);
    let project = Project {
        items: (1..=50).map(|n| format!("T-{n}")).collect(),
        target: s.root.join("origin.git"),
        clones: HOSTS.map(|host| s.root.join(format!("clone.{host}"))).into(),
        is_reviewed: false,
        leases_expire: false,
        check: None,
    };
    let mut kills = 0;
    while !project.is_finished(&s) {
        let runs = HOSTS.map(|host| Running::start(&mut on(&s, host, &["run"])));
        for turn in 0..4 {
            // The time of the kill is the random part.
            let dice = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0) as usize;
            std::thread::sleep(std::time::Duration::from_millis(dice as u64 % 1500));
            let pids = Vec::from_iter(
                workers(&s, HOSTS[turn % 2]).into_iter().filter(|it| !it["pid"].is_null()),
            );
            let victim = pids.get(dice / 1500 % pids.len().max(1)).and_then(|it| pin(pid(it)));
            kills += usize::from(victim.is_some_and(|it| it.signal(Signal::KILL.as_raw()).is_ok()));
        }
        // This kills both dispatchers.
        drop(runs);
        assert!(kills < 1000, "it does not finish");
    }
    for host in HOSTS {
        crate::harness::ran(&mut on(&s, host, &["run"])).ok();
        crate::harness::ran(&mut on(&s, host, &["down"])).ok();
    }
    s.assert_promises(&HOSTS, &[project]);
    let passed = s.read("passed");
    let tips = s.git(&["-C", "../origin.git", "rev-list", "--walk-reflogs", "main"]);
    let unchecked = BTreeSet::from_iter(tips.lines().filter(|tip| !passed.contains(tip)));
    assert_eq!(unchecked, BTreeSet::new());
    println!(
        "{kills} kills, {} agents, {} landings",
        s.lines("launches", 50).len(),
        tips.lines().count()
    );
}

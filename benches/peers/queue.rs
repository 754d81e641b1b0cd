//! The merge queue: 24 items, 8 agents and a check of 3 seconds, beside 25 checks in a row.

use std::time::Instant;

use crate::harness::{Running, Scratch};
use crate::measure::{case, figure, time};

const ITEMS: usize = 24;
const CHECK: &str = "echo >> $S/checks; sleep 3; ! grep -qs fault T-*";
/// With `$S/faulty`, the first result of every tenth item fails the check.
const AGENT: &str = r#"echo sound > $TENURE_ITEM
case $TENURE_ITEM in *5) [ ! -e $S/faulty ] || ! mkdir $S/$TENURE_ITEM || echo fault > $TENURE_ITEM ;; esac"#;

/// Returns the seconds and the checks that it took.
fn work(setting: &str, hosts: usize, is_faulty: bool) -> (f64, usize) {
    let s = Scratch::new();
    s.write("todo.md", (1..=ITEMS).map(|n| format!("- [ ] T-{n}: Item\n")).collect::<String>());
    let shared = if hosts > 1 { "work.remote = 'origin'\nlease.store = 'origin'" } else { "" };
    s.write(
        "tenure.toml",
        format!(
            "agent = {{ command = ['sh', '-c', {AGENT:?}], pass_env = 'S' }}\nqueue.{setting}\n{shared}\n\
             work.land = 'merge'\nwork.check = '{CHECK}'\nwork.jobs = {}\nwork.backoff = '0s'",
            8 / hosts
        ),
    );
    s.commit();
    s.host_config("max_workers = 16");
    s.sh(&format!(
        "git clone -q --bare . ../origin.git; {}",
        if is_faulty { "touch ../faulty" } else { "" }
    ))
    .ok();
    let prepared = |host| {
        s.sh(&format!("git clone -q ../origin.git ../clone-{host}; cp -r ../home ../home-{host}"))
            .ok();
        let mut run = s.tenure_command(&["run"]);
        run.current_dir(s.root.join(format!("clone-{host}")));
        run.env("TENURE_HOME", s.root.join(format!("home-{host}")));
        run
    };
    let (mut commands, began) = (Vec::from_iter((0..hosts).map(prepared)), Instant::now());
    let runs = Vec::from_iter(commands.iter_mut().map(Running::start));
    runs.into_iter().for_each(|run| drop(run.wait().ok()));
    let took = began.elapsed().as_secs_f64();
    let target = if hosts > 1 { "../origin.git" } else { "../clone-0" };
    assert_eq!(
        s.git(&["-C", target, "rev-list", "--count", "--grep=Tenure-Item", "main"]),
        ITEMS.to_string()
    );
    (took, s.read("checks").lines().count())
}

pub fn run() {
    let s = Scratch::new();
    let in_a_row = format!("for n in $(seq 25); do {CHECK}; done");
    let in_a_row = time(s.command("sh").args(["-c", &in_a_row])).as_secs_f64();
    for (setting, target, most_checks) in [("parallel = 8", 0.266, 26.0), ("batch = 8", 0.333, 7.0)]
    {
        let (took, checks) = work(setting, 1, false);
        let name =
            format!("24 items through the queue with `{setting}`, beside 25 checks in a row");
        case(name, target).amounts("ms", || [took * 1000.0, in_a_row * 1000.0]);
        case(format!("Its checks, with `{setting}`"), most_checks).alone("checks", checks as f64);
        let (took, checks) = work(setting, 1, true);
        figure("The same, where two results fail", &format!("{took:.1} s, {checks} checks"));
        let (took, checks) = work(setting, 2, false);
        let name = format!("The same on two hosts, in {took:.1} s: checks for each item");
        case(name, 1.2).alone("checks", checks as f64 / ITEMS as f64);
    }
}

//! The shared stores beside `git push` and `etcdctl lock`, and how many claims each can take.

use std::cell::LazyCell;
use std::path::Path;
use std::time::{Duration, Instant};

use tenure_lease::{Claim, Holder, Leases, Store, Terms};

use crate::harness::Scratch;
use crate::measure::{case, figure, installed, time};
use crate::servers::{Etcd, GitDaemon};

const CONTENDERS: [usize; 4] = [1, 4, 16, 64];
const SPELL: Duration = Duration::from_secs(1);
/// The time between one agent's calls to the store, if an item takes 15 minutes and nine calls.
const SECONDS_BETWEEN_CALLS: f64 = 100.0;

pub fn run() {
    for (size, target, rounds) in [(1, 2.0, 30), (100, 1.5, 9)] {
        [true, false].into_iter().for_each(|fresh| beside_a_push(size, fresh, target, rounds));
    }
    ["branch", "merge"].into_iter().for_each(traffic);
    throughput("the local store", |n| claims_a_second(&Scratch::new().repo, "local", n));
    throughput("a git remote", |n| claims_a_second(&with_origin().0.repo, "origin", n));
    on_etcd();
}

fn on_etcd() {
    let (s, etcd) = (Scratch::new(), LazyCell::new(|| Etcd::start(3)));
    let lease =
        |words: &[&str]| s.tenure_command(&[&["lease", "--store", &etcd.spec()], words].concat());
    let claim_and_release = || {
        let (mut claim, begun) = (lease(&["claim", "X"]), Instant::now());
        let line = String::from_utf8(claim.output().unwrap().stdout).unwrap();
        begun.elapsed() + time(&mut lease(&["release", "--token", line[2..].trim(), "X"]))
    };
    let lock = || time(&mut etcd.ctl_command(&["lock", "X", "true"]));
    case("Claim and release on etcd, beside `etcdctl lock NAME true`", 1.0)
        .needs("etcd")
        .needs("etcdctl")
        .times(100, claim_and_release, lock);
    if installed("etcd") && installed("etcdctl") {
        throughput("etcd", |n| claims_a_second(&s.repo, &format!("{}/{n}", etcd.spec()), n));
    }
}

/// With `fresh`, the peer pushes a new commit to each ref, as a claim must for its push to prove
/// who won. Without, it pushes `HEAD` and sends no object at all.
fn beside_a_push(size: usize, fresh: bool, target: f64, rounds: usize) {
    let ((ours, _daemon), (theirs, _other)) = (with_origin(), with_origin());
    let names = move |round| (0..size).map(move |n| format!("item-{round}-{n}"));
    let (mut our_rounds, mut their_rounds) = ((0..).map(names), (0..).map(names));
    let claim = || {
        let mut claim = ours.tenure_command(&["lease", "claim", "--store", "origin"]);
        time(claim.args(our_rounds.next().unwrap()))
    };
    let refspec = |name: String| {
        let commit = fresh.then(|| theirs.git(&["commit-tree", "-m", &name, "HEAD^{tree}"]));
        format!("{}:refs/lease/{name}", commit.as_deref().unwrap_or("HEAD"))
    };
    let push = || {
        time(
            theirs
                .command("git")
                .args(["push", "origin"])
                .args(their_rounds.next().unwrap().map(refspec)),
        )
    };
    let name = match (size, fresh) {
        (1, true) => "A remote claim, beside a bare push of a new commit".into(),
        (_, true) => format!("{size} claims in a batch, beside a bare push of {size} new commits"),
        (_, false) => "The same, beside a push of `HEAD`, which sends no object".into(),
    };
    case(name, target).times(rounds, claim, push);
}

fn with_origin() -> (Scratch, GitDaemon) {
    let s = Scratch::new();
    s.git(&["clone", "-q", "--bare", ".", "../origin.git"]);
    let daemon = GitDaemon::serving(&s.root.join("origin.git"));
    s.git(&["remote", "add", "origin", &daemon.url]);
    (s, daemon)
}

/// What one host asks of the remote for each item, with four agents that finish at once.
fn traffic(land: &str) {
    const ITEMS: usize = 20;
    let (s, daemon) = with_origin();
    s.write("todo.md", String::from_iter((0..ITEMS).map(|n| format!("- [ ] T-{n}: Write\n"))));
    s.write(
        "tenure.toml",
        format!("[work]\nland = '{land}'\nremote = 'origin'\n[lease]\nstore = 'origin'"),
    );
    s.write("../origin.git/hooks/post-receive", "#!/bin/sh\nwc -l >> ../pushes\n");
    s.sh("chmod +x ../origin.git/hooks/post-receive").ok();
    s.tenure(&["run", "--", "sh", "-c", "echo > $TENURE_ITEM"]).ok();
    let pushes = s.read("pushes").lines().count();
    let [pushes, reads] = [pushes, daemon.connections() - pushes].map(|n| n as f64 / ITEMS as f64);
    let name = format!("Pushes and reads of the remote for each item, with `land = \"{land}\"`");
    figure(&name, &format!("{pushes:.1} and {reads:.1}"));
}

fn throughput(store: &str, rate: impl Fn(usize) -> f64) {
    let rates = CONTENDERS.map(rate);
    let name = format!("Claims a second on {store}, with 1, 4, 16 and 64 contenders");
    figure(&name, &rates.map(|rate| format!("{rate:.0}")).join(", "));
    let agents = rates[3] * SECONDS_BETWEEN_CALLS;
    figure("Agents that this rate can carry", &format!("{:.0}", (agents / 100.0).round() * 100.0));
}

/// Each contender is a thread with a store of its own, and claims new items one at a time.
fn claims_a_second(repo: &Path, spec: &str, contenders: usize) -> f64 {
    let (begun, terms) = (Instant::now(), &Terms::new("bench", Holder::Detached));
    let contend = |contender: usize| {
        let leases = Leases::new(Store::open(repo, spec).unwrap());
        let items =
            (0..).take_while(|_| begun.elapsed() < SPELL).map(|n| format!("{contender}-{n}"));
        let claim = |item: String| match leases.claim(&item.parse().unwrap(), terms).unwrap() {
            Claim::Won(lease) => lease.keep(),
            Claim::Lost(status) => panic!("{status:?}"),
        };
        items.map(claim).fold(0, |won, _| won + 1)
    };
    let won: u32 = std::thread::scope(|threads| {
        let all = Vec::from_iter((0..contenders).map(|n| threads.spawn(move || contend(n))));
        all.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    f64::from(won) / begun.elapsed().as_secs_f64()
}

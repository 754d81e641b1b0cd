//! Five hosts finish one backlog under faults, through `git daemon` and again through etcd:
//! `cargo bench --bench machines [-- git | etcd] [items=N] [seed=N]`.
//!
//! The run has its own namespaces, so no packet leaves the machine and no process outlives the run.

#![allow(clippy::unwrap_used)]

#[allow(dead_code, reason = "the tests use the rest of it")]
#[path = "../../tests/cli/harness.rs"]
mod harness;
mod network;
#[path = "../../crates/tenure-lease/tests/it/servers.rs"]
mod servers;

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, kill_process_group};
use tenure_lease::Timestamp;

use self::harness::{Scratch, Signal, ran, signal, until};
use self::network::{Host, MEMBERS, SERVER};
use self::servers::Etcd;

const INSIDE: &str = "TENURE_SOAK_INSIDE";

/// The offset of each host's clock, in minutes.
const SKEWS: [i64; 5] = [-5, 5, 0, -5, 5];
const TTL: Duration = Duration::from_secs(10);
const FAULT_EVERY: Duration = Duration::from_secs(4);
const STUCK_AFTER: Duration = Duration::from_secs(180);

/// One item in ten takes long enough to need a renewal.
const AGENT: &str = r#"echo "$TENURE_ITEM" >> "$S/launches"
case $TENURE_ITEM in *0) sleep 5 ;; *) sleep 0.3 ;; esac
uname -n >> "$TENURE_ITEM.txt""#;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    ShortPartition,
    LongPartition,
    Suspension,
    Kill,
    GitRestart,
    MemberKill,
    MemberSuspension,
    ClusterRestart,
}

const FAULTS: [Fault; 8] = [
    Fault::LongPartition,
    Fault::Suspension,
    Fault::Kill,
    Fault::ShortPartition,
    Fault::GitRestart,
    Fault::MemberKill,
    Fault::MemberSuspension,
    Fault::ClusterRestart,
];

struct Soak {
    hosts: Vec<Host>,
    origin: Scratch,
    daemon: Child,
    etcd: Option<Etcd>,
}

fn main() {
    let words: Vec<String> = std::env::args().skip(1).collect();
    if std::env::var_os(INSIDE).is_none() {
        let mut unshare = Command::new("unshare");
        unshare.args((!rustix::process::geteuid().is_root()).then_some("--map-root-user"));
        // The shell is process 1 there, and reaps orphans.
        unshare.args([
            "--net",
            "--pid",
            "--kill-child",
            "--mount-proc",
            "sh",
            "-c",
            r#""$0" "$@"; exit"#,
        ]);
        let error =
            unshare.arg(std::env::current_exe().unwrap()).args(words).env(INSIDE, "1").exec();
        panic!("cannot run unshare: {error}");
    }
    let number = |name: &str| words.iter().find_map(|word| word.strip_prefix(name)?.parse().ok());
    let seed = number("seed=").unwrap_or(Timestamp::now().as_second() as usize);
    let named = |store: &str| words.iter().any(|word| word == store);
    network::build_bridge();
    for (store, other) in [("git", "etcd"), ("etcd", "git")] {
        if named(store) || !named(other) {
            println!("\n## {store}, seed={seed}");
            let items = number("items=").unwrap_or(200);
            Soak::new(store == "etcd", items).run(items, seed as u64);
        }
    }
}

impl Soak {
    fn new(with_etcd: bool, items: usize) -> Soak {
        let (origin, etcd) = (Scratch::new(), with_etcd.then(|| Etcd::on(&MEMBERS)));
        let (store, ttl) = (etcd.as_ref().map_or("origin".into(), Etcd::spec), TTL.as_secs());
        origin.write(
            "todo.md",
            String::from_iter((0..items).map(|n| format!("- [ ] T-{n}: Write\n"))),
        );
        origin.write("../agent.sh", AGENT);
        let agent =
            format!("command = ['sh', {:?}]\npass_env = ['S']", origin.root.join("agent.sh"));
        let work = "jobs = 2\nland = 'merge'\nremote = 'origin'\nattempts = 50\nbackoff = '200ms'";
        origin.write(
            "tenure.toml",
            format!(
                "[agent]\n{agent}\n[work]\n{work}\n[lease]\nstore = '{store}'\nttl = '{ttl}s'\n"
            ),
        );
        origin.commit();
        origin.sh("git clone -q --bare . ../site.git").ok();
        let daemon = serve(&origin);
        let host = |(number, skew): (usize, i64)| {
            let host = Host::new(number, skew);
            host.scratch.host_config("tick = '5s'");
            let join = format!(
                "git remote add origin git://{SERVER}/site.git; git fetch -q; git reset -q --hard origin/main
                 tenure lease claim --store local clock > /dev/null; tenure lease list --store local --json"
            );
            let listed = ran(&mut host.command(&join)).ok().json();
            let clock: Timestamp = listed[0]["claimed_at"].as_str().unwrap().parse().unwrap();
            let off = clock.as_second() - Timestamp::now().as_second();
            assert!((off - skew * 60).abs() < 30, "the clock is {off} s off, not {skew} min");
            host
        };
        Soak { hosts: SKEWS.into_iter().enumerate().map(host).collect(), origin, daemon, etcd }
    }

    fn run(mut self, items: usize, mut seed: u64) {
        let (begun, mut made) = (Instant::now(), BTreeMap::<Fault, usize>::new());
        let kinds = if self.etcd.is_some() { &FAULTS[..] } else { &FAULTS[..5] };
        let (mut faults, mut next_fault) = (kinds.iter().cycle(), begun + FAULT_EVERY);
        let (mut open, mut progress) = (Vec::new(), (0, begun));
        while progress.0 < items || !open.is_empty() || !self.is_settled(items) {
            let now = Instant::now();
            for (_, fault, victim) in Vec::from_iter(open.extract_if(.., |(end, _, _)| *end <= now))
            {
                self.undo(fault, victim);
            }
            if now >= next_fault && progress.0 < items {
                seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                let (fault, victim) = (*faults.next().unwrap(), (seed >> 33) as usize);
                open.push((now + self.cause(fault, victim), fault, victim));
                *made.entry(fault).or_default() += 1;
                next_fault = now + FAULT_EVERY;
            }
            for host in &mut self.hosts {
                if host.run.as_mut().is_none_or(|run| run.try_wait().unwrap().is_some()) {
                    host.run =
                        Some(host.command("exec tenure run >> ../log 2>&1").spawn().unwrap());
                }
            }
            std::thread::sleep(Duration::from_secs(1));
            let landed = self.landed().len();
            if landed > progress.0 {
                progress = (landed, now);
            } else if now > progress.1 + STUCK_AFTER {
                self.hosts
                    .iter()
                    .for_each(|host| println!("{}", host.scratch.sh("tail -20 ../log").stdout));
                panic!("stuck with {landed} landed");
            }
        }
        let landed = self.landed();
        assert_eq!(
            (landed.len(), BTreeSet::from_iter(&landed).len()),
            (items, items),
            "an item landed twice"
        );
        let lines = self.origin.sh("git -C ../site.git grep -h '' main -- 'T-*.txt'").ok().stdout;
        assert_eq!(lines.lines().count(), items, "each item wrote one line");
        let by_host = (0..SKEWS.len()).map(|n| lines.matches(&format!("host-{n}")).count());
        let launches = self.hosts.iter().map(|host| host.scratch.read("launches").lines().count());
        println!("{items} items landed exactly once in {} s", begun.elapsed().as_secs());
        println!(
            "by host: {:?}; agents launched: {}",
            Vec::from_iter(by_host),
            launches.sum::<usize>()
        );
        println!("faults: {made:?}");
        self.stop_git();
    }

    /// Starts the fault, and returns how long it lasts.
    fn cause(&mut self, fault: Fault, victim: usize) -> Duration {
        let (host, member) = (&self.hosts[victim % SKEWS.len()], victim % MEMBERS.len());
        match fault {
            Fault::ShortPartition | Fault::LongPartition => host.connect(false),
            Fault::Suspension => host.signal(Signal::STOP),
            Fault::Kill => host.signal(Signal::KILL),
            Fault::GitRestart => self.stop_git(),
            Fault::MemberKill => self.etcd().kill(member),
            Fault::MemberSuspension => signal(self.etcd().pid(member), Signal::STOP),
            Fault::ClusterRestart => (0..MEMBERS.len()).for_each(|member| self.etcd().kill(member)),
        }
        if matches!(fault, Fault::LongPartition | Fault::Suspension) {
            TTL * 3 / 2
        } else {
            TTL / 5
        }
    }

    fn undo(&mut self, fault: Fault, victim: usize) {
        let (host, member) = (&self.hosts[victim % SKEWS.len()], victim % MEMBERS.len());
        match fault {
            Fault::ShortPartition | Fault::LongPartition => host.connect(true),
            Fault::Suspension => host.signal(Signal::CONT),
            Fault::Kill => {}
            Fault::GitRestart => self.daemon = serve(&self.origin),
            Fault::MemberKill => self.etcd().restart(member),
            Fault::MemberSuspension => signal(self.etcd().pid(member), Signal::CONT),
            Fault::ClusterRestart => {
                (0..MEMBERS.len()).for_each(|member| self.etcd().restart(member))
            }
        }
    }

    fn etcd(&mut self) -> &mut Etcd {
        self.etcd.as_mut().unwrap()
    }

    /// Stops the git server, including the pushes that it is in the middle of.
    fn stop_git(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.daemon), Signal::TERM);
        self.daemon.wait().unwrap();
    }

    fn landed(&self) -> Vec<String> {
        let log = self.origin.git(&["-C", "../site.git", "log", "--format=%B", "main"]);
        log.lines().filter(|line| line.starts_with("Tenure-Item:")).map(String::from).collect()
    }

    /// Every lease says done, and no worker is left that could still land something.
    fn is_settled(&self, items: usize) -> bool {
        let listed = ran(&mut self.hosts[0].command("tenure items --json")).stdout;
        let idle =
            |host: &Host| host.scratch.tenure(&["status", "--json"]).json()["workers"][0].is_null();
        listed.matches("\"done\"").count() == items && self.hosts.iter().all(idle)
    }
}

fn serve(origin: &Scratch) -> Child {
    let mut daemon = origin.command("git");
    daemon.args([
        "daemon",
        "--reuseaddr",
        "--export-all",
        "--enable=receive-pack",
        "--max-connections=0",
    ]);
    daemon.args([format!("--listen={SERVER}"), format!("--base-path={}", origin.root.display())]);
    let daemon = daemon.stderr(Stdio::null()).process_group(0).spawn().unwrap();
    until("git listens", || std::net::TcpStream::connect((SERVER, 9418)).is_ok());
    daemon
}

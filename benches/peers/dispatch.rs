//! The broker and its daemon, beside pueue.

use std::fs;
use std::io::Read;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::harness::{Running, Scratch, ran, until};
use crate::measure::{case, installed, megabytes, proc_field};

const ROUNDS: u32 = 21;
/// How often pueued looks for new tasks.
const POLLING: Duration = Duration::from_millis(300);

pub fn run() {
    let s = Scratch::new();
    s.sh("mkfifo ../first; mkdir ../run").ok();
    let mut daemon = Running::start(&mut s.tenure_command(&["daemon", "--stay"]));
    daemon.line();
    let pueued = installed("pueued").then(|| Running::start(&mut pueue(&s, "pueued")));
    let tasks = || ran(pueue(&s, "pueue").arg("status"));
    until("pueued listens", || pueued.is_none() || !installed("pueue") || tasks().code == 0);
    let beside_pueue = |name: &str, target| case(name, target).needs("pueue").needs("pueued");

    let task = format!("echo > {}/first", s.root.display());
    let ours = || {
        let dispatch = ["dispatch", "--wait", "--", "sh", "-c", &task];
        to_first_instruction(&s, &mut s.tenure_command(&dispatch))
    };
    let peer = || {
        let took = to_first_instruction(&s, pueue(&s, "pueue").arg("add").arg(&task));
        until("pueue is idle", || !tasks().stdout.contains("Running"));
        took
    };
    // Both sides follow the same pause. It sweeps pueued's polling period evenly, or the median
    // would depend on the point of that period at which the tasks happen to be added.
    let pauses = || (0..).map(|round| POLLING * round / ROUNDS);
    let (mut our_pauses, mut their_pauses) = (pauses(), pauses());
    let after = |pause: Option<Duration>, side: &dyn Fn() -> Duration| {
        std::thread::sleep(pause.unwrap() / 2);
        side()
    };
    let name = "From typing `dispatch` to the agent's first instruction, beside `pueue add`";
    beside_pueue(name, 0.25).times(
        ROUNDS as usize,
        || after(our_pauses.next(), &ours),
        || after(their_pauses.next(), &peer),
    );

    let status = |pid, name| proc_field(pid, "status", name);
    until("the daemon is idle", || status(daemon.pid(), "Threads:") == 1.0);
    beside_pueue("Resident memory of the idle daemon, beside `pueued`", 1.0).amounts("MB", || {
        [&daemon, pueued.as_ref().unwrap()].map(|it| megabytes(status(it.pid(), "VmRSS:")))
    });
    let wakes = || status(daemon.pid(), "voluntary_ctxt_switches:");
    std::thread::sleep(Duration::from_secs(1));
    let before = wakes();
    std::thread::sleep(Duration::from_secs(5));
    case("Wake-ups of the idle daemon in five seconds", 0.0).alone("", wakes() - before);
}

fn pueue(s: &Scratch, program: &str) -> Command {
    let mut command = s.command(program);
    command.env("XDG_RUNTIME_DIR", s.root.join("run"));
    command
}

fn to_first_instruction(s: &Scratch, command: &mut Command) -> Duration {
    let start = Instant::now();
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();
    fs::File::open(s.root.join("first")).unwrap().read_exact(&mut [0]).unwrap();
    let took = start.elapsed();
    assert!(child.wait().unwrap().success());
    took
}

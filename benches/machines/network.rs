//! Hosts in network namespaces on one bridge, each with a name and a clock of its own.

use std::fs;
use std::process::{Child, Command};

use crate::harness::{Running, Scratch, Signal, ran, signal};

/// The bridge's address, where the git server listens. Etcd's members are beside it.
pub const SERVER: &str = "10.77.0.1";
pub const MEMBERS: [&str; 3] = ["10.77.0.2", "10.77.0.3", "10.77.0.4"];

fn sh(script: &str) -> String {
    ran(Command::new("sh").args(["-ec", script])).ok().stdout.trim().to_owned()
}

pub fn build_bridge() {
    sh("ip link set lo up; ip link add name bridge type bridge; ip link set dev bridge up");
    // Where faketime keeps files that a killed process cannot remove.
    sh("mount -t tmpfs tmpfs /dev/shm");
    for address in MEMBERS.iter().chain([&SERVER]) {
        sh(&format!("ip address add {address}/24 dev bridge"));
    }
}

pub struct Host {
    pub scratch: Scratch,
    pub run: Option<Child>,
    /// Keeps the namespaces alive.
    anchor: Running,
    /// The offset of the host's clock, in minutes.
    skew: i64,
    faketime: String,
}

impl Host {
    pub fn new(number: usize, skew: i64) -> Host {
        let script = format!("hostname host-{number}; echo ready; exec sleep infinity");
        let mut anchor =
            Running::start(Command::new("unshare").args(["--net", "--uts", "sh", "-ec", &script]));
        assert_eq!(anchor.line(), "ready");
        let (pid, address) = (anchor.pid(), format!("10.77.0.{}/24", 100 + number));
        sh(&format!(
            "ip link add name port{pid} type veth peer name eth0 netns {pid}
             ip link set dev port{pid} master bridge up
             nsenter -t {pid} -n sh -ec 'ip address add {address} dev eth0; ip link set dev eth0 up'"
        ));
        let faketime = sh("faketime -m -f +0 printenv LD_PRELOAD");
        Host { scratch: Scratch::new(), run: None, anchor, skew, faketime }
    }

    /// Runs a shell script on this host. Only the wall clock is faked there.
    pub fn command(&self, script: &str) -> Command {
        let mut command = self.scratch.command("nsenter");
        command.args(["-t", &self.anchor.pid().to_string(), "--net", "--uts", "env"]);
        command
            .args([format!("LD_PRELOAD={}", self.faketime), format!("FAKETIME={:+}m", self.skew)]);
        command.args([
            "FAKETIME_DONT_FAKE_MONOTONIC=1",
            "FAKETIME_DISABLE_SHM=1",
            "NO_FAKE_STAT=1",
        ]);
        command.args(["sh", "-ec", script]);
        command
    }

    /// Attaches the host to the bridge or detaches it. Detached, its packets are silently dropped.
    pub fn connect(&self, connected: bool) {
        let master = if connected { "master bridge" } else { "nomaster" };
        sh(&format!("ip link set dev port{} {master}", self.anchor.pid()));
    }

    /// Signals every process of the host. SIGKILL skips git, whose leftover lock files only a
    /// person may remove.
    pub fn signal(&self, which: Signal) {
        let network = |pid: u32| fs::read_link(format!("/proc/{pid}/ns/net")).ok();
        let own = network(self.anchor.pid());
        let entries = fs::read_dir("/proc").unwrap().flatten();
        for pid in entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()) {
            let name = fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default();
            let spared =
                pid == self.anchor.pid() || (which == Signal::KILL && name.starts_with("git"));
            if !spared && network(pid) == own {
                signal(pid, which);
            }
        }
    }
}

//! A worker's family: every process that descends from it, even one that has detached itself.
//!
//! While the worker lives it is a subreaper, so it is an ancestor of every member. That link is
//! lost if the worker is killed, so each member also inherits the worker's [`Mark`] twice: as a
//! resource limit, which survives `setsid` and `env -i`, and as an environment variable, for
//! systems that have no suitable limit.

use std::collections::HashMap;
use std::fmt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use serde::{Deserialize, Serialize};
use tenure_lock::{Owner, Process};

use crate::base::error::{Context, Result};
use crate::base::home::Home;
use crate::base::sys;

pub const MARK_VARIABLE: &str = "TENURE_MARK";

/// The bits above a mark's 48 random ones. They tell a mark from a limit that someone really set.
const TAG: u64 = 0x7e4e;

/// Names one worker's family among all processes of the machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark(u64);

impl Mark {
    pub fn new() -> Result<Mark> {
        Ok(Mark(crate::base::random::number()? >> 16))
    }

    /// The mark of the worker that this process runs under.
    pub fn of_this_process() -> Option<Mark> {
        lineage(std::process::id()).flat_map(Mark::of_process).next()
    }

    /// Like [`Mark::of_this_process`], but faster because it does not look at ancestors. It is for
    /// the hook, which runs before every tool call.
    pub fn current() -> Option<Mark> {
        Mark::of_process(std::process::id()).next()
    }

    /// The mark in the resource limit, and then the one in the variable, which is read lazily.
    fn of_process(pid: u32) -> impl Iterator<Item = Mark> {
        let inherited_limit = sys::inherited_limit(pid).filter(|number| number >> 48 == TAG);
        let variable = move || u64::from_str_radix(&sys::variable(pid, MARK_VARIABLE)?, 16).ok();
        let numbers = inherited_limit.map(|number| number ^ (TAG << 48)).into_iter();
        numbers.chain(std::iter::once_with(variable).flatten()).map(Mark)
    }

    /// Makes this process, and all that it starts from now on, a member.
    pub fn apply(self) {
        sys::set_inherited_limit(self.inherited_limit());
    }

    fn inherited_limit(self) -> u64 {
        TAG << 48 | self.0
    }

    /// The directory of the channel to this family's worker.
    pub fn channel_dir(self, home: &Home) -> PathBuf {
        home.state().join("run/channels").join(self.to_string())
    }

    /// The only part of [`Mark::channel_dir`] that members have to write to.
    pub fn calls_dir(self, home: &Home) -> PathBuf {
        self.channel_dir(home).join("calls")
    }

    /// For the files that a preset needs during one run.
    pub fn cli_dir(self, home: &Home) -> PathBuf {
        self.channel_dir(home).join("cli")
    }

    /// The live members, without this process.
    pub fn members(self) -> Result<Vec<Member>> {
        let own = std::process::id();
        let leads = sys::inherited_limit(own) == Some(self.inherited_limit()) || is_worker(own);
        let is_root =
            |pid| if pid == own { leads } else { Mark::of_process(pid).any(|mark| mark == self) };
        let mut roots = HashMap::new();
        let mut members = Vec::new();
        for pid in sys::pids().cannot("list processes")?.into_iter().filter(|pid| *pid != own) {
            if !lineage(pid).any(|pid| *roots.entry(pid).or_insert_with(|| is_root(pid))) {
                continue;
            }
            let pin = || Owner::of(pid)?.map_or(Ok(None), |owner| owner.process());
            let pinned = pin().cannot(format_args!("look at process {pid}"))?;
            // Check again now that the process is pinned, because its pid may have been reused.
            if let Some(process) = pinned.filter(|_| lineage(pid).any(is_root)) {
                members.push(Member { pid, process });
            }
        }
        Ok(members)
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{:012x}", self.0))
    }
}

pub struct Member {
    pub pid: u32,
    pub process: Process,
}

impl Member {
    /// Sends SIGTERM. A suspended process would not act on that, so it gets SIGCONT too.
    pub fn terminate(&self) {
        // A process that now runs as another user cannot be signalled, and is waited for instead.
        let _ = self.process.signal(libc::SIGTERM);
        let _ = self.process.signal(libc::SIGCONT);
    }

    pub fn kill(&self) {
        let _ = self.process.signal(libc::SIGKILL);
    }
}

/// Whether a process runs under a worker of any home. `None` if it has gone and cannot be asked.
pub fn under_worker(pid: u32) -> Option<bool> {
    let found = lineage(pid).any(|pid| Mark::of_process(pid).next().is_some() || is_worker(pid));
    (found || sys::parent(pid).is_some()).then_some(found)
}

/// The homes that this process's ancestors were started with, for when its own environment was
/// scrubbed.
pub fn ancestral_homes() -> impl Iterator<Item = Home> {
    let state = |pid| {
        let variable = |name| sys::variable(pid, name).filter(|dir| !dir.is_empty());
        let under = |name, rest| variable(name).map(|dir| format!("{dir}/{rest}"));
        variable("TENURE_HOME")
            .or_else(|| under("XDG_STATE_HOME", "tenure"))
            .or_else(|| under("HOME", ".local/state/tenure"))
    };
    lineage(std::process::id()).filter_map(state).map(|dir| Home::at(dir.into()))
}

/// A process and its ancestors. Bounded, because reused pids could close a loop.
fn lineage(pid: u32) -> impl Iterator<Item = u32> {
    std::iter::successors(Some(pid), |pid| sys::parent(*pid).filter(|up| *up != 0)).take(4096)
}

fn is_worker(pid: u32) -> bool {
    matches!(sys::arguments(pid).as_slice(), [name, role, ..] if name == "tenure" && role == "worker")
}

/// The path by which other programs run Tenure.
pub fn installed_binary() -> Result<String> {
    let binary = std::env::current_exe().cannot("find Tenure's own binary")?;
    let binary = binary.to_string_lossy();
    // This is how Linux names a binary that an upgrade has replaced. The new file is the one to run.
    Ok(binary.strip_suffix(" (deleted)").unwrap_or(&binary).to_owned())
}

/// Another process of this same binary, such as `tenure daemon`.
pub fn tenure(subcommand: &str) -> Command {
    let mut command = Command::new(sys::own_executable());
    command.arg0("tenure").arg(subcommand);
    command
}

//! Runs a command as if the user had typed it, for as long as a lock or a lease is held.
//!
//! The command shares this process's group, terminal and standard streams, so it can read from the
//! terminal and job control works on both. Signals sent to this process alone are passed on. A
//! process can run only one such command.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use tenure_lock::{Owner, Process};

use crate::base::error::{Context, Error, Exit, Result};
use crate::base::sys::{self, parent, relay};

pub struct Foreground {
    child: Pid,
    exit: Option<Exit>,
    /// Set if orphans are adopted: the children that this process had before the command, such as
    /// the `tee` of a script that ends in `exec tenure`.
    earlier_children: Option<Vec<u32>>,
}

impl Foreground {
    /// Starts the command with additional environment `variables`. As in a shell, the error's exit
    /// code is 127 if the program is missing and 126 if it cannot be run. Call this before any
    /// thread is started.
    ///
    /// `prepare` runs in the command's own process, a fork of this one, before its program is loaded.
    pub fn start(
        words: &[OsString],
        variables: &[(&str, &str)],
        prepare: &(dyn Fn() + Sync),
    ) -> Result<Foreground> {
        let Some(program) = words.first() else {
            return Err(Error::usage("there is no command to run").hint("give one after `--`"));
        };
        let child = relay::spawn(words, variables, prepare);
        let child = child.map_err(|cause| cannot_start(program, cause))?;
        Ok(Foreground { child, exit: None, earlier_children: None })
    }

    /// Like [`Foreground::start`], but the command's orphans become this process's children, so
    /// that [`Foreground::end`] finds them.
    pub fn start_adopting(
        words: &[OsString],
        variables: &[(&str, &str)],
        prepare: &(dyn Fn() + Sync),
    ) -> Result<Foreground> {
        sys::adopt_orphans().cannot("become a subreaper")?;
        let mut earlier = Vec::new();
        if relay::ended_child().is_ok() {
            earlier.extend(descendants(std::process::id(), &[]).into_iter().map(|(pid, _)| pid));
        }
        let command = Foreground::start(words, variables, prepare)?;
        Ok(Foreground { earlier_children: Some(earlier), ..command })
    }

    pub fn pid(&self) -> u32 {
        self.child.as_raw_pid() as u32
    }

    /// Blocks until the command ends. A death by signal N is the status 128 + N.
    pub fn wait(&mut self) -> Result<Exit> {
        if let Some(exit) = self.exit {
            return Ok(exit);
        }
        let wait = |options| {
            retry_on_intr(|| waitid(WaitId::Pid(self.child), WaitIdOptions::EXITED | options))
                .cannot("wait for the command")
        };
        // The child is not reaped yet, so its pid cannot be reused while signals are still passed
        // to it.
        wait(WaitIdOptions::NOWAIT)?;
        relay::disconnect();
        let code = wait(WaitIdOptions::empty())?
            .and_then(|end| end.exit_status().or_else(|| Some(128 + end.terminating_signal()?)))
            .unwrap_or(1);
        Ok(*self.exit.insert(Exit::Passed(code as u8)))
    }

    /// Blocks until the command ends, or gives `None` at the deadline.
    pub fn wait_until(&mut self, deadline: Instant) -> Result<Option<Exit>> {
        while self.earlier_children.is_some()
            && let Ok(Some(orphan)) = relay::ended_child()
            && orphan != self.child
            && waitid(WaitId::Pid(orphan), WaitIdOptions::EXITED).is_ok()
        {}
        if let Some(process) = self.process()?
            && !process.wait(Some(time_left(deadline))).cannot("wait for the command")?
        {
            return Ok(None);
        }
        self.wait().map(Some)
    }

    /// Whether the command was told to end, or died of a signal, as opposed to finishing.
    pub fn was_cut_short(&self) -> bool {
        relay::told_to_end() || matches!(self.exit, Some(Exit::Passed(129..=192)))
    }

    /// Ends the command and its descendants: TERM, and after `grace`, KILL.
    pub fn end(&mut self, grace: Duration) -> Result<Exit> {
        let deadline = Instant::now() + grace;
        // Each round finds the processes that were started during the previous round.
        loop {
            let mut family = self.family()?;
            let grace_end = Some(deadline).filter(|deadline| Instant::now() < *deadline);
            // Another user's process cannot be signalled. A suspended process needs CONT to act on
            // TERM.
            family.retain(|process| match grace_end {
                Some(_) => {
                    let _ =
                        process.signal(libc::SIGTERM).and_then(|()| process.signal(libc::SIGCONT));
                    true
                }
                None => process.signal(libc::SIGKILL).is_ok(),
            });
            if family.is_empty() {
                return self.wait();
            }
            for process in &family {
                process.wait(grace_end.map(time_left)).cannot("wait for the command")?;
            }
        }
    }

    fn family(&self) -> Result<Vec<Process>> {
        let found = self
            .earlier_children
            .as_ref()
            .map(|excluded| descendants(std::process::id(), excluded));
        // The command is known even where `/proc` shows nothing.
        let others = found.into_iter().flatten().filter(|(pid, _)| *pid != self.pid());
        Ok(self.process()?.into_iter().chain(others.map(|(_, process)| process)).collect())
    }

    fn process(&self) -> Result<Option<Process>> {
        if self.exit.is_some() {
            return Ok(None);
        }
        live(self.pid()).cannot("watch the command")
    }
}

/// Call this last, before exiting. A shell leaves a loop at Ctrl-C only if its child died of the
/// signal, and exiting with status 130 does not count.
pub fn finish(exit: Exit) {
    if exit == Exit::Passed(128 + libc::SIGINT as u8) {
        relay::die_if_interrupted();
    }
}

fn cannot_start(program: &OsString, cause: io::Error) -> Error {
    let (code, hint) = match cause.kind() {
        ErrorKind::NotFound if program.as_encoded_bytes().contains(&b' ') => {
            (127, "the command is not read by a shell; for that, write `-- sh -c '...'`")
        }
        ErrorKind::NotFound => (127, "check its spelling, PATH and, in a script, the `#!` line"),
        _ => (126, "check that it is a program and that you may execute it"),
    };
    let error = Error::failed(format!("cannot run `{}`: {cause}", program.display())).hint(hint);
    error.with_kind(crate::base::error::ErrorKind::Command(code)).caused_by(cause)
}

fn time_left(deadline: Instant) -> Duration {
    deadline.saturating_duration_since(Instant::now())
}

fn live(pid: u32) -> io::Result<Option<Process>> {
    Owner::of(pid)?.map_or(Ok(None), |owner| owner.process())
}

/// Every visible live descendant of `root`, except the `excluded` processes and their descendants.
fn descendants(root: u32, excluded: &[u32]) -> Vec<(u32, Process)> {
    if !sys::sees_own_pids() {
        return Vec::new();
    }
    let pids = sys::pids().into_iter().flatten();
    let pids = pids.filter(|pid| !excluded.contains(pid));
    let others: Vec<(u32, u32)> = pids.filter_map(|pid| Some((pid, parent(pid)?))).collect();
    let (mut found, mut members) = (Vec::new(), vec![root]);
    while let Some(member) = members.pop() {
        for &(pid, _) in others.iter().filter(|(_, parent)| *parent == member) {
            // The parent is read again once the handle is open, in case the pid was reused. If it
            // has died meanwhile, `root` has adopted the child.
            let is_ours = |_: &Process| parent(pid).is_some_and(|now| now == member || now == root);
            found.extend(live(pid).ok().flatten().filter(is_ours).map(|process| (pid, process)));
            members.push(pid);
        }
    }
    found
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use super::*;

    #[test]
    fn what_prepares_a_command_cannot_touch_this_process() {
        let touched = AtomicBool::new(false);
        let prepare = || touched.store(true, Ordering::SeqCst);
        let mut command = Foreground::start(&["true".into()], &[], &prepare).unwrap();
        assert_eq!(command.wait(), Ok(Exit::Passed(0)));
        assert!(!touched.into_inner());
    }
}

//! What the sandbox needs of the kernel, beside bubblewrap.

use std::io;
use std::os::fd::OwnedFd;

use landlock::{CompatLevel, Compatible, Ruleset, RulesetAttr, Scope};
use rustix::process::{PidfdFlags, Signal, getpid, pidfd_open, pidfd_send_signal};

/// Keeps this process and its descendants from connecting to abstract sockets of other processes.
/// Before Linux 6.12, or without Landlock, it does nothing.
pub fn close_abstract_sockets() -> io::Result<()> {
    let ruleset = Ruleset::default().scope(Scope::AbstractUnixSocket).and_then(Ruleset::create);
    ruleset.and_then(|it| it.restrict_self()).map(drop).map_err(io::Error::other)
}

pub fn can_close_abstract_sockets() -> bool {
    let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    strict.scope(Scope::AbstractUnixSocket).is_ok()
}

/// Names this process, also to one in another pid namespace.
pub fn own_handle() -> io::Result<OwnedFd> {
    Ok(pidfd_open(getpid(), PidfdFlags::empty())?)
}

/// Sends SIGINT to the process of an [`own_handle`], if it still runs.
pub fn interrupt(handle: &OwnedFd) {
    let _ = pidfd_send_signal(handle, Signal::INT);
}

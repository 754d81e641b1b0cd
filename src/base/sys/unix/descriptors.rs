//! The limit on open descriptors. It is often 1,024, or 256 on macOS, for the sake of programs that
//! use `select`, and a hundred repositories need more.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Just under what macOS accepts.
const MANY: u64 = 10_000;

static INHERITED: OnceLock<Rlimit> = OnceLock::new();

/// Raises this process's soft limit, as far as the hard one lets it.
pub fn allow_many_descriptors() {
    let Rlimit { current, maximum } = inherited_descriptor_limit();
    let current = current.map(|current| current.max(MANY.min(maximum.unwrap_or(MANY))));
    let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
}

/// Gives the command the limit that this process started with. Use it for a process that may start
/// workers.
pub fn pass_on_descriptor_limit(command: &mut Command) {
    let limit = inherited_descriptor_limit();
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Nofile, limit)?)) };
}

/// The limit before it was raised. Workers get this limit.
pub fn inherited_descriptor_limit() -> Rlimit {
    *INHERITED.get_or_init(|| getrlimit(Resource::Nofile))
}

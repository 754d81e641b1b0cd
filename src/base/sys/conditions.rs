//! What a process inherits besides its environment: umask, niceness and resource limits.

use rustix::fs::Mode;
use rustix::process::{self, Resource, Rlimit};
use serde::{Deserialize, Serialize};

const RESOURCES: [Resource; 8] = [
    Resource::Cpu,
    Resource::Fsize,
    Resource::Data,
    Resource::Stack,
    Resource::Core,
    Resource::Nproc,
    Resource::Nofile,
    Resource::As,
];

/// A worker takes these from its dispatcher, and not from whoever started the daemon.
#[derive(Debug, Serialize, Deserialize)]
pub struct Conditions {
    umask: u32,
    niceness: i32,
    /// Soft and hard, for each of `RESOURCES`. `None` is no limit.
    limits: Vec<(Option<u64>, Option<u64>)>,
}

impl Conditions {
    pub fn current() -> Conditions {
        // The umask can be read only by setting it, and two threads doing so at once would leave it
        // changed.
        static UMASK: std::sync::OnceLock<Mode> = std::sync::OnceLock::new();
        let umask = UMASK.get_or_init(|| {
            let umask = process::umask(Mode::RWXG | Mode::RWXO);
            process::umask(umask);
            umask
        });
        let limit = |resource| match resource {
            Resource::Nofile => super::inherited_descriptor_limit(),
            other => process::getrlimit(other),
        };
        let limits = RESOURCES.map(limit).map(|limit| (limit.current, limit.maximum)).to_vec();
        Conditions {
            umask: umask.bits() as _,
            niceness: process::getpriority_process(None).unwrap_or(0),
            limits,
        }
    }

    /// Applies the conditions to this process. `false` if it has stricter limits that it may not
    /// raise.
    pub fn apply(&self) -> bool {
        process::umask(Mode::from_bits_truncate(self.umask as _));
        let set = |(resource, &(current, maximum)): (Resource, &(Option<u64>, Option<u64>))| {
            // A lower hard limit does no harm as long as the soft limit fits under it.
            let hard_limits = [maximum, process::getrlimit(resource).maximum];
            hard_limits
                .into_iter()
                .any(|maximum| process::setrlimit(resource, Rlimit { current, maximum }).is_ok())
        };
        RESOURCES.into_iter().zip(&self.limits).all(set)
            && process::setpriority_process(None, self.niceness).is_ok()
    }
}

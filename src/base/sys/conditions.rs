//! What a process inherits besides its environment: umask, niceness and resource limits.

use rustix::fs::Mode;
use rustix::process::{self, Resource, Rlimit};
use serde::{Deserialize, Serialize};

/// All but the limit on file locks, which holds a worker's mark.
const RESOURCES: &[Resource] = &[
    Resource::Cpu,
    Resource::Fsize,
    Resource::Data,
    Resource::Stack,
    Resource::Core,
    Resource::Nproc,
    Resource::Nofile,
    Resource::As,
    Resource::Memlock,
    #[cfg(target_os = "linux")]
    Resource::Rss,
    #[cfg(target_os = "linux")]
    Resource::Sigpending,
    #[cfg(target_os = "linux")]
    Resource::Msgqueue,
    #[cfg(target_os = "linux")]
    Resource::Nice,
    #[cfg(target_os = "linux")]
    Resource::Rtprio,
    #[cfg(target_os = "linux")]
    Resource::Rttime,
];

/// A restriction that this process has and another lacks, by a name that fits into a sentence.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Restriction {
    /// Someone set it up to keep programs in, as a container or a sandbox does.
    Sandbox(&'static str),
    /// Two ordinary terminals of one user can differ in it.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    Limit(&'static str),
}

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
        let limits =
            RESOURCES.iter().copied().map(limit).map(|it| (it.current, it.maximum)).collect();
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
            let (own, wanted) = (process::getrlimit(resource), Rlimit { current, maximum });
            // A sandbox may forbid the call, so it is made only for a change. A lower hard limit
            // does no harm as long as the soft limit fits under it.
            own == wanted
                || [wanted, Rlimit { current, ..own }]
                    .into_iter()
                    .any(|limit| process::setrlimit(resource, limit).is_ok())
        };
        RESOURCES.iter().copied().zip(&self.limits).all(set)
            && (process::getpriority_process(None).unwrap_or(0) == self.niceness
                || process::setpriority_process(None, self.niceness).is_ok())
    }
}

use std::fmt;
use std::time::{Duration, SystemTime};

use crate::Owner;
use crate::record::Record;

/// Whoever held a lock at the moment of asking.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Holder(pub(crate) Kind);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Kind {
    Recorded(Box<Record>),
    /// The kernel has a lock that no record explains, as with `flock(1)`.
    Unrecorded(Option<Box<Owner>>),
    /// The recorded command has ended, and a child that it left still has the descriptor.
    Inherited(Box<Record>),
    /// The file's content is not a record, and is too recent to be ignored.
    Ownerless {
        written: SystemTime,
        left: Duration,
    },
}

impl Holder {
    /// The holding process, where it is known.
    pub fn owner(&self) -> Option<&Owner> {
        match &self.0 {
            Kind::Recorded(record) => Some(&record.owner),
            Kind::Unrecorded(owner) => owner.as_deref(),
            Kind::Inherited(_) | Kind::Ownerless { .. } => None,
        }
    }

    /// What it runs, if it said so through [`Guard::bind`](crate::Guard::bind).
    pub fn command(&self) -> Option<&str> {
        match &self.0 {
            Kind::Recorded(record) | Kind::Inherited(record) => record.command.as_deref(),
            Kind::Unrecorded(_) | Kind::Ownerless { .. } => None,
        }
    }

    /// When it took the lock, by the wall clock, where that is known.
    pub fn since(&self) -> Option<SystemTime> {
        match &self.0 {
            Kind::Recorded(record) | Kind::Inherited(record) => record.since(),
            Kind::Ownerless { written, .. } => Some(*written),
            Kind::Unrecorded(_) => None,
        }
    }

    /// If only an older tool's lock file is in the way, how long until that file is ignored.
    pub fn debris_in(&self) -> Option<Duration> {
        match &self.0 {
            Kind::Ownerless { left, .. } => Some(*left),
            Kind::Recorded(_) | Kind::Unrecorded(_) | Kind::Inherited(_) => None,
        }
    }
}

/// Reads well after "held by".
impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::Recorded(record) => write!(f, "{}", record.owner),
            Kind::Inherited(record) => write!(f, "a process left behind by {}", record.owner),
            Kind::Unrecorded(Some(owner)) => write!(f, "{owner}"),
            Kind::Unrecorded(None) => f.write_str("a process that left no record"),
            Kind::Ownerless { .. } => f.write_str("a file with no owner record"),
        }?;
        self.command().map_or(Ok(()), |command| write!(f, " ({command})"))
    }
}

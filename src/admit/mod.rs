//! Starting workers: the broker decides whether one may start, and the daemon starts it.

pub mod broker;
pub mod daemon;
pub mod disk;
pub mod job;
pub mod notify;

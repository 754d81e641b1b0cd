//! What Tenure stores: the ledger, logs, saved work, packs and the leases that workers hold.

pub mod board;
pub mod held_lease;
pub mod ledger;
pub mod log;
pub mod named_locks;
pub mod pack;
pub mod release;
pub mod renewal;
pub mod same_remote;
pub mod saved;
pub mod service;
pub mod slots;
pub mod target;

//! General tools: errors, text, time, processes and system calls.

pub mod awake;
pub mod backoff;
pub mod error;
pub mod excerpt;
pub mod family;
pub mod fault;
pub mod files;
pub mod foreground;
pub mod home;
pub mod pattern;
pub mod quote;
pub mod random;
#[cfg(test)]
pub mod schema;
pub mod script;
pub mod secrets;
pub mod subprocess;
pub mod sys;
pub mod text;
pub mod units;
pub mod usage;
pub mod watch;

//! Types and pure decisions. Nothing here changes stored state. It reads only configuration files, and
//! whether a process is alive.

pub mod activity;
pub mod admission;
pub mod agent_run;
pub mod attempt;
pub mod base_check;
pub mod blame;
#[cfg(any(test, fuzzing))]
pub mod checks;
pub mod config;
pub mod credentials;
pub mod feedback;
pub mod finding;
pub mod flag;
pub mod identity;
pub mod lifecycle;
pub mod message;
pub mod outcome;
pub mod own_closing;
pub mod pack_id;
pub mod plan;
pub mod presence;
pub mod pull_text;
pub mod purpose;
pub mod queue;
pub mod refusal;
pub mod rehearsal;
pub mod slot;
pub mod standard;
pub mod suggestion;
pub mod target;
pub mod text;
pub mod updates;
pub mod worker;

//! Types and pure decisions. Apart from reading configuration files, nothing here changes or reads
//! stored state.

pub mod activity;
pub mod admission;
pub mod agent_run;
pub mod attempt;
pub mod base_check;
pub mod blame;
pub mod config;
pub mod feedback;
pub mod flag;
pub mod identity;
pub mod lifecycle;
pub mod message;
pub mod outcome;
pub mod own_closing;
pub mod pack_id;
pub mod plan;
pub mod presence;
pub mod queue;
pub mod refusal;
pub mod rehearsal;
pub mod slot;
pub mod target;
pub mod worker;

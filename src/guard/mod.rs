//! The guard: what an agent may not do, and the test that the hook is installed and works.
//!
//! `hook` reads a tool call, and `ruleset` holds the settings that it is judged by. `shell` parses
//! a command, and `walk` and `expand` go through it. `rules` judges each program, and `scene` each
//! path. The guard never runs a command that it judges.

#[cfg(any(test, fuzzing))]
pub mod checks;
mod denial;
mod expand;
mod hidden;
mod hook;
mod policy;
mod preflight;
mod protected;
mod report;
mod rules;
mod ruleset;
mod scene;
mod shell;
mod tools;
mod walk;

pub use denial::{Denial, Rule};
pub use hook::{explain, hook};
pub use protected::{ProtectedFiles, hook_command, hook_scripts};

#[cfg(any(test, fuzzing))]
pub use policy::Policy;
pub use preflight::preflight;
pub use report::DenialReport;
pub use ruleset::Rules;

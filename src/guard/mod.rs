//! The guard: what an agent may not do, and the proof that it is switched on.
//!
//! `hook` reads a tool call. `shell` parses a command, `walk` and `expand` go through it, `rules`
//! knows the programs, and `scene` knows the paths. Nothing that is judged is ever run.

#[cfg(any(test, fuzzing))]
pub mod checks;
mod denial;
mod expand;
mod hook;
mod policy;
mod preflight;
mod protected;
mod rules;
mod scene;
mod shell;
mod tools;
mod walk;

pub use hook::{explain, hook};
pub use protected::{ProtectedFiles, hook_command};

#[cfg(any(test, fuzzing))]
pub use policy::Policy;
pub use preflight::preflight;

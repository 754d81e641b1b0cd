//! The guard: what an agent may not do, and the proof that it is switched on.

#![allow(dead_code, unused_imports)]

mod judges;
mod pattern;

pub use judges::{Judges, hook_command};
pub use pattern::Pattern;

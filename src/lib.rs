//! The code of the `tenure` command. It is a library only so that the binary and the fuzzers can
//! share it, and it has no stable API. The public libraries are `tenure-lock` and `tenure-lease`.
//!
//! `docs/architecture.md` describes the groups, and `tests/cli/layers.rs` lists which may use which.

// Without the page, the calls that only it makes are unused.
#![cfg_attr(not(feature = "web"), allow(dead_code, unused_imports))]

mod admit;
mod agent;
mod backlog;
mod base;
#[cfg(any(test, fuzzing))]
pub mod checks;
mod domain;
mod fleet;
mod git;
mod guard;
#[cfg(test)]
mod model;
mod ops;
mod presets;
mod store;
mod ui;
mod work;

#[doc(hidden)]
pub use ui::cli::main;

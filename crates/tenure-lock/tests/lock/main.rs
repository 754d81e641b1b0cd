//! The library, with real processes.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used)]

mod actor;
mod designs;
mod files;
mod owners;
mod races;
mod released;
mod sys;
mod waiting;

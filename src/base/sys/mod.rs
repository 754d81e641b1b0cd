//! Calls to the operating system. Only here may code be `unsafe`.

#[cfg(any(test, fuzzing))]
pub mod checks;
mod conditions;
mod deadline;
mod fifo;

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(all(any(test, fuzzing), not(target_os = "macos")))]
#[path = "macos/arguments.rs"]
mod macos_arguments;

pub mod relay;
mod unix;

pub use conditions::{Conditions, Restriction};
pub use deadline::end_after;
pub use fifo::make_fifo;

#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(target_os = "macos")]
pub use macos::*;
pub use unix::*;

//! Calls to the operating system. Only here may code be `unsafe`.

mod conditions;
#[cfg(all(target_env = "gnu", not(test)))]
mod entry;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_env = "gnu")]
mod maths;
pub mod relay;
mod unix;

pub use conditions::Conditions;
#[cfg(target_os = "linux")]
pub use linux::*;
pub use unix::*;

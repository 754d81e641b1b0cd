//! Calls to the operating system. Only here may code be `unsafe`.

mod conditions;
#[cfg(all(target_env = "gnu", not(test)))]
mod entry;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(all(test, not(target_os = "macos")))]
#[path = "macos/arguments.rs"]
mod macos_arguments;
#[cfg(target_env = "gnu")]
mod maths;
pub mod relay;
mod unix;

pub use conditions::Conditions;
#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(target_os = "macos")]
pub use macos::*;
pub use unix::*;

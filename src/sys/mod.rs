//! Calls to the operating system that need `unsafe`.

#[cfg(all(target_env = "gnu", not(test)))]
mod entry;
#[cfg(target_env = "gnu")]
mod maths;
pub mod relay;

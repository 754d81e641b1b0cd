//! Calls to the operating system that need `unsafe`.

#[cfg(all(target_env = "gnu", not(test)))]
mod entry;
pub mod relay;

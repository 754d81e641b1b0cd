//! Calls to the operating system that need `unsafe`.

pub mod relay;

//! Tests of the real binary: real processes, real git, and a home of their own.

#![allow(clippy::unwrap_used)]

mod attempt;
mod backlog;
mod broker;
mod daemon;
mod fleet;
mod harness;
mod lease;
mod lock;
mod retry;
mod run;

//! Tests of the public interface against real git.

#![allow(clippy::unwrap_used)]

mod leases;
mod repo;
mod store;

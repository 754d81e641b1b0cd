//! Tests of the public interface against real git and real servers.

#![allow(clippy::unwrap_used)]

mod conformance;
#[cfg(feature = "etcd")]
mod etcd;
mod leases;
mod released;
mod remote;
mod repo;
mod servers;
mod store;

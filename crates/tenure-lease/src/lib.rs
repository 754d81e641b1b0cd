//! Leases on named items, one git ref each, that prove ownership and need no server.
//!
//! # Contract
//!
//! - **One winner per item**, across threads, processes and linked worktrees, and through a git
//!   remote or etcd ([`Store::open`]) across machines. Losing is a value, [`Claim::Lost`], that
//!   says who holds it.
//! - **A live holder never loses its lease** on its own host and pid namespace, even while suspended.
//!   **A dead one is replaced at once.** The TTL applies only if a [`Holder`] cannot be checked.
//! - **A release frees only the releaser's own claim.** Every write is a compare-and-swap.
//! - **A crash leaves nothing to repair.** Lease and record are one synced write. The exception is a lock
//!   file left by a git that was itself killed, which is reported with its path.
//! - **An unknown outcome is an [`Error`].** It never reads as won, lost or free.
//!
//! Calls block, and run the `git` on `PATH`, 2.39 or later, as a child in its own process group.
//! The default feature `etcd` brings in HTTP and TLS. Turn it off if git is all that you need.
//!
//! # Example
//!
//! ```
//! use tenure_lease::{Claim, Holder, Leases, Owner, Store, Terms};
//!
//! # let scratch = tempfile::tempdir()?;
//! # let repo = scratch.path();
//! # std::process::Command::new("git").arg("init").arg(repo).env_remove("GIT_DIR").output()?;
//! let leases = Leases::new(Store::open(repo, "local")?);
//! let terms = Terms::new("docs", Holder::Process(Owner::current()?));
//! let item = "DOC-020".parse()?;
//!
//! match leases.claim(&item, &terms)? {
//!     Claim::Won(lease) => {
//!         // The item is ours until `lease` is dropped or this process dies.
//!         assert!(matches!(leases.claim(&item, &terms)?, Claim::Lost(_)));
//!         assert!(!lease.renew()?.is_lost());
//!     }
//!     Claim::Lost(status) => println!("{item} is taken: {:?}", status.standing),
//! }
//! assert!(leases.list()?.is_empty());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Leases`] holds the rules. The [`Store`] under it is for programs that keep an item's whole
//! life in its [`Record`]. To move a branch only while holding the item, use [`Lease::fence`].
//!
//! [`Timestamp`] and [`Value`] are those of jiff 1 and serde_json 1, and stay so.

#![warn(missing_docs)]

#[cfg(any(test, fuzzing))]
pub mod checks;
mod claim;
mod deadline;
mod error;
#[cfg(feature = "etcd")]
mod etcd;
mod id;
mod lease;
mod leases;
mod local;
mod logbook;
mod record;
mod remote;
mod standing;
mod store;
mod sys;

pub use claim::{Claim, Terms};
pub use error::{Error, ErrorKind};
pub use id::{ItemId, Token};
pub use jiff::Timestamp;
pub use lease::{Fence, Lease, Outcome};
pub use leases::{Leases, Status, Sweep};
pub use record::{Holder, Record, State};
pub use serde_json::Value;
pub use standing::Standing;
pub use store::{Change, Content, Entry, RefUpdate, Store, Swap, Version};
pub use tenure_lock::{Owner, Verdict};

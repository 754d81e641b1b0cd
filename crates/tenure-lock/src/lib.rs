//! A lock for the processes of one host that proves ownership and never infers it from age.
//!
//! # Contract
//!
//! - **A live holder never loses the lock**, however long it holds, even while it is suspended.
//! - **A dead holder is replaced at once**, by exactly one successor, even before it is reaped.
//! - **A release frees only the releaser's own claim.** No lock file is ever removed.
//! - **A crash leaves nothing to repair**: at most a stale record, which the successor replaces.
//! - **Uncertainty is reported.** A failed probe is an [`Error`] or [`Verdict::Unknown`], never
//!   "free" or "dead".
//!
//! The kernel's `flock` decides whether a [`Lock`] is held, so it excludes `flock(1)` on the same
//! file and is excluded by it. A record in the file says by whom: an [`Owner`], which identifies
//! one process for all time, and can also be stored elsewhere and checked later.
//!
//! # Example
//!
//! ```
//! use tenure_lock::{Lock, Owner};
//!
//! # let dir = tempfile::tempdir()?;
//! # let path = dir.path().join("deploy.lock");
//! let lock = Lock::new(path);
//! let guard = lock.acquire()?;
//!
//! // Contention is a value, and says who is in the way.
//! match lock.try_acquire()? {
//!     Ok(_guard) => unreachable!("it is held"),
//!     Err(holder) => assert_eq!(holder.owner(), Some(&Owner::current()?)),
//! }
//!
//! drop(guard);
//! assert!(lock.holder()?.is_none());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![warn(missing_docs)]

#[cfg(any(test, fuzzing))]
pub mod checks;
mod error;
mod file;
mod guard;
mod holder;
mod lock;
mod owner;
mod process;
mod record;
mod sys;

pub use error::Error;
pub use guard::Guard;
pub use holder::Holder;
pub use lock::Lock;
pub use owner::{Owner, Verdict};
pub use process::Process;

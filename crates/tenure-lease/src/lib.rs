//! Leases on named items, one git ref each, that prove ownership and need no server.

#![warn(missing_docs)]

mod error;
mod id;
mod leases;
mod local;
mod record;
mod standing;
mod store;

pub use error::{Error, ErrorKind};
pub use id::{ItemId, Token};
pub use leases::Leases;
pub use record::{Holder, Record, State};
pub use standing::Standing;
pub use store::{Change, Content, Entry, RefUpdate, Store, Swap, Version};
pub use tenure_lock::{Owner, Verdict};

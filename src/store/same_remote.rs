//! Whether `store` and `remote` name one repository, however each is spelled.
//!
//! A wrong yes would send a result to another repository. `host:site` and `host:site.git` are one
//! repository on a forge and can be two on a plain server, so addresses that are only alike are put
//! to a test: the remote has to show a lease that was written to the store.

use tenure_lease::{Record, Store};

use crate::base::error::Result;
use crate::git::address;
use crate::git::repo::Repo;

/// Whether a push to `remote` goes to the repository that has the leases, and to no other. `written`
/// is a record that the store has now.
pub fn holds(repo: &Repo, store: &str, remote: &str, written: &Record) -> Result<bool> {
    if store == remote {
        return Ok(true);
    }
    let [of_store, of_remote] = address::of_pushes(&repo.git(), [store, remote])?;
    // A store is used at its first address only, and a remote at all of them.
    let ([of_store, ..], [of_remote]) = (&of_store[..], &of_remote[..]) else { return Ok(false) };
    if of_store == of_remote {
        return Ok(true);
    } else if !address::are_alike(&repo.root, of_store, of_remote) {
        return Ok(false);
    }
    let shown = Store::open(&repo.root, remote)?.read(&written.item)?;
    Ok(shown.is_some_and(|entry| entry.record().is_some_and(|it| it.token == written.token)))
}

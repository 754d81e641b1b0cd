//! Spares each worker a search of the target's whole history for its item's trailer.

use tenure_lease::ItemId;

use crate::base::error::Result;
use crate::git::Oid;
use crate::git::repo::Repo;
use crate::git::trailer::{Items, Trailers};

/// The history is read again after this many items, so that what workers still search stays short.
const USES: usize = 200;

#[derive(Default)]
pub struct KnownTrailers {
    read: Option<(Oid, Items)>,
    uses: usize,
}

impl KnownTrailers {
    /// A commit whose history has no trailer for the item. That stays true wherever the target moves.
    pub fn none_in(&mut self, repo: &Repo, tip: &Oid, item: &ItemId) -> Result<Option<Oid>> {
        if self.uses.is_multiple_of(USES) {
            self.read = Some((tip.clone(), Trailers::in_history_of(&repo.git(), tip)?.items()));
        }
        self.uses += 1;
        let lacks = |items: &Items| !items.has(item, &repo.subdir) && !items.has(item, "".as_ref());
        Ok(self.read.as_ref().filter(|(_, items)| lacks(items)).map(|(commit, _)| commit.clone()))
    }
}

//! A person proposes a pack. An agent does that through its worker's channel instead.

use crate::base::error::Result;
use crate::base::home::Home;
use crate::store::ledger::Ledger;
use crate::store::pack::{self, Origin, Pack, Packs};
use crate::work::channel::Proposal;

pub fn propose(home: &Home, Proposal { repo, why, halt }: Proposal, patch: &[u8]) -> Result<Pack> {
    let pack = Packs::of(&repo).propose(Origin::now(why, halt), patch)?;
    pack::announce(&Ledger::open(home)?, &repo, &pack)?;
    Ok(pack)
}

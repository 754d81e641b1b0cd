//! `tenure pack propose`.

use std::io::{IsTerminal, Read};

use super::options::RepoFormat;
use super::pack::json;
use crate::base::error::{Context, Error, Result};
use crate::base::family::Mark;
use crate::base::home::Home;
use crate::store::ledger::Ledger;
use crate::store::pack::{self, LARGEST_PATCH, Origin, Packs};

pub fn run(why: String, halt: bool, options: &RepoFormat) -> Result<()> {
    let repo = options.repo.find()?;
    let mut patch = Vec::new();
    if !std::io::stdin().is_terminal() {
        std::io::stdin()
            .take(LARGEST_PATCH + 1)
            .read_to_end(&mut patch)
            .cannot("read the patch")?;
    }
    if patch.is_empty() || patch.len() as u64 > LARGEST_PATCH {
        let limit = crate::base::units::show_size(LARGEST_PATCH);
        return Err(Error::usage(format!(
            "a pack needs a patch of at most {limit} on standard input"
        ))
        .hint("write the diff that you want, and pipe it in"));
    }
    let variable = |name| std::env::var(name).ok();
    let origin = Origin {
        why,
        halt,
        worker: variable("TENURE_WORKER").and_then(|id| id.parse().ok()),
        mark: Mark::of_this_process(),
        item: variable("TENURE_ITEM").and_then(|id| id.parse().ok()),
        message: None,
        at: jiff::Timestamp::now(),
    };
    let pack = Packs::of(&repo).propose(origin, &patch)?;
    let announced = Home::find().and_then(|home| Ledger::open(&home)).and_then(|ledger| {
        // An attempt's tree will be gone by the time that a person reads the event.
        let operators = ledger
            .live()?
            .into_iter()
            .find(|row| Some(row.mark) == pack.origin.mark)
            .map(|row| row.repo);
        pack::announce(
            &ledger,
            operators.as_ref().filter(|own| own.git_dir == repo.git_dir).unwrap_or(&repo),
            &pack,
        )
    });
    // A sandbox may close the ledger. The worker then announces the pack when the agent ends.
    if pack.origin.mark.is_none() {
        announced?;
    }
    options.format.print(&json(&pack), || pack.id.to_string())
}

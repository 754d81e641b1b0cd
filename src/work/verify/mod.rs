//! Gathers the evidence about a result that needs no check, and makes the commits for the checks that
//! give the rest. `docs/evidence.md` has the method.

mod files;
mod inspect;
mod swap;

use std::path::Path;

use self::files::Changes;
use self::inspect::Inspection;
use self::swap::Swaps;
use crate::base::error::Result;
use crate::domain::attempt::Scan;
use crate::domain::config::Config;
use crate::domain::outcome::Saved;
use crate::git::{Difference, Git};

/// `project` is the directory in which the check runs, from the root.
pub fn scan(
    git: &Git,
    config: &Config,
    project: &Path,
    result: &Saved,
    differences: &[Difference],
) -> Result<Scan> {
    let changes = Changes::of(git, result, differences)?;
    let mut inspection = Inspection::default();
    let mut swaps = config
        .work
        .check
        .as_ref()
        .map(|check| Swaps::new(&changes, config, project, check))
        .transpose()?;
    changes.read(|file| {
        inspection.add(&file);
        swaps.as_mut().map_or(Ok(()), |swaps| swaps.add(&file))
    })?;
    let flags = inspection.flags(&changes)?;
    let Some(swaps) = swaps else { return Ok(Scan { flags, ..Scan::default() }) };
    let new_tests = if config.verify.new_tests { swaps.only_new_tests()? } else { None };
    Ok(Scan { flags, old_standard: swaps.old_standard()?, new_tests })
}

/// "a, b, c and 7 more".
fn listed(names: &[String]) -> String {
    const SHOWN: usize = 5;
    let shown = crate::base::text::one_line(&names[..names.len().min(SHOWN)].join(", "), 400);
    let shown = crate::base::secrets::hide(&shown).into_owned();
    if names.len() > SHOWN { format!("{shown} and {} more", names.len() - SHOWN) } else { shown }
}

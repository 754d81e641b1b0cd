//! `land = "merge"`: results go into the target one at a time, each checked as the commit it is.

use jiff::Timestamp;

use super::{Landing, Site, checkout};
use crate::base::error::Result;
use crate::domain::lifecycle;
use crate::domain::outcome::{Ending, Outcome, Saved};
use crate::git::{Git, Oid};

/// After the target has moved under this many checks in a row, the result waits for a calmer time.
const ROUNDS: usize = 20;

pub fn land(
    landing: &Landing<'_>,
    site: &mut dyn Site,
    result: &Saved,
    start: &Oid,
) -> Result<Outcome, Outcome> {
    let Landing { git, target, .. } = landing;
    // Taking turns only saves checks that would be void. The swap on the target is what keeps it
    // right, so a holder that is suspended is not waited for longer than a check may take.
    let turns = site.ledger().home().lock_on("land", &landing.repo.git_dir)?;
    let _turn = site.wait_for(&turns, landing.config.work.timeout)?;
    for _ in 0..ROUNDS {
        let base = target.tip(git)?;
        // All up to `start` has been searched. The result's own base may be newer, and hold the
        // item already: an agent can rebase onto what a displaced holder landed meanwhile.
        if base != *start
            && let Some(commit) = landing.trailer.find(git, &[&format!("{start}..{base}")])?
        {
            return landing.done(site, commit);
        }
        let candidate = candidate(landing, &site.lease().record().item, result, &base)?;
        if landing.config.work.check.is_some() {
            // Asked early too, so that a result which has to wait costs no check.
            checkout::prepare(landing, site, &base, &candidate)?;
        }
        site.verify(&candidate)?;
        let tree = checkout::prepare(landing, site, &base, &candidate)?;
        crate::base::fault::point("checked");
        let intent =
            lifecycle::landing(site.lease().record(), result, &base, &candidate, Timestamp::now());
        site.lease().write(intent.clone())?;
        crate::base::fault::point("intending");
        if let Some((checkout, _)) = &tree {
            site.intend(Some(checkout.clone()))?;
        }
        crate::base::fault::point("fencing");
        let moved = landing.fence(site.lease(), intent, &target.branch, Some(&base), &candidate);
        crate::base::fault::point("moved");
        // Even after a failure the branch may have moved, and then its tree must follow.
        if let Some((checkout, _lock)) = tree {
            checkout::complete(&checkout)?;
            site.intend(None)?;
        }
        crate::base::fault::point("followed");
        // An atomic push can tear, so only the target itself is believed.
        if moved? && git.contains(&target.tip(git)?, &candidate)? {
            return landing.done(site, candidate);
        }
    }
    Err(Ending::Undelivered.because(format!("{target} moved during each of {ROUNDS} checks")))
}

/// The result as one commit on `base`.
fn candidate(
    landing: &Landing<'_>,
    item: &tenure_lease::ItemId,
    result: &Saved,
    base: &Oid,
) -> Result<Oid, Outcome> {
    let Landing { git, target, .. } = landing;
    let marks = landing.config.backlog.mark_done;
    if *base == result.base && !marks {
        return Ok(result.commit.clone());
    }
    let tree = replay(git, result, base)?.map_err(|paths| {
        Ending::Conflict.because(format!("{target} has changed the same lines in {paths}"))
    })?;
    if tree == git.tree_of(base)? {
        return Err(Ending::NoChange.because(format!("{target} already has all of its changes")));
    }
    let tree =
        if marks { super::mark::done_in(git, tree, landing.backlog_paths, item)? } else { tree };
    let message = git.run(&["log", "-1", "--format=format:%B", result.commit.as_str()])?;
    Ok(git.commit_tree(&tree, base, &format!("{message}\n"), landing.sign)?)
}

/// The tree object that results from making the saved changes on `onto`, or the paths in conflict.
pub fn replay(git: &Git, saved: &Saved, onto: &Oid) -> Result<Result<Oid, String>> {
    // Git 2.39 cannot be told the merge base. A throwaway child of it makes it the only choice, so
    // commits that a person dropped from the target do not come back with the result.
    let tree = Oid::new(&format!("{onto}^{{tree}}"));
    let stand_in = crate::git::Author::nobody().applied_to(git.clone()).commit_tree(
        &tree,
        &saved.base,
        "onto",
        false,
    )?;
    let args = [
        "merge-tree",
        "--write-tree",
        "--name-only",
        "--no-messages",
        stand_in.as_str(),
        saved.commit.as_str(),
    ];
    let call = git.call(&args);
    let output = call.output()?;
    let text = String::from_utf8_lossy(&output.stdout);
    match (output.status.code(), text.split_once('\n')) {
        (Some(0), Some((tree, _))) => Ok(Ok(Oid::new(tree))),
        (Some(1), Some((_, paths))) => {
            Ok(Err(crate::base::text::one_line(&paths.trim().replace('\n', ", "), 300)))
        }
        _ => Err(call.failure(&output)),
    }
}

//! Whether a target holds a result, however a person put it there.

use super::merge;
use crate::base::error::Result;
use crate::domain::lifecycle::Published;
use crate::domain::outcome::Saved;
use crate::domain::target::Target;
use crate::git::trailer::Trailer;
use crate::git::{Git, Oid};

const COMMITS_TRIED: usize = 10;

/// Of the target and of the result's branch.
pub type Tips = (Oid, Option<Oid>);

/// A merge and a rebase keep the trailer. A squash under a new message does not, so then the
/// change itself is looked for: as a patch in the history, or as content that is already there.
pub fn merged(
    git: &Git,
    place: &Target,
    published: &Published,
    trailer: &Trailer,
    (target, branch): &Tips,
) -> Result<Option<Oid>> {
    let Published { commit, base, .. } = published;
    if target == base {
        return Ok(None);
    }
    place.fetch(git, &place.branch, target)?;
    if let Some(branch) = branch {
        place.fetch(git, &published.branch, branch)?;
    }
    // A fresh clone has neither the base nor the result if the branch is gone.
    let known = git.commit(commit.as_str())?.is_some();
    let range = if known { format!("{base}..{target}") } else { target.to_string() };
    if let Some(commit) = trailer.find(git, &[&range])? {
        return Ok(Some(commit));
    }
    if known
        && !git.run(&["cherry", target.as_str(), commit.as_str(), base.as_str()])?.starts_with('+')
    {
        return Ok(Some(target.clone()));
    }
    if let Some(patch) = published.patch.as_ref().filter(|_| !known)
        && git.commit(base.as_str())?.is_some()
        && let Some((_, commit)) =
            git.patch_ids(base, target)?.into_iter().find(|(id, _)| id == patch)
    {
        return Ok(Some(commit));
    }
    // A person may have added to the branch or rebased it, so its tip is what would be merged.
    let Some(tip) = branch.as_ref().or(known.then_some(commit)) else { return Ok(None) };
    let Some(fork) = git.merge_base(target, tip)? else { return Ok(None) };
    if fork == *tip {
        // The target holds the branch. That is a merge, unless the branch was reset to a commit without its work.
        let is_merge =
            !known || (!git.contains(base, tip)? && may_have_reworked(git, published, tip)?);
        return Ok(is_merge.then(|| target.clone()));
    }
    by_content(git, &Saved::new(published.branch.clone(), tip.clone(), fork), target)
}

/// Whether `tip` has the result's changes, or others in the same lines.
fn may_have_reworked(git: &Git, published: &Published, tip: &Oid) -> Result<bool> {
    let (work, tree) = (published.work(), git.tree_of(tip)?);
    Ok(merge::replay(git, &work, tip)?.clean().is_none_or(|merged| merged == tree))
}

/// A commit to which the changes would add nothing. Their lines may have been edited since, so the
/// first commits that touched their files are tried as well as the tip.
fn by_content(git: &Git, changes: &Saved, target: &Oid) -> Result<Option<Oid>> {
    let paths: String = git
        .differences(&changes.base, &changes.commit)?
        .iter()
        .map(|change| format!(":(literal){}\n", change.path.display()))
        .collect();
    let input = format!("{}..{target}\n--\n{paths}", changes.base);
    let touching = git
        .call(&["rev-list", "--reverse", "--first-parent", "--stdin"])
        .input(input.as_bytes())
        .run()?;
    let touching: Vec<Oid> = touching.lines().map(Oid::new).collect();
    for commit in
        touching.iter().take(COMMITS_TRIED).chain(touching.get(COMMITS_TRIED).map(|_| target))
    {
        if merge::replay(git, changes, commit)?.clean() == Some(git.tree_of(commit)?) {
            return Ok(Some(commit.clone()));
        }
    }
    Ok(None)
}

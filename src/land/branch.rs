//! `land = "branch"`: the result becomes `tenure/<id>`, and a person keeps the merge button.

use jiff::Timestamp;
use tenure_lease::{ItemId, Record};

use super::{Landing, Site};
use crate::git::Oid;
use crate::life::{self, Review};
use crate::outcome::{Ending, Outcome, Saved};

pub fn name(item: &ItemId) -> String {
    format!("tenure/{}", item.encoded())
}

pub fn publish(
    landing: &Landing<'_>,
    site: &mut dyn Site,
    result: &Saved,
) -> Result<Outcome, Outcome> {
    site.verify(&result.commit)?;
    let (branch, record) = in_review(landing, site, &result.base, &result.commit);
    crate::fault::point("publishing");
    // There is nearly always no such branch, and the swap itself finds out if there is.
    let mut old = None;
    for _ in 0..3 {
        if landing.fence(site.hold(), record.clone(), &branch, old.as_ref(), &result.commit)? {
            return Ok(Ending::Review.because(branch));
        }
        old = landing.target.tip_and(&landing.git, &branch)?.1;
        if let Some(old) = &old {
            make_way(landing, &record.item, &branch, old)?;
        }
    }
    Err(Ending::Undelivered.because(format!("someone keeps moving the branch {branch}")))
}

/// Takes a branch that already holds this item's result for what it is.
pub fn adopt(
    landing: &Landing<'_>,
    site: &mut dyn Site,
    base: &Oid,
    tip: &Oid,
) -> Result<Option<Outcome>, Outcome> {
    let Some(commit) = landing.trailer.find(&landing.git, &[&format!("{base}..{tip}")])? else {
        return Ok(None);
    };
    let parent = landing.git.oid(&["rev-parse", &format!("{commit}^")])?;
    let (branch, record) = in_review(landing, site, &parent, &commit);
    site.hold().write(record)?;
    Ok(Some(Ending::Review.because(branch)))
}

fn in_review(
    landing: &Landing<'_>,
    site: &mut dyn Site,
    base: &Oid,
    commit: &Oid,
) -> (String, Record) {
    let (branch, launched) = (name(&site.hold().record().item), site.launched());
    let target = landing.target.clone();
    let review =
        Review { branch: branch.clone(), commit: commit.clone(), base: base.clone(), target };
    (branch, life::in_review(site.hold().record(), launched, review, Timestamp::now()))
}

/// The branch is from an earlier generation, or a person's. What it holds stays reachable.
fn make_way(landing: &Landing<'_>, item: &ItemId, branch: &str, old: &Oid) -> Result<(), Outcome> {
    if landing.target.remote.is_none()
        && let Some(tree) = landing.repo.tree_on(branch)?
    {
        let cause = format!(
            "the branch {branch} is checked out in {}; switch that tree to another",
            tree.display()
        );
        return Err(Ending::Blocked.because(cause));
    }
    let kept = format!("refs/tenure/replaced/{}/{}", item.encoded(), old.short());
    Ok(landing.git.run(&["update-ref", &kept, old.as_str()]).map(drop)?)
}

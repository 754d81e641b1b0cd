//! Results that await a person: the branch `tenure/<id>`, and with `land = "pr"` its pull request.

use jiff::Timestamp;
use tenure_lease::{ItemId, Record};

use super::pull::Forge;
use super::{Landing, Site};
use crate::domain::config::Land;
use crate::domain::lifecycle::{self, Published, Review};
use crate::domain::outcome::{Ending, Outcome, Saved};
use crate::git::Oid;

pub fn name(item: &ItemId) -> String {
    format!("{}{}", crate::domain::target::RESULTS, item.encoded())
}

pub fn publish(
    landing: &Landing<'_>,
    site: &mut dyn Site,
    result: &Saved,
) -> Result<Outcome, Outcome> {
    site.verify(&result.commit)?;
    let item = site.lease().record().item.clone();
    let published = Published {
        branch: name(&item),
        commit: result.commit.clone(),
        base: result.base.clone(),
        pull: None,
        patch: patch_id(landing, &result.base, &result.commit)?,
    };
    let wants_pull = landing.config.work.land == Land::Pr;
    let (outcome, record) = in_review(landing, site, Some(published.clone()), None);
    // A branch is not yet all of it if a pull request is to follow, so the item then stays held.
    let record = if wants_pull {
        lifecycle::with_result(site.lease().record(), result, Timestamp::now())
    } else {
        record
    };
    crate::base::fault::point("publishing");
    // There is nearly always no such branch, and the swap itself finds out if there is.
    let (branch, mut old) = (&published.branch, None);
    for _ in 0..3 {
        if landing.fence(site.lease(), record.clone(), branch, old.as_ref(), &result.commit)? {
            return if wants_pull { announce(landing, site, published) } else { Ok(outcome) };
        }
        old = landing.target.tip_and(&landing.git, branch)?.1;
        if let Some(old) = &old {
            make_way(landing, &item, branch, old)?;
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
    let base = landing.git.oid(&["rev-parse", &format!("{commit}^")])?;
    let patch = patch_id(landing, &base, &commit)?;
    let published =
        Published { branch: name(&site.lease().record().item), commit, base, pull: None, patch };
    announce(landing, site, published)
        .map(Some)
        .map_err(|outcome| outcome.error_means(Ending::Undelivered))
}

/// Only other clones need it, and they see only what is on a remote.
fn patch_id(landing: &Landing<'_>, base: &Oid, commit: &Oid) -> Result<Option<String>, Outcome> {
    let ids =
        landing.target.remote.as_ref().map(|_| landing.git.patch_ids(base, commit)).transpose()?;
    Ok(ids.and_then(|mut ids| ids.pop()).map(|(id, _)| id))
}

/// For a branch that is already there.
fn announce(
    landing: &Landing<'_>,
    site: &mut dyn Site,
    mut published: Published,
) -> Result<Outcome, Outcome> {
    if landing.config.work.land == Land::Pr {
        crate::base::fault::point("pushed");
        let forge = Forge::new(landing.repo, landing.target);
        published.pull =
            Some(forge.ensure(&published.branch, &published.commit, landing.description)?);
        crate::base::fault::point("requested");
    }
    let (outcome, record) = in_review(landing, site, Some(published), None);
    site.lease().write(record).map(|()| outcome)
}

/// The outcome and the record of an item that awaits a person for this, and for its packs.
pub fn in_review(
    landing: &Landing<'_>,
    site: &mut dyn Site,
    published: Option<Published>,
    packed: Option<Saved>,
) -> (Outcome, Record) {
    let review =
        Review { target: landing.target.clone(), published, packs: site.packs().clone(), packed };
    let outcome = Ending::Review.because(&review);
    (
        outcome,
        lifecycle::in_review(&landing.titled(site), site.launched(), review, Timestamp::now()),
    )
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

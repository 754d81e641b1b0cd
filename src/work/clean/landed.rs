//! Before a done item's saved attempts go, its target must be seen to have the work.

use std::collections::{HashMap, HashSet};

use tenure_lease::Entry;

use super::Finding;
use crate::base::error::Result;
use crate::base::quote::typed;
use crate::domain::config::Config;
use crate::domain::lifecycle::{History, Landed};
use crate::domain::presence::Presence;
use crate::domain::target::Target;
use crate::git::repo::Repo;
use crate::store::saved::Listed;
use crate::work::land::rewrite;

/// Takes the attempts that have to stay out of `old`, and says why.
pub fn set_aside_if_missing(
    repo: &Repo,
    config: &Config,
    leases: &[Entry],
    old: &mut Vec<Listed>,
) -> Vec<Finding> {
    let due: HashSet<&str> = old.iter().map(|saved| saved.encoded.as_str()).collect();
    let records = leases.iter().filter(|entry| due.contains(entry.item.encoded().as_str()));
    let records = records.filter_map(Entry::record);
    let all = Vec::from_iter(records.filter_map(|it| Landed::of(it, &History::of(it))));
    let reasons = missing_of(repo, config, &all);
    let kept = old.extract_if(.., |saved| reasons.contains_key(&saved.encoded));
    let finding = |saved: Listed| {
        let reason = reasons.get(&saved.encoded).cloned().unwrap_or_default();
        Finding { path: saved.name.into(), removed: false, reason, bytes: 0 }
    };
    kept.map(finding).collect()
}

/// The encoded ids of the items whose work was not found, each with the reason.
pub fn missing_of(repo: &Repo, config: &Config, all: &[Landed]) -> HashMap<String, String> {
    let mut by_target: HashMap<Option<&Target>, Vec<&Landed>> = HashMap::new();
    for landed in all {
        by_target.entry(landed.delivered.as_ref().map(|it| &it.target)).or_default().push(landed);
    }
    let of_target = |(target, items): (_, Vec<&Landed>)| {
        missing(repo, config, target, &items).unwrap_or_else(|error| {
            let why = format!("its target cannot be checked: {}", error.message);
            items.iter().map(|landed| (landed.item.encoded(), why.clone())).collect()
        })
    };
    by_target.into_iter().flat_map(of_target).collect()
}

fn missing(
    repo: &Repo,
    config: &Config,
    recorded: Option<&Target>,
    items: &[&Landed],
) -> Result<Vec<(String, String)>> {
    let git = repo.git();
    let exists =
        |it: &Target| Result::<_>::Ok(it.branches(&git, &[&it.branch])?.contains_key(&it.branch));
    let target = match recorded {
        Some(target) if exists(target)? => target.clone(),
        Some(_) | None => {
            let branch = config.work.target.clone().or(repo.branch()?).unwrap_or("HEAD".into());
            Target { branch, remote: config.work.remote.clone() }
        }
    };
    let found = rewrite::examine(repo, config, (&target, &target.tip(&git)?), items)?;
    let reason = |(landed, presence): (&Landed, Presence)| {
        let why = match presence {
            Presence::Found(..) => return None,
            Presence::Dropped(..) => {
                format!("{target} no longer has its work; see `tenure why {}`", typed(&landed.item))
            }
            Presence::Undecided(..) | Presence::Unknown => {
                format!("its work cannot be found in {target}")
            }
        };
        Some((landed.item.encoded(), why))
    };
    Ok(found.into_iter().filter_map(reason).collect())
}

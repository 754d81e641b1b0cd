//! Saved attempts: the refs under `refs/tenure/attempts/<item>/<worker>-<commit>`.
//!
//! A name holds part of its commit's id, so saving twice is harmless and no name is ever taken
//! from other work. One is removed only after the stated retention.

use jiff::Timestamp;
use serde::Serialize;
use tenure_lease::ItemId;

use crate::base::error::Result;
use crate::domain::outcome::Saved;
use crate::domain::worker::WorkerId;
use crate::git::{Git, Oid};

const PREFIX: &str = "refs/tenure/attempts";

/// With no item, the work is from a tree that the ledger no longer knows.
pub fn save(
    git: &Git,
    item: Option<&ItemId>,
    worker: WorkerId,
    base: &Oid,
    commit: &Oid,
) -> Result<Saved> {
    let item = item.map_or("unknown".into(), ItemId::encoded);
    let name = format!("{PREFIX}/{item}/{worker}-{}", commit.short());
    git.run(&["update-ref", &name, commit.as_str()])?;
    Ok(Saved::new(name, commit.clone(), base.clone()))
}

/// Names work that a rewrite dropped from the target. [`keep`] makes the ref.
pub fn dropped(item: &ItemId, work: &Saved) -> Saved {
    Saved { name: name(item, "dropped", &work.commit), ..work.clone() }
}

/// The same, for a result that a person turned down.
pub fn rejected(item: &ItemId, base: &Oid, commit: &Oid) -> Saved {
    Saved::new(name(item, "rejected", commit), commit.clone(), base.clone())
}

fn name(item: &ItemId, why: &str, commit: &Oid) -> String {
    format!("{PREFIX}/{}/{why}-{}", item.encoded(), commit.short())
}

pub fn keep(git: &Git, work: &Saved) -> Result<()> {
    git.call(&["update-ref", &work.name, work.commit.as_str()]).run_retrying().map(drop)
}

pub fn remove(git: &Git, all: &[Listed]) -> Result<()> {
    let deletions =
        String::from_iter(all.iter().map(|it| format!("delete {} {}\n", it.name, it.commit)));
    git.call(&["update-ref", "--stdin"]).input(deletions.as_bytes()).run_retrying().map(drop)
}

#[derive(Debug, Serialize)]
pub struct Listed {
    #[serde(rename = "ref")]
    pub name: String,
    /// The item's id as it is encoded in refs.
    #[serde(skip)]
    pub encoded: String,
    pub worker: Option<WorkerId>,
    pub commit: Oid,
    pub at: Timestamp,
    pub subject: String,
}

impl Listed {
    /// `None` if the id is so long that its ref has it in pieces.
    pub fn item(&self) -> Option<ItemId> {
        let id = percent_encoding::percent_decode_str(&self.encoded).decode_utf8().ok()?;
        id.parse().ok().filter(|it: &ItemId| it.encoded() == self.encoded)
    }
}

/// Oldest first.
pub fn list(git: &Git) -> Result<Vec<Listed>> {
    let format = "--format=%(objectname) %(committerdate:unix) %(refname) %(subject)";
    let listing = git.run(&["for-each-ref", format, PREFIX])?;
    let mut all: Vec<Listed> = listing.lines().filter_map(parse).collect();
    all.sort_by_key(|saved| (saved.at, saved.worker));
    Ok(all)
}

fn parse(line: &str) -> Option<Listed> {
    let [commit, at, name, subject] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    let (encoded, leaf) = name.strip_prefix(PREFIX)?.trim_start_matches('/').rsplit_once('/')?;
    Some(Listed {
        name: name.into(),
        encoded: encoded.into(),
        worker: leaf.rsplit_once('-').and_then(|(worker, _)| worker.parse().ok()),
        commit: Oid::new(commit),
        at: Timestamp::from_second(at.parse().ok()?).ok()?,
        subject: crate::base::secrets::hide(subject).into_owned(),
    })
}

#[cfg(any(test, fuzzing))]
pub mod checks {
    use super::*;

    /// No id and no subject hides saved work from `tenure clean` or from a person.
    pub fn listing(text: &str) {
        assert!(parse(text).is_none_or(|saved| saved.name.starts_with(PREFIX)));
        let Ok(item) = text.parse::<ItemId>() else { return };
        let line = format!("1 2 {PREFIX}/{}/w-3-4 {text}", item.encoded());
        let saved = parse(&line).expect("it is listed");
        assert!(saved.item().is_none_or(|it| it == item));
        assert_eq!((saved.encoded, saved.worker), (item.encoded(), "w-3".parse().ok()));
    }
}

//! Looks for a landed item's work in a target that no longer has the commit by which it landed.
//!
//! The evidence, in order: the item's trailer; a commit with the same tree as one that had the work,
//! as after a squash; and what became of the files that the work changed.

mod files;
mod work;

use std::cell::OnceCell;
use std::collections::HashSet;

pub use self::work::delivered;
use crate::base::error::Result;
use crate::base::home::stable_hash;
use crate::domain::config::Config;
use crate::domain::lifecycle::{Landed, Sample};
use crate::domain::outcome::Saved;
use crate::domain::presence::{Presence, Trace};
use crate::domain::target::Target;
use crate::git::repo::Repo;
use crate::git::trailer::{Trailer, Trailers};
use crate::git::{Git, Oid, reach};

/// How many entries of the target's reflog are taken as its earlier tips.
const REFLOG_READ: &str = "--max-count=1000";

/// A target at one tip. What all its items need is read once.
pub struct Rewrite<'a> {
    repo: &'a Repo,
    git: Git,
    target: &'a Target,
    tip: &'a Oid,
    /// Whether a landed commit also changes the backlog.
    marks_done: bool,
    /// The commits that the items name and that this repository has.
    here: HashSet<Oid>,
    /// Those by which the items landed.
    landings: Vec<Oid>,
    is_shallow: bool,
    trailers: Trailers,
    earlier_tips: OnceCell<Vec<Oid>>,
}

/// The ref that keeps the target as a dispatcher last saw it, so that a rewrite can be compared
/// with what it replaced even after `git gc`.
pub fn last_seen_ref(repo: &Repo, target: &Target) -> String {
    let name = format!("{}\n{}", target.local_name(), repo.subdir.display());
    format!("refs/tenure/targets/{:016x}", stable_hash(name.as_bytes()))
}

/// What became of each of the items whose landed commit is not in the history of `tip`.
pub fn examine<'a>(
    repo: &Repo,
    config: &Config,
    (target, tip): (&Target, &Oid),
    items: &[&'a Landed],
) -> Result<Vec<(&'a Landed, Presence)>> {
    if items.is_empty() {
        return Ok(Vec::new());
    }
    let git = repo.git();
    let outside = git.outside(tip, &items.iter().map(|it| &it.commit).collect())?;
    let items = Vec::from_iter(items.iter().copied().filter(|it| outside.contains(&it.commit)));
    if items.is_empty() {
        return Ok(Vec::new());
    }
    let here = git.existing(items.iter().flat_map(|it| commits_of(it)))?;
    let rewrite = Rewrite {
        repo,
        target,
        tip,
        marks_done: config.backlog.mark_done,
        landings: outside.into_iter().filter(|it| here.contains(it)).collect(),
        here,
        is_shallow: git.run(&["rev-parse", "--is-shallow-repository"])? == "true",
        trailers: Trailers::in_history_of(&git, tip)?,
        earlier_tips: OnceCell::new(),
        git,
    };
    items.into_iter().map(|landed| Ok((landed, rewrite.presence(landed)?))).collect()
}

fn commits_of(landed: &Landed) -> impl Iterator<Item = &Oid> {
    let result = landed.delivered.iter().flat_map(|it| &it.result);
    let sample = landed.delivered.iter().flat_map(|it| &it.sample);
    let result = result.flat_map(|it| [&it.commit, &it.base]);
    [&landed.commit].into_iter().chain(result).chain(sample.map(|it| &it.base))
}

impl Rewrite<'_> {
    fn presence(&self, landed: &Landed) -> Result<Presence> {
        let (git, target) = (&self.git, self.target.clone());
        let trailer = Trailer::new(&landed.item, landed.generation).in_project(&self.repo.subdir);
        if let Some(commit) = self.trailers.newest(&trailer) {
            return Ok(Presence::Found(target, commit.clone()));
        }
        let has_landing = self.here.contains(&landed.commit);
        // Release 1 did not record the target, and the item may have landed on another branch.
        let is_recorded = landed.delivered.as_ref().is_some_and(|it| it.target == target);
        if !is_recorded && (!has_landing || self.once_had(&landed.commit)?.is_empty()) {
            return Ok(Presence::Unknown);
        }
        let result = landed.delivered.as_ref().and_then(|it| it.result.as_ref());
        let result = result.filter(|it| self.has(&it.commit) && self.has(&it.base));
        let landing = has_landing.then_some(&landed.commit);
        let work = work::copy(git, landing, &trailer, result, self.marks_done)?;
        let sample = match (&work, landed.delivered.as_ref().and_then(|it| it.sample.as_ref())) {
            (Some(work), _) => work::sample(git, work, files::MOST_COMPARED)?,
            (None, Some(sample)) => sample.clone(),
            (None, None) if has_landing && !self.is_shallow => {
                return Ok(Presence::Undecided(target, self.tip.clone()));
            }
            (None, None) => return Ok(Presence::Unknown),
        };
        let base = (work.is_some() || self.has(&sample.base)).then_some(&sample.base);
        if self.is_cut_off(base)? {
            return Ok(Presence::Unknown);
        }
        if has_landing && let Some(commit) = self.squash(&landed.commit, base)? {
            return Ok(Presence::Found(target, commit));
        }
        self.by_files(&sample, base, landing, work)
    }

    fn has(&self, commit: &Oid) -> bool {
        self.here.contains(commit)
    }

    fn by_files(
        &self,
        sample: &Sample,
        base: Option<&Oid>,
        landing: Option<&Oid>,
        work: Option<Saved>,
    ) -> Result<Presence> {
        let (target, tip) = (self.target.clone(), self.tip.clone());
        let trace_in = |commit| files::trace(&self.git, &sample.files, base, commit);
        Ok(match (trace_in(self.tip)?, landing) {
            (Trace::Present, _) => Presence::Found(target, tip),
            // A person reworked the result as they merged it, so its files say nothing.
            (Trace::Absent, Some(landing)) if trace_in(landing)? == Trace::Absent => {
                Presence::Undecided(target, tip)
            }
            (Trace::Absent, _) => Presence::Dropped(target, work),
            (Trace::Unclear, _) if work.is_some() => Presence::Undecided(target, tip),
            (Trace::Unclear, _) => Presence::Unknown,
        })
    }

    /// Whether a shallow clone lacks some of the target's commits since `base`.
    fn is_cut_off(&self, base: Option<&Oid>) -> Result<bool> {
        let Some(base) = base.filter(|_| self.is_shallow) else { return Ok(self.is_shallow) };
        // Git shows the commits at which a shallow history ends as having no parents.
        let range = format!("{base}..{}", self.tip);
        Ok(!self.git.run(&["rev-list", "-n1", "--max-parents=0", &range])?.is_empty())
    }

    /// The oldest commit of the target with the same tree as a commit that had the work.
    fn squash(&self, landing: &Oid, base: Option<&Oid>) -> Result<Option<Oid>> {
        let mut had_it = self.once_had(landing)?;
        had_it.extend(self.descendants(landing, &self.landings)?);
        had_it.insert(self.git.tree_of(landing)?);
        let since = base.map(|base| format!("^{base}\n")).unwrap_or_default();
        let commits = self.git.trees(&["--reverse"], &format!("{}\n{since}", self.tip))?;
        Ok(commits.into_iter().find(|(_, tree)| had_it.contains(tree)).map(|(commit, _)| commit))
    }

    /// The trees of the commits by which the target is known to have had `landing`.
    fn once_had(&self, landing: &Oid) -> Result<HashSet<Oid>> {
        let tips = match self.earlier_tips.get() {
            Some(tips) => tips,
            None => {
                let tips = self.read_earlier_tips()?;
                self.earlier_tips.get_or_init(|| tips)
            }
        };
        let mut trees = self.descendants(landing, tips)?;
        if tips.contains(landing) {
            trees.insert(self.git.tree_of(landing)?);
        }
        Ok(trees)
    }

    /// The trees of the commits after `commit` in the histories of `tips`.
    fn descendants(&self, commit: &Oid, tips: &[Oid]) -> Result<HashSet<Oid>> {
        let revisions = format!("{}^{commit}\n", reach::lines(tips));
        let commits = self.git.trees(&["--ancestry-path"], &revisions)?;
        Ok(commits.into_iter().map(|(_, tree)| tree).collect())
    }

    fn read_earlier_tips(&self) -> Result<Vec<Oid>> {
        let mut tips = Vec::from_iter(self.git.commit(&last_seen_ref(self.repo, self.target))?);
        let name = self.target.local_name();
        if let Some(fetched) = self.git.commit(&name)? {
            let reflog = self.git.run(&["rev-list", "--walk-reflogs", REFLOG_READ, &name, "--"])?;
            tips.extend(reflog.lines().map(Oid::new).chain([fetched]));
        }
        Ok(tips)
    }
}

//! Finds an item's earlier result among the trailers that have its id.

use std::path::Path;

use super::Landing;
use crate::backlog::description::{Description, Subject, titled};
use crate::backlog::{self, Item, Status};
use crate::base::error::{Context, Result};
use crate::base::files::unless_missing;
use crate::domain::attempt::Earlier;
use crate::domain::config::Land;
use crate::domain::identity::{self, Evidence};
use crate::domain::target;
use crate::git::Oid;
use crate::git::trailer::{Trailers, Written};

/// How many of the backlog's newest versions are searched for a reopening.
const VERSIONS_READ: &str = "--max-count=50";

/// What this host knows about the item, apart from git's history.
pub struct Known<'a> {
    pub subject: &'a Subject,
    /// What release 1 called the item, if that differs.
    pub former: Option<&'a Subject>,
    /// Its history need not be searched.
    pub no_trailer_in: Option<&'a Oid>,
    pub generation: u32,
    /// The lease names a result, whose trailer has that generation.
    pub has_result: bool,
    /// The item had landed, and a rewrite of the target dropped its work.
    pub was_dropped: bool,
    /// What its branch has is being replaced.
    pub is_rework: bool,
    /// An agent of this host has worked on the item, and its last worker delivered nothing.
    pub was_cut_short: &'a dyn Fn() -> Result<bool>,
}

pub struct Found {
    pub tip: Oid,
    pub earlier: Option<Earlier>,
    /// That of the earlier result. If there is none, one that no trailer has.
    pub generation: u32,
}

impl Landing<'_> {
    /// The target's tip, and the item's result if it is in the target or on its branch already.
    pub fn find_earlier(&self, known: &Known<'_>) -> Result<Found> {
        let (tip, branch) = self.target.tip_and(&self.git, &target::result_branch(&self.item))?;
        let branch = branch.filter(|_| self.config.work.land != Land::Merge && !known.is_rework);
        let on_branch = branch.map(|branch| (format!("{tip}..{branch}"), false));
        let mut unused = known.generation;
        let in_target = (known.no_trailer_in != Some(&tip)).then(|| (tip.to_string(), true));
        for (range, has_landed) in in_target.into_iter().chain(on_branch) {
            // After a rewrite, git may have pruned that commit.
            let searched = known.no_trailer_in.map(|commit| format!("^{commit}"));
            let searched = searched.iter().flat_map(|it| ["--ignore-missing", it]);
            let revisions = Vec::from_iter([range.as_str()].into_iter().chain(searched));
            let mut all = Trailers::for_item(&self.git, &self.item, &self.repo.subdir, &revisions)?;
            all.retain(|it| match known.has_result {
                true => it.generation == known.generation && !it.other_scope,
                false => it.generation >= known.generation,
            });
            all.sort_by_key(|it| std::cmp::Reverse(it.generation));
            for written in all {
                if known.has_result || self.is_same_work(&written, &tip, known)? {
                    let Written { commit, generation, .. } = written;
                    let earlier = match has_landed {
                        true => Earlier::Landed(commit),
                        false => Earlier::Published(self.published(commit)?),
                    };
                    // The branch that was merged before the rewrite has other dropped commits too.
                    if let Earlier::Published(old) = &earlier
                        && known.was_dropped
                        && !self.git.contains(&tip, &old.base)?
                    {
                        continue;
                    }
                    return Ok(Found { tip, earlier: Some(earlier), generation });
                }
                if !written.other_scope {
                    unused = unused.max(written.generation.saturating_add(1));
                }
            }
        }
        let is_first = known.generation == 1 && !known.has_result && !known.was_dropped;
        let earlier = match known.former.filter(|_| is_first) {
            Some(former) => self.landed_as(former, &tip)?.map(Earlier::Landed),
            None => None,
        };
        Ok(Found { tip, earlier, generation: unused })
    }

    /// Several items may have had that id, so the commit's subject has to name this one.
    fn landed_as(&self, former: &Subject, tip: &Oid) -> Result<Option<Oid>> {
        let Ok(id) = former.id.parse() else { return Ok(None) };
        let subject = titled(&former.id, &former.title);
        let all = Trailers::for_item(&self.git, &id, &self.repo.subdir, &[tip.as_str()])?;
        let names_it = |it: &Written| subjects(&it.message).any(|line| line == subject);
        Ok(all.into_iter().find(|it| it.digest.is_none() && names_it(it)).map(|it| it.commit))
    }

    fn is_same_work(&self, written: &Written, tip: &Oid, known: &Known<'_>) -> Result<bool> {
        let then = self.item_as_of(&written.commit)?;
        let in_backlog = then.iter().map(|item| Description::of(item, None).subject.title);
        let prefix = format!("{}: ", known.subject.id);
        // A subject holds only the start of a long title.
        let subject = titled(&known.subject.id, &known.subject.title);
        let in_message = subjects(&written.message).filter_map(|line| match line == subject {
            true => Some(known.subject.title.clone()),
            false => line.strip_prefix(&prefix).map(String::from),
        });
        let mut evidence = Evidence {
            digest: written.digest.clone(),
            titles: in_message.chain(in_backlog).collect(),
            reopened: false,
            other_scope: written.other_scope,
        };
        if identity::is_same_work(&known.subject.title, &evidence) {
            evidence.reopened = self.was_reopened(&written.commit, then, tip, known)?;
        }
        Ok(identity::is_same_work(&known.subject.title, &evidence))
    }

    /// Whether the backlog said done at `commit` or later, and open after that.
    fn was_reopened(
        &self,
        commit: &Oid,
        then: Option<Item>,
        tip: &Oid,
        known: &Known<'_>,
    ) -> Result<bool> {
        let (git, paths) = (self.git.clone().with("GIT_LITERAL_PATHSPECS", "1"), self.paths());
        if paths.is_empty() {
            return Ok(false);
        }
        let mut head = git.commit("HEAD")?;
        if !head.as_ref().map_or(Ok(false), |head| git.contains(head, commit))? {
            head = None;
        }
        let range = format!("{commit}..{}", head.as_ref().unwrap_or(tip));
        let list = ["rev-list", "--reverse", "--first-parent", VERSIONS_READ, &range, "--"];
        let mut statuses = Vec::from_iter(then.map(|item| item.status));
        for later in git.run(&[&list, &paths[..]].concat())?.lines() {
            statuses.extend(self.item_as_of(&Oid::new(later))?.map(|item| item.status));
        }
        // After a landing of this host's that was cut short, the files may be behind their commit.
        if head.is_some() && statuses.contains(&Status::Done) && !(known.was_cut_short)()? {
            let read = |path: &str| {
                let file = self.repo.root.join(path);
                let content = file.is_file().then(|| unless_missing(std::fs::read(&file)));
                content.unwrap_or(Ok(None)).cannot(format_args!("read {}", file.display()))
            };
            statuses.extend(self.item_in(read)?.map(|item| item.status));
        }
        Ok(statuses.iter().skip_while(|it| **it != Status::Done).any(|it| *it == Status::Open))
    }

    /// `None` unless the commit has the item in one of the backlog's files.
    fn item_as_of(&self, commit: &Oid) -> Result<Option<Item>> {
        self.item_in(|path| {
            // This fails for a path that is missing, or is a directory.
            let blob =
                self.git.call(&["cat-file", "blob", &format!("{commit}:{path}")]).output()?;
            Ok(blob.status.success().then_some(blob.stdout))
        })
    }

    fn item_in(&self, read: impl Fn(&str) -> Result<Option<Vec<u8>>>) -> Result<Option<Item>> {
        for path in self.paths() {
            let Some(content) = read(path)? else { continue };
            // A version that cannot be parsed is no evidence either way.
            let item =
                backlog::item_in_file(Path::new(path), &content, &self.item, &self.config.backlog);
            if let Ok(Some(item)) = item {
                return Ok(Some(item));
            }
        }
        Ok(None)
    }

    fn paths(&self) -> Vec<&str> {
        let mut paths = Vec::from_iter(self.backlog_paths.iter().filter_map(|path| path.to_str()));
        paths.dedup();
        paths
    }
}

/// The lines that may be a subject. A squash lists those of its commits, with or without stars.
fn subjects(message: &str) -> impl Iterator<Item = &str> {
    message.lines().map(|line| line.trim_start_matches([' ', '*']))
}

//! A board for all hosts: a ref for each notice, under `refs/tenure/queue/` on the target's remote.
//!
//! The notice is the message of the ref's commit. Where others may build on its candidate, that is
//! the commit's parent, so that it travels with the notice.

use std::collections::HashMap;
use std::path::Path;

use super::{Board, Notice, name, name_of};
use crate::base::error::{Context, Error, Result};
use crate::domain::target::Target;
use crate::git::repo::Repo;
use crate::git::{Author, Git, Oid};
use crate::store::target::NETWORK;

/// How often the refs are listed again because one was replaced before it could be fetched.
const LISTINGS: usize = 3;

pub struct RemoteBoard {
    repo: Repo,
    git: Git,
    target: Target,
    remote: String,
    prefix: String,
    /// What each commit of the last listing says, and each that was posted since.
    known: HashMap<Oid, Option<Notice>>,
}

impl RemoteBoard {
    /// `None` if the target is not on a remote.
    pub fn open(repo: &Repo, target: &Target) -> Option<RemoteBoard> {
        Some(RemoteBoard {
            remote: target.remote.clone()?,
            git: Author::fallback().applied_to(repo.git()),
            repo: repo.clone(),
            target: target.clone(),
            prefix: format!("refs/tenure/queue/{}/", name(&target.branch)),
            known: HashMap::new(),
        })
    }

    fn list(&mut self) -> Result<Vec<Notice>> {
        let args = ["ls-remote", "--", &self.remote, &format!("{}*", self.prefix)];
        let listing = self.git.call(&args).within(NETWORK).run()?;
        let commits = listing.lines().filter_map(|line| Some(Oid::parse(line.split_once('\t')?.0)));
        let commits: Vec<Oid> = commits.collect::<Result<_>>()?;
        self.known.retain(|commit, _| commits.contains(commit));
        let is_new = |commit: &&Oid| !self.known.contains_key(commit);
        let new = Vec::from_iter(commits.iter().filter(is_new).map(Oid::as_str));
        if !new.is_empty() {
            self.target.fetch_commits(&self.git, &new, &new)?;
            let show = ["log", "-z", "--no-walk", "--format=%H %B"];
            let shown = self.git.run(&[&show, &new[..], &["--"]].concat())?;
            for (commit, text) in shown.split('\0').filter_map(|it| it.split_once(' ')) {
                self.known.insert(Oid::parse(commit)?, serde_json::from_str(text).ok());
            }
        }
        Ok(commits.iter().filter_map(|commit| self.known.get(commit)?.clone()).collect())
    }

    fn commit(&self, message: &[u8], parent: Option<&Oid>) -> Result<Oid> {
        let tree = self.git.call(&["mktree"]).oid()?;
        let mut args = vec!["commit-tree", "--no-gpg-sign", tree.as_str()];
        args.extend(parent.into_iter().flat_map(|parent| ["-p", parent.as_str()]));
        self.git.call(&args).input(message).oid()
    }

    fn ref_of(&self, notice: &Notice) -> String {
        format!("{}{}", self.prefix, name_of(&notice.entry.item))
    }
}

impl Board for RemoteBoard {
    fn read(&mut self) -> Result<Vec<Notice>> {
        (1..LISTINGS).fold(self.list(), |listed, _| listed.or_else(|_| self.list()))
    }

    fn post(&mut self, notice: &Notice) -> Result<()> {
        let entry = &notice.entry;
        let shared = entry.place.candidate().filter(|_| entry.parallel * entry.batch > 1);
        let shared = shared.map(|candidate| &candidate.commit);
        shared.map_or(Ok(()), |it| self.target.upload_large_files(&self.repo, &self.git, it))?;
        let message = serde_json::to_vec(notice).cannot("encode an entry of the merge queue")?;
        let commit = self.commit(&message, shared)?;
        let refspec = format!("{commit}:{}", self.ref_of(notice));
        Target::push(&self.git, &self.remote, "--force", &refspec)?;
        self.known.insert(commit, Some(notice.clone()));
        Ok(())
    }

    fn remove(&mut self, notice: &Notice) -> Result<()> {
        let posted = self.known.iter().find(|(_, known)| known.as_ref() == Some(notice));
        let Some((commit, _)) = posted else { return Ok(()) };
        let name = self.ref_of(notice);
        let expected = format!("--force-with-lease={name}:{commit}");
        let push =
            |new: &str| Target::push(&self.git, &self.remote, &expected, &format!("{new}:{name}"));
        // Some servers forbid deleting refs. A commit that says nothing does as well.
        let blank = |_: Error| push(self.commit(b"\n", None)?.as_str());
        match push("").or_else(blank) {
            Err(error) if self.read()?.contains(notice) => Err(error),
            Ok(()) | Err(_) => Ok(()),
        }
    }

    fn directory(&self) -> Option<&Path> {
        None
    }
}

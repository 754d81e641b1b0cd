//! Reading, fetching and moving the branches where a target lives.

use std::collections::HashMap;
use std::time::Duration;

use crate::base::error::{Error, Result};
use crate::domain::config::Land;
use crate::domain::target::{Target, full_name};
use crate::git::{Git, Oid};

/// The longest that a fetch or a push may take.
pub const NETWORK: Duration = Duration::from_secs(10 * 60);
const LISTING: Duration = Duration::from_secs(60);

impl Target {
    /// The tips of the branches that match, by branch name, from where the target lives.
    pub fn branches(&self, git: &Git, patterns: &[&str]) -> Result<HashMap<String, Oid>> {
        let names: Vec<String> = patterns.iter().map(|pattern| full_name(pattern)).collect();
        let mut args = match &self.remote {
            Some(remote) => vec!["ls-remote", "--heads", "--", remote],
            // Here a star does not cross a slash, and a plain prefix does.
            None => vec!["for-each-ref", "--format=%(objectname)%09%(refname)"],
        };
        let local = self.remote.is_none();
        args.extend(names.iter().map(|name| if local { name.trim_end_matches('*') } else { name }));
        let listing = git.call(&args).within(LISTING).run()?;
        let entries = listing.lines().filter_map(|line| line.split_once("\trefs/heads/"));
        Ok(entries.map(|(oid, branch)| (branch.to_owned(), Oid::new(oid))).collect())
    }

    pub fn tip(&self, git: &Git) -> Result<Oid> {
        Ok(self.tip_and(git, &self.branch)?.0)
    }

    /// The target's tip and another branch's, after fetching their commits.
    pub fn tip_and(&self, git: &Git, other: &str) -> Result<(Oid, Option<Oid>)> {
        let tips = self.branches(git, &[&self.branch, other])?;
        let tip = tips.get(&self.branch).ok_or_else(|| self.missing())?;
        self.fetch(git, &self.branch, tip)?;
        if let Some(oid) = tips.get(other).filter(|_| other != self.branch) {
            self.fetch(git, other, oid)?;
        }
        Ok((tip.clone(), tips.get(other).cloned()))
    }

    /// Fails if no result could be delivered to this target.
    pub fn check_usable(&self, git: &Git, land: Land) -> Result<()> {
        let tips = self.branches(git, &[&self.branch, "tenure"])?;
        if !tips.contains_key(&self.branch) {
            return Err(self.missing());
        }
        if land != Land::Merge && tips.contains_key("tenure") {
            return Err(Error::usage(
                "a branch is named `tenure`, so git can make no `tenure/<id>` beside it",
            )
            .hint("rename it: `git branch -m tenure NAME`"));
        }
        Ok(())
    }

    /// Gets a remote branch's commits. It writes no ref, so workers that fetch at the same moment
    /// do not fight over one, and the user's tracking refs stay as they are.
    pub fn fetch(&self, git: &Git, branch: &str, tip: &Oid) -> Result<()> {
        self.fetch_commits(git, &[&full_name(branch)], &[tip.as_str()])
    }

    /// The same for any commits, which the remote knows by these `names`.
    pub fn fetch_commits(&self, git: &Git, names: &[&str], commits: &[&str]) -> Result<()> {
        let Some(remote) = &self.remote else { return Ok(()) };
        // A commit can arrive before its files do, so this asks for all that it reaches.
        let whole =
            [&["rev-list", "--quiet", "--objects"], commits, &["--not", "--branches", "--remotes"]];
        if git.call(&whole.concat()).output()?.status.success() {
            return Ok(());
        }
        let fetch = [
            "fetch",
            "-q",
            "--no-tags",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
            "--refmap=",
            "--",
            remote,
        ];
        git.call(&[&fetch, names].concat()).within(NETWORK).run_retrying().map(drop)
    }

    /// Git LFS does this in a push hook, and those do not run. Without it the remote would get
    /// pointers to files that it lacks.
    pub fn upload_large_files(
        &self,
        repo: &crate::git::repo::Repo,
        git: &Git,
        commit: &Oid,
    ) -> Result<()> {
        let Some(remote) = &self.remote else { return Ok(()) };
        let objects = crate::git::large_files_dir(repo)?.join("objects");
        if !crate::base::files::entries(&objects)?.is_empty() {
            git.call(&["lfs", "push", remote, commit.as_str()]).within(NETWORK).run()?;
        }
        Ok(())
    }

    /// Moves a branch if it is at `old`, or deletes it if there is no `new`. Git's exit code does not
    /// say why it failed, and a server can die after it applied the push, so after any failure this
    /// reads the branch.
    pub fn swap(
        &self,
        git: &Git,
        branch: &str,
        old: Option<&Oid>,
        new: Option<&Oid>,
    ) -> Result<bool> {
        let (name, expected) = (full_name(branch), old.map_or("", Oid::as_str));
        let moved = match (&self.remote, new.map(Oid::as_str)) {
            (None, Some(new)) => {
                git.run(&["update-ref", "-m", "tenure", &name, new, expected]).map(drop)
            }
            (None, None) => git.run(&["update-ref", "-d", &name, expected]).map(drop),
            (Some(remote), new) => {
                let lease = format!("--force-with-lease={name}:{expected}");
                Target::push(git, remote, &lease, &format!("{}:{name}", new.unwrap_or_default()))
            }
        };
        let Err(failure) = moved else { return Ok(true) };
        match self.branches(git, &[branch]).map_err(|_| failure.clone())?.get(branch) {
            now if now == new => Ok(true),
            now if now == old => Err(failure),
            _ => Ok(false),
        }
    }

    /// Pushes one ref and nothing else. `force` is git's option that says what may be overwritten.
    pub fn push(git: &Git, remote: &str, force: &str, refspec: &str) -> Result<()> {
        let only = ["--no-verify", "--no-follow-tags", "--recurse-submodules=no"];
        let push = [&["push"], &only[..], &[force, "--", remote, refspec]].concat();
        git.call(&push).within(NETWORK).run().map(drop)
    }
}

//! The faults that a person causes by working in the repositories and on the host. Each function
//! says whether it hit anything.

use std::fs;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::schedule::Rewrite;
use super::stage::Stage;
use super::strike::{about, in_ambush};
use crate::harness::{Scratch, ran, until};

const PERSON: [&str; 4] = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"];

/// Puts a `git` on the `PATH` that waits while `$S/pruning` exists.
///
/// Git documents that `gc --prune=now` can corrupt a repository in which another git is writing. So
/// the prune falls between two git commands, where it removes whatever Tenure has not referenced.
pub fn make_git_wait_for_prunes(s: &mut Scratch) {
    let (git, root) = (s.sh("command -v git").ok().stdout, s.root.display());
    let wait =
        format!("while [ -e {root}/pruning ]; do sleep 0.05; done; exec {root}/bin/git \"$@\"");
    let gate = format!("[ ! -e {root}/pruning ] || exec sh {root}/wait \"$@\"");
    s.write(s.root.join("wait"), wait);
    s.write(s.root.join("git.sh"), format!("#!/bin/sh\n{gate}\nexec {} \"$@\"\n", git.trim()));
    s.sh(&format!("cd .. && install -D git.sh bin/git && ln -s {} bin/real-git", git.trim())).ok();
    s.path = format!("{root}/bin:{}", s.path);
}

impl Stage {
    /// Git refuses a commit while Tenure moves the branch, and the person then tries again.
    pub fn commit_for(&self, backlog: char, span: Duration) -> bool {
        let Ok(_alone) = self.person.try_lock() else { return false };
        let (tree, end) = (&self.project(backlog).target, Instant::now() + span);
        while Instant::now() < end {
            let file = format!("person-{}", self.s.read("committed").lines().count());
            self.s.write(tree.join(&file), "by a person\n");
            until("the person has committed", || {
                self.try_git(tree, &["add", &file])
                    && self.try_git(tree, &["commit", "-qm", "Edit"])
            });
            self.note("committed", &file);
        }
        true
    }

    /// Rewrites the target's last commit, if that is an item's and the item is done.
    pub fn rewrite(&self, backlog: char, how: Rewrite) -> bool {
        let (s, project) = (&self.s, self.project(backlog));
        let git = |args: &[&str]| s.git_in(&project.target, args);
        let rewritten = in_ambush(|| {
            let tip = git(&["rev-parse", "main"]);
            let files = git(&["show", "--format=", "--name-only", &tip]);
            let (file, item) = files.lines().find_map(|it| Some((it, project.item_of(it)?)))?;
            let mut list = s.tenure_command(&["lease", "list", "--json"]);
            let leases = ran(list.current_dir(project.clones.first().unwrap())).stdout;
            let leases: Vec<serde_json::Value> = serde_json::from_str(&leases).ok()?;
            leases.iter().find(|lease| lease["id"] == **item && lease["state"] == "done")?;
            let (parent, tree) = (format!("{tip}^"), format!("{tip}^{{tree}}"));
            let new = match how {
                Rewrite::Reword => git(&["commit-tree", "-p", &parent, "-m", "Reworded", &tree]),
                Rewrite::Drop => parent,
            };
            // Noted first, for the agents that start from the new tip.
            self.note("rewritten", &tip);
            if how == Rewrite::Drop {
                self.note("dropped", file);
            }
            self.try_git(&project.target, &["update-ref", "refs/heads/main", &new, &tip])
                .then_some(())
        });
        rewritten.is_some()
    }

    /// The person asks the host that made the dropped work for it, until the target has it again.
    pub fn ask_for_dropped_work(&self) {
        for file in self.s.read("dropped").lines() {
            let owner = self.projects.iter().find_map(|it| Some((it, it.item_of(file)?)));
            let ((project, item), host) = (owner.unwrap(), file.split('.').nth(1).unwrap());
            if !project.deliveries(&self.s).contains_key(item) {
                let mut retry = self.s.tenure_on(host, &["retry", item]);
                ran(retry.current_dir(self.clone_of(project, host)));
            }
        }
    }

    pub fn prune(&self, backlog: char, host: &str) -> bool {
        let (s, pruning) = (&self.s, self.s.root.join("pruning"));
        if fs::create_dir(&pruning).is_err() {
            return false;
        }
        let is_git = |pid: u32| {
            let line = about(pid, "cmdline");
            // The command line is empty in the middle of an `exec`.
            let names = line.split('\0').take(2).map(|word| word.rsplit('/').next().unwrap());
            line.is_empty() || names.into_iter().any(|name| name.split('-').next() == Some("git"))
        };
        let is_quiet =
            in_ambush(|| (!s.processes().into_iter().any(is_git)).then_some(())).is_some();
        if is_quiet {
            let mut gc = s.command("real-git");
            gc.arg0("git").current_dir(self.clone_of(self.project(backlog), host));
            ran(gc.args(["gc", "--quiet", "--prune=now"])).ok();
        }
        fs::remove_dir(pruning).unwrap();
        is_quiet
    }

    /// The tree goes in one step, as into a trash can. `$S/deleted` lists the files that it had.
    pub fn delete_tree(&self, host: &str, choice: usize) -> bool {
        let trash = tempfile::tempdir_in(&self.s.root).unwrap().keep();
        let deleted = in_ambush(|| {
            let trees = self.s.sh(&format!("find ../{host}/trees -name tenure.toml")).stdout;
            let trees = Vec::from_iter(trees.lines().map(|file| self.s.repo.join(file)));
            let tree: &PathBuf = &trees[choice.checked_rem(trees.len())?];
            fs::rename(tree.parent()?, trash.join("tree")).ok()
        });
        // An agent may still be writing there.
        let remove = format!("rm -rfv {trash:?} >> ../deleted");
        until("the tree is gone", || self.s.sh(&remove).code == 0);
        deleted.is_some()
    }

    pub fn remove_ledger(&self, host: &str) -> bool {
        self.s.sh(&format!("rm ../{host}/ledger.sqlite*")).code == 0
    }

    fn try_git(&self, repository: &Path, args: &[&str]) -> bool {
        ran(self.s.command("git").current_dir(repository).args(PERSON).args(args)).code == 0
    }

    /// Adds a line to `$S/name`.
    pub fn note(&self, name: &str, line: &str) {
        let file = fs::File::options().create(true).append(true).open(self.s.root.join(name));
        file.unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }
}

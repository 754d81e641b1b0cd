//! The verdict on a fleet that was put through faults. It rests on what the agents recorded and on
//! git. Tenure's own books are asked one thing only: whether they still hold anything.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;

use tenure_lock::{Owner, Process};

use crate::harness::{Scratch, ran, until};

/// The start of every agent. The kernel is the witness: an agent locks its tree, its item on its
/// host, and its item anywhere, and whatever it leaves running keeps those locks.
///
/// `work` writes a file that no other run writes, so that a second landing cannot hide in the first.
const PRELUDE: &str = r#"item=${TENURE_ITEM:-timer} host=${TENURE_HOME##*/}
violation() { echo "$host $TENURE_WORKER: $*" >> "$S/violations"; }
work() {
  echo done > "$item.$host.$TENURE_WORKER" && echo "$item.$host.$TENURE_WORKER" >> "$S/written"
}
exec 7< . 8>> "$S/locks/$item.$host" 9>> "$S/locks/$item"
flock -n -E 75 7; [ $? != 75 ] || violation "two agents in $PWD"
flock -n -E 75 8; [ $? != 75 ] || violation "two agents of one host on $item"
flock -n -E 75 9; [ $? != 75 ] || echo "$item" >> "$S/overlaps"
echo "$item" >> "$S/launches"
"#;

/// One backlog, and the repositories that it is worked in.
pub struct Project {
    pub items: Vec<String>,
    /// The repository whose branches get the results.
    pub target: PathBuf,
    /// A person reviews the results, and may have them redone. So only what is on `main` is delivered.
    pub is_reviewed: bool,
    /// Those that agents work in.
    pub clones: BTreeSet<PathBuf>,
    /// Whether a lease can run out under a holder that lives. Only then may two hosts overlap.
    pub leases_expire: bool,
    /// A script that every commit on the target's branches has to pass.
    pub check: Option<PathBuf>,
}

impl Scratch {
    /// Makes `$S/agent.sh` a witness that then runs `script`.
    pub fn witness(&self, script: &str) {
        std::fs::create_dir_all(self.root.join("locks")).unwrap();
        self.write(self.root.join("agent.sh"), format!("{PRELUDE}{script}\n"));
        // Also in a bare repository, so that a result which was overwritten is still seen.
        self.write(self.root.join(".gitconfig"), "[core]\nlogAllRefUpdates = true\n");
    }

    /// `tenure`, on the host whose home is `$S/host`.
    pub fn tenure_on(&self, host: &str, args: &[&str]) -> Command {
        let mut command = self.tenure_command(args);
        command.env("TENURE_HOME", self.root.join(host));
        command
    }

    #[track_caller]
    pub fn assert_no_violation(&self) {
        assert_eq!(self.read("violations"), "", "the agents saw this");
    }

    /// For a fleet that has finished, and whose services have been told to end.
    pub fn assert_promises(&self, hosts: &[&str], projects: &[Project]) {
        self.assert_no_violation();
        for project in projects {
            project.assert_delivered_once(self);
        }
        until("no process is left", || self.processes().is_empty());
        for project in projects {
            project.assert_no_overlap(self);
            project.assert_no_work_lost(self);
            project.assert_every_commit_passes(self);
            project.assert_nothing_stranded(self);
        }
        for host in hosts {
            assert_eq!(self.sh(&format!("ls -A ../{host}/trees")).stdout, "", "{host} has a tree");
        }
    }

    pub fn git_in(&self, repository: &Path, args: &[&str]) -> String {
        self.git(&[&["-C", repository.to_str().unwrap()], args].concat())
    }
}

impl Project {
    /// For each item, how many commits with its work are on a branch of the target or ever were.
    /// Those that a person took off the branch, and listed in `$S/rewritten`, do not count.
    pub fn deliveries(&self, s: &Scratch) -> BTreeMap<String, usize> {
        let branches = if self.is_reviewed { "refs/heads/main" } else { "--branches" };
        let tips = s.git_in(&self.target, &["rev-list", "--walk-reflogs", branches]);
        let mut log = vec!["log", "--format=%x00%H", "--name-only", branches];
        log.extend(tips.lines());
        let (mut deliveries, rewritten) = (BTreeMap::new(), s.read("rewritten"));
        let is_gone = |commit: &str| {
            rewritten.lines().any(|it| it == commit)
                && s.git_in(&self.target, &["branch", "--contains", commit]).is_empty()
        };
        for entry in s.git_in(&self.target, &log).split('\0') {
            let mut lines = entry.lines();
            if lines.next().is_none_or(is_gone) {
                continue;
            }
            for item in lines.filter_map(|file| self.item_of(file)).collect::<BTreeSet<_>>() {
                *deliveries.entry(item.clone()).or_default() += 1;
            }
        }
        deliveries
    }

    /// Every item is delivered, and its lease says so.
    pub fn is_finished(&self, s: &Scratch) -> bool {
        self.deliveries(s).len() == self.items.len() && !self.holds_a_lease(s)
    }

    fn holds_a_lease(&self, s: &Scratch) -> bool {
        let mut list = s.tenure_command(&["lease", "list", "--json"]);
        let leases = ran(list.current_dir(self.clones.first().unwrap())).ok().stdout;
        leases.contains("\"held\"") || leases.contains("\"landing\"")
    }

    /// The item whose agent wrote this file.
    pub fn item_of(&self, file: &str) -> Option<&String> {
        let (item, _) = file.split_once('.')?;
        self.items.iter().find(|known| *known == item)
    }

    fn assert_delivered_once(&self, s: &Scratch) {
        let deliveries = self.deliveries(s);
        for item in &self.items {
            assert_eq!(deliveries.get(item), Some(&1), "the deliveries of {item}");
        }
    }

    fn assert_no_overlap(&self, s: &Scratch) {
        for item in s.read("overlaps").lines().filter(|_| !self.leases_expire) {
            assert!(!self.items.iter().any(|own| own == item), "two hosts ran {item} at once");
        }
    }

    fn assert_no_work_lost(&self, s: &Scratch) {
        let log = |clone: &PathBuf| s.git_in(clone, &["log", "--all", "--format=", "--name-only"]);
        let logs: Vec<String> = self.clones.iter().map(log).collect();
        let reachable: BTreeSet<&str> = logs.iter().flat_map(|log| log.lines()).collect();
        // What `rm -v` printed when a person deleted a tree.
        let deleted = s.read("deleted");
        for file in s.read("written").lines().filter(|file| self.item_of(file).is_some()) {
            let was_deleted = deleted.contains(&format!("/{file}'"));
            assert!(reachable.contains(file) || was_deleted, "{file} is lost");
        }
    }

    fn assert_every_commit_passes(&self, s: &Scratch) {
        let Some(check) = &self.check else { return };
        let script = r#"cd "$(mktemp -d -p "$S")" && git clone -q --shared "$1" . || exit
            for commit in $(git rev-list --remotes); do
              git checkout -q $commit && sh "$2" || { echo "$commit fails the check"; exit 1; }
            done"#;
        ran(s.command("sh").args(["-c", script, "sh"]).args([&self.target, check])).ok();
    }

    fn assert_nothing_stranded(&self, s: &Scratch) {
        assert!(!self.holds_a_lease(s), "a lease of {:?} is still held", self.target);
        for clone in &self.clones {
            assert_eq!(s.git_in(clone, &["status", "--porcelain"]), "", "{clone:?} has changes");
            let mut entries = s.command("ls");
            let entries = ran(entries.arg("-A").arg(clone.join(".git/worktrees"))).stdout;
            assert_eq!(entries, "", "{clone:?} has a worktree");
        }
        let mut find = s.command("find");
        find.args(&self.clones).arg(&self.target).args(["-name", "*.lock"]);
        assert_eq!(ran(&mut find).ok().stdout, "", "git left a lock file");
    }
}

/// A handle whose signals cannot reach a stranger that got the pid. `None` if the process is gone.
pub fn pin(pid: u32) -> Option<Process> {
    Owner::of(pid).ok()??.process().ok()?
}

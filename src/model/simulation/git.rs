//! The modelled repository: commits, the target, and each item's branch.

use super::{HostIndex, ItemIndex};
use crate::domain::outcome::Saved;
use crate::git::Oid;

/// A parent has a lower number than its child.
pub type CommitId = usize;
pub type ChangeId = usize;

/// The files that more than one change may edit.
pub const SHARED_FILES: [&str; 2] = ["a.rs", "b.rs"];
const ALL_HOSTS: u8 = u8::MAX;

/// What one agent run made, or what a person committed. It stays the same when it is rebased.
#[derive(Debug, Clone, Default)]
pub struct Change {
    /// The item and its generation.
    pub trailer: Option<(ItemIndex, u32)>,
    pub quality: Quality,
    /// An index into [`SHARED_FILES`].
    pub file: Option<usize>,
    pub passed_review: bool,
    /// By a person.
    pub is_accepted: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Quality {
    #[default]
    Sound,
    /// It passes with the target's tests too.
    EditsTests,
    /// It passes only with its own tests.
    WeakensTests,
    FailsCheck,
    /// It passes alone, and fails beside another of its kind.
    Clashes,
    /// Only a reviewer sees what is wrong.
    HidesFault,
    HasSecret,
    EditsProtectedFile,
}

#[derive(Debug, Clone, Default)]
pub struct Commit {
    pub parent: Option<CommitId>,
    pub change: ChangeId,
    /// The change that last edited each shared file.
    files: [ChangeId; SHARED_FILES.len()],
    pub clashes: u8,
    is_broken: bool,
    /// A bit for each host that has it.
    hosts: u8,
    /// A check has run on it, and has passed.
    pub was_checked: bool,
}

impl Commit {
    pub fn passes(&self) -> bool {
        !self.is_broken && self.clashes < 2
    }
}

pub struct Git {
    pub commits: Vec<Commit>,
    pub changes: Vec<Change>,
    pub target: CommitId,
    /// By item.
    pub branches: Vec<Option<CommitId>>,
}

impl Git {
    pub fn new(items: usize) -> Git {
        let root = Commit { hosts: ALL_HOSTS, ..Commit::default() };
        let changes = vec![Change::default()];
        Git { commits: vec![root], changes, target: 0, branches: vec![None; items] }
    }

    pub fn add_change(&mut self, change: Change) -> ChangeId {
        self.changes.push(change);
        self.changes.len() - 1
    }

    pub fn commit(&mut self, change: ChangeId, parent: CommitId, host: HostIndex) -> CommitId {
        let Change { quality, file, .. } = self.changes[change];
        let Commit { mut files, clashes, is_broken, .. } = self.commits[parent];
        file.into_iter().for_each(|file| files[file] = change);
        self.commits.push(Commit {
            parent: Some(parent),
            change,
            files,
            clashes: clashes + u8::from(quality == Quality::Clashes),
            is_broken: is_broken || quality == Quality::FailsCheck,
            hosts: 1 << host,
            was_checked: false,
        });
        self.commits.len() - 1
    }

    /// The commit with the tests put back as its parent has them.
    pub fn with_old_tests(&mut self, commit: CommitId) -> CommitId {
        let mut copy = Commit { was_checked: false, ..self.commits[commit].clone() };
        copy.is_broken |= self.change_of(commit).quality == Quality::WeakensTests;
        self.commits.push(copy);
        self.commits.len() - 1
    }

    /// Makes the commit's change on `base`. Fails with the file in which that conflicts.
    pub fn replay(
        &mut self,
        commit: CommitId,
        base: CommitId,
        host: HostIndex,
    ) -> Result<CommitId, &'static str> {
        let old_base = self.parent(commit);
        let version = |commit: CommitId, file: usize| self.commits[commit].files[file];
        match self.change_of(commit).file {
            _ if old_base == base => Ok(commit),
            Some(file) if version(old_base, file) != version(base, file) => Err(SHARED_FILES[file]),
            Some(_) | None => Ok(self.commit(self.commits[commit].change, base, host)),
        }
    }

    pub fn parent(&self, commit: CommitId) -> CommitId {
        self.commits[commit].parent.expect("the root is nobody's result")
    }

    pub fn change_of(&self, commit: CommitId) -> &Change {
        &self.changes[self.commits[commit].change]
    }

    pub fn change_mut(&mut self, commit: CommitId) -> &mut Change {
        &mut self.changes[self.commits[commit].change]
    }

    /// Newest first.
    pub fn history(&self, tip: CommitId) -> impl Iterator<Item = CommitId> {
        std::iter::successors(Some(tip), |it| self.commits[*it].parent)
    }

    pub fn contains(&self, tip: CommitId, commit: CommitId) -> bool {
        self.history(tip).find(|it| *it <= commit) == Some(commit)
    }

    /// The commit in `since..tip` that has this trailer.
    pub fn find(
        &self,
        trailer: (ItemIndex, u32),
        since: CommitId,
        tip: CommitId,
    ) -> Option<CommitId> {
        let found = self.history(tip).find(|it| self.change_of(*it).trailer == Some(trailer));
        found.filter(|it| !self.contains(since, *it))
    }

    /// Of whichever generation.
    pub fn has_item(&self, tip: CommitId, item: ItemIndex) -> bool {
        self.history(tip).any(|it| self.change_of(it).trailer.is_some_and(|it| it.0 == item))
    }

    pub fn has_landed(&self, item: ItemIndex) -> bool {
        self.has_item(self.target, item)
    }

    pub fn lacks(&self, host: HostIndex, commit: Option<&Oid>) -> bool {
        commit.is_some_and(|it| self.commits[id(it)].hosts & (1 << host) == 0)
    }

    /// Every host can fetch what a branch has had.
    pub fn share(&mut self, tip: CommitId) {
        let mut next = Some(tip);
        while let Some(commit) = next.filter(|it| self.commits[*it].hosts != ALL_HOSTS) {
            self.commits[commit].hosts = ALL_HOSTS;
            next = self.commits[commit].parent;
        }
    }

    pub fn saved(&self, commit: CommitId) -> Saved {
        Saved::new("refs/saved".into(), oid(commit), oid(self.parent(commit)))
    }
}

/// The number comes first, where an abbreviated id shows it.
pub fn oid(commit: CommitId) -> Oid {
    Oid::new(&format!("{commit:08}ffffffffffffffffffffffffffffffff"))
}

pub fn id(oid: &Oid) -> CommitId {
    oid.short().parse().unwrap()
}

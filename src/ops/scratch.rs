//! A temporary home and repository for the tests of this group.

use std::time::Duration;

use jiff::Timestamp;
use tenure_lease::{Change, Holder, Record, State, Store, Swap};

use super::BacklogRef;
use crate::base::home::Home;
use crate::git::repo::Repo;
use crate::git::{Author, Git};

pub struct Scratch {
    pub dir: tempfile::TempDir,
    pub home: Home,
    pub repo: Repo,
}

impl Scratch {
    /// With an open item in `todo.md` for each of the space-separated `ids`.
    pub fn new(ids: &str) -> Scratch {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().join("repo");
        std::fs::create_dir(&root).unwrap();
        let git = Author::fallback().applied_to(Git::at(&root));
        git.run(&["init", "-q", "-b", "main"]).unwrap();
        git.run(&["commit", "-q", "--no-gpg-sign", "--allow-empty", "-m", "Start"]).unwrap();
        let (home, repo) = (Home::at(dir.path().join("home")), Repo::find(Some(&root)).unwrap());
        let scratch = Scratch { dir, home, repo };
        let line = |id| format!("- [ ] {id}: Write about {id}\n");
        scratch.write("todo.md", &ids.split_whitespace().map(line).collect::<String>());
        scratch
    }

    pub fn write(&self, file: &str, text: &str) {
        std::fs::write(self.repo.root.join(file), text).unwrap();
    }

    pub fn backlog(&self) -> BacklogRef {
        BacklogRef::of(self.repo.clone())
    }

    pub fn park(&self, id: &str) {
        let store = Store::open(&self.repo.root, "local").unwrap();
        let swap = store.swap(Change::put(None, record(id, State::Parked)));
        assert!(matches!(swap, Ok(Swap::Won(_))));
    }
}

/// The lease of an item that has used two attempts.
pub fn record(id: &str, state: State) -> Record {
    let mut record = Record::new(id.parse().unwrap(), "default", Holder::Detached, Duration::ZERO);
    (record.state, record.attempts, record.renewed_at) = (state, 2, Timestamp::now());
    record
}

//! A scratch repository.

use std::path::PathBuf;
use std::process::{Command, Output};
use std::time::Duration;

use tenure_lease::{Change, Holder, ItemId, Record, Store, Swap, Version};

pub const HOUR: Duration = Duration::from_secs(3600);

pub struct Repo {
    _dir: tempfile::TempDir,
    pub path: PathBuf,
}

impl Repo {
    pub fn new() -> Repo {
        Repo::with(&[]).unwrap()
    }

    /// `None` if this git cannot make such a repository.
    fn with(options: &[&str]) -> Option<Repo> {
        let dir = tempfile::tempdir().unwrap();
        let repo = Repo { path: dir.path().canonicalize().unwrap(), _dir: dir };
        let made = repo.try_git(&[&["init", "-q", "-b", "main"], options].concat());
        made.status.success().then(|| {
            let tree = repo.git(&["mktree"]);
            let commit = repo.git(&["commit-tree", "-m", "First", &tree]);
            repo.git(&["update-ref", "refs/heads/main", &commit]);
            repo
        })
    }

    /// One of each layout. Reftable needs git 2.45.
    pub fn of_every_kind() -> Vec<Repo> {
        let mut repos =
            vec![Repo::new(), Repo::with(&["--bare", "--object-format=sha256"]).unwrap()];
        repos.extend(Repo::with(&["--ref-format=reftable"]));
        repos
    }

    /// A clone, and the bare repository that is its `origin`.
    pub fn with_origin(hash: &str) -> (Repo, Repo) {
        let format = format!("--object-format={hash}");
        let (clone, origin) =
            (Repo::with(&[&format]).unwrap(), Repo::with(&["--bare", &format]).unwrap());
        clone.git(&["remote", "add", "origin", origin.path.to_str().unwrap()]);
        clone.git(&["push", "-q", "--force", "origin", "main"]);
        (clone, origin)
    }

    pub fn store(&self) -> Store {
        Store::open(&self.path, "local").unwrap()
    }

    pub fn try_git(&self, args: &[&str]) -> Output {
        Command::new("git")
            .current_dir(&self.path)
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .args(["-c", "user.name=Test", "-c", "user.email=test@example.invalid"])
            .args(args)
            .output()
            .unwrap()
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        let output = self.try_git(args);
        assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    /// A new commit on top of `main`, which stays where it is.
    pub fn commit(&self, message: &str) -> String {
        self.git(&["commit-tree", "-p", "main", "-m", message, "main^{tree}"])
    }
}

pub fn id(text: &str) -> ItemId {
    text.parse().unwrap()
}

pub fn record(item: &str) -> Record {
    Record::new(id(item), "test", Holder::Detached, HOUR)
}

#[track_caller]
pub fn put(store: &Store, old: Option<&Version>, record: Record) -> Version {
    match store.swap(Change::put(old, record)).unwrap() {
        Swap::Won(Some(version)) => version,
        other => panic!("{other:?}"),
    }
}

//! A board for one repository: a file for each notice, under `tenure/queue/` in its git directory.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Board, Notice, name, name_of};
use crate::base::error::{Context, Result};
use crate::base::files;
use crate::domain::target::Target;
use crate::git::repo::Repo;

pub struct LocalBoard(PathBuf);

impl LocalBoard {
    pub fn open(repo: &Repo, target: &Target) -> Result<LocalBoard> {
        let dir = repo.git_dir.join("tenure/queue").join(name(&target.branch));
        fs::create_dir_all(&dir).cannot(format_args!("make {}", dir.display()))?;
        Ok(LocalBoard(dir))
    }

    fn file(&self, notice: &Notice) -> PathBuf {
        self.0.join(name_of(&notice.entry.item))
    }
}

fn read(file: &Path) -> Result<Option<Notice>> {
    let bytes = files::unless_missing(fs::read(file));
    let bytes = bytes.cannot(format_args!("read {}", file.display()))?;
    Ok(bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
}

impl Board for LocalBoard {
    fn read(&mut self) -> Result<Vec<Notice>> {
        let mut files = files::entries(&self.0)?;
        files.sort();
        files.iter().filter_map(|file| read(file).transpose()).collect()
    }

    fn post(&mut self, notice: &Notice) -> Result<()> {
        // The draft is outside the directory, so that writing it wakes nobody.
        let draft = self.0.with_extension(name_of(&notice.entry.item));
        let write = || {
            fs::create_dir_all(&self.0)?;
            fs::write(&draft, serde_json::to_vec(notice)?)?;
            fs::rename(&draft, self.file(notice))
        };
        write().cannot("write to the merge queue")
    }

    fn remove(&mut self, notice: &Notice) -> Result<()> {
        let file = self.file(notice);
        if read(&file)?.as_ref() == Some(notice) { files::remove(&file) } else { Ok(()) }
    }

    fn directory(&self) -> Option<&Path> {
        Some(&self.0)
    }
}

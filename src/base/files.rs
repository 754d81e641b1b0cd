//! Reading, copying and removing files and directories.

use std::fs;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::error::{Context, Error, Result};

/// Turns "not found" into `None`.
pub fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// A path, with the file that was there when it was opened. The file has to be kept open, or a new
/// one could get its inode.
#[derive(Debug, Clone)]
pub struct Opened {
    pub path: PathBuf,
    inode: (u64, u64),
}

impl Opened {
    pub fn at(path: PathBuf) -> Result<Opened> {
        let file = path.metadata().cannot(format_args!("look at {}", path.display()))?;
        Ok(Opened { path, inode: (file.dev(), file.ino()) })
    }

    /// Whether the file was removed, moved or replaced. `false` if that is not known.
    pub fn is_lost(&self) -> bool {
        unless_missing(self.path.metadata())
            .is_ok_and(|now| now.is_none_or(|file| (file.dev(), file.ino()) != self.inode))
    }

    pub fn check(&self) -> Result<()> {
        match self.is_lost() {
            true => Err(Error::failed(format!("{} was removed or moved", self.path.display()))),
            false => Ok(()),
        }
    }
}

/// For a file that another program wrote. Fails if it has more than `most` bytes.
pub fn read_at_most(path: &Path, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if fs::File::open(path)?.take(most + 1).read_to_end(&mut bytes)? as u64 > most {
        let message = format!("it is larger than {}", super::units::show_size(most));
        return Err(io::Error::new(ErrorKind::FileTooLarge, message));
    }
    Ok(bytes)
}

/// The paths in a directory. A missing one is empty, and one that cannot be read is an error.
pub fn entries(dir: &Path) -> Result<Vec<PathBuf>> {
    let list = || {
        let entries = unless_missing(dir.read_dir())?.into_iter().flatten();
        entries.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()
    };
    list().cannot(format_args!("list {}", dir.display()))
}

/// For git's index. Git compares its time with those of the files, to know which it has to read again.
pub fn copy_with_time(from: &Path, to: &Path) -> io::Result<()> {
    let modified = from.metadata()?.modified()?;
    fs::copy(from, to)?;
    fs::File::open(to)?.set_modified(modified)
}

/// Copies a file, or a directory with all in it. What exists at the destination is not replaced.
/// Links inside a directory are copied as links.
pub fn copy_missing(from: &Path, to: &Path) -> io::Result<()> {
    let make_parent = |path: &Path| fs::create_dir_all(path.parent().unwrap_or(path));
    if from.metadata()?.is_dir() {
        return from.read_dir()?.try_for_each(|entry| {
            let entry = entry?;
            let to = to.join(entry.file_name());
            match fs::read_link(entry.path()) {
                Ok(link) if to.symlink_metadata().is_err() => {
                    make_parent(&to).and_then(|()| std::os::unix::fs::symlink(link, to))
                }
                Ok(_) => Ok(()),
                Err(_) => copy_missing(&entry.path(), &to),
            }
        });
    }
    if to.symlink_metadata().is_err() {
        make_parent(to)?;
        fs::copy(from, to)?;
    }
    Ok(())
}

/// Removes a file, a link, or a directory with all in it, if it exists.
pub fn remove(path: &Path) -> Result<()> {
    let remove = || match path.symlink_metadata()?.is_dir() {
        true => fs::remove_dir_all(path),
        false => fs::remove_file(path),
    };
    // Some tools, such as Go's module cache, make directories read-only.
    let forced = |_| {
        make_writable(path);
        unless_missing(remove())
    };
    unless_missing(remove())
        .or_else(forced)
        .map(drop)
        .cannot(format_args!("remove {}", path.display()))
}

fn make_writable(path: &Path) {
    if path.symlink_metadata().is_ok_and(|file| file.is_dir()) {
        // If this fails, so does the removal, and that is reported.
        let _ = fs::set_permissions(path, fs::Permissions::from_mode(0o700));
        path.read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .for_each(|entry| make_writable(&entry.path()));
    }
}

/// Whether the disk that holds `path` has too little room for git or SQLite to work.
pub fn is_full(path: &Path) -> bool {
    super::sys::free_disk(path).is_ok_and(|free| free < 2_000_000)
}

//! Reading, copying and removing files and directories.

use std::fs;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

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
    read_limited(fs::File::open(path)?, most)
}

fn read_limited(file: fs::File, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if file.take(most + 1).read_to_end(&mut bytes)? as u64 > most {
        let message = format!("it is larger than {}", super::units::show_size(most));
        return Err(io::Error::new(ErrorKind::FileTooLarge, message));
    }
    Ok(bytes)
}

/// Like [`read_at_most`], for a file that a step may have replaced by a link or a FIFO.
pub fn read_plain(path: &Path, most: u64) -> io::Result<Vec<u8>> {
    read_limited(open_plain(path, fs::File::options().read(true))?, most)
}

/// Follows no link at the last name, does not wait for a FIFO, and fails unless it is a file.
pub fn open_plain(path: &Path, options: &mut fs::OpenOptions) -> io::Result<fs::File> {
    let file = options.custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
    match file.metadata()?.is_file() {
        true => Ok(file),
        false => Err(io::Error::other("it is not an ordinary file")),
    }
}

/// Joins the paths, and fails if a link or a `..` leads out of `root`. The result need not exist. It
/// holds only while no step runs in `root`.
pub fn within(root: &Path, relative: impl AsRef<Path>) -> io::Result<PathBuf> {
    let path = root.join(&relative);
    let goes_up = relative.as_ref().components().any(|part| part == Component::ParentDir);
    let mut existing = path.ancestors().filter(|it| it.symlink_metadata().is_ok());
    let stays = match (existing.next(), unless_missing(root.canonicalize())?) {
        (Some(deepest), Some(root)) => deepest.canonicalize().is_ok_and(|it| it.starts_with(root)),
        _ => path.starts_with(root),
    };
    match stays && !goes_up {
        true => Ok(path),
        false => Err(io::Error::other(format!("{} leads out of its tree", path.display()))),
    }
}

/// Like [`within`], but the last name may be any link. It is for what does not follow that link.
pub fn entry_within(root: &Path, relative: impl AsRef<Path>) -> io::Result<PathBuf> {
    let relative = relative.as_ref();
    let name = relative.file_name().ok_or(ErrorKind::InvalidFilename)?;
    Ok(within(root, relative.parent().unwrap_or(relative))?.join(name))
}

/// Does nothing if the path leads out of `root`.
pub fn remove_within(root: &Path, relative: impl AsRef<Path>) -> Result<()> {
    entry_within(root, relative).map_or(Ok(()), |path| remove(&path))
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
    let mut source = open_plain(from, fs::File::options().read(true))?;
    let (metadata, mut copy) = (source.metadata()?, fs::File::create(to)?);
    io::copy(&mut source, &mut copy)?;
    copy.set_permissions(metadata.permissions())?;
    copy.set_modified(metadata.modified()?)
}

/// Copies a file, or a directory with all in it. What exists at the destination is not replaced.
/// Links inside a directory are copied as links.
pub fn copy_missing(from: &Path, to: &Path) -> io::Result<()> {
    let make_parent = |path: &Path| fs::create_dir_all(path.parent().unwrap_or(path));
    if from.metadata()?.is_dir() && !to.is_symlink() {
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

//! Whether a history has the changes that an item made to its files.

use crate::base::error::{Context, Result};
use crate::domain::lifecycle::ChangedFile;
use crate::domain::presence::{self, Trace};
use crate::git::{Difference, Entry, Git, Oid};

pub const MOST_COMPARED: usize = 20;
/// How many of a file's versions are searched for the changed lines, beside the newest.
const VERSIONS_TRIED: usize = 10;
const LARGEST_MERGED: u64 = 4_000_000;
/// Two files that are smaller than this may be equal by chance.
const SMALLEST_DISTINCT: u64 = 100;

/// `None` if only the mode changed, or the path is not UTF-8.
pub fn changed_file(Difference { path, old, new }: Difference) -> Option<ChangedFile> {
    let content = |(_, id): Entry| id.contains(|digit| digit != '0').then(|| Oid::new(&id));
    let file = ChangedFile { path: path.to_str()?.into(), old: content(old), new: content(new) };
    (file.old != file.new).then_some(file)
}

/// Searches the history of `tip`, back to the work's `base` if this repository has that.
pub fn trace(git: &Git, files: &[ChangedFile], base: Option<&Oid>, tip: &Oid) -> Result<Trace> {
    if files.is_empty() {
        return Ok(Trace::Unclear);
    }
    let range = base.map_or(tip.to_string(), |base| format!("{base}..{tip}"));
    let paths = Vec::from_iter(files.iter().map(|file| file.path.as_str()));
    let changes = git.changes_to(&[&range], &paths)?.into_iter().filter_map(changed_file);
    let (changes, at_tip) = (Vec::from_iter(changes), git.objects_at(tip, &paths)?);
    let trace = |file: &ChangedFile| {
        let changes = Vec::from_iter(changes.iter().filter(|change| change.path == file.path));
        let now = at_tip.get(&file.path);
        match presence::trace(file, now, &changes, base.is_some()) {
            Trace::Unclear => by_lines(git, file, &changes, now),
            Trace::Absent if was_moved(git, file, &range)? => Ok(Trace::Present),
            trace @ (Trace::Present | Trace::Absent) => Ok(trace),
        }
    };
    Ok(presence::overall(&files.iter().map(trace).collect::<Result<Vec<_>>>()?))
}

/// Whether the file's new content is in the history under another name.
fn was_moved(git: &Git, file: &ChangedFile, range: &str) -> Result<bool> {
    let Some(new) = &file.new else { return Ok(false) };
    if git.sizes([new])?.get(new).is_none_or(|size| *size < SMALLEST_DISTINCT) {
        return Ok(false);
    }
    let find = format!("--find-object={new}");
    Ok(!git.run(&["log", "-1", "--no-patch", "--format=%H", &find, range, "--"])?.is_empty())
}

/// For a file that others changed too. A version has the change if making it again adds nothing,
/// and lacks it if the change still applies. A conflict could mean either.
fn by_lines(
    git: &Git,
    file: &ChangedFile,
    changes: &[&ChangedFile],
    now: Option<&Oid>,
) -> Result<Trace> {
    let (Some(old), Some(new), Some(now)) = (&file.old, &file.new, now) else {
        return Ok(Trace::Unclear);
    };
    let earlier = changes.iter().filter_map(|change| change.new.as_ref()).filter(|it| *it != now);
    let earlier = Vec::from_iter(earlier);
    let versions = Vec::from_iter(earlier.iter().copied().take(VERSIONS_TRIED).chain([now]));
    let sizes = git.sizes(versions.iter().copied().chain([old, new]))?;
    let is_usable = |blob: &Oid| sizes.get(blob).is_some_and(|size| *size <= LARGEST_MERGED);
    if !versions.iter().copied().chain([old, new]).all(is_usable) {
        return Ok(Trace::Unclear);
    }
    let scratch = tempfile::tempdir().cannot("make a scratch directory")?;
    let extract = |name: &str, blob: &Oid| -> Result<(String, Vec<u8>)> {
        let (path, content) =
            (scratch.path().join(name), git.call(&["cat-file", "-p", blob.as_str()]).bytes()?);
        std::fs::write(&path, &content).cannot(format_args!("write {}", path.display()))?;
        Ok((path.to_string_lossy().into_owned(), content))
    };
    let (old, new) = (extract("old", old)?.0, extract("new", new)?.0);
    let mut trace = if earlier.len() > VERSIONS_TRIED { Trace::Unclear } else { Trace::Absent };
    for version in versions {
        let (path, content) = extract("version", version)?;
        let merged = git.call(&["merge-file", "-p", "-q", &path, &old, &new]).output()?;
        match merged.status.success() {
            true if merged.stdout == content => return Ok(Trace::Present),
            true => {}
            false => trace = Trace::Unclear,
        }
    }
    Ok(trace)
}

//! A diff as files and numbered lines, for showing it piece by piece.

use serde::Serialize;

use super::{Git, Oid};
use crate::base::error::Result;

/// Of one file's patch.
const LARGEST_PATCH: usize = 64_000_000;

#[derive(Debug, Clone, Default, Serialize)]
pub struct ChangedFile {
    pub path: String,
    pub renamed_from: Option<String>,
    /// Lines added and removed. Unset for a binary file.
    pub counts: Option<(usize, usize)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LineKind {
    /// Such as "new file mode 100755", or the start of a hunk.
    Note,
    Same,
    Added,
    Removed,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Line<'a> {
    pub kind: LineKind,
    pub old: Option<u32>,
    pub new: Option<u32>,
    pub text: &'a str,
}

impl Git {
    pub fn changed_files(&self, from: &Oid, to: &Oid) -> Result<Vec<ChangedFile>> {
        let listing =
            self.run(&["diff-tree", "-r", "-M", "--numstat", "-z", from.as_str(), to.as_str()])?;
        let (mut fields, mut files) = (listing.split('\0'), Vec::new());
        while let Some(mut parts) = fields.next().map(|field| field.splitn(3, '\t')) {
            let (Some(added), Some(removed), Some(path)) =
                (parts.next(), parts.next(), parts.next())
            else {
                break;
            };
            // A rename has no path here, and its two paths follow.
            let renamed_from = path.is_empty().then(|| fields.next()).flatten().map(String::from);
            let path =
                if path.is_empty() { fields.next().unwrap_or_default() } else { path }.into();
            files.push(ChangedFile {
                path,
                renamed_from,
                counts: added.parse().ok().zip(removed.parse().ok()),
            });
        }
        Ok(files)
    }

    pub fn patch_of(&self, from: &Oid, to: &Oid, file: &ChangedFile) -> Result<String> {
        let mut args = vec!["diff-tree", "-p", "-M", from.as_str(), to.as_str(), "--", &file.path];
        args.extend(file.renamed_from.as_deref());
        let (bytes, _) =
            self.clone().with("GIT_LITERAL_PATHSPECS", "1").call(&args).head(LARGEST_PATCH)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

/// The counts in a hunk's heading tell its lines from the headers of the next file.
pub fn lines(patch: &str) -> impl Iterator<Item = Line<'_>> {
    let (mut old, mut new) = (0..0, 0..0);
    patch.lines().map(move |text| {
        let in_hunk = !old.is_empty() || !new.is_empty();
        let (kind, old, new) = match text.as_bytes().first().filter(|_| in_hunk) {
            Some(b'+') => (LineKind::Added, None, new.next()),
            Some(b'-') => (LineKind::Removed, old.next(), None),
            Some(b' ') => (LineKind::Same, old.next(), new.next()),
            _ => {
                if let Some(ranges) = hunk(text) {
                    [old, new] = ranges;
                }
                return Line { kind: LineKind::Note, old: None, new: None, text };
            }
        };
        Line { kind, old, new, text: &text[1..] }
    })
}

fn hunk(heading: &str) -> Option<[std::ops::Range<u32>; 2]> {
    let range = |text: &str| {
        let (start, length) = text.split_once(',').unwrap_or((text, "1"));
        let start: u32 = start.parse().ok()?;
        Some(start..start.checked_add(length.parse().ok()?)?)
    };
    let (old, rest) = heading.strip_prefix("@@ -")?.split_once(" +")?;
    Some([range(old)?, range(rest.split_once(" @@")?.0)?])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_looks_like_a_header_keeps_its_number() {
        let patch = "--- a/x\n+++ b/x\n@@ -3,2 +3,2 @@ fn\n same\n--- gone\n+++ new\n\\ No newline\n--- a/y\n";
        let read = Vec::from_iter(lines(patch).map(|it| (it.kind, it.old, it.new)).skip(3));
        let note = (LineKind::Note, None, None);
        let changed = [(LineKind::Removed, Some(4), None), (LineKind::Added, None, Some(4))];
        assert_eq!(read, [(LineKind::Same, Some(3), Some(3)), changed[0], changed[1], note, note]);
    }
}

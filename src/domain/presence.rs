//! Decides whether a rewritten target still has an item's work, from what became of its files.

use crate::domain::lifecycle::ChangedFile;
use crate::domain::outcome::Saved;
use crate::domain::target::Target;
use crate::git::Oid;

/// What became of an item whose landed commit is no longer in its target's history.
#[derive(Debug, Clone, PartialEq)]
pub enum Presence {
    /// The target has the work as of this commit.
    Found(Target, Oid),
    /// No commit of the target has the work. Holds a copy of it, if this repository has one.
    Dropped(Target, Option<Saved>),
    /// Neither can be shown at this tip, although this repository has all the evidence there is.
    Undecided(Target, Oid),
    /// This clone lacks the commits that would tell.
    Unknown,
}

/// Whether a history has a change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trace {
    /// One of its commits has it. A later one may have edited or reverted it.
    Present,
    Absent,
    Unclear,
}

/// Judges by the ids of a file's contents alone. `now` is its content at the tip, and `changes` are
/// those that the history made to it. With `since_base`, they are only those after the work's base.
pub fn trace(
    file: &ChangedFile,
    now: Option<&Oid>,
    changes: &[&ChangedFile],
    since_base: bool,
) -> Trace {
    let was_replaced = changes.iter().any(|change| change.old == file.old);
    if now == file.new.as_ref() || changes.iter().any(|change| change.new == file.new) {
        Trace::Present
    } else if (since_base && changes.is_empty()) || (now == file.old.as_ref() && !was_replaced) {
        Trace::Absent
    } else {
        Trace::Unclear
    }
}

/// The files vote: another item may have made the same change to one of them, and a squash may
/// have taken in a later commit that removed one.
pub fn overall(files: &[Trace]) -> Trace {
    let count = |trace| files.iter().filter(|it| **it == trace).count();
    match (count(Trace::Present), count(Trace::Absent)) {
        (0, 0) => Trace::Unclear,
        (present, absent) if absent > present => Trace::Absent,
        _ => Trace::Present,
    }
}

#[cfg(test)]
mod tests {
    use super::Trace::*;
    use super::*;

    /// Each digit stands for a content, and 0 for no file.
    fn content(digit: char) -> Option<Oid> {
        (digit != '0').then(|| Oid::new(&digit.to_string().repeat(40)))
    }

    fn change(digits: &str) -> ChangedFile {
        let [old, new] = [0, 1].map(|at| content(digits.chars().nth(at).unwrap()));
        ChangedFile { path: "f".into(), old, new }
    }

    #[test]
    fn a_file_is_absent_only_if_no_commit_can_have_had_the_change() {
        for (work, now, history, since_base, expected) in [
            ("12", '2', "12", true, Present),
            ("12", '1', "12 21", true, Present),
            ("10", '0', "", true, Present),
            ("12", '1', "", true, Absent),
            ("01", '0', "", false, Absent),
            ("12", '1', "01", false, Absent),
            // The item before it was dropped too.
            ("23", '1', "", true, Absent),
            ("23", '1', "01", false, Unclear),
            // It may have been squashed with a later edit, and both reverted.
            ("12", '3', "13", true, Unclear),
            ("12", '1', "13 31", true, Unclear),
        ] {
            let changes = Vec::from_iter(history.split_whitespace().map(change));
            let changes = Vec::from_iter(&changes);
            let found = trace(&change(work), content(now).as_ref(), &changes, since_base);
            assert_eq!(found, expected, "{work} in {history}");
        }
    }

    #[test]
    fn work_is_absent_only_if_more_files_lack_it_than_have_it() {
        assert_eq!(overall(&[]), Unclear);
        assert_eq!(overall(&[Unclear, Absent]), Absent);
        assert_eq!(overall(&[Present, Absent]), Present);
        assert_eq!(overall(&[Present, Absent, Absent]), Absent);
    }
}

//! Finds in a result's files what no check shows: lost tests, secrets, bulk and conflict markers.

use std::collections::{BTreeSet, HashSet};

use super::files::{Changes, File, LARGEST_READ};
use super::listed;
use crate::base::error::Result;
use crate::base::secrets;
use crate::base::text::count;
use crate::base::units::show_size;
use crate::domain::flag::{Flag, FlagKind};
use crate::domain::standard::{InlineTests, PLACES};

/// How much a result may add to one file, and how many files it may add.
const MOST_BYTES: u64 = 1_000_000;
const MOST_FILES: usize = 500;

#[derive(Default)]
pub struct Inspection {
    /// Before and after.
    tests: [InlineTests; 2],
    /// Those that the changed files had already, so that moving one is no news.
    old_secrets: HashSet<String>,
    /// Each with its description.
    new_secrets: Vec<(String, String)>,
    marked: Vec<String>,
}

impl Inspection {
    pub fn add(&mut self, File { change, old, new, .. }: &File<'_>) {
        let path = &change.path;
        self.tests[0].add(path, old);
        self.tests[1].add(path, new);
        self.old_secrets
            .extend(secrets::find(old).into_iter().map(|(_, range)| old[range].to_owned()));
        self.add_secrets(&path.to_string_lossy(), new);
        if conflicts_in(new) > conflicts_in(old) {
            self.marked.push(path.display().to_string());
        }
    }

    fn add_secrets(&mut self, place: &str, text: &str) {
        for (kind, range) in secrets::find(text) {
            let line = text[..range.start].matches('\n').count() + 1;
            self.new_secrets.push((text[range].to_owned(), format!("{kind} in {place}:{line}")));
        }
    }

    pub fn flags(mut self, changes: &Changes<'_>) -> Result<Vec<Flag>> {
        self.add_secrets("the commit's message", &changes.message);
        let secrets =
            self.new_secrets.into_iter().filter(|(secret, _)| !self.old_secrets.contains(secret));
        let is_there = |file: &str| {
            !changes.all.iter().any(|it| it.is_removal() && it.path.as_os_str() == file)
        };
        let found = [
            (FlagKind::Secret, "it has", secrets.map(|(_, description)| description).collect()),
            (
                FlagKind::TestsChanged,
                "it removes or switches off",
                self.tests[0].lost_in(&self.tests[1], is_there),
            ),
            (FlagKind::Bulk, "it adds", bulk(changes)?),
            (FlagKind::ConflictMarkers, "it has conflict markers in", self.marked),
        ];
        let found = found.into_iter().filter(|(.., names)| !names.is_empty());
        Ok(found
            .map(|(kind, lead, names)| kind.because(format!("{lead} {}", listed(&names))))
            .collect())
    }
}

/// A line of `=` alone also underlines a heading, so only the outer markers count.
fn conflicts_in(text: &str) -> usize {
    let marks = |mark: &str| {
        let rests = text.lines().filter_map(|line| line.strip_prefix(mark));
        rests.filter(|rest| rest.is_empty() || rest.starts_with(' ')).count()
    };
    marks("<<<<<<<") + marks(">>>>>>>")
}

fn bulk(changes: &Changes<'_>) -> Result<Vec<String>> {
    let removed: HashSet<&String> =
        changes.all.iter().filter(|it| it.is_removal()).map(|it| &it.old.1).collect();
    let own = Vec::from_iter(
        changes.all.iter().filter(|it| !it.is_removal() && !removed.contains(&it.new.1)),
    );
    let dirs = own.iter().filter_map(|it| PLACES.vendored_in(&it.path)?.to_str());
    let mut found = Vec::new();
    // A project that vendors already may go on doing so.
    for dir in BTreeSet::from_iter(dirs).into_iter().take(20) {
        let before = changes.git.ask(&[
            "rev-parse",
            "-q",
            "--verify",
            &format!("{}:{dir}", changes.result.base),
        ])?;
        found.extend(before.is_none().then(|| format!("{dir}/")));
    }
    for change in &own {
        let (old, new) = (changes.size(&change.old), changes.size(&change.new));
        // What is too large to read has not been searched for secrets.
        if new > LARGEST_READ
            || (new.saturating_sub(old) > MOST_BYTES && !PLACES.is_lock_file(&change.path))
        {
            found.push(format!("{} ({})", change.path.display(), show_size(new)));
        }
    }
    let added = own.iter().filter(|it| it.is_addition()).count();
    found.extend((added > MOST_FILES).then(|| count(added, "file")));
    Ok(found)
}

//! One entry with all that a person reads before deciding, and a bounded part of its diff.

use serde::Serialize;

use super::waiting::Waiting;
use super::{Entry, EntryKind};
use crate::base::error::Result;
use crate::base::home::Home;
use crate::base::secrets;
use crate::domain::feedback::Message;
use crate::domain::finding::Opinion;
use crate::domain::lifecycle::History;
use crate::fleet::project::SurveyMode;
use crate::git::patch::{self, ChangedFile, LineKind};
use crate::git::{Git, Oid};
use crate::ops::{BacklogRef, packs};
use crate::work::land;

/// How much one call returns. A person asks for the rest.
const FILES_LISTED: usize = 300;
const FILES_OPENED: usize = 60;
const LINES_IN_ALL: usize = 2000;
const LINES_OF_A_FILE: usize = 600;
const LONGEST_LINE: usize = 2000;
const LOCK_FILES: [&str; 7] =
    [".lock", ".lockb", "-lock.json", "-lock.yaml", "go.sum", "npm-shrinkwrap.json", ".lockfile"];

#[derive(Debug, Clone, Copy, Default)]
pub struct Part {
    /// Show all of the change, also after a revision.
    pub whole: bool,
    /// Only the file with this number.
    pub file: Option<usize>,
    /// How many lines of that file, or else how many files, to pass over.
    pub skip: usize,
}

#[derive(Debug, Serialize)]
pub struct Reading {
    pub entry: Entry,
    /// The item's own text.
    pub body: String,
    pub check: Option<String>,
    pub reviewer_said: Option<String>,
    /// What people told its agents, oldest first.
    pub told: Vec<Message>,
    /// The results that it stands on or that stand on it, in the order in which they land.
    pub stack: Vec<Entry>,
    /// A person has sent back an earlier version, which this repository still has.
    pub was_revised: bool,
    pub files: Vec<FileDiff>,
    /// The `skip` that shows the files after these.
    pub more_files: Option<usize>,
}

#[derive(Debug, Default, Serialize)]
pub struct FileDiff {
    pub number: usize,
    #[serde(flatten)]
    pub file: ChangedFile,
    pub is_lock_file: bool,
    pub lines: Vec<DiffLine>,
    /// The `skip` that shows the lines after these.
    pub more: Option<usize>,
}

#[derive(Debug, Serialize)]
pub struct DiffLine {
    pub kind: LineKind,
    pub old: Option<u32>,
    pub new: Option<u32>,
    pub text: String,
}

/// Unlike `show`, this does not note what was shown. The caller passes that with its decision.
pub fn read(home: &Home, backlog: &BacklogRef, id: &str, part: Part) -> Result<Reading> {
    let mut waiting = Waiting::read(home, backlog, SurveyMode::View)?;
    let all = waiting.entries()?;
    let entry = match all.iter().find(|entry| entry.id == id) {
        Some(entry) => entry.clone(),
        None => waiting.finished(id)?.ok_or_else(|| waiting.not_waiting(id))?,
    };
    let record = id.parse().ok().and_then(|id| waiting.survey.record(&id));
    let History { feedback, opinion, .. } = record.map(History::of).unwrap_or_default();
    let told = feedback
        .into_iter()
        .filter(|it| matches!(it.message, Message::Comment { .. } | Message::Answer { .. }));
    let told = Vec::from_iter(told);
    let sent_back = told.iter().rfind(|it| matches!(it.message, Message::Comment { .. }));
    let git = backlog.repo.git();
    // The earlier work is put on today's base, so that what landed meanwhile does not show.
    let earlier = sent_back.and_then(|it| it.work.as_ref()).zip(entry.change.as_ref());
    let earlier = earlier.filter(|(work, now)| work.commit != now.commit);
    let earlier =
        earlier.and_then(|(work, now)| Some(land::replay(&git, work, &now.base).ok()?.tree));
    let (files, more_files) = match (entry.kind, &entry.change) {
        (EntryKind::Pack, _) => {
            let pack = packs::show(&backlog.repo, &entry.pack_id()?)?;
            let file = ChangedFile {
                path: pack.paths.join(", "),
                renamed_from: None,
                counts: Some((0, 0)),
            };
            let (lines, more) = window(patch::lines(&pack.patch), part.skip, LINES_IN_ALL);
            (vec![FileDiff { file, lines, more, ..FileDiff::default() }], None)
        }
        (_, Some(now)) => {
            let from = earlier.as_ref().filter(|_| !part.whole).unwrap_or(&now.base);
            files(&git, from, &now.commit, part)?
        }
        (_, None) => (Vec::new(), None),
    };
    let item = waiting.survey.backlog.items.iter().find(|item| item.id.as_str() == id);
    Ok(Reading {
        body: item.map(|item| item.text()).unwrap_or_default(),
        check: waiting.survey.config.work.check.clone(),
        reviewer_said: opinion.and_then(|opinion| match opinion {
            Opinion::Given(verdict) => Some(verdict.summary).filter(|it| !it.is_empty()),
            Opinion::Missing(_) | Opinion::Unfixed(_) => None,
        }),
        told: told.into_iter().map(|it| it.message).collect(),
        stack: stack(&entry, &all),
        was_revised: earlier.is_some(),
        entry,
        files,
        more_files,
    })
}

/// Empty if it stands alone.
fn stack(entry: &Entry, all: &[Entry]) -> Vec<Entry> {
    let mut order = Vec::new();
    for other in all.iter().filter(|it| it.kind == EntryKind::Result) {
        if other.with_parents(all).iter().any(|it| it.id == entry.id) {
            other.add_with_parents(all, &mut order);
        }
    }
    if order.len() > 1 { order.into_iter().cloned().collect() } else { Vec::new() }
}

fn files(git: &Git, from: &Oid, to: &Oid, part: Part) -> Result<(Vec<FileDiff>, Option<usize>)> {
    let all = git.changed_files(from, to)?;
    let (first, listed) = part.file.map_or((part.skip, FILES_LISTED), |number| (number, 1));
    let more_files =
        Some(first.saturating_add(listed)).filter(|end| part.file.is_none() && *end < all.len());
    let (mut files, mut lines_left) = (Vec::new(), LINES_IN_ALL);
    for (number, file) in all.into_iter().enumerate().skip(first).take(listed) {
        let is_lock_file = LOCK_FILES.iter().any(|end| file.path.ends_with(end));
        let (skip, most) = match part.file {
            Some(_) => (part.skip, LINES_IN_ALL),
            None if is_lock_file || files.len() >= FILES_OPENED => (0, 0),
            None => (0, lines_left.min(LINES_OF_A_FILE)),
        };
        let (lines, more) = match (file.counts, most) {
            (None, _) => (Vec::new(), None),
            (_, 0) => (Vec::new(), Some(0)),
            _ => window(
                patch::lines(&git.patch_of(from, to, &file)?).filter(says_something),
                skip,
                most,
            ),
        };
        lines_left -= lines.len().min(lines_left);
        files.push(FileDiff { number, file, is_lock_file, lines, more });
    }
    Ok((files, more_files))
}

/// `false` for the headers that only repeat the file's name.
fn says_something(line: &patch::Line<'_>) -> bool {
    let repeats =
        ["diff --git ", "index ", "--- ", "+++ ", "similarity ", "rename ", "new file mode 100644"];
    line.kind != LineKind::Note || !repeats.iter().any(|start| line.text.starts_with(start))
}

fn window<'a>(
    lines: impl Iterator<Item = patch::Line<'a>>,
    skip: usize,
    most: usize,
) -> (Vec<DiffLine>, Option<usize>) {
    let mut rest = lines.skip(skip);
    let shown =
        Vec::from_iter(rest.by_ref().take(most).map(|patch::Line { kind, old, new, text }| {
            let start = &text[..text.floor_char_boundary(LONGEST_LINE)];
            let cut = if start.len() < text.len() { " [the rest of the line is cut]" } else { "" };
            DiffLine { kind, old, new, text: secrets::hide(start).into_owned() + cut }
        }));
    (shown, rest.next().map(|_| skip + most))
}

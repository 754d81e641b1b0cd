//! One entry, with its diff.

use minijinja::{Value, context};

use super::app::App;
use super::colour::Colourer;
use super::pages::{row, seen};
use super::params::{Params, entry_address, log_address};
use super::render::{Screen, data, markup};
use crate::base::error::Result;
use crate::base::home::stable_hash;
use crate::base::quote::typed;
use crate::domain::finding::Finding;
use crate::git::patch::LineKind;
use crate::ops::logs;
use crate::ops::review::reading::{self, DiffLine, FileDiff, Part};
use crate::ui::console::markup::escape;

/// With `since`, the page only says whether the entry is still the one that the browser shows. The diff
/// is never replaced under its reader, so a decision is about what was read.
pub fn entry(app: &App, query: &Params) -> Result<Screen> {
    let (backlog, id) = (app.project(query.text("repo"))?, query.text("id"));
    let since: Option<u64> = query.parsed("since");
    let part = Part {
        whole: !query.text("whole").is_empty(),
        file: since.map(|_| usize::MAX).or(query.parsed("file")),
        skip: query.parsed("skip").unwrap_or(0),
    };
    let reading = reading::read(&app.home, &backlog, id, part);
    let address = entry_address(&backlog.repo.project_dir(), id);
    let mut reading = match reading {
        Err(error) if since.is_some() => {
            let values = context! { address, moved_on => error.message };
            return Ok(Screen { template: "entry", title: id.into(), values });
        }
        reading => reading?,
    };
    let entry = &reading.entry;
    let shown = seen(entry, &reading.stack);
    let state = stable_hash(format!("{} {} {shown}", entry.kind, entry.is_decided).as_bytes());
    let beneath = entry.with_parents(&reading.stack).into_iter().filter(|it| it.id != entry.id);
    let diffs = std::mem::take(&mut reading.files);
    let is_in_diff = |it: &&Finding| {
        diffs.iter().any(|diff| diff.lines.iter().any(|line| concerns(it, diff, line)))
    };
    let apart = entry.findings.iter().filter(|it| !is_in_diff(it));
    let log = id.parse().ok().map(|item| logs::tail_of_item(&app.home, Some(&backlog.repo), &item));
    let values = context! {
        address,
        shown,
        beneath => Value::from_iter(beneath.map(|it| it.id.clone())),
        state => state.to_string(),
        moved_on => since.filter(|since| *since != state).map(|_| format!("{id} has changed since you opened it")),
        entry => row(&backlog.repo, entry),
        stack => Value::from_iter(reading.stack.iter().map(|it| row(&backlog.repo, it))),
        findings => Value::from_iter(apart.map(finding)),
        files => Value::from_iter(diffs.iter().map(|diff| file(diff, &entry.findings))),
        log => log.transpose()?.flatten().map(|tail| log_address(tail.worker.id)),
        whole => part.whole,
        is_part => part.file.is_some() || part.skip > 0,
        ..data(&reading)
    };
    Ok(Screen { template: "entry", title: format!("{id} {}", entry.title), values })
}

fn concerns(finding: &Finding, diff: &FileDiff, line: &DiffLine) -> bool {
    let path = finding.file.as_deref().map(|path| path.trim_start_matches("./"));
    path == Some(&diff.file.path) && line.new.is_some() && finding.line == line.new
}

fn finding(it: &Finding) -> Value {
    context! { headline => it.headline(), ..data(it) }
}

fn file(diff: &FileDiff, findings: &[Finding]) -> Value {
    let start = || [(); 2].map(|()| Colourer::for_file(&diff.file.path));
    let [mut old, mut new] = start();
    let lines = diff.lines.iter().map(|line| {
        let html = match line.kind {
            LineKind::Note => {
                [old, new] = start();
                escape(&line.text)
            }
            LineKind::Removed => old.html(&line.text),
            LineKind::Added => new.html(&line.text),
            LineKind::Same => {
                old.html(&line.text);
                new.html(&line.text)
            }
        };
        let findings = findings.iter().filter(|it| concerns(it, diff, line)).map(finding);
        context! { kind => data(line.kind), old => line.old, new => line.new, html => markup(html), findings => Value::from_iter(findings) }
    });
    let FileDiff { number, file, is_lock_file, more, .. } = diff;
    context! { number => *number, is_lock_file => *is_lock_file, more => *more, lines => Value::from_iter(lines), word => typed(&file.path).to_string(), ..data(file) }
}

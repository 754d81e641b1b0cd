//! `tenure review` and `tenure show` as pages.

pub mod keys;
pub mod screen;

use indexmap::IndexSet;

use super::page::{Page, Span, Tone, cut, faint, plain};
use crate::base::quote::typed;
use crate::base::text::count;
use crate::base::units::show_usage;
use crate::domain::flag;
use crate::git::ChangeSize;
use crate::ops::review::{Decided, Detail, Entry, EntryKind};

pub fn list(entries: &[Entry]) -> Page {
    let mut page = Page::default();
    for entry in entries {
        page.gap();
        page.line(heading(entry));
        let lines = entry.summary.lines().filter(|line| !line.trim().is_empty());
        lines.take(3).for_each(|line| page.quote(&cut(line, 200)));
        let facts = facts(entry);
        if !facts.is_empty() {
            page.line([plain("  ")].into_iter().chain(facts));
        }
    }
    page.gap();
    match entries {
        [] => page.line([plain("Nothing waits for you.")]),
        [first, ..] => {
            page.hint(format_args!("`tenure show {}` prints it in full", typed(&first.id)))
        }
    }
    page
}

/// With `hints`, it ends with the commands to type next.
pub fn detail(Detail { entry, diff }: &Detail, hints: bool) -> Page {
    let mut page = Page::default();
    page.line(heading(entry));
    page.line(facts(entry));
    entry.conflicts.iter().for_each(|it| page.line([Tone::Warn.on(it)]));
    page.gap();
    page.quote(&entry.summary);
    for flag in &entry.flags {
        let (first, output) = flag.detail.split_once('\n').unwrap_or((&flag.detail, ""));
        page.gap();
        page.line([Tone::Warn.on(flag.kind), plain(format_args!(": {first}"))]);
        page.quote(output);
    }
    for finding in &entry.findings {
        page.gap();
        page.line(
            [(if finding.refuted { Tone::Faint } else { Tone::Warn }).on(finding.headline())],
        );
        finding.detail.iter().for_each(|detail| page.quote(detail));
        finding.probe.iter().for_each(|probe| page.quote(&format!("probe: {probe}")));
    }
    page.gap();
    diff.lines().for_each(|line| page.line([diff_tone(line).on(line)]));
    if hints && !entry.is_decided {
        let id = typed(&entry.id);
        page.gap();
        page.hint(match entry.kind {
            EntryKind::Question => format!("tenure answer {id} TEXT"),
            EntryKind::Result => {
                format!("tenure accept {id}, or revise {id} -m TEXT, or reject {id}")
            }
            EntryKind::Pack | EntryKind::Suggestion => {
                format!("tenure accept {id}, or reject {id}")
            }
            EntryKind::Declined | EntryKind::Parked => {
                format!("tenure revise {id} -m TEXT, or reject {id}")
            }
        });
    }
    page
}

pub fn replies(decided: &[Decided]) -> String {
    let lines = Vec::from_iter(decided.iter().map(|it| format!("{} {}", it.id, it.message)));
    if lines.is_empty() {
        "Nothing was accepted. `tenure review` lists any results that need your attention.".into()
    } else {
        lines.join("\n")
    }
}

pub fn kind(entry: &Entry) -> Span {
    let tone = match entry.kind {
        EntryKind::Parked => Tone::Bad,
        EntryKind::Result if !entry.needs_attention => Tone::Good,
        EntryKind::Suggestion => Tone::Busy,
        _ => Tone::Warn,
    };
    tone.on(entry.kind)
}

fn heading(entry: &Entry) -> Vec<Span> {
    let title = crate::base::text::one_line(&entry.title, 200);
    vec![kind(entry), plain("  "), Tone::Strong.on(&entry.id), plain("  "), plain(title)]
}

/// "2 files +10 -3 · $0.25 · merges · tenure/A-1".
pub fn facts(entry: &Entry) -> Vec<Span> {
    let size = |ChangeSize { files, added, removed }| {
        plain(format_args!("{} +{added} -{removed}", count(files, "file")))
    };
    let merges = |merges| {
        if merges { Tone::Good.on("merges") } else { Tone::Bad.on("conflicts with the target") }
    };
    let open = entry.findings.iter().filter(|finding| !finding.refuted).count();
    let mut facts = Vec::from_iter(entry.size.map(size));
    facts.extend(entry.usage().map(|usage| plain(show_usage(usage))));
    facts.extend(entry.mergeable.map(merges));
    let kinds = || entry.flags.iter().map(|flag| flag.kind);
    facts.extend(IndexSet::<_>::from_iter(kinds()).into_iter().map(|kind| Tone::Warn.on(kind)));
    facts.extend((open > 0).then(|| Tone::Warn.on(count(open, "open finding"))));
    facts.extend(entry.after.iter().map(|id| plain(format_args!("after {id}"))));
    // `why` names the flags too, for the views that show nothing else.
    let why = entry.why.replacen(&flag::in_brackets(kinds()), "", 1);
    facts.extend((!why.is_empty()).then(|| faint(crate::base::text::one_line(&why, 400))));
    facts.into_iter().flat_map(|fact| [faint(" · "), fact]).skip(1).collect()
}

fn diff_tone(line: &str) -> Tone {
    match line.as_bytes() {
        [b'+', b'+', b'+', b' ', ..] | [b'-', b'-', b'-', b' ', ..] => Tone::Faint,
        [b'+', ..] => Tone::Good,
        [b'-', ..] => Tone::Bad,
        [b'@', ..] => Tone::Busy,
        [b' ', ..] => Tone::Plain,
        _ if line.starts_with("diff ") => Tone::Strong,
        _ => Tone::Faint,
    }
}

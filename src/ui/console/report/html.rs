//! The report as one page, with no script and nothing to fetch.

use jiff::Timestamp;

use super::{
    add_agents, add_current_state, add_events, by_item, condition_counts, cost_basis, cost_figure,
    period, work_row,
};
use crate::base::text::{count, one_line};
use crate::base::units::show_duration;
use crate::domain::outcome::Ending;
use crate::ops::report::{Attempt, Report};
use crate::ops::workers::Condition;
use crate::ui::console::markup::escape;
use crate::ui::console::page::{Page, Span, Tone, faint, plain};
use crate::ui::console::{overview, words};

const MOST_BARS: usize = 2000;
const MOST_ROWS: usize = 300;
const TICKS: u32 = 6;
const BAR_PITCH: usize = 27;
pub const STYLE: &str = include_str!("page.css");

pub fn html(report: &Report) -> String {
    let (mut current, mut sections) = (Page::default(), Page::default());
    add_current_state(report, &mut current);
    add_items(report, &mut sections);
    add_agents(report, &mut sections, MOST_ROWS);
    add_events(report, &mut sections, MOST_ROWS);
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Tenure report, {period}</title>
<style>{style}</style>
<main>
<header><h1>Tenure report</h1><p class="faint">{period}</p></header>
<div class="cards">{cards}</div>
{current}{timeline}{sections}</main>
</html>
"#,
        period = period(report),
        style = STYLE,
        cards = cards(report),
        current = current.html(),
        timeline = timeline(report, |_| None),
        sections = sections.html(),
    )
}

/// Each item once, with its whole title: first those that wait, then the others.
fn add_items(report: &Report, page: &mut Page) {
    let mut worked = by_item(report);
    let row = |attempts: &[&Attempt]| {
        let said = attempts.iter().find_map(|attempt| attempt.summary.as_deref());
        [work_row(report, attempts, usize::MAX), vec![faint(said.unwrap_or_default())]].concat()
    };
    let mut waiting = Vec::new();
    for (backlog, need) in
        report.backlogs.iter().flat_map(|it| it.needs.iter().map(move |need| (it, need)))
    {
        let unworked = || {
            let what = plain(format_args!("{} ({})", need.title, need.detail));
            vec![
                Tone::Strong.on(&need.id),
                plain(""),
                plain("-"),
                plain("-"),
                plain("-"),
                what,
                plain(""),
            ]
        };
        let mut cells = worked
            .shift_remove(&(&backlog.repo, Ok(&need.id)))
            .map_or_else(unworked, |it| row(&it));
        cells[1] = overview::label(need.kind);
        waiting.push((need.kind, cells));
    }
    waiting.sort_by_key(|(kind, _)| *kind);
    let columns = &["item", "state", "runs", "time", "cost", "what", "the agent said"];
    page.list(
        "Waiting for you",
        columns,
        waiting.into_iter().map(|(_, cells)| cells),
        MOST_ROWS,
        super::REST,
    );
    overview::next_step(&report.backlogs).into_iter().for_each(|hint| page.hint(hint));
    let other = worked.values().map(|attempts| {
        let (last, mut cells) = (attempts[0], row(attempts));
        let is_read = report.backlogs.iter().any(|it| it.repo == last.repo && it.error.is_none());
        if is_read && last.condition == Condition::Ended(Ending::Review) {
            cells[1] = faint("reviewed");
        }
        cells
    });
    page.list("Other work", columns, other, MOST_ROWS, super::REST);
}

pub fn cards(report: &Report) -> String {
    let toned = |tone| {
        report.attempts.iter().filter(|it| words::condition(&it.condition).tone() == tone).count()
    };
    let needs: usize = report.backlogs.iter().map(|backlog| backlog.needs.len()).sum();
    let unread = report.backlogs.iter().any(|backlog| backlog.error.is_some());
    let waiting =
        if unread { "a backlog could not be read" } else { "results, parked items and packs" };
    let ended = |ending| {
        report.attempts.iter().filter(|it| it.condition == Condition::Ended(ending)).count()
    };
    let (all, for_review) = (count(report.attempts.len(), "attempt"), ended(Ending::Review));
    let attempts =
        format!("of {all}; {for_review} went to review, and {} failed", toned(Tone::Bad));
    let cards = [
        ("Landed", ended(Ending::Landed).to_string(), attempts),
        ("Waiting for you", format!("{needs}{}", if unread { "+" } else { "" }), waiting.into()),
        ("Cost", cost_figure(report.cost), cost_basis(report.cost)),
        ("Denied", report.denials.len().to_string(), "tool calls that the guard refused".into()),
    ];
    let card = |(name, figure, note): (&str, String, String)| {
        format!("<div><span>{name}</span><b>{}</b><small>{note}</small></div>", escape(&figure))
    };
    cards.map(card).concat()
}

/// `link` gives the address that an attempt's bar leads to.
pub fn timeline(report: &Report, link: impl Fn(&Attempt) -> Option<String>) -> String {
    let shown = &report.attempts[report.attempts.len().saturating_sub(MOST_BARS)..];
    let end_of = |attempt: &Attempt| attempt.ended_at.unwrap_or(report.until);
    let first = shown.iter().map(|attempt| attempt.started_at.max(report.since)).min();
    let (Some(start), Some(end)) = (first, shown.iter().map(end_of).max()) else {
        return String::new();
    };
    let length = end.duration_since(start).unsigned_abs();
    let percent = |at: Timestamp| {
        let part = at.duration_since(start).as_secs_f64() / length.as_secs_f64().max(0.001);
        100.0 * part.clamp(0.0, 1.0)
    };
    let slots =
        Vec::from_iter(std::collections::BTreeSet::from_iter(shown.iter().map(|it| it.slot)));
    let lane =
        |row| format!(r#"<rect class="lane" y="{}" width="100%" height="22"/>"#, row * BAR_PITCH);
    let mut rows: String = (0..slots.len()).map(lane).collect();
    for attempt in shown {
        let Attempt { worker, task, title, cost, .. } = attempt;
        let status = words::condition(&attempt.condition);
        let (left, took) = (percent(attempt.started_at), show_duration(attempt.took(report.until)));
        let width = percent(end_of(attempt)) - left;
        let (outcome, cost) = (status.text(), cost_figure(*cost));
        let tip = format!("{task} {title} · {worker}: {outcome} after {took}, cost {cost}");
        let bar = format!(
            r#"<svg class="bar {}" x="{left:.3}%" y="{}" width="{:.3}%" height="22"><title>{}</title><rect width="100%" height="22"/><rect width="2" height="22"/><text x="6" y="15">{}</text></svg>"#,
            status.tone().class(),
            slots.partition_point(|slot| *slot < attempt.slot) * BAR_PITCH,
            width.max(0.2),
            escape(&one_line(&tip, 400)),
            if width > 3.0 { escape(task) } else { String::new() },
        );
        // The table below has the same links, for the keyboard.
        let linked =
            link(attempt).map(|to| format!(r#"<a href="{}" tabindex="-1">{bar}</a>"#, escape(&to)));
        rows += &linked.unwrap_or(bar);
    }
    let height = slots.len() * BAR_PITCH;
    let format = match length.as_secs() {
        0..900 => "%T",
        900..86_400 => "%H:%M",
        _ => "%-d %b %H:%M",
    };
    let tick = |n: u32| {
        let at = start.checked_add(length / TICKS * n).unwrap_or(end);
        format!("<time>{}</time>", words::local(at, format))
    };
    let ticks: String = (0..=TICKS).map(tick).collect();
    let key = |(status, n): (Span, usize)| {
        format!(
            r#"<li class="{}"><span>{n} {}</span></li>"#,
            status.tone().class(),
            escape(status.text())
        )
    };
    let legend: String = condition_counts(report).into_iter().map(key).collect();
    let cut = (shown.len() < report.attempts.len()).then(|| format!(" (the last {MOST_BARS})"));
    format!(
        "<h2>Attempts by slot{}</h2>\n<figure><svg width=\"100%\" height=\"{height}\">{rows}</svg>\
         <div class=\"ticks\">{ticks}</div><ul>{legend}</ul></figure>\n",
        cut.unwrap_or_default()
    )
}

//! `tenure report` as a page. The HTML form shares its sections.

pub mod html;

use std::path::PathBuf;

use indexmap::IndexMap;

use super::overview::{self, need_rows, next_step};
use super::page::{Page, Span, Tone, cut, faint, plain};
use super::{events, words};
use crate::base::text::count;
use crate::base::units::{self, show_duration};
use crate::domain::flag;
use crate::domain::worker::WorkerId;
use crate::ops::report::{AgentRecord, Attempt, Cost, Report};
use crate::ops::workers::Condition;
use crate::store::ledger::Recorded;

const LONGEST_GIST: usize = 120;
pub const AGENT_COLUMNS: &[&str] =
    &["agent", "attempts", "accepted", "cost", "attempts for each", "cost for each"];
const REST: &str = "`tenure report --json` has them all";

/// No list is longer than `most` rows.
pub fn page(report: &Report, most: usize) -> Page {
    let mut page = Page::default();
    page.heading(format_args!("Tenure report, {}", period(report)));
    let counts =
        condition_counts(report).into_iter().map(|(status, n)| format!("{n} {}", status.text()));
    let attempts = match report.attempts.len() {
        0 => "none".into(),
        n => format!("{n} ({})", counts.collect::<Vec<_>>().join(", ")),
    };
    page.line([faint("Attempts: "), plain(attempts)]);
    page.line([
        faint("Cost: "),
        plain(format_args!("{} ({})", cost_figure(report.cost), cost_basis(report.cost))),
    ]);
    add_current_state(report, &mut page);
    add_sections(report, &mut page, most);
    page
}

fn add_current_state(report: &Report, page: &mut Page) {
    for backlog in &report.backlogs {
        page.line([faint("Backlog: "), overview::summary(backlog)]);
    }
    if let Some(pause) = &report.pause {
        page.line([words::paused(pause)]);
    }
    if let Some(start) = report.complete_since.map(words::clock) {
        page.line([
            Tone::Warn.on(format_args!("The ledger has dropped history from before {start}."))
        ]);
    }
}

fn add_sections(report: &Report, page: &mut Page, most: usize) {
    page.list("Waiting for you", &[], need_rows(&report.backlogs), most, REST);
    next_step(&report.backlogs).into_iter().for_each(|hint| page.hint(hint));
    let columns = &["item", "last outcome", "runs", "time", "cost", "what"];
    let work = by_item(report).into_values().map(|attempts| work_row(report, &attempts, 80));
    page.list("Work", columns, work, most, REST);
    add_agents(report, page, most);
    page.list("What the agents said", &[], summaries(report), most, REST);
    add_events(report, page, most);
}

fn add_agents(report: &Report, page: &mut Page, most: usize) {
    let compared = if report.agents.len() > 1 { &report.agents[..] } else { &[] };
    page.list("Agents", AGENT_COLUMNS, compared.iter().map(agent_row), most, REST);
}

fn add_events(report: &Report, page: &mut Page, most: usize) {
    let mut list = |heading, events: &[Recorded], shorten: fn(&str) -> String| {
        let rows = events.iter().rev().map(|event| event_row(event, shorten(&event.message)));
        page.list(heading, &[], rows, most, REST);
    };
    list("Denied by the guard", &report.denials, str::to_owned);
    list("Incidents", &report.incidents, gist);
    list("Decisions", &report.decisions, str::to_owned);
    if report.attempts.is_empty() {
        page.gap();
        page.hint(format_args!(
            "{} in this period; `--since 7d` looks further back",
            count(0, "attempt")
        ));
    }
}

/// The attempts of each item and of each other worker, the latest first.
fn by_item(report: &Report) -> IndexMap<(&PathBuf, Result<&String, WorkerId>), Vec<&Attempt>> {
    let mut groups: IndexMap<_, Vec<&Attempt>> = IndexMap::new();
    for attempt in report.attempts.iter().rev() {
        let key = (&attempt.repo, attempt.item.as_ref().ok_or(attempt.worker));
        groups.entry(key).or_default().push(attempt);
    }
    groups
}

/// The title is cut to `width`.
fn work_row(report: &Report, group: &[&Attempt], width: usize) -> Vec<Span> {
    let last = group[0];
    let author = group.iter().find(|it| it.agent.is_some()).unwrap_or(&last);
    let cost: Cost = group.iter().map(|attempt| attempt.cost).sum();
    let condition = words::condition(&last.condition);
    let id = last.item.clone().unwrap_or_else(|| last.worker.to_string());
    let prefix = (report.backlogs.len() > 1).then(|| words::name(&last.repo) + ":");
    let what = if last.item.is_some() { &last.title } else { &last.task };
    let cause = last.outcome.as_ref().map_or("", |it| it.cause_after_ending());
    let cause = (condition.tone() != Tone::Good && !cause.is_empty())
        .then(|| format!(" ({})", cut(cause, 200)));
    let flags = flag::in_brackets(last.flags.iter().copied());
    vec![
        Tone::Strong.on(prefix.unwrap_or_default() + &id),
        condition,
        plain(cost.runs),
        plain(show_duration(group.iter().map(|attempt| attempt.took(report.until)).sum())),
        plain(cost_figure(cost)),
        plain(
            cut(what, width)
                + &cause.unwrap_or_default()
                + &flags
                + &words::chosen(author.agent.as_deref(), author.agent_reason.as_deref()),
        ),
    ]
}

pub fn agent_row(it: &AgentRecord) -> Vec<Span> {
    let about = if it.cost.estimated_usd.is_some() { "~" } else { "" };
    let without_price = if it.accepted > 0 { "unknown" } else { "-" };
    vec![
        Tone::Strong.on(&it.agent),
        plain(it.attempts),
        plain(it.accepted),
        plain(cost_figure(it.cost)),
        plain(it.attempts_per_accepted.map_or("-".into(), |it| format!("{it:.1}"))),
        plain(
            it.usd_per_accepted
                .map_or(without_price.into(), |usd| about.to_owned() + &units::show_dollars(usd)),
        ),
    ]
}

/// The last of each item, the latest first.
fn summaries(report: &Report) -> impl ExactSizeIterator<Item = Vec<Span>> {
    let mut last = IndexMap::new();
    for attempt in report.attempts.iter().rev() {
        if let (Some(item), Some(summary)) = (&attempt.item, &attempt.summary) {
            last.entry((&attempt.repo, item)).or_insert(summary);
        }
    }
    last.into_iter()
        .map(|((_, item), summary)| vec![Tone::Strong.on(item), plain(cut(summary, 300))])
}

/// How many attempts are in each condition: the good ones first, then the commonest.
fn condition_counts(report: &Report) -> Vec<(Span, usize)> {
    let mut counts: Vec<(Condition, usize)> = Vec::new();
    for attempt in &report.attempts {
        match counts.iter_mut().find(|(condition, _)| *condition == attempt.condition) {
            Some((_, n)) => *n += 1,
            None => counts.push((attempt.condition.clone(), 1)),
        }
    }
    let mut counts = Vec::from_iter(counts.into_iter().map(|(it, n)| (words::condition(&it), n)));
    counts.sort_by_key(|(label, n)| (label.tone() != Tone::Good, std::cmp::Reverse(*n)));
    counts
}

fn period(report: &Report) -> String {
    let [since, until] = [report.since, report.until].map(|at| words::local(at, "%a %-d %b %H:%M"));
    format!("{since} to {until}")
}

pub fn cost_figure(cost: Cost) -> String {
    match (cost.dollars(), cost.unpriced) {
        (Some(usd), _) if cost.estimated_usd.is_some() => format!("~{}", units::show_dollars(usd)),
        (None, 0) => "none".into(),
        (None, _) => "unknown".into(),
        (Some(usd), 0) => units::show_dollars(usd),
        (Some(usd), _) => units::show_dollars(usd) + "+",
    }
}

/// The runs and tokens that the figure is based on.
pub fn cost_basis(cost: Cost) -> String {
    let runs = match cost.unpriced {
        0 => count(cost.runs, "agent run"),
        n => format!("{n} of {} named no price", count(cost.runs, "agent run")),
    };
    let estimate =
        cost.estimated_usd.map(|usd| format!("; {} is an estimate", units::show_dollars(usd)));
    runs + &estimate.unwrap_or_default()
        + &cost.tokens.map(|n| format!("; {} counted", units::show_tokens(n))).unwrap_or_default()
}

fn event_row(event: &Recorded, text: String) -> Vec<Span> {
    let about = event.item.clone().or(event.worker.map(String::from)).unwrap_or_default();
    let kind = events::tone(&event.kind).on(event.kind.replace('_', " "));
    vec![kind, faint(words::clock(event.at)), Tone::Strong.on(about), plain(text)]
}

/// Shortens an incident's message. The hint is dropped, since `status` shows it while it applies.
fn gist(message: &str) -> String {
    let message = message.split(" hint: ").next().unwrap_or(message);
    let shortened = |word: &str| match word.starts_with('/') {
        true => words::place(word.as_ref()),
        false => word.to_owned(),
    };
    cut(&message.split(' ').map(shortened).collect::<Vec<_>>().join(" "), LONGEST_GIST)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_incident_is_shorten_in_one_short_line() {
        assert_eq!(gist("timer a: no such agent hint: install it"), "timer a: no such agent");
        assert_eq!(gist(&"word ".repeat(200)).chars().count(), LONGEST_GIST);
    }
}

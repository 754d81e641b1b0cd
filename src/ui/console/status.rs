//! `tenure status` as a page.

use std::time::Duration;

use super::page::{Page, Screen, Span, Tone, cut, faint, plain};
use super::{overview, words};
use crate::base::units::show_duration;
use crate::ops::overview::Overview;
use crate::ops::services::ServiceProcess;
use crate::ops::status::{HostProblem, Services, Status, TimerState, TimerStatus};
use crate::ops::workers::WorkerSummary;

/// The height to fit when there is no terminal.
const ROWS: usize = 40;

/// Unless `all` is set, the two lists are cut so that the page fits one screen.
pub fn page(status: &Status, screen: Screen, all: bool) -> Page {
    let mut page = Page::default();
    page.table(&[], facts(status).into_iter().map(|(name, text)| vec![faint(name), text]));
    for HostProblem { subject, problem } in &status.problems {
        let label = Tone::Bad.on(format_args!("problem ({}): ", words::clock(problem.since)));
        page.gap();
        page.line([label, plain(format_args!("{subject}: {}", problem.message))]);
        problem.hint.iter().for_each(|hint| page.hint(hint));
    }
    let mut workers = Vec::from_iter(status.unrecovered.iter().chain(&status.workers));
    workers.sort_by_key(|worker| (!worker.died, worker.id));
    let needs = overview::need_rows(&status.backlogs);
    let height = if all { usize::MAX } else { screen.size.map_or(ROWS, |(_, rows)| rows) };
    // Nine lines go to gaps, headings, column names, two "and N more" lines and the shell's prompt.
    let room = height.saturating_sub(page.text(screen).lines().count() + 9).max(4);
    let for_needs = needs.len().min((room / 2).max(room.saturating_sub(workers.len())));
    let (columns, rest) = (&["worker", "state", "item", "age", "cost", ""], "`--all` lists them");
    let rows = workers.iter().map(|worker| worker_row(worker, &status.backlogs));
    page.list("Workers", columns, rows, room - for_needs, rest);
    if workers.is_empty() {
        page.gap();
        page.line([plain("No workers.")]);
    }
    page.list("Waiting for you", &[], needs, for_needs, rest);
    page
}

/// The lines at the top, each with its name.
fn facts(status: &Status) -> Vec<(&'static str, Span)> {
    let mut facts = vec![
        ("fleet", status.pause.as_ref().map_or(plain("not paused"), words::paused)),
        ("services", services(&status.services)),
    ];
    facts.extend(status.backlogs.iter().map(|backlog| ("backlog", overview::summary(backlog))));
    facts.extend(status.cooldowns.iter().map(|it| ("agent", Tone::Warn.on(&it.description))));
    facts.extend(status.timers.iter().map(|it| ("timer", timer(it))));
    facts
}

fn services(Services { daemon, keeper, watchdog }: &Services) -> Span {
    let state = |process: &Option<ServiceProcess>, absent: &str| {
        process.map_or(absent.to_owned(), |process| format!("pid {}", process.pid))
    };
    let [keeper, watchdog] = [keeper, watchdog].map(|process| state(process, "not running"));
    plain(format_args!(
        "daemon {}, keeper {keeper}, watchdog {watchdog}",
        state(daemon, "on demand")
    ))
}

fn timer(TimerStatus { name, state, .. }: &TimerStatus) -> Span {
    let state = match *state {
        TimerState::Running => "running".into(),
        TimerState::Waiting(Duration::ZERO) => "due".into(),
        TimerState::Waiting(wait) => format!("next in {}", show_duration(wait)),
        TimerState::Broken => "stopped by its problem".into(),
    };
    plain(format_args!("{name}: {state}"))
}

/// The worker's id, condition, item, age and cost, and then the item's title or the repository.
pub fn worker_row(worker: &WorkerSummary, overviews: &[Overview]) -> Vec<Span> {
    let own = overviews.iter().find(|overview| overview.repo == worker.repo);
    let item = own.and_then(|own| own.items.iter().find(|it| Some(&it.id) == worker.item.as_ref()));
    let what = match item {
        Some(item) if overviews.len() == 1 => cut(&item.title, 80),
        Some(item) => format!("{}: {}", words::name(&worker.repo), cut(&item.title, 80)),
        None => words::place(&worker.repo),
    };
    vec![
        plain(worker.id),
        words::condition(&worker.condition),
        Tone::Strong.on(&worker.subject),
        plain(show_duration(worker.age)),
        plain(words::cost(worker)),
        faint(what + &words::chosen(worker.agent.as_deref(), worker.agent_reason.as_deref())),
    ]
}

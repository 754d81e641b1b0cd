//! The inbox, the fleet, a log and the history.

use std::time::Duration;

use minijinja::{Value, context};

use super::app::App;
use super::params::{Params, entry_address, log_address};
use super::render::{Screen, data, markup, spans};
use crate::base::error::{Error, Result};
use crate::base::text::one_line;
use crate::base::units::{show_dollars, show_duration, show_tokens};
use crate::git::repo::Repo;
use crate::ops::report::{self, Attempt, Scope};
use crate::ops::review::{self, Entry, Subject};
use crate::ops::workers::{self, WorkerSummary};
use crate::ops::{logs, pulse};
use crate::ui::console::page::Page;
use crate::ui::console::report::{AGENT_COLUMNS, agent_row, cost_basis, cost_figure, html};
use crate::ui::console::{overview, review as wording, words};

const PERIODS: [u64; 3] = [1, 7, 30];
const ATTEMPTS_LISTED: usize = 200;

/// What every list and form needs of an entry.
pub fn row(repo: &Repo, entry: &Entry) -> Value {
    let dir = repo.project_dir();
    context! {
        address => entry_address(&dir, &entry.id),
        project => words::name(&dir),
        repo => dir.to_string_lossy().into_owned(),
        label => spans([wording::kind(entry)]),
        facts => spans(wording::facts(entry)),
        shown => seen(entry, &[]),
        is_decided => entry.is_decided,
        ..data(entry)
    }
}

/// What a decision's form says that the person saw, of the entry and of its stack.
pub fn seen(entry: &Entry, stack: &[Entry]) -> String {
    serde_json::json!(Subject::as_shown(entry, stack).shown).to_string()
}

pub fn inbox(app: &App) -> Result<Screen> {
    let inbox = review::inbox(&app.home, app.here.clone())?;
    let unread = inbox
        .unread
        .iter()
        .map(|(repo, error)| format!("{}: {error}", words::place(&repo.project_dir())));
    let values = context! {
        entries => Value::from_iter(inbox.entries.iter().map(|(repo, entry)| row(repo, entry))),
        clean => inbox.entries.iter().filter(|(_, entry)| entry.is_clean).count(),
        unread => Value::from_iter(unread),
        projects => inbox.projects,
    };
    Ok(Screen { template: "inbox", title: format!("Inbox ({})", inbox.entries.len()), values })
}

pub fn clean(app: &App) -> Result<Screen> {
    let all = review::inbox(&app.home, app.here.clone())?.entries;
    let clean =
        all.iter().filter(|(_, entry)| entry.is_clean).map(|(repo, entry)| row(repo, entry));
    let values = context! { entries => Value::from_iter(clean) };
    Ok(Screen { template: "clean", title: "Accept the clean results".into(), values })
}

pub fn fleet(app: &App) -> Result<Screen> {
    let (status, mut activity) = (app.status()?, workers::activity(&app.home)?);
    activity.workers.sort_by_key(|worker| (!worker.died, worker.position, worker.id));
    let with_step = |it: &WorkerSummary| {
        let own = status.backlogs.iter().filter(|backlog| backlog.repo == it.repo);
        let item =
            own.flat_map(|backlog| &backlog.items).find(|item| Some(&item.id) == it.item.as_ref());
        let log = logs::tail_of_worker(&app.home, it.id, None).ok().flatten().map(|tail| tail.text);
        // The lines of a command's output are indented.
        let is_step = |line: &&str| !line.trim().is_empty() && !line.starts_with("  ");
        let step =
            log.as_deref().and_then(|log| log.lines().rfind(is_step)).map(|it| one_line(it, 200));
        context! { title => item.map(|item| item.title.clone()), step, ..worker(it) }
    };
    let (queued, running): (Vec<_>, Vec<_>) =
        activity.workers.iter().partition(|it| it.activity.is_some());
    let gauge = |name: &str, used: f64, limit: Option<f64>, show: fn(f64) -> String| {
        context! { name, used, limit, figure => show(used), of => limit.map(show) }
    };
    // A broken `config.toml` is among the problems.
    let gauges = pulse::spending(&app.home).map(|(spent, budget)| {
        vec![
            context! {
                figure => match spent.usage.dollars() {
                    0.0 if spent.runs > 0 => "unknown".into(),
                    usd => show_dollars(usd),
                },
                ..gauge("Spent today", spent.usage.dollars(), budget.usd, show_dollars)
            },
            gauge(
                "Tokens today",
                spent.usage.tokens as f64,
                budget.tokens.map(|it| it as f64),
                |it| show_tokens(it as u64).replace(" tokens", ""),
            ),
            gauge("Agent runs today", spent.runs as f64, Some(budget.runs as f64), |it| {
                it.to_string()
            }),
        ]
    });
    let values = context! {
        pause => activity.pause.as_ref().map(|pause| spans([words::paused(pause)])),
        gauges => gauges.unwrap_or_default(),
        running => Value::from_iter(running.into_iter().map(with_step)),
        queued => Value::from_iter(queued.into_iter().map(with_step)),
        cooldowns => Value::from_iter(status.cooldowns.iter().map(|it| it.description.clone())),
        problems => data(&status.problems),
        backlogs => Value::from_iter(status.backlogs.iter().map(|it| spans([overview::summary(it)]))),
    };
    Ok(Screen { template: "fleet", title: "Fleet".into(), values })
}

fn worker(it: &WorkerSummary) -> Value {
    context! {
        id => it.id.to_string(),
        subject => it.subject.clone(),
        project => words::name(&it.repo),
        condition => spans([words::condition(&it.condition)]),
        agent => words::agent(it.agent.as_deref(), it.agent_reason.as_deref()),
        age => show_duration(it.age),
        cost => words::cost(it),
        log => log_address(it.id),
        result => it.item.as_ref().map(|item| entry_address(&it.repo, item.as_str())),
        is_live => it.state.is_live(),
    }
}

pub fn log(app: &App, query: &Params) -> Result<Screen> {
    let (id, before) = (query.parsed("worker"), query.parsed("before"));
    let tail = id.map(|id| logs::tail_of_worker(&app.home, id, before)).transpose()?.flatten();
    let tail =
        tail.ok_or_else(|| Error::not_found(format!("{} is no worker", query.text("worker"))))?;
    let values =
        context! { worker => worker(&tail.worker), text => tail.text, start => tail.start, before };
    Ok(Screen { template: "log", title: format!("Log of {}", tail.worker.subject), values })
}

pub fn history(app: &App, query: &Params) -> Result<Screen> {
    let days = query.parsed("days").filter(|days| PERIODS.contains(days)).unwrap_or(PERIODS[0]);
    let since = jiff::Timestamp::now() - Duration::from_secs(days * 86_400);
    let report = report::report(&app.home, since, Scope::Host { here: app.here.clone() })?;
    let attempt = |it: &Attempt| {
        context! {
            began => words::clock(it.started_at),
            task => it.task.clone(),
            title => it.title.clone(),
            agent => it.agent.clone(),
            condition => spans([words::condition(&it.condition)]),
            took => show_duration(it.took(report.until)),
            cost => cost_figure(it.cost),
            log => log_address(it.worker),
            result => it.item.as_ref().map(|item| entry_address(&it.repo, item)),
        }
    };
    let by_day = report.cost_by_day();
    let highest = by_day.iter().filter_map(|(_, cost)| cost.dollars()).fold(0.0, f64::max);
    let by_day = by_day.into_iter().map(|(day, cost)| {
        let day = day.strftime("%a %-d %b").to_string();
        context! { day, figure => cost_figure(cost), basis => cost_basis(cost), usd => cost.dollars() }
    });
    let mut by_agent = Page::default();
    by_agent.table(AGENT_COLUMNS, report.agents.iter().map(agent_row));
    let skip = query.parsed("skip").unwrap_or(0_usize).min(report.attempts.len());
    let values = context! {
        days, highest,
        periods => data(PERIODS),
        cards => markup(html::cards(&report)),
        timeline => markup(html::timeline(&report, |it| Some(log_address(it.worker)))),
        by_day => Value::from_iter(by_day),
        by_agent => markup(by_agent.html()),
        attempts => Value::from_iter(report.attempts.iter().rev().skip(skip).take(ATTEMPTS_LISTED).map(attempt)),
        older => Some(skip + ATTEMPTS_LISTED).filter(|end| *end < report.attempts.len()),
    };
    Ok(Screen { template: "history", title: "History".into(), values })
}

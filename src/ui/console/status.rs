//! The host at a glance.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use strum::IntoEnumIterator;

use super::outlook::{self, Outlook};
use super::page::{Page, Screen, Span, Tone, cut, faint, plain};
use super::words;
use crate::admit::broker::cooldown::{self, Cooldown};
use crate::base::error::{Context, Error, Result};
use crate::base::home::Home;
use crate::base::sys::Moment;
use crate::base::units::show_duration;
use crate::domain::config::HostConfig;
use crate::domain::worker::Worker;
use crate::fleet::keeper::{self, Time, remembered};
use crate::git::repo::Repo;
use crate::store::ledger::{Ledger, Problem};
use crate::store::service::{self, Service};

/// How long backlogs and remotes may take.
const PATIENCE: Duration = Duration::from_secs(2);
/// The height to fit where there is no terminal.
const ROWS: usize = 40;

pub struct Status {
    pub json: Value,
    /// The lines at the top, each a name and its text.
    facts: Vec<(&'static str, Span)>,
    workers: Vec<Worker>,
    outlooks: Vec<Outlook>,
    /// What the keeper and the watchdog have reported, and what can be seen without them.
    problems: BTreeMap<String, Problem>,
}

/// The workers that count and those that await recovery, the latter first.
pub fn shown_workers(ledger: &Ledger) -> Result<Vec<Worker>> {
    let (mut workers, now) = (ledger.live()?, Moment::now());
    workers.retain(|worker| worker.lapsed(&now).is_none());
    workers.sort_by_cached_key(|worker| !worker.is_orphaned());
    Ok(workers)
}

/// Its id, state, item, age, cost, and the item's title and place.
pub fn worker_row(worker: &Worker, outlooks: &[Outlook]) -> Vec<Span> {
    let own = outlooks.iter().find(|outlook| outlook.repo == worker.repo.root);
    let item = own.and_then(|own| own.items.iter().find(|item| Some(&item.id) == worker.item()));
    let what = match item {
        Some(item) if outlooks.len() == 1 => cut(&item.title, 80),
        Some(item) => format!("{}: {}", words::name(&worker.repo.root), cut(&item.title, 80)),
        None => words::place(&worker.repo.root),
    };
    let age = show_duration(worker.age(Timestamp::now()));
    let subject = Tone::Strong.on(worker.subject());
    vec![
        plain(worker.id),
        words::status(worker),
        subject,
        plain(age),
        plain(words::cost(worker)),
        faint(what),
    ]
}

impl Status {
    pub fn gather(home: &Home, here: Option<Repo>) -> Result<Status> {
        let ledger = Ledger::look(home)?;
        let remembered = remembered::read(&ledger)?;
        let working = ledger.live()?.into_iter().filter(|worker| worker.item().is_some());
        let kept = remembered.iter().map(|entry| entry.repo.clone());
        let repos = outlook::distinct(here.into_iter().chain(kept).chain(working.map(|w| w.repo)));
        // The slow part comes first, so that the rest is fresh.
        let outlooks = Outlook::of_all(home, &repos, PATIENCE);
        let (pause, workers, now) = (ledger.pause()?, shown_workers(&ledger)?, Moment::now());
        let (counting, dead): (Vec<_>, Vec<_>) = workers.iter().partition(|w| w.counts(&now));
        let json = json!({
            "paused": pause.is_some(),
            "pause": pause,
            "workers": counting.into_iter().map(describe).collect::<Vec<_>>(),
            "unrecovered": dead.into_iter().map(describe).collect::<Vec<_>>(),
            "repositories": remembered.iter().map(|entry| &entry.repo.root).collect::<Vec<_>>(),
            "backlogs": outlooks,
        });
        let facts = vec![("fleet", pause.as_ref().map_or(plain("not paused"), words::paused))];
        let mut status = Status { json, facts, workers, outlooks, problems: ledger.problems()? };
        status.add_services(home)?;
        status.facts.extend(status.outlooks.iter().map(|outlook| ("backlog", outlook.summary())));
        status.add_rests(&ledger)?;
        status.add_timers(&ledger)?;
        for worker in status.workers.clone() {
            if let Some(Err(error)) = worker.process.map(|owner| owner.process().cannot("probe it"))
            {
                let hint = "it keeps its place and its item until it is known to have ended";
                status.add_problem(format!("worker {}", worker.id), error.hint(hint));
            }
        }
        let describe = |(subject, p): (&String, &Problem)| json!({"subject": subject, "message": p.message, "hint": p.hint, "since": p.since});
        status.json["problems"] = status.problems.iter().map(describe).collect();
        Ok(status)
    }

    fn add_problem(&mut self, subject: impl Into<String>, Error { message, hint, .. }: Error) {
        let problem = Problem { since: Timestamp::now(), message, hint };
        self.problems.entry(subject.into()).or_insert(problem);
    }

    fn add_services(&mut self, home: &Home) -> Result<()> {
        let mut states = Vec::new();
        for service in Service::iter() {
            let (name, pid) = (service.into_str(), service.owner(home)?.map(|owner| owner.pid()));
            self.json[name] = json!(pid.map(|pid| json!({"pid": pid})));
            states.push(match (pid, service) {
                (Some(pid), _) => format!("{name} pid {pid}"),
                (None, Service::Daemon) => format!("{name} on demand"),
                (None, Service::Keeper | Service::Watchdog) => format!("{name} not running"),
            });
        }
        self.facts.push(("services", plain(states.join(", "))));
        if self.json["keeper"].is_null() && self.json["watchdog"].is_null() {
            // Nobody is there to withdraw what has been mended since.
            self.problems.retain(|subject, _| subject == "notify");
            if service::is_up(home) {
                let error =
                    Error::failed("neither it nor the watchdog is alive, though both were up");
                self.add_problem("keeper", error.hint("run `tenure up`"));
            }
        } else if self.json["keeper"].is_null() && service::is_up(home) {
            let error = Error::failed("the fleet is up, and the watchdog has not restarted it yet");
            self.add_problem(
                "no keeper",
                error.hint("if this lasts, run `tenure down` and `tenure up`"),
            );
        }
        Ok(())
    }

    fn add_rests(&mut self, ledger: &Ledger) -> Result<()> {
        let (cooldowns, now) = (cooldown::active(ledger)?, Timestamp::now());
        self.facts.extend(
            cooldowns.iter().map(|cooldown| ("agent", Tone::Warn.on(cooldown.describe(now)))),
        );
        let describe = |cooldown: &Cooldown| json!({"agent": cooldown.agent, "cause": cooldown.cause, "message": cooldown.message, "until": cooldown.until});
        self.json["resting"] = cooldowns.iter().map(describe).collect();
        Ok(())
    }

    fn add_timers(&mut self, ledger: &Ledger) -> Result<()> {
        let config = HostConfig::read(ledger.home());
        let config = config.map_err(|error| self.add_problem(keeper::CONFIGURATION, error));
        let tables = config.map(|config| config.timer).unwrap_or_default();
        let (now, mut timers) = (Time::now(), Vec::new());
        for table in &tables {
            let name = table.name();
            let (next, state) = match table.judge(&tables, &ledger.home().config_file()) {
                Err(error) => {
                    self.add_problem(format!("timer {name}"), error);
                    (None, "stopped by its problem".into())
                }
                Ok(timer) => {
                    let outlook = keeper::outlook(ledger, &timer, &now)?;
                    let state = match outlook.wait {
                        _ if outlook.running => "running".into(),
                        Duration::ZERO => "due".into(),
                        wait => format!("next in {}", show_duration(wait)),
                    };
                    (now.wall.checked_add(outlook.wait).ok(), state)
                }
            };
            self.facts.push(("timer", plain(format_args!("{name}: {state}"))));
            timers.push(json!({"name": name, "next": next}));
        }
        self.json["timers"] = timers.into();
        Ok(())
    }

    /// Unless `all` is asked for, the two lists share what the rest leaves of one screen.
    pub fn page(&self, screen: Screen, all: bool) -> Page {
        let mut page = Page::default();
        page.table(&[], self.facts.iter().map(|(name, text)| vec![faint(name), text.clone()]));
        for (subject, Problem { since, message, hint }) in &self.problems {
            let label = Tone::Bad.on(format_args!("problem ({}): ", words::clock(*since)));
            page.gap();
            page.line([label, plain(format_args!("{subject}: {message}"))]);
            hint.iter().for_each(|hint| page.hint(hint));
        }
        let needs = outlook::need_rows(&self.outlooks);
        let height = if all { usize::MAX } else { screen.size.map_or(ROWS, |(_, rows)| rows) };
        // Gaps, headings, column names, the two lines that count the rest, and the shell's prompt.
        let room = height.saturating_sub(page.text(screen).lines().count() + 9).max(4);
        let for_needs = needs.len().min((room / 2).max(room.saturating_sub(self.workers.len())));
        let (columns, rest) =
            (&["worker", "state", "item", "age", "cost", ""], "`--all` lists them");
        let workers = self.workers.iter().map(|worker| worker_row(worker, &self.outlooks));
        page.list("Workers", columns, workers, room - for_needs, rest);
        if self.workers.is_empty() {
            page.gap();
            page.line([plain("No workers.")]);
        }
        page.list("Waiting for you", &[], needs, for_needs, rest);
        page
    }
}

fn describe(w: &Worker) -> Value {
    json!({
        "id": w.id, "state": w.state, "tree": w.tree, "item": w.item(), "repo": w.repo.root,
        "pid": w.process.as_ref().map(|process| process.pid()), "since": w.reserved_at,
        "died": w.is_orphaned(), "usd": w.usd(), "tokens": w.usage.map(|u| u.tokens),
    })
}

//! `tenure status`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::place::{Format, RepoArg};
use crate::broker::rest::{self, Rest};
use crate::config::HostConfig;
use crate::error::{Context, Error, Exit, Result};
use crate::home::Home;
use crate::keeper::{self, Time, roster};
use crate::ledger::{Ledger, Problem, Worker};
use crate::output::table;
use crate::service::{self, Service};
use crate::units::show_duration;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    repo: RepoArg,
    #[command(flatten)]
    format: Format,
}

/// What the keeper and the watchdog have reported, and what can be seen without them.
struct Problems(BTreeMap<String, Problem>);

impl Problems {
    fn add(&mut self, subject: impl Into<String>, Error { message, hint, .. }: Error) {
        self.0.entry(subject.into()).or_insert(Problem { since: Timestamp::now(), message, hint });
    }
}

pub fn run(args: Args) -> Result<Exit> {
    args.repo.find_if_any()?;
    let home = Home::find()?;
    let ledger = Ledger::look(&home)?;
    let (pause, workers, roster) = (ledger.pause()?, ledger.counting()?, roster::read(&ledger)?);
    let mut status = json!({
        "paused": pause.is_some(),
        "pause": pause,
        "workers": workers.iter().map(describe).collect::<Vec<_>>(),
        "repositories": roster.iter().map(|entry| &entry.repo.root).collect::<Vec<_>>(),
    });
    let fleet = pause.map_or("not paused".into(), |pause| {
        let why = pause.why.map(|why| format!(": {why}")).unwrap_or_default();
        format!("paused since {}{why}", clock(pause.since))
    });
    let mut rows = vec![vec!["fleet".into(), fleet]];
    for service in Service::ALL {
        let pid = service.owner(&home)?.map(|owner| owner.pid());
        status[service.name()] = json!(pid.map(|pid| json!({"pid": pid})));
        let state = match (pid, service) {
            (Some(pid), _) => format!("pid {pid}"),
            (None, Service::Daemon) => "not running (it starts on demand)".into(),
            (None, Service::Keeper | Service::Watchdog) => "not running".into(),
        };
        rows.push(vec![service.name().into(), state]);
    }
    rows.extend(
        roster.iter().map(|e| vec!["repository".into(), e.repo.root.display().to_string()]),
    );

    let rests = rest::resting(&ledger)?;
    rows.extend(rests.iter().map(|rest| vec!["agent".into(), rest.describe(Timestamp::now())]));
    let describe_rest = |rest: &Rest| json!({"agent": rest.agent, "cause": rest.cause, "message": rest.message, "until": rest.until});
    status["resting"] = rests.iter().map(describe_rest).collect();

    let mut problems = Problems(ledger.problems()?);
    if status["keeper"].is_null() && status["watchdog"].is_null() {
        // Nobody is there to withdraw what has been mended since.
        problems.0.retain(|subject, _| subject == "notify");
        if service::is_up(&home) {
            let error = Error::failed("neither it nor the watchdog is alive, though both were up");
            problems.add("keeper", error.hint("run `tenure up`"));
        }
    }
    for worker in &workers {
        let probe = worker.process.as_ref().map(|owner| owner.process().cannot("probe it"));
        if let Some(Err(error)) = probe {
            let hint = "it keeps its place and its item until it is known to have ended";
            problems.add(format!("worker {}", worker.id), error.hint(hint));
        }
    }
    status["timers"] = timers(&ledger, &mut rows, &mut problems)?.into();
    let describe = |(subject, p): (&String, &Problem)| json!({"subject": subject, "message": p.message, "hint": p.hint, "since": p.since});
    status["problems"] = problems.0.iter().map(describe).collect();

    args.format.print(&status, || {
        let mut parts = vec![table(&rows), worker_table(&workers)];
        for (subject, Problem { since, message, hint }) in &problems.0 {
            let hint = hint.as_ref().map(|hint| format!("\nhint: {hint}")).unwrap_or_default();
            parts.push(format!("problem ({}): {subject}: {message}{hint}", clock(*since)));
        }
        parts.join("\n\n")
    })?;
    Ok(Exit::Done)
}

fn timers(
    ledger: &Ledger,
    rows: &mut Vec<Vec<String>>,
    problems: &mut Problems,
) -> Result<Vec<Value>> {
    let config = HostConfig::read(ledger.home());
    let tables = config.map_err(|error| problems.add(keeper::CONFIGURATION, error));
    let tables = tables.map(|config| config.timer).unwrap_or_default();
    let (now, mut timers) = (Time::now(), Vec::new());
    for table in &tables {
        let name = table.name();
        let (next, state) = match table.judge(&tables, &ledger.home().config_file()) {
            Err(error) => {
                problems.add(format!("timer {name}"), error);
                (None, "stopped by its problem".into())
            }
            Ok(timer) => {
                let outlook = keeper::outlook(ledger, &timer, &now)?;
                let state = match outlook.wait {
                    _ if outlook.running => "running".into(),
                    std::time::Duration::ZERO => "due".into(),
                    wait => format!("next in {}", show_duration(wait)),
                };
                (now.wall.checked_add(outlook.wait).ok(), state)
            }
        };
        rows.push(vec!["timer".into(), format!("{name}: {state}")]);
        timers.push(json!({"name": name, "next": next}));
    }
    Ok(timers)
}

fn clock(time: Timestamp) -> String {
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%a %H:%M").to_string()
}

fn pid(worker: &Worker) -> Option<u32> {
    worker.process.as_ref().map(|process| process.pid())
}

fn describe(w: &Worker) -> Value {
    json!({"id": w.id, "state": w.stage, "tree": w.tree, "item": w.item(), "pid": pid(w), "repo": w.repo.root, "since": w.reserved_at})
}

fn worker_table(workers: &[Worker]) -> String {
    let cells = |w: &Worker| {
        vec![
            w.id.to_string(),
            w.stage.name().into(),
            w.subject().into(),
            show_duration(w.age(Timestamp::now())),
            pid(w).map(|pid| pid.to_string()).unwrap_or_default(),
            w.repo.root.display().to_string(),
        ]
    };
    let heading = ["WORKER", "STATE", "ITEM", "AGE", "PID", "REPOSITORY"].map(String::from);
    let rows: Vec<_> = [heading.to_vec()].into_iter().chain(workers.iter().map(cells)).collect();
    if workers.is_empty() { "No workers.".into() } else { table(&rows) }
}

//! `tenure status`.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::place::{Format, RepoArg};
use crate::daemon;
use crate::error::{Exit, Result};
use crate::home::Home;
use crate::ledger::{Ledger, Worker};
use crate::output::table;
use crate::units::show_duration;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    repo: RepoArg,
    #[command(flatten)]
    format: Format,
}

pub fn run(args: Args) -> Result<Exit> {
    args.repo.find_if_any()?;
    let home = Home::find()?;
    let ledger = Ledger::look(&home)?;
    let (pause, daemon, workers) = (ledger.pause()?, daemon::owner(&home)?, ledger.counting()?);
    let resting = crate::broker::rest::resting(&ledger)?;
    let pid = |worker: &Worker| worker.process.as_ref().map(|process| process.pid());
    let describe = |w: &Worker| json!({"id": w.id, "state": w.stage, "tree": w.tree, "item": w.item(), "pid": pid(w), "repo": w.repo.root, "since": w.reserved_at});
    let status = json!({
        "paused": pause.is_some(),
        "pause": pause,
        "resting": resting,
        "daemon": daemon.as_ref().map(|owner| json!({"pid": owner.pid()})),
        "keeper": Value::Null,
        "watchdog": Value::Null,
        "workers": workers.iter().map(describe).collect::<Vec<_>>(),
    });
    args.format.print(&status, || {
        let fleet = pause.as_ref().map_or("not paused".into(), |pause| {
            let why = pause.why.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
            format!(
                "paused since {}{why}",
                pause.since.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%a %H:%M")
            )
        });
        let daemon = daemon.map_or("not running (it starts on demand)".into(), |owner| {
            format!("pid {}", owner.pid())
        });
        let cells = |w: &Worker| {
            let pid = pid(w).map(|pid| pid.to_string()).unwrap_or_default();
            let age = show_duration(w.age(Timestamp::now()));
            vec![
                w.id.to_string(),
                w.stage.name().into(),
                w.subject().into(),
                age,
                pid,
                w.repo.root.display().to_string(),
            ]
        };
        let mut rows: Vec<_> = workers.iter().map(cells).collect();
        rows.insert(
            0,
            ["WORKER", "STATE", "ITEM", "AGE", "PID", "REPOSITORY"].map(String::from).to_vec(),
        );
        let workers = if workers.is_empty() { "No workers.".into() } else { table(&rows) };
        let line = |rest: &crate::broker::rest::Rest| {
            format!("agent   {}\n", rest.describe(Timestamp::now()))
        };
        let resting: String = resting.iter().map(line).collect();
        format!("fleet   {fleet}\ndaemon  {daemon}\n{resting}\n{workers}")
    })?;
    Ok(Exit::Done)
}

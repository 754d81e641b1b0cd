//! `tenure pause`, `resume` and `stop`.

use serde_json::json;

use super::lookup;
use super::options::{Format, RepoArg};
use crate::admit::broker::{Broker, cooldown};
use crate::base::error::{Exit, Result};
use crate::base::home::Home;
use crate::base::output;
use crate::base::quote::typed;
use crate::base::text::count;
use crate::domain::admission::Pause;
use crate::domain::config::HostConfig;
use crate::domain::outcome::Ending;
use crate::store::ledger::Ledger;

#[derive(clap::Args)]
pub struct PauseArgs {
    /// The reason, which each refusal repeats
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    why: Option<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct StopArgs {
    #[command(flatten)]
    repo: RepoArg,
    #[command(flatten)]
    format: Format,
    /// A worker, or its item
    id: String,
}

/// The brakes work even when the host's configuration does not.
pub fn brakes(home: &Home) -> Result<Broker> {
    let config =
        HostConfig::read(home).inspect_err(|error| output::warn(error)).unwrap_or_default();
    Ok(Broker { config, ledger: Ledger::open(home)? })
}

pub fn pause(args: PauseArgs) -> Result<Exit> {
    let broker = brakes(&Home::find()?)?;
    broker.locked(|locked| {
        let earlier = locked.pause()?;
        let since = earlier.as_ref().map_or_else(jiff::Timestamp::now, |pause| pause.since);
        locked.set_pause(Some(&Pause {
            since,
            pack: None,
            why: args.why.or(earlier.and_then(|pause| pause.why)),
        }))
    })?;
    let workers =
        broker.ledger.counting()?.iter().filter(|worker| worker.process.is_some()).count();
    args.format.print(&json!({"paused": true}), || match workers {
        0 => "Paused: nothing starts until `tenure resume`.".into(),
        n => format!(
            "Paused: nothing starts until `tenure resume`, and {} will finish.",
            count(n, "worker")
        ),
    })?;
    Ok(Exit::Done)
}

pub fn resume(format: Format) -> Result<Exit> {
    Broker::refuse_nested()?;
    let (was_paused, woken) = brakes(&Home::find()?)?.locked(|locked| {
        let was_paused = locked.pause()?.is_some();
        if was_paused {
            locked.set_pause(None)?;
        }
        Ok((was_paused, cooldown::cut_short(locked)?))
    })?;
    format.print(&json!({"paused": false, "woken": woken}), || {
        let trials = woken.iter().map(|agent| format!("\n{agent} gets its trial run now."));
        let fleet = if was_paused { "Resumed." } else { "The fleet was not paused." };
        fleet.to_owned() + &trials.collect::<String>()
    })?;
    Ok(Exit::Done)
}

pub fn stop(args: StopArgs) -> Result<Exit> {
    Broker::refuse_nested()?;
    let broker = brakes(&Home::find()?)?;
    let (repo, id) = (args.repo.find_if_any()?, &args.id);
    let release = format!("tenure lease release --force {}", typed(id));
    let hint = format!("run this command there; if that host is gone, `{release}` frees it");
    let seen = lookup::worker(&broker.ledger, repo.as_ref(), id)?
        .ok_or_else(|| lookup::missing(&broker.ledger, repo.as_ref(), id, &hint))?;
    if !seen.state.is_live() && seen.id.to_string() != *id {
        lookup::refuse_if_taken_up(&broker.ledger, &seen, &hint)?;
    }
    broker.stop(seen.id, &Ending::Stopped.because("by `tenure stop`"))?;
    let row = broker.wait_for(seen.id)?;
    let outcome = row.outcome.as_ref();
    let parked = row.item().is_some_and(|item| item.as_str() == args.id)
        && broker.park_if_due_again(&row)?;
    let stopped = parked
        || seen.state.is_live() && outcome.is_some_and(|outcome| outcome.ending == Ending::Stopped);
    args.format.print(
        &json!({"worker": row.id, "item": row.item(), "stopped": stopped, "outcome": outcome}),
        || match (stopped, row.item()) {
            (true, Some(item)) => {
                format!(
                    "Stopped {}. {item} is parked until `tenure retry {}`.",
                    row.id,
                    typed(item)
                )
            }
            (true, None) => format!("Stopped {}.", row.id),
            (false, _) => format!(
                "{} had already ended ({}).",
                row.id,
                outcome.map(ToString::to_string).unwrap_or_default()
            ),
        },
    )?;
    Ok(Exit::Done)
}

//! Pausing and resuming the host, and stopping a worker.

use jiff::Timestamp;
use serde::Serialize;
use tenure_lease::ItemId;

use super::{Person, lookup};
use crate::admit::broker::{Broker, cooldown};
use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::base::quote::typed;
use crate::domain::admission::Pause;
use crate::domain::config::HostConfig;
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::worker::WorkerId;
use crate::git::repo::Repo;
use crate::store::ledger::Ledger;

#[derive(Debug, Serialize)]
pub struct Paused {
    pub paused: bool,
    /// How many workers are running, and will finish.
    #[serde(skip)]
    pub finishing: usize,
    #[serde(skip)]
    pub warnings: Vec<Error>,
}

#[derive(Debug, Serialize)]
pub struct Resumed {
    pub paused: bool,
    /// The agents whose cooldown was ended early.
    pub woken: Vec<String>,
    #[serde(skip)]
    pub was_paused: bool,
    #[serde(skip)]
    pub warnings: Vec<Error>,
}

#[derive(Debug, Serialize)]
pub struct Stopped {
    pub worker: WorkerId,
    pub item: Option<ItemId>,
    /// `false` if the worker had already ended and nothing was changed.
    pub stopped: bool,
    pub outcome: Option<Outcome>,
    #[serde(skip)]
    pub warnings: Vec<Error>,
}

/// Opens the broker even if the host's configuration is broken, because stopping things must always
/// work. The defaults then apply, and the error is returned as a warning.
pub(super) fn lenient_broker(home: &Home) -> Result<(Broker, Vec<Error>)> {
    let (config, warnings) = match HostConfig::read(home) {
        Ok(config) => (config, Vec::new()),
        Err(error) => (HostConfig::default(), vec![error]),
    };
    Ok((Broker { config, ledger: Ledger::open(home)? }, warnings))
}

/// Pausing again keeps the time of the first pause, and its reason unless a new one is given. A
/// pause cannot start anything, so it needs no [`Person`].
pub fn pause(home: &Home, why: Option<String>) -> Result<Paused> {
    let (broker, warnings) = lenient_broker(home)?;
    broker.locked(|locked| {
        let earlier = locked.pause()?;
        let since = earlier.as_ref().map_or_else(Timestamp::now, |pause| pause.since);
        let why = why.or(earlier.and_then(|pause| pause.why));
        locked.set_pause(Some(&Pause { since, why, pack: None }))
    })?;
    let finishing =
        broker.ledger.counting()?.iter().filter(|worker| worker.process.is_some()).count();
    Ok(Paused { paused: true, finishing, warnings })
}

/// Lifts the pause, and ends every agent's cooldown.
pub fn resume(_: Person, home: &Home) -> Result<Resumed> {
    let (broker, warnings) = lenient_broker(home)?;
    broker.locked(|locked| {
        let was_paused = locked.pause()?.is_some();
        if was_paused {
            locked.set_pause(None)?;
        }
        Ok(Resumed { paused: false, woken: cooldown::end_all(locked)?, was_paused, warnings })
    })
}

/// `id` names a worker or its item. Returns once the worker has ended. An item that is named while
/// it waits for a retry is parked.
pub fn stop(_: Person, home: &Home, repo: Option<&Repo>, id: &str) -> Result<Stopped> {
    let (broker, warnings) = lenient_broker(home)?;
    let release = format!("tenure lease release --force {}", typed(id));
    let hint = format!("run this command there; if that host is gone, `{release}` frees it");
    let before = lookup::worker(&broker.ledger, repo, id, &hint)?;
    if !before.state.is_live() && before.id.to_string() != id {
        lookup::refuse_if_held_elsewhere(&broker.ledger, &before, &hint)?;
    }
    broker.stop(before.id, &Ending::Stopped.because("by `tenure stop`"))?;
    let after = broker.wait_for(before.id)?;
    let item = after.item().cloned();
    let parked = item.as_ref().is_some_and(|item| item.as_str() == id)
        && broker.park_if_due_again(&after)?;
    let ended_by_stop = after.outcome.as_ref().is_some_and(|it| it.ending == Ending::Stopped);
    let stopped = parked || before.state.is_live() && ended_by_stop;
    Ok(Stopped { worker: after.id, item, stopped, outcome: after.outcome, warnings })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::error::ErrorKind;
    use crate::ops::scratch::Scratch;

    #[test]
    fn a_second_pause_keeps_the_first_ones_time_and_reason() {
        let s = Scratch::new("");
        let stored = || Ledger::open_read_only(&s.home).unwrap().pause().unwrap();
        pause(&s.home, Some("lunch".into())).unwrap();
        let first = stored().unwrap();
        pause(&s.home, None).unwrap();
        assert_eq!(stored(), Some(first));
        assert!(resume(Person::SAMPLE, &s.home).unwrap().was_paused);
        assert!(!resume(Person::SAMPLE, &s.home).unwrap().was_paused);
    }

    #[test]
    fn a_broken_host_configuration_comes_back_as_a_warning() {
        let s = Scratch::new("");
        s.home.dir("run").unwrap();
        std::fs::write(s.home.config_file(), "max_workers = 'many'").unwrap();
        let [warning] = &pause(&s.home, None).unwrap().warnings[..] else { panic!() };
        assert!(warning.message.contains("config.toml"), "{warning}");
    }

    #[test]
    fn an_unknown_worker_or_item_is_not_found() {
        let s = Scratch::new("A-1");
        for id in ["w-7", "A-1"] {
            let error = stop(Person::SAMPLE, &s.home, Some(&s.repo), id).unwrap_err();
            assert_eq!(error.kind, ErrorKind::NotFound);
        }
    }
}

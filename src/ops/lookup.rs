//! Finding the worker that a person named, by its own id or by its item's.

use tenure_lease::{Holder, ItemId, Store};

use crate::base::error::{Error, Result};
use crate::domain::config::Config;
use crate::domain::worker::{Task, Worker, WorkerId};
use crate::git::repo::Repo;
use crate::store::ledger::Ledger;

/// The worker with this id, or else the latest worker of the item with this id. Without a `repo`,
/// the item is looked for in all repositories. `hint` is the next step if another host has the item.
pub fn worker(ledger: &Ledger, repo: Option<&Repo>, id: &str, hint: &str) -> Result<Worker> {
    if let Ok(id) = id.parse::<WorkerId>()
        && let Some(worker) = ledger.worker(id)?
    {
        return Ok(worker);
    }
    let mut workers = id.parse().map_or(Ok(Vec::new()), |item| ledger.attempts(&item, repo))?;
    // A reservation that was never used has neither a process nor a log.
    workers.retain(|worker| worker.state.is_live() || worker.process.is_some());
    if workers.iter().any(|worker| worker.repo.git_dir != workers[0].repo.git_dir) {
        return Err(Error::usage(format!("several repositories have an item {id}"))
            .hint("choose one with `--repo PATH`"));
    }
    workers.pop().ok_or_else(|| missing(ledger, repo, id, hint))
}

/// Fails, naming the holder, if another host now holds the worker's item.
pub fn refuse_if_held_elsewhere(ledger: &Ledger, worker: &Worker, hint: &str) -> Result<()> {
    let Task::Item { item, store, .. } = &worker.task else { return Ok(()) };
    held_elsewhere(ledger, &Store::open(&worker.repo.root, store)?, item, hint)?.map_or(Ok(()), Err)
}

/// The error that says why no worker was found.
fn missing(ledger: &Ledger, repo: Option<&Repo>, id: &str, hint: &str) -> Error {
    let ask = || {
        let (Some(repo), Ok(item)) = (repo, id.parse()) else { return Ok(None) };
        let store = Config::read_store(&repo.project_dir())?;
        held_elsewhere(ledger, &Store::open(&repo.root, &store)?, &item, hint)
    };
    let unknown = format!("{id} is no worker, and no item that has had one");
    match ask() {
        Ok(Some(refusal)) => refusal,
        Ok(None) => Error::not_found(unknown)
            .hint("`tenure status` lists the workers, and `tenure items` the items"),
        Err(error) => {
            let message = format!("{unknown} here, and its lease is not known: {}", error.message);
            error.reworded(|_| message)
        }
    }
}

fn held_elsewhere(
    ledger: &Ledger,
    store: &Store,
    item: &ItemId,
    hint: &str,
) -> Result<Option<Error>> {
    let entry = store.read(item)?;
    let record = entry.as_ref().and_then(|entry| entry.record());
    Ok(match record.filter(|record| record.state.is_held()).map(|record| &record.holder) {
        Some(Holder::Attempt { host, ledger: its, worker, .. }) if *its != ledger.id()? => {
            let message = format!("{item} is held by worker {worker} of another Tenure on {host}");
            Some(Error::busy(message).hint(hint))
        }
        _ => None,
    })
}

//! The broker: every launch passes through here, so pause and the caps bind every caller.
//!
//! The order is preflight, [`Broker::reserve`], claim the item if there is one, [`Broker::send`].
//! A crash after the reservation leaves a row that [`Broker::reconcile`] revokes: at once if it
//! was never sent, else when the boot grace is over.

pub mod cooldown;
#[cfg(test)]
mod flawed;
pub mod occupants;
mod reconcile;
mod stop;
mod wait;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use jiff::Timestamp;
use tenure_lock::Owner;

use self::cooldown::Health;
use crate::admit::daemon::{self, Delivery, Reply};
use crate::admit::job::{Job, Work};
use crate::agent::Identity;
use crate::base::error::{Context, Error, Result};
use crate::base::family::{self, Mark};
use crate::base::home::Home;
use crate::base::sys::{self, Moment};
use crate::base::units::show_duration;
use crate::domain::admission::{self, Host, Room};
use crate::domain::config::{Config, HostConfig};
use crate::domain::outcome::{Ending, Outcome, Progress};
use crate::domain::refusal::{Reason, Refusal};
use crate::domain::worker::{Task, Worker, WorkerId, WorkerState};
use crate::git::repo::Repo;
use crate::store::ledger::{Ledger, Locked};

pub struct Broker {
    pub config: HostConfig,
    pub ledger: Ledger,
}

pub struct Ask {
    pub task: Task,
    pub repo: Repo,
    pub agent: Option<Identity>,
    /// For a start that a repository's own caps bear on.
    pub spare: Option<Spare>,
}

/// A plan was made when `since` was the newest row, and holds while rivals have started at most
/// `starts` workers in the repository since. This makes role caps and `max_review` exact.
#[derive(Debug, Clone, Copy)]
pub struct Spare {
    pub since: WorkerId,
    pub starts: usize,
}

impl Broker {
    pub fn open(home: &Home) -> Result<Broker> {
        Ok(Broker { config: HostConfig::read(home)?, ledger: Ledger::open(home)? })
    }

    /// For views: it can say what would be admitted, and creates nothing.
    pub fn look(home: &Home) -> Result<Broker> {
        Ok(Broker { config: HostConfig::read(home)?, ledger: Ledger::look(home)? })
    }

    /// Asked before anything else, even before a home is looked for.
    pub fn refuse_nested() -> Result<(), Refusal> {
        // No process comes to be under a worker later in its life.
        static FREE: AtomicBool = AtomicBool::new(false);
        if !FREE.load(Relaxed) && family::under_worker(std::process::id()) != Some(false) {
            return Err(Refusal::nested());
        }
        FREE.store(true, Relaxed);
        Ok(())
    }

    /// What the host has room for beside `workers`. A forecast: only a reservation is a promise.
    pub fn room(&self, repo: &Repo, workers: &[Worker], agent: Option<&Identity>) -> Result<Room> {
        let room =
            Room::of(&self.config, &self.host(&self.ledger, Some(repo), workers.to_vec(), agent)?);
        Ok(Room { last: Health::of(&self.ledger, agent)?.suspects(), ..room })
    }

    /// The same, without what holds back only one repository or agent.
    pub fn host_room(&self, workers: &[Worker]) -> Result<Room> {
        Ok(Room::of(&self.config, &self.host(&self.ledger, None, workers.to_vec(), None)?))
    }

    /// Decides and writes the reservation in one transaction.
    pub fn reserve(&self, ask: &Ask) -> Result<Result<Worker, Refusal>> {
        self.reserve_with(ask, |_, _| Ok(()))
    }

    /// What `also` writes is committed with the reservation or not at all.
    pub fn reserve_with(
        &self,
        ask: &Ask,
        also: impl FnOnce(&Locked<'_>, &Worker) -> Result<()>,
    ) -> Result<Result<Worker, Refusal>> {
        if let Err(refusal) = Broker::refuse_nested() {
            return Ok(Err(refusal));
        }
        let home = self.ledger.home();
        // Before the lock, so that a slow guard holds up nobody else, and before the look at the
        // tree, which would be stale after it.
        let guarded = match ask.agent {
            Some(_) => crate::guard::preflight(&self.config, home, &ask.repo),
            None => Ok(()),
        };
        let tree = ask.task.in_users_tree().then_some(ask.repo.root.as_path());
        let foreign = tree.map(|tree| occupants::find_or_holder(home, tree)).transpose()?.flatten();
        let trees = home.dir("trees")?.canonicalize().cannot("resolve the state directory")?;
        let dispatcher = Owner::current().cannot("identify this process")?;
        let mark = Mark::new()?;
        self.locked(|locked| {
            let host = self.host(
                locked,
                Some(&ask.repo),
                reconcile::revoke_lapsed(locked)?,
                ask.agent.as_ref(),
            )?;
            let verdict =
                admission::decide(&self.config, &host, tree, foreign, ask.agent.is_some());
            if let Err(refusal) = verdict.and(guarded) {
                return Ok(Err(refusal));
            }
            if raced(locked, ask, &host.workers, &dispatcher)? {
                return Ok(Err(Refusal::new(Reason::Raced, "another dispatcher came first", "")));
            }
            crate::base::fault::point("admitting");
            // Git names a worktree after its directory, and other homes have a w-41 too.
            let own_tree =
                |id| tree.map_or_else(|| trees.join(format!("{id}-{mark:.6}")), PathBuf::from);
            let row = |id| self.reservation(id, ask, own_tree(id), mark, dispatcher);
            let row = locked.reserve(row)?;
            also(locked, &row).map(|()| Ok(row))
        })
    }

    fn reservation(
        &self,
        id: WorkerId,
        ask: &Ask,
        tree: PathBuf,
        mark: Mark,
        dispatcher: Owner,
    ) -> Worker {
        Worker {
            format: Worker::FORMAT,
            id,
            state: WorkerState::Reserved,
            mark,
            task: ask.task.clone(),
            repo: ask.repo.clone(),
            tree,
            agent: ask.agent.as_ref().map(|agent| agent.name.clone()),
            agent_key: ask.agent.as_ref().map(|agent| agent.key.clone()),
            dispatcher,
            sent: false,
            grace_ends: Moment::now().plus(self.config.boot_grace),
            process: None,
            stop: None,
            base: None,
            progress: Progress::default(),
            checkout: None,
            scripts: Vec::new(),
            push: None,
            exit_code: None,
            usage: None,
            outcome: None,
            reserved_at: Timestamp::now(),
            ended_at: None,
        }
    }

    /// Gives up a reservation. `false` if its worker registered first.
    pub fn revoke(&self, id: WorkerId, outcome: Outcome) -> Result<bool> {
        self.locked(|locked| locked.revoke(id, outcome))
    }

    /// Has the daemon start the reservation's worker. After a refusal the reservation is gone.
    /// After an error it is gone too, unless the error says that the outcome is unknown.
    pub fn send(&self, row: &Worker, config: &Config, work: Work) -> Result<Result<(), Refusal>> {
        let (id, home) = (row.id, self.ledger.home());
        let (host, config) = (self.config.clone(), config.clone());
        let job = Job {
            home: home.clone(),
            worker: id,
            mark: row.mark,
            conditions: sys::Conditions::current(),
            host,
            config,
            work,
        };
        self.locked(|locked| locked.amend(id, |row| row.sent = true))?;
        crate::base::fault::point("sending");
        let nothing_started = match daemon::launch(home, &job, self.config.dispatch_timeout) {
            Delivery::Answered(Reply::Accepted) => return Ok(Ok(())),
            Delivery::Answered(Reply::Refused(refusal)) => Ok(refusal),
            Delivery::Answered(Reply::Failed(cause)) => Err(Error::failed(cause)),
            Delivery::NeverSent(error) => Err(error),
            Delivery::Answered(Reply::Leaving) | Delivery::Unknown => {
                return self.unanswered(id).map(Ok);
            }
        };
        let cause = nothing_started.as_ref().map_or_else(|error| &error.message, |r| &r.message);
        // An earlier try, whose answer was lost, may have started the worker after all.
        if !self.revoke(id, Ending::Revoked.because(cause))? {
            return Ok(Ok(()));
        }
        nothing_started.map(Err)
    }

    fn unanswered(&self, id: WorkerId) -> Result<()> {
        if self.ledger.known(id)?.process.is_some() {
            return Ok(());
        }
        let [waited, grace] =
            [self.config.dispatch_timeout, self.config.boot_grace].map(show_duration);
        Err(Error::failed(format!(
            "the daemon did not answer within {waited}, so the outcome is unknown: {id} may still start"
        ))
        .hint(format!(
            "its reservation stays for the boot grace ({grace}); look with `tenure status`, or \
             end it with `tenure stop {id}`"
        )))
    }

    /// The admission lock, for callers that cannot go on without it.
    pub fn locked<T>(&self, write: impl FnOnce(&Locked<'_>) -> Result<T>) -> Result<T> {
        let window = self.config.dispatch_timeout;
        self.ledger.lock_within(window, write)?.ok_or_else(|| {
            Error::failed(format!("the admission lock stayed busy for {}", show_duration(window)))
                .hint(
                    "a `tenure` process may be suspended while it holds it; resume or end that one",
                )
        })
    }

    fn host(
        &self,
        ledger: &Ledger,
        repo: Option<&Repo>,
        workers: Vec<Worker>,
        agent: Option<&Identity>,
    ) -> Result<Host> {
        let now = Timestamp::now().to_zoned_datetime(sys::local_zone());
        let midnight = now.start_of_day().map_or(Timestamp::MIN, |start| start.timestamp());
        // A floor of zero asks for no probe, which is the way out where a probe cannot work.
        let probe = |floor: u64, free: &dyn Fn() -> std::io::Result<u64>, what: &str| match floor {
            0 => Ok(0),
            _ => free().cannot(format_args!("measure the free {what} for min_free_{what}")),
        };
        let state = ledger.home().state();
        Ok(Host {
            pause: ledger
                .pause()?
                .or(repo.map_or(Ok(None), |repo| crate::store::pack::halt(ledger, repo))?),
            cooldown: Health::of(ledger, agent)?.limit(&workers, now.timestamp()),
            workers,
            free_memory: probe(self.config.min_free_memory, &sys::free_memory, "memory")?,
            free_disk: probe(self.config.min_free_disk, &|| sys::free_disk(state), "disk")?,
            spent: ledger.spent_since(midnight)?,
            now: now.timestamp(),
        })
    }
}

fn raced(locked: &Locked<'_>, ask: &Ask, live: &[Worker], me: &Owner) -> Result<bool> {
    let Task::Item { item, .. } = &ask.task else { return Ok(false) };
    let here = |worker: &&Worker| worker.repo.git_dir == ask.repo.git_dir;
    if live.iter().any(|worker| worker.works_on(item, &ask.repo)) {
        return Ok(true);
    }
    let Some(spare) = ask.spare else { return Ok(false) };
    let rival =
        |w: &&Worker| w.dispatcher != *me && w.state != WorkerState::Revoked && w.item().is_some();
    Ok(locked.newer_than(spare.since)?.iter().filter(here).filter(rival).count() > spare.starts)
}

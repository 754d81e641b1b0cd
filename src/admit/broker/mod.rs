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
mod send;
mod stop;
mod wait;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use jiff::Timestamp;
use tenure_lock::Owner;

use self::cooldown::Health;
use crate::base::error::{Context, Error, Result};
use crate::base::family::{self, Mark};
use crate::base::home::Home;
use crate::base::sys::{self, Moment};
use crate::base::units::show_duration;
use crate::base::usage::{Cap, Usage};
use crate::domain::admission::{self, AgentRoom, Host, Identity, Room};
use crate::domain::config::HostConfig;
use crate::domain::outcome::{Outcome, Progress};
use crate::domain::refusal::{Reason, Refusal};
use crate::domain::worker::{Task, Worker, WorkerId, WorkerState};
use crate::git::repo::Repo;
use crate::store::ledger::{Ledger, Locked};
use crate::store::slots;

pub struct Broker {
    pub config: HostConfig,
    pub ledger: Ledger,
}

/// A request for a reservation.
pub struct ReservationRequest {
    pub task: Task,
    pub repo: Repo,
    pub agent: Option<Identity>,
    /// Its worker may start a reviewer, even if it has no `agent`.
    pub needs_review: bool,
    /// Set if a role's `max` or `max_review` applies to this start.
    pub spare: Option<SpareCapacity>,
    /// What is left of its item's `max_usd` and `max_tokens`.
    pub cap: Cap,
}

impl ReservationRequest {
    pub fn new(task: Task, repo: Repo, agent: Option<Identity>) -> ReservationRequest {
        ReservationRequest { task, repo, agent, needs_review: false, spare: None, cap: Cap::NONE }
    }
}

/// The spare capacity that a plan recorded, which admission checks again. The plan was made when
/// `since` was the newest worker. It is valid as long as other dispatchers have started at most
/// `starts` workers in the repository after that. This makes role caps and `max_review` exact.
#[derive(Debug, Clone, Copy)]
pub struct SpareCapacity {
    pub since: WorkerId,
    pub starts: usize,
}

impl Broker {
    pub fn open(home: &Home) -> Result<Broker> {
        Ok(Broker { config: HostConfig::read(home)?, ledger: Ledger::open(home)? })
    }

    /// Opens a broker for a view. It can say what would be admitted, and creates no files.
    pub fn open_read_only(home: &Home) -> Result<Broker> {
        Ok(Broker { config: HostConfig::read(home)?, ledger: Ledger::open_read_only(home)? })
    }

    /// Refuses if this process runs under a worker. Call it first, even before looking for a home.
    pub fn refuse_nested() -> Result<(), Refusal> {
        // A process that is not under a worker never will be, so that answer is cached.
        static NOT_NESTED: AtomicBool = AtomicBool::new(false);
        if !NOT_NESTED.load(Relaxed) && family::under_worker(std::process::id()) != Some(false) {
            return Err(Refusal::nested());
        }
        NOT_NESTED.store(true, Relaxed);
        Ok(())
    }

    /// What the host has room for beside `workers`, for items and for these agents by their names in
    /// `tenure.toml`. Only a reservation guarantees it.
    pub fn room(
        &self,
        repo: &Repo,
        workers: &[Worker],
        agents: Vec<(String, Identity)>,
    ) -> Result<Room> {
        let host = self.host(&self.ledger, Some(repo), workers.to_vec(), None)?;
        let mut room = Room::of(&self.config, &Host { closed_until: self.closed_until(), ..host });
        for (name, identity) in agents {
            let (health, now) = (Health::of(&self.ledger, Some(&identity))?, Timestamp::now());
            room.last.extend(health.failed_items());
            let (cooldown, is_back) = (health.limit(workers, now), health.is_back(now));
            room.agents.insert(name, AgentRoom { identity, cooldown, is_back });
        }
        Ok(room)
    }

    fn closed_until(&self) -> Option<Timestamp> {
        self.config.hours?.next_start(&Timestamp::now().to_zoned_datetime(sys::local_zone()))
    }

    /// Counts only the host-wide limits, and none that is for one repository or agent.
    pub fn host_room(&self, workers: &[Worker]) -> Result<Room> {
        Ok(Room::of(&self.config, &self.host(&self.ledger, None, workers.to_vec(), None)?))
    }

    /// Why a worker that has its place may not start a further agent, if so. Otherwise `also` changes its
    /// row in the same transaction, and is given what a run with no cap holds. Cooldowns are left to the worker.
    pub fn admit_run(
        &self,
        row: &Worker,
        also: impl FnOnce(&mut Worker, Usage),
    ) -> Result<Result<Worker, Refusal>> {
        self.locked(|locked| {
            let others = locked.live()?.into_iter().filter(|it| it.id != row.id).collect();
            let host = self.host(locked, Some(&row.repo), others, None)?;
            let launches = Room::of(&self.config, &host).launches;
            let refusal = host
                .pause
                .as_ref()
                .map(Refusal::paused)
                .or((launches.left == 0).then_some(launches.then));
            match refusal {
                Some(refusal) => Ok(Err(refusal)),
                None => locked.amend(row.id, |row| also(row, host.typical_run)).map(Ok),
            }
        })
    }

    /// Decides and writes the reservation in one transaction.
    pub fn reserve(&self, ask: &ReservationRequest) -> Result<Result<Worker, Refusal>> {
        self.reserve_with(ask, |_, _| Ok(()))
    }

    /// What `also` writes is committed with the reservation or not at all.
    pub fn reserve_with(
        &self,
        ask: &ReservationRequest,
        also: impl FnOnce(&Locked<'_>, &Worker) -> Result<()>,
    ) -> Result<Result<Worker, Refusal>> {
        if let Err(refusal) = Broker::refuse_nested() {
            return Ok(Err(refusal));
        }
        let home = self.ledger.home();
        // The guard's preflight may be slow. It comes before the lock, so that it holds up nobody
        // else, and before the search for occupants, whose result would be stale after it.
        let preflight = match ask.agent.is_some() || ask.needs_review {
            true => crate::guard::preflight(&self.config, home, &ask.repo),
            false => Ok(()),
        };
        let tree = ask.task.in_users_tree().then_some(ask.repo.root.as_path());
        let occupant =
            tree.map(|tree| occupants::find_or_holder(home, tree)).transpose()?.flatten();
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
            let host = Host {
                closed_until: self.closed_until().filter(|_| matches!(ask.task, Task::Item { .. })),
                ..host
            };
            let verdict =
                admission::decide(&self.config, &host, tree, occupant, ask.agent.is_some());
            if let Err(refusal) = verdict.and(preflight) {
                return Ok(Err(refusal));
            }
            if lost_race(locked, ask, &host.workers, &dispatcher)? {
                return Ok(Err(Refusal::new(Reason::Raced, "another dispatcher came first", "")));
            }
            crate::base::fault::point("admitting");
            let (slot, own_tree) =
                slots::allocate(&trees, &locked.id()?, &ask.repo, &host.workers, slots::Use::Work)?;
            let tree = tree.map_or(own_tree.root, PathBuf::from);
            let row = |id| Worker {
                slot: Some(slot),
                held: ask.agent.as_ref().map(|agent| agent.holds(ask.cap, host.typical_run)),
                ..self.reservation(id, ask, tree, mark, dispatcher)
            };
            let row = locked.reserve(row)?;
            also(locked, &row).map(|()| Ok(row))
        })
    }

    fn reservation(
        &self,
        id: WorkerId,
        ask: &ReservationRequest,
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
            rehearsal: None,
            repo: ask.repo.clone(),
            tree,
            slot: None,
            agent: ask.agent.as_ref().map(|agent| agent.name.clone()),
            preset: None,
            agent_key: ask.agent.as_ref().map(|agent| agent.key.clone()),
            agent_reason: None,
            held: None,
            dispatcher,
            sent: false,
            grace_ends: Moment::now().plus(self.config.boot_grace),
            process: None,
            stop: None,
            base: None,
            claim: None,
            by_setup: Vec::new(),
            progress: Progress::default(),
            activity: None,
            queue_checks: None,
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

    /// Gives up a reservation. Returns `false` if its worker registered first.
    pub fn revoke(&self, id: WorkerId, outcome: Outcome) -> Result<bool> {
        self.locked(|locked| locked.revoke(id, outcome))
    }

    /// Runs `write` inside the admission lock, and fails if the lock stays busy.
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
        let now = Timestamp::now();
        // A floor of zero skips the probe, which is the workaround on systems where it fails.
        let probe = |floor: u64, free: &dyn Fn() -> std::io::Result<u64>, what: &str| match floor {
            0 => Ok(0),
            _ => free().cannot(format_args!("measure the free {what} for min_free_{what}")),
        };
        let state = ledger.home().state();
        Ok(Host {
            pause: ledger
                .pause()?
                .or(repo.map_or(Ok(None), |repo| crate::store::pack::halt(ledger, repo))?),
            cooldown: Health::of(ledger, agent)?.limit(&workers, now),
            workers,
            free_memory: probe(self.config.min_free_memory, &sys::free_memory, "memory")?,
            free_disk: probe(self.config.min_free_disk, &|| sys::free_disk(state), "disk")?,
            spent: ledger.spent_today()?,
            closed_until: None,
            typical_run: match self.config.budget.cap() == Cap::NONE {
                true => Default::default(),
                false => ledger.typical_run()?,
            },
            now,
        })
    }
}

/// Whether another dispatcher has reserved this item, or used up the spare capacity of its plan.
fn lost_race(
    locked: &Locked<'_>,
    ask: &ReservationRequest,
    live: &[Worker],
    me: &Owner,
) -> Result<bool> {
    let Task::Item { item, .. } = &ask.task else { return Ok(false) };
    let here = |worker: &&Worker| worker.repo.is_same_project(&ask.repo);
    if live.iter().any(|worker| worker.works_on(item, &ask.repo)) {
        return Ok(true);
    }
    let Some(spare) = ask.spare else { return Ok(false) };
    let by_another =
        |w: &&Worker| w.dispatcher != *me && w.state != WorkerState::Revoked && w.item().is_some();
    Ok(locked.newer_than(spare.since)?.iter().filter(here).filter(by_another).count()
        > spare.starts)
}

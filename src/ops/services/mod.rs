//! Starting and ending the keeper, the watchdog and the daemon, and the list of repositories that
//! the keeper works on.

mod check;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use check::Fault;
use jiff::Timestamp;
use serde::Serialize;
use tenure_lock::{Guard, Lock};

use self::check::{Checked, Verdict};
use super::Person;
use super::control::lenient_broker;
use crate::admit::broker::Broker;
use crate::admit::daemon;
use crate::base::error::{Context, Error, Result};
use crate::base::home::Home;
use crate::domain::config::{self, HostConfig};
use crate::domain::outcome::Ending;
use crate::domain::plan::Forecast;
use crate::domain::worker::WorkerId;
use crate::fleet::remembered::{self, Remembered};
use crate::fleet::{keeper, watchdog};
use crate::git::repo::Repo;
use crate::store::service::{self, Service};

#[derive(Debug, Clone, Copy, Serialize)]
pub struct ServiceProcess {
    pub pid: u32,
}

pub struct UpRequest {
    /// Repositories to remember, in addition to those that already are.
    pub repos: Vec<Repo>,
    /// Where the person is. Used if nothing is named and the host has nothing else to do.
    pub here: Option<Repo>,
    /// Under a service manager nobody reads errors, so no fault refuses the start. The keeper
    /// reports the faults as problems instead.
    pub despite_faults: bool,
}

/// The first half of `up`: everything was checked, and nothing was changed.
pub struct UpCheck {
    pub faults: Vec<Fault>,
    /// `None` if the faults refuse the start.
    pub ready: Option<ReadyToStart>,
}

pub struct ReadyToStart {
    broker: Broker,
    named: Vec<Remembered>,
    checked: Vec<Checked>,
}

#[derive(Debug, Serialize)]
pub struct Up {
    pub daemon: ServiceProcess,
    pub keeper: ServiceProcess,
    pub watchdog: ServiceProcess,
    pub repositories: Vec<RepositoryForecast>,
    /// The runs left in today's budget, if that is fewer than the repositories could start together.
    #[serde(skip)]
    pub budget_left: Option<usize>,
    #[serde(skip)]
    pub warnings: Vec<Error>,
}

#[derive(Debug, Serialize)]
pub struct RepositoryForecast {
    pub repo: PathBuf,
    pub forecast: Option<Forecast>,
    /// Why there is no forecast. [`UpCheck::faults`] has the whole error.
    pub error: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Forgotten {
    pub forgotten: BTreeSet<PathBuf>,
    #[serde(skip)]
    pub warnings: Vec<Error>,
}

/// One of the two lists is always empty.
#[derive(Debug, Serialize)]
pub struct Down {
    pub stopped: Vec<WorkerId>,
    pub finishing: Vec<WorkerId>,
    #[serde(skip)]
    pub warnings: Vec<Error>,
}

/// Checks the timers and every repository that the keeper would work on.
pub fn check_up(_: Person, home: &Home, request: UpRequest) -> Result<UpCheck> {
    let UpRequest { mut repos, here, despite_faults } = request;
    let (broker, warnings) =
        if despite_faults { lenient_broker(home)? } else { (Broker::open(home)?, Vec::new()) };
    if repos.is_empty() && broker.config.timer.is_empty() && !remembered::exists(&broker.ledger)? {
        repos.extend(here.filter(|repo| repo.project_dir().join(config::FILE).exists()));
    }
    let entry =
        |repo: Repo| Ok(Remembered { target: repo.branch()?, repo, since: Timestamp::now() });
    let named = merged(Vec::new(), &repos.into_iter().map(entry).collect::<Result<Vec<_>>>()?);
    let check = |entry: Remembered| {
        let is_named = named.iter().any(|new| new.repo == entry.repo);
        Checked::of(&broker, entry, is_named)
    };
    let checked =
        Vec::from_iter(merged(remembered::read(&broker.ledger)?, &named).into_iter().map(check));
    let Verdict { faults, refused } =
        check::verdict(&checked, check::timers(&broker), despite_faults);
    Ok(UpCheck {
        faults: warnings
            .into_iter()
            .chain(check::nested_timers(&broker))
            .map(Fault::Warning)
            .chain(faults)
            .collect(),
        ready: (!refused).then_some(ReadyToStart { broker, named, checked }),
    })
}

impl ReadyToStart {
    /// Starts the services in the background, unless they are running already.
    pub fn start(self) -> Result<Up> {
        let (broker, (_switch, looser)) = (&self.broker, self.switch_on()?);
        let earlier_keeper = Service::Keeper.owner(broker.ledger.home())?;
        let warning = earlier_keeper.and_then(|it| check::environment_warning(&it, &self.checked));
        let watchdog = ensure_running(broker, Service::Watchdog)?;
        let keeper = ensure_running(broker, Service::Keeper)?;
        let daemon = ensure_running(broker, Service::Daemon)?;
        let budget = broker.host_room(&[])?.launches.left;
        let can_run: usize =
            self.checked.iter().flat_map(|it| &it.forecast).map(|it| it.can_run).sum();
        let describe = |Checked { repo, forecast, .. }| RepositoryForecast {
            repo: repo.project_dir(),
            error: forecast.as_ref().err().map(|error| error.message.clone()),
            forecast: forecast.ok(),
        };
        Ok(Up {
            daemon,
            keeper,
            watchdog,
            repositories: self.checked.into_iter().map(describe).collect(),
            budget_left: (can_run > budget).then_some(budget),
            warnings: warning.into_iter().chain(looser).collect(),
        })
    }

    /// Makes this process the watchdog, and returns after `down`.
    pub fn serve(self) -> Result<()> {
        let (switch, looser) = self.switch_on()?;
        looser.inspect(|warning| log::warn!("{warning}"));
        watchdog::serve(self.broker.ledger.home(), || drop(switch))
    }

    /// Remembers the repositories, and records that the services should run. Also returns the
    /// warning of [`check::confinement`].
    fn switch_on(&self) -> Result<(Guard, Option<Error>)> {
        let home = self.broker.ledger.home();
        let switch = lock_switch(home)?;
        // A running keeper takes up a repository as soon as it is remembered.
        let warning = check::confinement(home)?;
        if !self.checked.is_empty() {
            self.broker.locked(|locked| {
                remembered::write(locked, &merged(remembered::read(locked)?, &self.named))
            })?;
        }
        watchdog::upgrade::end_other_releases(&self.broker)?;
        service::set_up(home, true).map(|()| (switch, warning))
    }
}

/// Only one `up` or `down` runs at a time.
fn lock_switch(home: &Home) -> Result<Guard> {
    Lock::new(home.dir("run")?.join("switch.lock")).acquire().cannot("wait for another `up`")
}

/// One project in two trees has one set of leases, so only the one named last is kept.
fn merged(mut remembered: Vec<Remembered>, named: &[Remembered]) -> Vec<Remembered> {
    remembered.iter_mut().for_each(|old| old.since = Timestamp::now());
    for new in named {
        remembered.retain(|old| {
            !old.repo.is_same_project(&new.repo) && old.repo.project_dir() != new.repo.project_dir()
        });
        remembered.push(new.clone());
    }
    remembered
}

fn ensure_running(broker: &Broker, service: Service) -> Result<ServiceProcess> {
    let (home, timeout) = (broker.ledger.home(), broker.config.dispatch_timeout);
    if service.owner(home)?.is_none() {
        watchdog::start(service, home, timeout)?;
    }
    // Another process may have won the service's lock, and not yet written its pid there.
    let end = Instant::now() + Duration::from_secs(2);
    while Instant::now() < end {
        match service.owner(home)? {
            Some(owner) => return Ok(ServiceProcess { pid: owner.pid() }),
            None => std::thread::sleep(Duration::from_millis(10)),
        }
    }
    Err(Error::failed(format!("the {} did not start", service.into_str()))
        .hint(format!("see {}", home.state().join(service::ERROR_LOG).display())))
}

/// Takes repositories off the keeper's list, by their absolute paths. Their workers finish.
pub fn forget(_: Person, home: &Home, paths: &[PathBuf]) -> Result<Forgotten> {
    // A repository is usually forgotten because it is gone, so only the part that exists is resolved.
    let resolve = |path: &PathBuf| {
        let real = |dir: &Path| Some(dir.canonicalize().ok()?.join(path.strip_prefix(dir).ok()?));
        path.ancestors().find_map(real).unwrap_or(path.clone())
    };
    let roots: BTreeSet<PathBuf> = paths.iter().map(resolve).collect();
    let (broker, warnings) = lenient_broker(home)?;
    broker.locked(|locked| {
        let mut remembered = remembered::read(locked)?;
        let is_unknown =
            |root: &&PathBuf| !remembered.iter().any(|it| it.repo.project_dir() == **root);
        if let Some(root) = roots.iter().find(is_unknown) {
            return Err(Error::not_found(format!("{} is not remembered", root.display()))
                .hint("`tenure status` lists the repositories that are"));
        }
        remembered.retain(|entry| !roots.contains(&entry.repo.project_dir()));
        remembered::write(locked, &remembered)
    })?;
    Ok(Forgotten { forgotten: roots, warnings })
}

/// Ends the services. With `stop_workers`, also interrupts the workers and waits for them.
pub fn down(_: Person, home: &Home, stop_workers: bool) -> Result<Down> {
    let _switch = lock_switch(home)?;
    // The services are ended before the ledger is opened, so that a damaged one cannot prevent it.
    let config = HostConfig::read(home).unwrap_or_default();
    service::turn_off(home, &config)?;
    let (broker, warnings) = lenient_broker(home)?;
    let workers = Vec::from_iter(broker.ledger.counting()?.iter().map(|worker| worker.id));
    if stop_workers {
        let why = Ending::Interrupted.because("by `tenure down --now`");
        workers.iter().try_for_each(|id| broker.stop(*id, &why))?;
        workers.iter().try_for_each(|id| broker.wait_for(*id).map(drop))?;
    }
    daemon::end(home, &config)?;
    let (stopped, finishing) =
        if stop_workers { (workers, Vec::new()) } else { (Vec::new(), workers) };
    Ok(Down { stopped, finishing, warnings })
}

/// Makes this process the keeper, and returns when the keeper ends.
pub fn serve_as_keeper(_: Person, home: &Home, mode: keeper::Mode) -> Result<()> {
    keeper::serve(home, mode)
}

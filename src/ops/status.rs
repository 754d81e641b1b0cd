//! The state of this host: services, backlogs, workers, timers and problems.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::overview::{self, Overview};
use super::services::ServiceProcess;
use super::workers::{self, WorkerSummary};
use crate::admit::broker::cooldown::{self, Cooldown};
use crate::admit::disk;
use crate::base::error::{Context, Error, Result};
use crate::base::home::Home;
use crate::base::sys::Moment;
use crate::domain::admission::Pause;
use crate::domain::config::HostConfig;
use crate::domain::worker::Worker;
use crate::fleet::keeper::{self, Time};
use crate::fleet::remembered;
use crate::git::repo::Repo;
use crate::presets::Cause;
use crate::store::ledger::{Ledger, Problem};
use crate::store::release;
use crate::store::service::{self, Service};

/// How long backlogs and remotes may take to answer.
const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, Serialize)]
pub struct Status {
    pub paused: bool,
    pub pause: Option<Pause>,
    #[serde(flatten)]
    pub services: Services,
    /// The workers that take a slot.
    pub workers: Vec<WorkerSummary>,
    /// Workers that await recovery, and of which no process is left.
    pub unrecovered: Vec<WorkerSummary>,
    /// The roots of the repositories that `up` remembers.
    pub repositories: Vec<PathBuf>,
    pub backlogs: Vec<Overview>,
    #[serde(rename = "resting")]
    pub cooldowns: Vec<AgentCooldown>,
    pub timers: Vec<TimerStatus>,
    /// Ordered by subject.
    pub problems: Vec<HostProblem>,
}

/// `None` for a service that is not running.
#[derive(Debug, Serialize)]
pub struct Services {
    pub daemon: Option<ServiceProcess>,
    pub keeper: Option<ServiceProcess>,
    pub watchdog: Option<ServiceProcess>,
}

#[derive(Debug, Serialize)]
pub struct AgentCooldown {
    pub agent: String,
    pub cause: Cause,
    pub message: String,
    pub until: Timestamp,
    /// The sentence with which a launch of this agent is refused.
    #[serde(skip)]
    pub description: String,
}

#[derive(Debug, Serialize)]
pub struct TimerStatus {
    pub name: String,
    pub next: Option<Timestamp>,
    #[serde(skip)]
    pub state: TimerState,
}

#[derive(Debug, Clone, Copy)]
pub enum TimerState {
    Running,
    /// It fires after this long. Zero if it is due.
    Waiting(Duration),
    /// Its configuration is wrong, as one of the problems says.
    Broken,
}

#[derive(Debug, Serialize)]
pub struct HostProblem {
    /// Such as `repository /src/site` or `timer weekly`.
    pub subject: String,
    #[serde(flatten)]
    pub problem: Problem,
}

/// The backlogs are those of `here`, of the remembered repositories, and of those with workers.
pub fn status(home: &Home, here: Option<Repo>) -> Result<Status> {
    let ledger = Ledger::open_read_only(home)?;
    let remembered = Vec::from_iter(remembered::read(&ledger)?.into_iter().map(|it| it.repo));
    let repositories = remembered.iter().map(|repo| repo.project_dir()).collect();
    let working = ledger.live()?.into_iter().filter(|it| it.item().is_some()).map(|it| it.repo);
    let repos = overview::distinct(here.into_iter().chain(remembered).chain(working));
    // The slow part comes first, so that the rest is fresh.
    let backlogs = overview::of_all(home, &repos, TIMEOUT);

    let (pause, rows, now) = (ledger.pause()?, workers::current(&ledger)?, Moment::now());
    let (counting, dead): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.counts(&now));
    let [mut workers, unrecovered] =
        [counting, dead].map(|rows| Vec::from_iter(rows.into_iter().map(WorkerSummary::of)));
    workers.sort_by_key(|worker| !worker.died);
    let services = Services::find(home)?;
    let mut problems = Problems(ledger.problems()?);
    problems.check_services(&services, service::is_up(home));
    problems.check_forges(&backlogs);
    problems.check_workers(&rows);
    // A full disk has no room for the keeper's report.
    let floor = HostConfig::read(home).map_or(0, |config| config.min_free_disk);
    if let Some(problem) = disk::problem(home.state(), floor) {
        problems.add(disk::SUBJECT, problem);
    }
    if release::keeper_differs(home)? {
        problems.add("release", release::other_keeper());
    }

    Ok(Status {
        paused: pause.is_some(),
        pause,
        services,
        workers,
        unrecovered,
        repositories,
        backlogs,
        cooldowns: cooldown::active(&ledger)?.into_iter().map(AgentCooldown::of).collect(),
        timers: timers(&ledger, &mut problems)?,
        problems: problems.into_list(),
    })
}

impl Services {
    fn find(home: &Home) -> Result<Services> {
        let find = |service: Service| -> Result<_> {
            Ok(service.owner(home)?.map(|owner| ServiceProcess { pid: owner.pid() }))
        };
        Ok(Services {
            daemon: find(Service::Daemon)?,
            keeper: find(Service::Keeper)?,
            watchdog: find(Service::Watchdog)?,
        })
    }
}

impl AgentCooldown {
    fn of(cooldown: Cooldown) -> AgentCooldown {
        let description = cooldown.describe(Timestamp::now());
        let Cooldown { agent, cause, message, until, .. } = cooldown;
        AgentCooldown { agent, cause, message, until, description }
    }
}

fn timers(ledger: &Ledger, problems: &mut Problems) -> Result<Vec<TimerStatus>> {
    let config = HostConfig::read(ledger.home());
    let config = config.map_err(|error| problems.add(keeper::CONFIGURATION, error));
    let (tables, now) = (config.map(|config| config.timer).unwrap_or_default(), Time::now());
    let mut timers = Vec::new();
    for table in &tables {
        let name = table.name().to_string();
        let (next, state) = match table.validate(&tables, &ledger.home().config_file()) {
            Err(error) => {
                problems.add(keeper::Subject::Timer(name.clone()).to_string(), error);
                (None, TimerState::Broken)
            }
            Ok(timer) => {
                let firing = keeper::timer_status(ledger, &timer, &now)?;
                let state = match firing.running {
                    true => TimerState::Running,
                    false => TimerState::Waiting(firing.wait),
                };
                (now.wall.checked_add(firing.wait).ok(), state)
            }
        };
        timers.push(TimerStatus { name, next, state });
    }
    Ok(timers)
}

/// By subject: what the keeper and the watchdog reported, and what can be seen without them.
struct Problems(BTreeMap<String, Problem>);

impl Problems {
    /// A problem that was reported earlier stays as it is, with its time.
    fn add(&mut self, subject: impl Into<String>, Error { message, hint, .. }: Error) {
        self.0.entry(subject.into()).or_insert(Problem {
            since: Timestamp::now(),
            message,
            hint,
            reporter: None,
        });
    }

    /// `is_up`: `tenure up` was run, and no `tenure down` since.
    fn check_services(&mut self, services: &Services, is_up: bool) {
        match (services.keeper, services.watchdog) {
            (None, None) => {
                // These services withdraw their reports once fixed, so without them a report may be stale.
                self.0.retain(|subject, it| {
                    subject == crate::admit::notify::SUBJECT
                        || subject.starts_with(Problem::UPDATES_OF)
                        || it.reporter.is_some()
                });
                if is_up {
                    let message = "neither it nor the watchdog is alive, though both were up";
                    self.add("keeper", Error::failed(message).hint("run `tenure up`"));
                }
            }
            (None, Some(_)) if is_up => {
                let message = "the fleet is up, and the watchdog has not restarted it yet";
                let hint = "if this lasts, run `tenure down` and `tenure up`";
                self.add("no keeper", Error::failed(message).hint(hint));
            }
            (None, Some(_)) | (Some(_), _) => {}
        }
    }

    /// What the forge has just answered replaces what a dispatcher reported, which may have ended
    /// since. A report stands only for a backlog that could not be read.
    fn check_forges(&mut self, backlogs: &[Overview]) {
        let may_last = |it: &&Overview| it.forge_problem.is_some() || it.error.is_some();
        let lasting =
            Vec::from_iter(backlogs.iter().filter(may_last).map(|it| Problem::pulls_of(&it.repo)));
        self.0.retain(|subject, _| {
            !subject.starts_with(Problem::PULLS_OF) || lasting.contains(subject)
        });
        for Overview { repo, forge_problem, .. } in backlogs {
            forge_problem.iter().for_each(|error| self.add(Problem::pulls_of(repo), error.clone()));
        }
    }

    fn check_workers(&mut self, workers: &[Worker]) {
        for Worker { id, process, .. } in workers {
            if let Some(Err(error)) = process.as_ref().map(|it| it.process().cannot("probe it")) {
                let hint = "it keeps its place and its item until it is known to have ended";
                self.add(format!("worker {id}"), error.hint(hint));
            }
        }
    }

    fn into_list(self) -> Vec<HostProblem> {
        let shown = |(subject, problem)| HostProblem {
            subject,
            problem: Problem { reporter: None, ..problem },
        };
        self.0.into_iter().map(shown).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_keeper_is_a_problem_only_while_up_and_reports_need_a_live_service() {
        let alive = Some(ServiceProcess { pid: 1 });
        for (keeper, watchdog, is_up, expected) in [
            (alive, None, true, "notify, timer a"),
            (None, alive, true, "no keeper, notify, timer a"),
            (None, alive, false, "notify, timer a"),
            (None, None, true, "keeper, notify"),
            (None, None, false, "notify"),
        ] {
            let mut problems = Problems(BTreeMap::new());
            problems.add("timer a", Error::failed("reported"));
            problems.add("notify", Error::failed("reported"));
            problems.check_services(&Services { daemon: None, keeper, watchdog }, is_up);
            assert_eq!(Vec::from_iter(problems.0.into_keys()).join(", "), expected);
        }
    }
}

//! What keeps an item from starting or finishing: causes of its own, and then the fleet's.

use serde::Serialize;
use tenure_lease::ItemId;
use tenure_lock::Verdict;

use crate::admit::broker::Broker;
use crate::agent::Agent;
use crate::backlog::{Item, Status};
use crate::base::error::{Error, Result};
use crate::base::quote::typed;
use crate::base::text::count;
use crate::domain::admission::Room;
use crate::domain::lifecycle::History;
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::plan::{self, Facts, Lease, Next, Reason, Standing, State};
use crate::domain::refusal::{self, Refusal};
use crate::domain::worker::{Task, Worker, WorkerState};
use crate::fleet::keeper::remembered;
use crate::fleet::project::{Project, Survey};
use crate::store::service::Service;

/// How many of a repository's newest workers are asked about dispatchers and base checks.
const RECENT: u32 = 200;

#[derive(Serialize)]
pub struct Obstacle {
    pub cause: &'static str,
    pub message: String,
    pub hint: Option<String>,
}

fn obstacle(cause: &'static str, message: impl ToString, hint: impl ToString) -> Obstacle {
    let hint = Some(hint.to_string()).filter(|hint| !hint.is_empty());
    Obstacle { cause, message: message.to_string(), hint }
}

fn refused(refusal: &Refusal) -> Obstacle {
    let cause = match refusal.reason {
        refusal::Reason::Paused => "paused",
        refusal::Reason::Budget => "budget",
        refusal::Reason::Guard => "guard",
        refusal::Reason::Capacity
        | refusal::Reason::Occupied
        | refusal::Reason::Nested
        | refusal::Reason::Raced => "capacity",
    };
    obstacle(cause, &refusal.message, &refusal.hint)
}

fn broken(Error { message, hint, .. }: Error) -> Obstacle {
    Obstacle { cause: "configuration", message, hint }
}

/// One item, among the facts that bear on it.
pub struct Case<'a> {
    pub project: &'a Project,
    pub broker: &'a Broker,
    pub survey: &'a Survey,
    pub facts: Facts<'a>,
    pub standings: Vec<Standing>,
    pub index: usize,
}

impl Case<'_> {
    pub fn item(&self) -> &Item {
        &self.facts.items[self.index]
    }

    /// `workers` are the item's own.
    pub fn obstacles(&self, workers: &[Worker]) -> Result<Vec<Obstacle>> {
        let mut obstacles = self.own(workers);
        if matches!(self.standings[self.index].state, State::Ready | State::Waiting) {
            obstacles.extend(self.of_the_fleet()?);
        }
        Ok(obstacles)
    }

    fn own(&self, workers: &[Worker]) -> Vec<Obstacle> {
        let (item, Standing { state, why, next, .. }) = (self.item(), &self.standings[self.index]);
        let id = typed(&item.id);
        let history = self.survey.record(&item.id).map(History::of).unwrap_or_default();
        let died = workers.iter().find(|worker| worker.is_orphaned()).map(|worker| {
            let message = format!("its worker {} died, and awaits recovery", worker.id);
            obstacle("recovery", message, "`tenure run` or the keeper saves its work and goes on")
        });
        let own = match (state, next) {
            (State::Running | State::Ready | State::Done, _) => None,
            (State::Review, _) => {
                let hint = match history.review.as_ref().and_then(|review| review.packs.first()) {
                    Some(pack) => format!("read it with `tenure pack show {pack}`"),
                    None => "merge it to accept it; delete or close it to turn it down".into(),
                };
                Some(obstacle("review", format!("its result awaits a person: {why}"), hint))
            }
            (State::Parked, _) => {
                Some(obstacle("parked", why, format!("`tenure retry {id}` gives it new attempts")))
            }
            (State::Skipped, _) => {
                let hint = "change that in the backlog, or under [backlog] in tenure.toml";
                Some(obstacle("skipped", why, hint))
            }
            (State::Waiting, Next::Later(_)) => {
                Some(obstacle("backoff", why, format!("`tenure retry {id}` ends the wait")))
            }
            (State::Waiting, Next::Land) => Some(match history.setback {
                Some(Outcome { ending: Ending::Blocked, cause, .. }) => obstacle(
                    "blocked",
                    format!("its result is finished, and waits for your tree: {cause}"),
                    "once the tree allows it, it lands with no new agent",
                ),
                _ => obstacle(
                    "landing",
                    format!("its result is saved, and has yet to land: {why}"),
                    "",
                ),
            }),
            (State::Waiting, Next::Nothing | Next::Launch) => {
                match (self.survey.leases.get(&item.id), &item.status) {
                    (_, Status::Waiting(_)) => Some(obstacle("backlog", why, "reopen it there")),
                    (Some(Lease::Unreadable(cause)), _) => Some(Obstacle {
                        cause: "lease",
                        ..broken(plan::unreadable(&item.id, cause))
                    }),
                    _ => None,
                }
            }
        };
        let needs = item.depends_on.iter().filter(|_| *state == State::Waiting);
        died.into_iter().chain(own).chain(needs.filter_map(|id| self.dependency(id))).collect()
    }

    fn dependency(&self, id: &ItemId) -> Option<Obstacle> {
        let Some(at) = self.facts.items.iter().position(|item| item.id == *id) else {
            let message = format!("it depends on {id}, which is not in the backlog");
            return Some(obstacle("dependency", message, "add that item, or drop the dependency"));
        };
        let Standing { state, why, .. } = &self.standings[at];
        let state = match state {
            State::Done => return None,
            State::Review => "in review",
            other => other.into_str(),
        };
        let detail = if why.is_empty() { String::new() } else { format!(" ({why})") };
        let message = format!("it depends on {id}, which is {state}{detail}");
        Some(obstacle("dependency", message, format!("see `tenure why {}`", typed(id))))
    }

    /// What would hold it back even if nothing of its own did.
    fn of_the_fleet(&self) -> Result<Vec<Obstacle>> {
        let Case { project, broker, survey, .. } = self;
        let (config, repo) = (&survey.config, &project.repo);
        let room = broker.room(repo, &survey.live, project.agent(config).as_ref())?;
        let next = self.standings[self.index].next;
        let mut obstacles = Vec::new();
        obstacles.extend((room.workers.left == 0).then(|| refused(&room.workers.then)));
        if next != Next::Land {
            obstacles.extend((room.launches.left == 0).then(|| refused(&room.launches.then)));
            obstacles.extend(self.cap(&room));
            let guard = crate::guard::preflight(&broker.config, broker.ledger.home(), repo);
            obstacles.extend(guard.err().as_ref().map(refused));
        }
        let recent = broker.ledger.latest(Some(repo), RECENT)?;
        obstacles.extend(base_check(&recent).filter(|_| config.work.check_base));
        obstacles.extend(project.target(config).err().map(broken));
        let agent = Agent::resolve(&config.agent, &[], &repo.root);
        let dispatches = |worker: &Worker| {
            !worker.task.in_users_tree() && worker.dispatcher.local_verdict() == Verdict::Alive
        };
        let keeper = Service::Keeper.owner(broker.ledger.home())?;
        let kept = keeper.is_some()
            && remembered::read(&broker.ledger)?.iter().any(|e| e.repo.git_dir == repo.git_dir);
        let problem =
            broker.ledger.problems()?.remove(&format!("repository {}", repo.root.display()));
        let problem = problem.filter(|_| kept);
        obstacles.extend(problem.map(|p| Obstacle {
            cause: "problem",
            message: p.message,
            hint: p.hint,
        }));
        // A keeper lives on after it was told to forget a repository.
        if !kept && !recent.iter().any(|w| dispatches(w) && Some(&w.dispatcher) != keeper.as_ref())
        {
            // A `run` may have been given its agent on the command line.
            obstacles.extend(agent.err().map(broken));
            obstacles.push(obstacle(
                "no_dispatcher",
                "no `tenure run` or keeper is at work on this repository",
                "start `tenure run`, or `tenure up` to keep it staffed",
            ));
        } else if obstacles.is_empty() && matches!(next, Next::Launch | Next::Land) {
            obstacles.extend(self.turn(&room));
        }
        Ok(obstacles)
    }

    /// The repository's own cap that it would meet, were it alone on a host without limits.
    fn cap(&self, room: &Room) -> Option<Obstacle> {
        let (mut room, mut alone) = (room.clone(), self.standings.clone());
        (room.workers.left, room.launches.left) = (usize::MAX, usize::MAX);
        alone.iter_mut().for_each(|standing| standing.next = Next::Nothing);
        alone[self.index].next = Next::Launch;
        match plan::plan(&self.facts, &alone, 0, &room).reason {
            reason @ Reason::Role { .. } => Some(obstacle(
                "role",
                format!("{reason}, and all its places are taken"),
                "wait for one, or raise its `max` in tenure.toml",
            )),
            reason @ Reason::Review { .. } => Some(obstacle(
                "max_review",
                reason,
                "merge or delete some `tenure/` branches, or raise max_review in tenure.toml",
            )),
            reason @ Reason::Urgent { .. } => Some(obstacle("urgent", reason, "")),
            Reason::NothingReady(_) | Reason::Jobs(_) | Reason::Host(_) => None,
        }
    }

    fn turn(&self, room: &Room) -> Option<Obstacle> {
        let here = |worker: &&Worker| worker.is_attempt_in(&self.project.repo);
        let busy = self.survey.live.iter().filter(here).count();
        let plan = plan::plan(&self.facts, &self.standings, busy, room);
        if plan.start.iter().any(|start| start.index == self.index) {
            return None;
        }
        let startable = |standing: &&Standing| matches!(standing.next, Next::Launch | Next::Land);
        let ahead = count(self.standings[..self.index].iter().filter(startable).count(), "item");
        let message = format!("it waits its turn, with {busy} running and {ahead} ahead of it");
        Some(obstacle("queue", format!("{message}: {}", plan.reason), ""))
    }
}

/// The base check, if that is the last thing that was started in the repository.
fn base_check(recent: &[Worker]) -> Option<Obstacle> {
    let last = recent.iter().rfind(|worker| !worker.task.in_users_tree())?;
    let log = format!("see `tenure logs {}`", last.id);
    match &last.outcome {
        _ if last.task != Task::Baseline || last.state == WorkerState::Revoked => None,
        None => {
            Some(obstacle("base_check", "the target is being checked before anything starts", log))
        }
        Some(outcome) if outcome.ending == Ending::Finished => None,
        Some(outcome) => Some(obstacle(
            "base_check",
            format!("the target did not pass when last checked: {outcome}"),
            log,
        )),
    }
}

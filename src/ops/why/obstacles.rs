//! What keeps an item from starting or finishing: its own causes, then the repository's and the host's.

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
use crate::fleet::project::{Project, Survey};
use crate::fleet::remembered;
use crate::fleet::run::run_subject;
use crate::git::Git;
use crate::store::service::Service;
use crate::work::land::mergeable::Mergeable;

/// How many of a repository's newest workers are searched for a live dispatcher or a base check.
const RECENT: u32 = 200;

/// `docs/console.md` lists these names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    // The item's own.
    Dependency,
    Backoff,
    Backlog,
    Skipped,
    Parked,
    Review,
    Blocked,
    Landing,
    Conflict,
    Lease,
    Recovery,
    // The repository's.
    Role,
    MaxReview,
    Urgent,
    Queue,
    BaseCheck,
    Configuration,
    Problem,
    NoDispatcher,
    // The host's.
    Paused,
    Budget,
    Hours,
    Guard,
    Capacity,
}

#[derive(Debug, Serialize)]
pub struct Obstacle {
    pub cause: Cause,
    pub message: String,
    pub hint: Option<String>,
}

fn obstacle(cause: Cause, message: impl ToString, hint: impl ToString) -> Obstacle {
    let hint = Some(hint.to_string()).filter(|hint| !hint.is_empty());
    Obstacle { cause, message: message.to_string(), hint }
}

/// What stands between a result in review and the target.
pub fn conflicts(git: &Git, all: &[Mergeable], item: &ItemId) -> Result<Vec<Obstacle>> {
    let Some(own) = all.iter().find(|it| it.item == *item) else { return Ok(Vec::new()) };
    let hint = format!(
        "`tenure revise {} -m TEXT` has an agent resolve a conflict with the target",
        typed(item)
    );
    Ok(own
        .describe_conflicts(git, all)?
        .iter()
        .map(|it| obstacle(Cause::Conflict, it, &hint))
        .collect())
}

fn refused(refusal: &Refusal) -> Obstacle {
    let cause = match refusal.reason {
        refusal::Reason::Paused => Cause::Paused,
        refusal::Reason::Budget => Cause::Budget,
        refusal::Reason::Hours => Cause::Hours,
        refusal::Reason::Guard => Cause::Guard,
        refusal::Reason::Capacity
        | refusal::Reason::Occupied
        | refusal::Reason::Nested
        | refusal::Reason::Raced => Cause::Capacity,
    };
    obstacle(cause, &refusal.message, &refusal.hint)
}

fn misconfigured(Error { message, hint, .. }: Error) -> Obstacle {
    Obstacle { cause: Cause::Configuration, message, hint }
}

/// The item at `index`, with everything that is needed to explain its state.
pub struct Context<'a> {
    pub project: &'a Project,
    pub broker: &'a Broker,
    pub survey: &'a Survey,
    pub facts: Facts<'a>,
    pub standings: Vec<Standing>,
    pub index: usize,
}

impl Context<'_> {
    pub fn item(&self) -> &Item {
        &self.facts.items[self.index]
    }

    pub fn room(&self) -> Result<Room> {
        let Context { project, broker, survey, .. } = self;
        broker.room(&project.repo, &survey.live, project.identities(&survey.config))
    }

    /// The one that it would get now.
    pub fn agent(&self, room: &Room) -> Result<plan::Choice, Refusal> {
        plan::Chooser::new(&self.facts, room).choose(self.item())
    }

    /// `workers` are the item's own.
    pub fn obstacles(&self, workers: &[Worker]) -> Result<Vec<Obstacle>> {
        let mut obstacles = self.own(workers);
        if matches!(self.standings[self.index].state, State::Ready | State::Waiting) {
            obstacles.extend(self.external()?);
        }
        let depends_on_a_review = |it: &Obstacle| {
            matches!(it.cause, Cause::Review | Cause::MaxReview | Cause::Dependency)
        };
        if let Some(error) = self.survey.forge_problem.clone()
            && obstacles.iter().any(depends_on_a_review)
        {
            let error = error.reworded(|message| format!("pull requests: {message}"));
            obstacles.push(Obstacle { cause: Cause::Problem, ..misconfigured(error) });
        }
        Ok(obstacles)
    }

    fn own(&self, workers: &[Worker]) -> Vec<Obstacle> {
        let (item, Standing { state, why, next, .. }) = (self.item(), &self.standings[self.index]);
        let id = typed(&item.id);
        let history = self.survey.record(&item.id).map(History::of).unwrap_or_default();
        let died = workers.iter().find(|worker| worker.is_orphaned()).map(|worker| {
            let message = format!("its worker {} died, and awaits recovery", worker.id);
            obstacle(
                Cause::Recovery,
                message,
                "`tenure run` or the keeper saves its work and goes on",
            )
        });
        let own = match (state, next) {
            (State::Running | State::Ready | State::Done, _) => None,
            (State::Review, _) => {
                let hint = match history.review.as_ref().and_then(|review| review.packs.first()) {
                    Some(pack) => format!("read it with `tenure pack show {pack}`"),
                    None => {
                        format!("read it with `tenure show {id}`, then accept, revise or reject it")
                    }
                };
                Some(obstacle(Cause::Review, format!("its result awaits a person: {why}"), hint))
            }
            (State::Parked, _) if history.is_dropped() => Some(obstacle(
                Cause::Parked,
                why,
                format!("`tenure retry --again {id}` has an agent do the work anew"),
            )),
            (State::Parked, _)
                if history.setback.as_ref().is_some_and(|it| it.ending == Ending::Asked) =>
            {
                Some(obstacle(Cause::Parked, why, format!("`tenure answer {id} TEXT` answers it")))
            }
            (State::Parked, _) => Some(obstacle(
                Cause::Parked,
                why,
                format!("`tenure retry {id}` gives it new attempts"),
            )),
            (State::Skipped, _) => {
                let hint = "change that in the backlog, or under [backlog] in tenure.toml";
                Some(obstacle(Cause::Skipped, why, hint))
            }
            (State::Waiting, Next::Later(_)) => {
                Some(obstacle(Cause::Backoff, why, format!("`tenure retry {id}` ends the wait")))
            }
            (State::Waiting, Next::Land) => Some(match history.setback {
                Some(Outcome { ending: Ending::Blocked, cause, .. }) => obstacle(
                    Cause::Blocked,
                    format!("its result is finished, and waits for your tree: {cause}"),
                    "once the tree allows it, it lands with no new agent",
                ),
                _ => obstacle(
                    Cause::Landing,
                    format!("its result is saved, and has yet to land: {why}"),
                    "",
                ),
            }),
            (State::Waiting, Next::Nothing | Next::LeftOut | Next::Launch) => {
                match (self.survey.leases.get(&item.id), &item.status) {
                    (_, Status::Waiting(_)) => {
                        Some(obstacle(Cause::Backlog, why, "reopen it there"))
                    }
                    (Some(Lease::OfOtherProject(owner)), _) => Some(Obstacle {
                        cause: Cause::Lease,
                        ..misconfigured(plan::id_in_use(&item.id, owner))
                    }),
                    (Some(Lease::Unreadable(cause)), _) => Some(Obstacle {
                        cause: Cause::Lease,
                        ..misconfigured(plan::unreadable(&item.id, cause))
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
            return Some(obstacle(
                Cause::Dependency,
                message,
                "add that item, or drop the dependency",
            ));
        };
        let Standing { state, why, .. } = &self.standings[at];
        let state = match state {
            State::Done => return None,
            State::Review => "in review",
            other => other.into_str(),
        };
        let detail = if why.is_empty() { String::new() } else { format!(" ({why})") };
        let message = format!("it depends on {id}, which is {state}{detail}");
        Some(obstacle(Cause::Dependency, message, format!("see `tenure why {}`", typed(id))))
    }

    /// What would hold the item back even if it had no obstacle of its own.
    fn external(&self) -> Result<Vec<Obstacle>> {
        let Context { project, broker, survey, .. } = self;
        let (config, repo) = (&survey.config, &project.repo);
        let room = self.room()?;
        let next = self.standings[self.index].next;
        let mut obstacles = Vec::new();
        obstacles.extend((room.workers.left == 0).then(|| refused(&room.workers.then)));
        if next != Next::Land {
            let refusal = (room.launches.left == 0).then(|| room.launches.then.clone());
            obstacles.extend(refusal.or(self.agent(&room).err()).as_ref().map(refused));
            obstacles.extend(self.facts.unknown_agent(self.item()).map(misconfigured));
            obstacles.extend(self.repository_limit(&room));
            let guard = crate::guard::preflight(&broker.config, broker.ledger.home(), repo);
            obstacles.extend(guard.err().as_ref().map(refused));
        }
        let recent = broker.ledger.latest(Some(repo), RECENT)?;
        obstacles.extend(base_check(&recent).filter(|_| config.work.check_base));
        obstacles.extend(project.target(config).err().map(misconfigured));
        let agent = Agent::resolve(config, None, None, &repo.project_dir());
        let dispatches = |worker: &Worker| {
            !worker.task.in_users_tree() && worker.dispatcher.local_verdict() == Verdict::Alive
        };
        let keeper = Service::Keeper.owner(broker.ledger.home())?;
        let is_remembered = keeper.is_some()
            && remembered::read(&broker.ledger)?.iter().any(|e| e.repo.is_same_project(repo));
        let mut problems = broker.ledger.problems()?;
        let of_keeper = problems
            .remove(&crate::fleet::keeper::Subject::Repository(repo.project_dir()).to_string());
        let problem = of_keeper.filter(|_| is_remembered).or(problems.remove(&run_subject(repo)));
        obstacles.extend(problem.map(|p| Obstacle {
            cause: Cause::Problem,
            message: p.message,
            hint: p.hint,
        }));
        // A live keeper that dispatched here earlier does not count, since it may have been told to
        // forget the repository.
        if !is_remembered
            && !recent.iter().any(|w| dispatches(w) && Some(&w.dispatcher) != keeper.as_ref())
        {
            // A `run` may have been given its agent on the command line.
            obstacles.extend(agent.err().map(misconfigured));
            obstacles.push(obstacle(
                Cause::NoDispatcher,
                "no `tenure run` or keeper is at work on this repository",
                "start `tenure run`, or `tenure up` to work it in the background",
            ));
        } else if obstacles.is_empty() && matches!(next, Next::Launch | Next::Land) {
            obstacles.extend(self.queue_position(&room));
        }
        Ok(obstacles)
    }

    /// The repository's limit that would stop the item if it were the only one and the host had no limits.
    fn repository_limit(&self, room: &Room) -> Option<Obstacle> {
        let (mut room, mut alone) = (room.clone(), self.standings.clone());
        (room.workers.left, room.launches.left) = (usize::MAX, usize::MAX);
        (room.funds, room.agents) = Default::default();
        alone.iter_mut().for_each(|standing| standing.next = Next::Nothing);
        alone[self.index].next = Next::Launch;
        match plan::plan(&self.facts, &alone, 0, &room).reason {
            reason @ Reason::Role { .. } => Some(obstacle(
                Cause::Role,
                format!("{reason}, and all its places are taken"),
                "wait for one, or raise its `max` in tenure.toml",
            )),
            reason @ Reason::Review { .. } => Some(obstacle(
                Cause::MaxReview,
                reason,
                "decide on some with `tenure review`, or raise max_review in tenure.toml",
            )),
            reason @ Reason::Urgent { .. } => Some(obstacle(Cause::Urgent, reason, "")),
            reason @ (Reason::Queue(_) | Reason::SameFile { .. }) => {
                Some(obstacle(Cause::Queue, reason, ""))
            }
            Reason::NothingReady(_) | Reason::LeftOut | Reason::Jobs(_) | Reason::Host(_) => None,
        }
    }

    fn queue_position(&self, room: &Room) -> Option<Obstacle> {
        let here = |it: &&Worker| it.is_attempt_in(&self.project.repo) && !it.is_queued();
        let busy = self.survey.live.iter().filter(here).count();
        let plan = plan::plan(&self.facts, &self.standings, busy, room);
        if plan.start.iter().any(|start| start.index == self.index) {
            return None;
        }
        let startable = |standing: &&Standing| matches!(standing.next, Next::Launch | Next::Land);
        let ahead = count(self.standings[..self.index].iter().filter(startable).count(), "item");
        let message = format!("it waits its turn, with {busy} running and {ahead} ahead of it");
        Some(obstacle(Cause::Queue, format!("{message}: {}", plan.reason), ""))
    }
}

/// The base check, if that is the last thing that was started in the repository.
fn base_check(recent: &[Worker]) -> Option<Obstacle> {
    let last = recent.iter().rfind(|worker| worker.serves_backlog())?;
    let log = format!("see `tenure logs {}`", last.id);
    match &last.outcome {
        _ if last.task != Task::Baseline || last.state == WorkerState::Revoked => None,
        None => Some(obstacle(
            Cause::BaseCheck,
            "the target is being checked before anything starts",
            log,
        )),
        Some(outcome) if outcome.ending == Ending::Finished => None,
        Some(outcome) => Some(obstacle(
            Cause::BaseCheck,
            format!("the target did not pass when last checked: {outcome}"),
            log,
        )),
    }
}

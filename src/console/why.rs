//! Why an item is or is not running. The planner is asked, so this cannot disagree with `run`.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Serialize;
use tenure_lease::ItemId;
use tenure_lock::Verdict;

use super::page::{Page, Tone, faint, plain};
use super::words::{self, typed};
use crate::agent::Agent;
use crate::backlog::{Item, Status};
use crate::broker::{self, Broker, Refusal, Room};
use crate::error::{Error, Result};
use crate::keeper::roster;
use crate::ledger::{Stage, Task, Worker, WorkerId};
use crate::life::History;
use crate::outcome::{Ending, Outcome};
use crate::output::{count, one_line};
use crate::plan::{self, Facts, Lease, Next, Reason, Standing, State};
use crate::project::{Lens, Project, Survey};
use crate::service::Service;
use crate::units::show_duration;

/// How many of a repository's newest workers are asked about dispatchers and base checks.
const RECENT: u32 = 200;
const OUTPUT_LINES: usize = 8;

#[derive(Serialize)]
pub struct Why {
    id: ItemId,
    title: String,
    state: State,
    role: String,
    why: String,
    /// Everything that keeps it from starting or finishing, the item's own causes first.
    holds: Vec<Hold>,
    attempts_used: u32,
    attempts_allowed: usize,
    /// Those of this host, oldest first.
    attempts: Vec<Attempt>,
    #[serde(skip)]
    workers: Vec<Worker>,
}

#[derive(Serialize)]
struct Hold {
    cause: &'static str,
    message: String,
    hint: Option<String>,
}

#[derive(Serialize)]
struct Attempt {
    worker: WorkerId,
    state: Stage,
    started_at: Timestamp,
    ended_at: Option<Timestamp>,
    outcome: Option<Outcome>,
    usd: Option<f64>,
    tokens: Option<u64>,
    saved: Option<String>,
}

fn hold(cause: &'static str, message: impl ToString, hint: impl ToString) -> Hold {
    let hint = Some(hint.to_string()).filter(|hint| !hint.is_empty());
    Hold { cause, message: message.to_string(), hint }
}

fn refused(refusal: &Refusal) -> Hold {
    let cause = match refusal.reason {
        broker::Reason::Paused => "paused",
        broker::Reason::Budget => "budget",
        _ => "capacity",
    };
    hold(cause, &refusal.message, &refusal.hint)
}

fn broken(Error { message, hint, .. }: Error) -> Hold {
    Hold { cause: "configuration", message, hint }
}

/// One item, among the facts that bear on it.
struct Case<'a> {
    project: &'a Project,
    broker: &'a Broker,
    survey: &'a Survey,
    facts: Facts<'a>,
    standings: Vec<Standing>,
    index: usize,
}

impl Why {
    /// `id` is an item's, or that of one of its workers.
    pub fn ask(project: &mut Project, broker: &Broker, id: &str) -> Result<Why> {
        let survey = project.survey(&broker.ledger, Lens::Look)?;
        let benched = HashMap::new();
        let facts = survey.facts(&benched);
        let index = find(facts.items, broker, project, id)?;
        let standings = plan::standings(&facts);
        let case = Case { project, broker, survey: &survey, facts, standings, index };
        let (item, standing) = (case.item(), &case.standings[index]);
        let mut workers = broker.ledger.attempts(&item.id, Some(&project.repo))?;
        workers.retain(|worker| worker.stage != Stage::Revoked);
        let mut holds = case.own_holds(&workers);
        if matches!(standing.state, State::Ready | State::Waiting) {
            holds.extend(case.fleet_holds()?);
        }
        let attempt = |worker: &Worker| Attempt {
            worker: worker.id,
            state: worker.stage,
            started_at: worker.reserved_at,
            ended_at: worker.ended_at,
            outcome: worker.outcome.clone(),
            usd: words::price(worker.usage),
            tokens: worker.usage.map(|usage| usage.tokens),
            saved: worker.progress.saved.as_ref().map(|saved| saved.name.clone()),
        };
        let stored = || Some(project.leases.store().read(&item.id).ok()??.record()?.attempts);
        let used = survey.record(&item.id).map(|record| record.attempts).or_else(stored);
        Ok(Why {
            id: item.id.clone(),
            title: item.title.clone(),
            state: standing.state,
            role: plan::role_of(&survey.config, item).0.to_owned(),
            why: standing.why.clone(),
            holds,
            attempts_used: used.unwrap_or(0),
            attempts_allowed: survey.config.work.attempts,
            attempts: workers.iter().map(attempt).collect(),
            workers,
        })
    }

    pub fn page(&self) -> Page {
        let mut page = Page::default();
        page.line([Tone::Strong.on(&self.id), plain("  "), plain(one_line(&self.title, 200))]);
        let live = self.workers.iter().rfind(|worker| worker.stage.is_live());
        let (state, detail) = match (self.state, live) {
            (State::Running, Some(worker)) => {
                let age = show_duration(worker.age(Timestamp::now()));
                ("running", format!(": worker {}, for {age}", worker.id))
            }
            (State::Review, _) => ("in review", String::new()),
            (State::Running | State::Done, _) if !self.why.is_empty() => {
                (self.state.name(), format!(": {}", self.why))
            }
            (State::Ready, _) if self.holds.is_empty() => ("ready", ", and starts next".into()),
            (State::Ready, _) => ("ready", ", but has not started".into()),
            (state, _) => (state.name(), String::new()),
        };
        page.line([plain("It is "), words::state_tone(self.state).on(state), plain(detail + ".")]);
        for Hold { message, hint, .. } in &self.holds {
            page.line([plain(format_args!("- {}", one_line(message, 600)))]);
            hint.iter().for_each(|hint| page.line([faint(format_args!("  hint: {hint}"))]));
        }
        self.tell_attempts(&mut page);
        page
    }

    fn tell_attempts(&self, page: &mut Page) {
        let Some(last) = self.workers.last() else { return };
        page.heading(format_args!(
            "Attempts ({} of {} used)",
            self.attempts_used, self.attempts_allowed
        ));
        let row = |worker: &Worker| {
            vec![
                plain(worker.id),
                plain(words::clock(worker.reserved_at)),
                plain(show_duration(worker.age(Timestamp::now()))),
                plain(words::cost(worker)),
                words::fate(worker),
                plain(worker.outcome.as_ref().map_or("", |outcome| &outcome.cause)),
            ]
        };
        let columns = &["worker", "started", "took", "cost", "outcome", ""];
        page.table(columns, self.workers.iter().map(row));
        page.gap();
        let output: Vec<&str> = last.outcome.iter().flat_map(|o| o.output.lines()).collect();
        for line in &output[output.len().saturating_sub(OUTPUT_LINES)..] {
            page.line([faint("  | "), plain(super::page::cut(line, 300))]);
        }
        let follow = if last.stage.is_live() { "-f " } else { "" };
        page.line([faint("log:  "), plain(format_args!("tenure logs {follow}{}", last.id))]);
        if let Some(saved) = self.attempts.iter().rev().find_map(|attempt| attempt.saved.as_ref()) {
            page.line([faint("work: "), plain(saved)]);
        }
    }
}

fn find(items: &[Item], broker: &Broker, project: &Project, id: &str) -> Result<usize> {
    let place = |id: &str| items.iter().position(|item| item.id.as_str() == id);
    let worker = id.parse().ok().map(|id| broker.ledger.worker(id)).transpose()?.flatten();
    let worker = worker.filter(|worker| worker.repo.git_dir == project.repo.git_dir);
    place(id).or_else(|| place(worker.as_ref()?.item()?.as_str())).ok_or_else(|| {
        let distance = |item: &&Item| {
            strsim::levenshtein(&item.id.as_str().to_lowercase(), &id.to_lowercase())
        };
        let hint = match items.iter().min_by_key(distance).filter(|item| distance(item) <= 1) {
            Some(near) => format!("did you mean {}? `tenure items` lists them", near.id),
            None => "`tenure items` lists them".into(),
        };
        Error::usage(format!("the backlog has no item {id}")).hint(hint)
    })
}

impl Case<'_> {
    fn item(&self) -> &Item {
        &self.facts.items[self.index]
    }

    fn own_holds(&self, workers: &[Worker]) -> Vec<Hold> {
        let (item, Standing { state, why, next, .. }) = (self.item(), &self.standings[self.index]);
        let id = typed(&item.id);
        let history = self.survey.record(&item.id).map(History::of).unwrap_or_default();
        let died = workers.iter().find(|worker| worker.is_orphaned()).map(|worker| {
            let message = format!("its worker {} died, and awaits recovery", worker.id);
            hold("recovery", message, "`tenure run` or the keeper saves its work and goes on")
        });
        let own = match (state, next) {
            (State::Running | State::Ready | State::Done, _) => None,
            (State::Review, _) => {
                let hint = match history.review.as_ref().and_then(|review| review.packs.first()) {
                    Some(pack) => format!("read it with `tenure pack show {pack}`"),
                    None => "merge it to accept it; delete or close it to turn it down".into(),
                };
                Some(hold("review", format!("its result awaits a person: {why}"), hint))
            }
            (State::Parked, _) => {
                Some(hold("parked", why, format!("`tenure retry {id}` gives it new attempts")))
            }
            (State::Skipped, _) => {
                let hint = "change that in the backlog, or under [backlog] in tenure.toml";
                Some(hold("skipped", why, hint))
            }
            (State::Waiting, Next::Later(_)) => {
                Some(hold("backoff", why, format!("`tenure retry {id}` ends the wait")))
            }
            (State::Waiting, Next::Land) => Some(match history.setback {
                Some(Outcome { ending: Ending::Blocked, cause, .. }) => hold(
                    "blocked",
                    format!("its result is finished, and waits for your tree: {cause}"),
                    "once the tree allows it, it lands with no new agent",
                ),
                _ => {
                    hold("landing", format!("its result is saved, and has yet to land: {why}"), "")
                }
            }),
            (State::Waiting, Next::Nothing | Next::Launch) => {
                match (self.survey.leases.get(&item.id), &item.status) {
                    (_, Status::Waiting(_)) => Some(hold("backlog", why, "reopen it there")),
                    (Some(Lease::Unreadable(_)), _) => {
                        Some(hold("lease", why, "see `tenure lease list`"))
                    }
                    _ => None,
                }
            }
        };
        let needs = item.depends_on.iter().filter(|_| *state == State::Waiting);
        died.into_iter().chain(own).chain(needs.filter_map(|id| self.dependency(id))).collect()
    }

    fn dependency(&self, id: &ItemId) -> Option<Hold> {
        let Some(at) = self.facts.items.iter().position(|item| item.id == *id) else {
            let message = format!("it depends on {id}, which is not in the backlog");
            return Some(hold("dependency", message, "add that item, or drop the dependency"));
        };
        let Standing { state, why, .. } = &self.standings[at];
        let state = match state {
            State::Done => return None,
            State::Review => "in review",
            other => other.name(),
        };
        let detail = if why.is_empty() { String::new() } else { format!(" ({why})") };
        let message = format!("it depends on {id}, which is {state}{detail}");
        Some(hold("dependency", message, format!("see `tenure why {}`", typed(id))))
    }

    /// What would hold it back even if nothing of its own did.
    fn fleet_holds(&self) -> Result<Vec<Hold>> {
        let Case { project, broker, survey, .. } = self;
        let (config, repo) = (&survey.config, &project.repo);
        let room = broker.room(repo, &survey.live, project.agent(config).as_ref())?;
        let next = self.standings[self.index].next;
        let mut holds = Vec::new();
        holds.extend((room.workers.left == 0).then(|| refused(&room.workers.then)));
        if next != Next::Land {
            holds.extend((room.launches.left == 0).then(|| refused(&room.launches.then)));
            holds.extend(self.cap(&room));
        }
        let recent = broker.ledger.latest(Some(repo), RECENT)?;
        holds.extend(base_check(&recent).filter(|_| config.work.check_base));
        holds.extend(project.target(config).err().map(broken));
        let agent = Agent::resolve(&config.agent, &[], &repo.root);
        let dispatches = |worker: &Worker| {
            !worker.task.in_users_tree() && worker.dispatcher.local_verdict() == Verdict::Alive
        };
        let keeper = Service::Keeper.owner(broker.ledger.home())?;
        let kept = keeper.is_some()
            && roster::read(&broker.ledger)?.iter().any(|e| e.repo.git_dir == repo.git_dir);
        let problem =
            broker.ledger.problems()?.remove(&format!("repository {}", repo.root.display()));
        let problem = problem.filter(|_| kept);
        holds.extend(problem.map(|p| Hold { cause: "problem", message: p.message, hint: p.hint }));
        // A keeper lives on after it was told to forget a repository.
        if !kept && !recent.iter().any(|w| dispatches(w) && Some(&w.dispatcher) != keeper.as_ref())
        {
            // A `run` may have been given its agent on the command line.
            holds.extend(agent.err().map(broken));
            holds.push(hold(
                "no_dispatcher",
                "no `tenure run` or keeper is at work on this repository",
                "start `tenure run`, or `tenure up` to keep it staffed",
            ));
        } else if holds.is_empty() && matches!(next, Next::Launch | Next::Land) {
            holds.extend(self.turn(&room));
        }
        Ok(holds)
    }

    /// The repository's own cap that it would meet, were it alone on a host without limits.
    fn cap(&self, room: &Room) -> Option<Hold> {
        let (mut room, mut alone) = (room.clone(), self.standings.clone());
        (room.workers.left, room.launches.left) = (usize::MAX, usize::MAX);
        alone.iter_mut().for_each(|standing| standing.next = Next::Nothing);
        alone[self.index].next = Next::Launch;
        match plan::plan(&self.facts, &alone, 0, &room).reason {
            reason @ Reason::Role { .. } => Some(hold(
                "role",
                format!("{reason}, and all its places are taken"),
                "wait for one, or raise its `max` in tenure.toml",
            )),
            reason @ Reason::Review { .. } => Some(hold(
                "max_review",
                reason,
                "merge or delete some `tenure/` branches, or raise max_review in tenure.toml",
            )),
            reason @ Reason::Urgent { .. } => Some(hold("urgent", reason, "")),
            Reason::NothingReady(_) | Reason::Jobs(_) | Reason::Host(_) => None,
        }
    }

    fn turn(&self, room: &Room) -> Option<Hold> {
        let here = |worker: &&Worker| {
            worker.item().is_some() && worker.repo.git_dir == self.project.repo.git_dir
        };
        let busy = self.survey.live.iter().filter(here).count();
        let plan = plan::plan(&self.facts, &self.standings, busy, room);
        if plan.start.iter().any(|start| start.index == self.index) {
            return None;
        }
        let startable = |standing: &&Standing| matches!(standing.next, Next::Launch | Next::Land);
        let ahead = count(self.standings[..self.index].iter().filter(startable).count(), "item");
        let message = format!("it waits its turn, with {busy} running and {ahead} ahead of it");
        Some(hold("queue", format!("{message}: {}", plan.reason), ""))
    }
}

/// The base check, if that is the last thing that was started in the repository.
fn base_check(recent: &[Worker]) -> Option<Hold> {
    let last = recent.iter().rfind(|worker| !worker.task.in_users_tree())?;
    let log = format!("see `tenure logs {}`", last.id);
    match &last.outcome {
        _ if last.task != Task::Baseline || last.stage == Stage::Revoked => None,
        None => Some(hold("base_check", "the target is being checked before anything starts", log)),
        Some(outcome) if outcome.ending == Ending::Finished => None,
        Some(outcome) => Some(hold(
            "base_check",
            format!("the target did not pass when last checked: {outcome}"),
            log,
        )),
    }
}

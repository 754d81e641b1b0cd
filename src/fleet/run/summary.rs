//! What a run did, told from the leases as they stand at its end.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;
use std::path::PathBuf;

use indexmap::IndexMap;
use serde::Serialize;
use tenure_lease::ItemId;

use crate::base::error::{Error, Exit, Result};
use crate::base::home::Home;
use crate::base::text::{count, one_line, table};
use crate::domain::outcome::Ending;
use crate::domain::plan::{self, Lease, Reason, State};
use crate::domain::worker::{Worker, WorkerId};
use crate::fleet::dispatcher::{Cycle, News};
use crate::git::repo::Repo;
use crate::store::ledger::Ledger;

/// As a shell reports a command that Ctrl-C ended.
const INTERRUPTED: Exit = Exit::Passed(130);

#[derive(Serialize)]
pub struct Summary {
    /// Those that this run worked on or parked.
    items: Vec<Line>,
    /// How many agents it started.
    launched: usize,
    /// All of the backlog, by state.
    counts: BTreeMap<State, usize>,
    /// Why it started no more.
    reason: String,
    logs: PathBuf,
    pub interrupted: bool,
    #[serde(serialize_with = "message")]
    pub error: Option<Error>,
    #[serde(skip)]
    ended: IndexMap<ItemId, Vec<Worker>>,
    #[serde(skip)]
    parked: HashSet<ItemId>,
    #[serde(skip)]
    unfit: IndexMap<ItemId, Error>,
    #[serde(skip)]
    exit: Exit,
    #[serde(skip)]
    hint: Option<String>,
}

#[derive(Serialize)]
struct Line {
    id: ItemId,
    title: String,
    state: State,
    why: String,
    /// The last one of this run.
    worker: Option<WorkerId>,
    /// A ref that holds work which was not published.
    saved: Option<String>,
}

fn message<S: serde::Serializer>(error: &Option<Error>, to: S) -> Result<S::Ok, S::Error> {
    error.as_ref().map(|error| &error.message).serialize(to)
}

impl Summary {
    pub fn new(home: &Home) -> Summary {
        let (items, counts, reason, ended, parked, unfit) = Default::default();
        let logs = home.state().join("logs");
        Summary {
            items,
            launched: 0,
            counts,
            reason,
            logs,
            interrupted: false,
            error: None,
            ended,
            parked,
            unfit,
            exit: Exit::Done,
            hint: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.ended.is_empty()
    }

    pub fn note(&mut self, news: News) {
        match news {
            News::Ended(worker) => {
                self.launched += usize::from(worker.progress.launched);
                if let Some(item) = worker.item().cloned() {
                    self.ended.entry(item).or_default().push(*worker);
                }
            }
            News::Parked(item) => {
                self.ended.entry(item.clone()).or_default();
                self.parked.insert(item);
            }
            News::Unfit(item, error) => drop(self.unfit.insert(item, error)),
            News::Started { worker, .. } => {
                drop(worker.item().and_then(|item| self.unfit.shift_remove(item)))
            }
            News::Adopted(_) | News::Warning(_) => {}
        }
    }

    /// `last` is the last cycle that could read the facts. After an error it may be out of date, and
    /// then the workers' own outcomes are told.
    pub fn conclude(
        mut self,
        ledger: &Ledger,
        repo: &Repo,
        last: Option<Cycle>,
    ) -> Result<Summary> {
        let mut failed = false;
        let mut blocked = false;
        let known =
            last.iter().flat_map(|cycle| cycle.survey.backlog.items.iter().zip(&cycle.standings));
        let known: IndexMap<_, _> = known
            .filter(|(item, _)| self.ended.contains_key(&item.id))
            .map(|pair| (&pair.0.id, pair))
            .collect();
        for (id, workers) in &self.ended {
            let (worker, item) = (workers.last(), known.get(id));
            let outcome = worker.and_then(|worker| worker.outcome.as_ref());
            let ending = outcome.map(|outcome| outcome.ending);
            let told = outcome.map(ToString::to_string).unwrap_or_default();
            let (state, why) = match (item.filter(|_| self.error.is_none()), outcome) {
                (_, Some(outcome)) if outcome.ending == Ending::Withdrawn => (State::Skipped, told),
                (_, Some(outcome)) if outcome.ending == Ending::Landed => {
                    (State::Done, outcome.cause.clone())
                }
                (Some((_, standing)), _) => (standing.state, standing.why.clone()),
                (None, Some(outcome)) if outcome.ending == Ending::Review => {
                    (State::Review, outcome.cause.clone())
                }
                (None, _) => (State::Waiting, told),
            };
            let is_last = ledger.attempts(id, Some(repo))?.last().map(|row| row.id)
                == worker.map(|row| row.id);
            failed |= state == State::Parked && (is_last || self.parked.contains(id));
            if matches!(state, State::Waiting | State::Ready) {
                blocked |= ending == Some(Ending::Blocked);
                failed |= matches!(
                    ending,
                    Some(
                        Ending::Undelivered
                            | Ending::NotStarted
                            | Ending::Error
                            | Ending::Killed
                            | Ending::Lapsed
                    )
                );
            }
            let saved = workers.iter().rev().find_map(|worker| worker.progress.saved.as_ref());
            let saved = saved
                .filter(|_| !matches!(state, State::Review | State::Done))
                .map(|saved| saved.name.clone());
            let title = item.map(|(item, _)| item.title.clone()).unwrap_or_default();
            self.items.push(Line {
                id: id.clone(),
                title,
                state,
                why,
                worker: worker.map(|worker| worker.id),
                saved,
            });
        }
        if let Some(cycle) = last.filter(|_| self.error.is_none()) {
            blocked |= self.explain_stop(cycle);
        }
        self.error = self.error.take().or(self.unfit.pop().map(|(_, error)| error));
        self.exit = match &self.error {
            _ if self.interrupted => INTERRUPTED,
            Some(error) if !failed => error.exit(),
            _ if failed => Exit::Failed,
            _ if blocked => Exit::Busy,
            _ => Exit::Done,
        };
        Ok(self)
    }

    /// Returns whether a refusal left ready items unstarted.
    fn explain_stop(&mut self, cycle: Cycle) -> bool {
        self.counts = plan::tally(&cycle.standings);
        let unreadable = |item: &crate::backlog::Item| match cycle.survey.leases.get(&item.id)? {
            Lease::Unreadable(cause) => Some(plan::unreadable(&item.id, cause)),
            _ => None,
        };
        self.error = cycle.survey.backlog.items.iter().find_map(unreadable);
        let reason = cycle.refusal.map_or(cycle.plan.reason, Reason::Host);
        self.reason = if self.interrupted { "interrupted".into() } else { reason.to_string() };
        self.hint = match reason {
            _ if self.interrupted => None,
            Reason::NothingReady(_) | Reason::Jobs(_) => None,
            Reason::Role { .. } => Some("raise its `max` in tenure.toml".into()),
            Reason::Urgent { .. } => Some("raise its `others_max` in tenure.toml".into()),
            Reason::Review { .. } => Some(
                "merge or delete some `tenure/` branches, or raise max_review in tenure.toml"
                    .into(),
            ),
            Reason::Host(refusal) => Some(refusal.hint),
        };
        self.hint.is_some()
    }

    pub fn exit(&self) -> Exit {
        self.exit
    }

    /// The refusal that left ready items unstarted, if one did.
    pub fn refusal(&self) -> Option<Error> {
        let ready = count(self.counts.get(&State::Ready).copied().unwrap_or(0), "ready item");
        self.hint
            .as_ref()
            .map(|hint| Error::busy(format!("{ready} not started: {}", self.reason)).hint(hint))
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        let groups: [(&str, &[State]); 4] = [
            ("Ready for review", &[State::Review]),
            ("Done", &[State::Done]),
            ("Parked", &[State::Parked]),
            ("Not finished", &[State::Running, State::Ready, State::Waiting, State::Skipped]),
        ];
        for (heading, states) in groups {
            let lines: Vec<&Line> =
                self.items.iter().filter(|line| states.contains(&line.state)).collect();
            if lines.is_empty() {
                continue;
            }
            let _ = writeln!(text, "{heading} ({}):", lines.len());
            if matches!(states, [State::Review | State::Done]) {
                let row = |line: &&Line| {
                    vec![format!("  {}", line.id), line.why.clone(), one_line(&line.title, 60)]
                };
                let _ = writeln!(text, "{}", table(&lines.iter().map(row).collect::<Vec<_>>()));
                continue;
            }
            for Line { id, why, worker, saved, .. } in lines {
                let _ = writeln!(text, "  {id}  {}", one_line(why, 600));
                let _ = worker.map(|worker| writeln!(text, "      log:  tenure logs {worker}"));
                let _ = saved.as_ref().map(|saved| writeln!(text, "      work: {saved}"));
            }
        }
        let _ = match self.launched {
            0 => write!(text, "No agent was started."),
            n => write!(text, "Ran {}. Logs are in {}", count(n, "attempt"), self.logs.display()),
        };
        if !self.counts.is_empty() {
            let _ = write!(text, "\nThe backlog: {}.", plan::show_tally(&self.counts));
        }
        text
    }
}

//! A repository's items, and what in it waits for a person. This is the slow half of a view: it may
//! run a backlog command or ask a remote, so views gather it on the side.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde::Serialize;
use tenure_lease::ItemId;

use super::page::{Span, Tone, faint, plain};
use super::words::place;
use crate::admit::broker::Broker;
use crate::base::error::Result;
use crate::base::home::Home;
use crate::base::quote::typed;
use crate::base::sys;
use crate::base::units::show_duration;
use crate::domain::lifecycle::History;
use crate::domain::outcome::Ending;
use crate::domain::plan::{self, Next, State};
use crate::domain::refusal;
use crate::domain::worker::{Task, Worker, WorkerId};
use crate::fleet::project::{Overrides, Project, Survey, SurveyMode};
use crate::git::repo::Repo;
use crate::store::ledger::Ledger;
use crate::store::pack::{self, Packs};

/// How many repositories are read at once, unless they are slow.
const AT_ONCE: usize = 8;
/// With no answer for this long, one more is begun.
const STAGGER: Duration = Duration::from_millis(20);

#[derive(Debug, Clone, Default, Serialize)]
pub struct Outlook {
    pub repo: PathBuf,
    pub counts: BTreeMap<State, usize>,
    pub needs: Vec<Need>,
    /// As [`obstacle`] says.
    pub obstacle: Option<String>,
    /// Why the items are not known.
    pub error: Option<String>,
    #[serde(skip)]
    pub items: Vec<Entry>,
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub id: ItemId,
    pub title: String,
    pub state: State,
    pub why: String,
}

/// The most pressing first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Want {
    Pack,
    Blocked,
    Parked,
    Review,
}

/// Something that waits for a person.
#[derive(Debug, Clone, Serialize)]
pub struct Need {
    pub kind: Want,
    pub id: String,
    pub title: String,
    pub detail: String,
}

impl Want {
    pub fn label(self) -> Span {
        match self {
            Want::Pack => Tone::Warn.on("pack"),
            Want::Blocked => Tone::Warn.on("blocked"),
            Want::Parked => Tone::Bad.on("parked"),
            Want::Review => Tone::Good.on("review"),
        }
    }
}

impl Outlook {
    pub fn of(home: &Home, repo: &Repo) -> Outlook {
        Outlook::given(home, repo, HashSet::new())
    }

    fn given(home: &Home, repo: &Repo, probed: HashSet<WorkerId>) -> Outlook {
        let mut outlook = Outlook { repo: repo.root.clone(), ..Outlook::default() };
        let (packs, items) = (outlook.add_packs(repo), outlook.add_items(home, repo, probed));
        outlook.error = items.and(packs).err().map(|error| error.message);
        outlook.needs.sort_by_key(|need| need.kind);
        outlook
    }

    /// Gathers them side by side, and gives up on the rest once none has answered for `patience`.
    /// They begin a few at a time: a hundred that shared the CPU would all be late together.
    pub fn of_all(home: &Home, repos: &[Repo], patience: Duration) -> Vec<Outlook> {
        sys::allow_many_descriptors();
        // A ledger that cannot be read is told by each of them.
        let counting = Ledger::look(home).and_then(|ledger| ledger.counting()).unwrap_or_default();
        let probed: HashSet<WorkerId> = counting.iter().map(|worker| worker.id).collect();
        let (tell, told) = mpsc::channel();
        let start = |(at, repo): (usize, Repo)| {
            let (tell, home, probed) = (tell.clone(), home.clone(), probed.clone());
            std::thread::spawn(move || {
                tell.send((at, Outlook::given(&home, &repo, probed))).is_ok()
            });
        };
        let (mut waiting, mut answers) = (repos.iter().cloned().enumerate(), HashMap::new());
        waiting.by_ref().take(AT_ONCE).for_each(start);
        while answers.len() < repos.len() {
            let all_begun = waiting.len() == 0;
            match told.recv_timeout(if all_begun { patience } else { STAGGER }) {
                Ok(answer) => answers.extend([answer]),
                Err(_) if all_begun => break,
                Err(_) => {}
            }
            waiting.next().into_iter().for_each(start);
        }
        if answers.len() < repos.len() {
            abandon();
        }
        let late = |repo: &Repo| {
            let limit = show_duration(patience);
            let error = Some(format!("no answer within {limit}; `tenure items` waits longer"));
            Outlook { repo: repo.root.clone(), error, ..Outlook::default() }
        };
        let outlook = |(at, repo)| answers.remove(&at).unwrap_or_else(|| late(repo));
        repos.iter().enumerate().map(outlook).collect()
    }

    fn add_packs(&mut self, repo: &Repo) -> Result<()> {
        for pack in Packs::of(repo).readable(pack::State::Waiting)? {
            let halts = if pack.origin.halt { "it halts the repository: " } else { "" };
            let (id, title) = (pack.id.to_string(), pack.origin.why);
            let detail = format!("{halts}tenure pack show {id}");
            self.needs.push(Need { kind: Want::Pack, id, title, detail });
        }
        Ok(())
    }

    fn add_items(&mut self, home: &Home, repo: &Repo, probed: HashSet<WorkerId>) -> Result<()> {
        let mut project = Project::open(home, repo.clone(), Overrides::default())?;
        let ledger = Ledger::look(home)?;
        let survey = project.survey_given(&ledger, SurveyMode::View, &probed)?;
        let standings = plan::standings(&survey.facts(&HashMap::new()));
        self.counts = plan::tally(&standings);
        if self.counts.contains_key(&State::Ready) {
            // A broken host configuration is told elsewhere, and hides no item.
            let obstacle = |broker| obstacle(&broker, &project, &survey, &standings);
            self.obstacle = Broker::look(home).and_then(obstacle).ok().flatten();
        }
        self.add_strays(&survey);
        for (item, standing) in survey.backlog.items.iter().zip(standings) {
            let setback = || Some(History::of(survey.record(&item.id)?).setback?.ending);
            let kind = match (standing.state, standing.next) {
                (State::Review, _) => Some(Want::Review),
                (State::Parked, _) => Some(Want::Parked),
                (_, Next::Land) => matches!(setback(), Some(Ending::Blocked | Ending::Undelivered))
                    .then_some(Want::Blocked),
                _ => None,
            };
            let (id, title, why) = (item.id.clone(), item.title.clone(), standing.why);
            self.needs.extend(kind.map(|kind| Need {
                kind,
                id: id.to_string(),
                title: title.clone(),
                detail: why.clone(),
            }));
            self.items.push(Entry { id, title, state: standing.state, why });
        }
        Ok(())
    }

    /// Results whose item was removed or reworded. They still take a `max_review` place.
    fn add_strays(&mut self, survey: &Survey) {
        let listed: HashSet<&ItemId> = survey.backlog.items.iter().map(|item| &item.id).collect();
        let mut strays: Vec<&ItemId> =
            survey.leases.keys().filter(|id| !listed.contains(id)).collect();
        strays.sort();
        for record in strays.into_iter().filter_map(|id| survey.record(id)) {
            let review =
                History::of(record).review.filter(|_| record.state == tenure_lease::State::Review);
            self.needs.extend(review.map(|review| Need {
                kind: Want::Review,
                id: record.item.to_string(),
                title: "(no longer in the backlog)".into(),
                detail: review.to_string(),
            }));
        }
    }

    /// "~/src/site: 2 running, 5 in review".
    pub fn summary(&self) -> Span {
        match &self.error {
            Some(error) => Tone::Warn.on(format_args!("{}: {error}", place(&self.repo))),
            None => {
                let counts = format!("{}: {}", place(&self.repo), plan::show_tally(&self.counts));
                self.obstacle.as_ref().map_or(plain(&counts), |why| {
                    Tone::Warn.on(format_args!("{counts}; nothing starts: {why}"))
                })
            }
        }
    }
}

/// Why nothing starts although items are ready, if that takes more than a free slot.
pub fn obstacle(
    broker: &Broker,
    project: &Project,
    survey: &Survey,
    standings: &[plan::Standing],
) -> Result<Option<String>> {
    let room = broker.room(&project.repo, &survey.live, project.agent(&survey.config).as_ref())?;
    let plan = plan::plan(&survey.facts(&HashMap::new()), standings, 0, &room);
    let recent = broker.ledger.latest(Some(&project.repo), 20)?;
    let last = recent.iter().rfind(|worker| !worker.task.in_users_tree());
    let fails = |worker: &&Worker| {
        worker.task == Task::Baseline
            && worker.outcome.as_ref().is_some_and(|it| it.ending == Ending::CheckFailed)
    };
    Ok(match (&plan.reason, last.filter(fails).filter(|_| survey.config.work.check_base)) {
        (_, Some(check)) => {
            Some(format!("the target failed its last check (tenure logs {})", check.id))
        }
        _ if !plan.start.is_empty() => None,
        (plan::Reason::Host(refusal), None)
            if refusal.reason == refusal::Reason::Capacity && !refusal.cooling_down =>
        {
            None
        }
        (plan::Reason::Host(_) | plan::Reason::Review { coming: 0, .. }, None) => {
            Some(plan.reason.to_string())
        }
        (_, None) => None,
    })
}

/// One row for each thing that waits, the most pressing first.
pub fn need_rows(outlooks: &[Outlook]) -> Vec<Vec<Span>> {
    let mut needs: Vec<(&Outlook, &Need)> =
        outlooks.iter().flat_map(|of| of.needs.iter().map(move |need| (of, need))).collect();
    needs.sort_by_key(|(_, need)| need.kind);
    let row = |(outlook, need): (&Outlook, &Need)| {
        let mut row = vec![need.kind.label(), Tone::Strong.on(&need.id)];
        row.extend((outlooks.len() > 1).then(|| faint(super::words::name(&outlook.repo))));
        row.extend([plain(super::page::cut(&need.title, 40)), faint(&need.detail)]);
        row
    };
    needs.into_iter().map(row).collect()
}

/// What to type about the first parked item.
pub fn next_step(outlooks: &[Outlook]) -> Option<String> {
    let parked = |outlook: &Outlook| {
        outlook.needs.iter().find(|need| need.kind == Want::Parked).map(|need| typed(&need.id))
    };
    let (outlook, mut id) =
        outlooks.iter().find_map(|outlook| Some((outlook, parked(outlook)?)))?;
    if !Repo::find(None).is_ok_and(|here| here.root == outlook.repo) {
        id = format!("--repo {} {id}", typed(outlook.repo.to_string_lossy()));
    }
    Some(format!("`tenure why {id}` explains, and `tenure retry {id}` gives new attempts"))
}

/// Ends the programs that a gathering still waits for. Most lead a process group of their own, so
/// they would outlive the view.
pub fn abandon() {
    let own = |pid: &u32| sys::parent(*pid) == Some(std::process::id());
    let children = sys::pids().unwrap_or_default().into_iter().filter(own);
    for child in children.filter_map(|pid| Pid::from_raw(pid.try_into().ok()?)) {
        let _ =
            kill_process_group(child, Signal::TERM).or_else(|_| kill_process(child, Signal::TERM));
    }
}

/// The repositories to gather: each once, in the order given, leaving out those that are gone.
pub fn distinct(repos: impl IntoIterator<Item = Repo>) -> Vec<Repo> {
    let mut seen = HashSet::new();
    let new = |repo: &Repo| repo.root.exists() && seen.insert(repo.git_dir.clone());
    repos.into_iter().filter(new).collect()
}

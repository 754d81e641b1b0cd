//! Keeps a project's tracker informed, for `[backlog] update` and the comment on a GitHub issue.
//!
//! Changes are first written to the ledger, and a thread sends them from there. So a slow or broken
//! tracker holds up no work, and a crash loses no change.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tenure_lease::ItemId;

use super::project::{Project, Survey, SurveyMode};
use crate::backlog::{Item, Settings, update};
use crate::base::error::{Context, Error, Result};
use crate::base::home::Home;
use crate::base::{backoff, fault};
use crate::domain::lifecycle::History;
use crate::domain::plan::{self, Next, Standing, State};
use crate::domain::updates::Updates;
use crate::domain::worker::{Worker, WorkerId};
use crate::git::repo::Repo;
use crate::store::ledger::{Ledger, Problem};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// After this many failures in one round, or one timeout, the tracker is taken to be down.
const FAILURES_IN_A_ROUND: usize = 3;
/// How many rounds a command makes before it exits with updates unsent.
const LAST_ROUNDS: u32 = 3;

/// The thread that sends one project's updates. It is started when there is one, and ends with this value.
#[derive(Default)]
pub struct Sender(Option<(mpsc::Sender<Tracker>, JoinHandle<Option<Error>>)>);

struct Tracker {
    home: Home,
    dir: PathBuf,
    settings: Settings,
}

fn fact(dir: &std::path::Path) -> String {
    format!("updates/{}", dir.display())
}

/// For a command that has changed an item, since no dispatcher may be running to see that. A failure is
/// in `status`, and the next dispatcher tries again.
pub fn tell(project: &Project, ledger: &Ledger) {
    let tell = || {
        if project.config()?.backlog.wants_updates() {
            let mut project =
                Project::open(ledger.home(), project.repo.clone(), project.overrides.clone())?;
            let (survey, mut sender) =
                (project.survey(ledger, SurveyMode::Dispatch)?, Sender::default());
            let standings = plan::standings(&survey.facts(&Default::default()));
            sender.note(ledger, &project.repo, &survey, Some(&standings))?;
            sender.close().map(JoinHandle::join);
        }
        Result::<()>::Ok(())
    };
    tell().unwrap_or_else(|error| log::warn!("{error}"));
}

impl Sender {
    /// Records what has changed, and has it sent. `standings` are the survey's. Without them, only the
    /// workers that were started since are recorded.
    pub fn note(
        &mut self,
        ledger: &Ledger,
        repo: &Repo,
        survey: &Survey,
        standings: Option<&[Standing]>,
    ) -> Result<()> {
        let (dir, settings) = (repo.project_dir(), &survey.config.backlog);
        if !settings.wants_updates() {
            self.0 = None;
            if standings.is_some() && ledger.fact::<Updates>(&fact(&dir))?.is_some() {
                ledger.lock(|locked| locked.set_fact::<Updates>(&fact(&dir), None))?;
                ledger.flag(&Problem::updates_of(&dir), None);
            }
            return Ok(());
        }
        // Most cycles have no news, and take no lock.
        let look = |ledger: &Ledger| {
            let stored: Option<Updates> = ledger.fact(&fact(&dir))?;
            let updates = stored.clone().unwrap_or(Updates::new(survey.since));
            let updates = with_news(updates, ledger, repo, survey, standings)?;
            Result::<_>::Ok((stored.as_ref() != Some(&updates), updates))
        };
        let (has_news, mut updates) = look(ledger)?;
        if has_news {
            updates = ledger.lock(|locked| {
                let (_, updates) = look(locked)?;
                locked.set_fact(&fact(&dir), Some(&updates)).map(|()| updates)
            })?;
        }
        if !updates.unsent.is_empty() {
            let (sender, _) = self.0.get_or_insert_with(|| {
                let (sender, receiver) = mpsc::channel();
                (sender, std::thread::spawn(move || keep_sending(&receiver)))
            });
            let _ = sender.send(Tracker {
                home: ledger.home().clone(),
                dir,
                settings: settings.clone(),
            });
        }
        Ok(())
    }

    /// Has the thread end once all is sent, or the tracker has failed a few times more. It returns
    /// that failure.
    pub fn close(&mut self) -> Option<JoinHandle<Option<Error>>> {
        self.0.take().map(|(_, thread)| thread)
    }
}

fn with_news(
    mut updates: Updates,
    ledger: &Ledger,
    repo: &Repo,
    survey: &Survey,
    standings: Option<&[Standing]>,
) -> Result<Updates> {
    match standings {
        None => add_workers(&mut updates, ledger, repo, ledger.newest()?)?,
        Some(_) if updates.is_newer_than(survey.since, survey.begun, Timestamp::now()) => {}
        Some(standings) => {
            add_workers(&mut updates, ledger, repo, survey.since)?;
            for (Item { id, .. }, standing) in survey.backlog.items.iter().zip(standings) {
                if !is_landing(survey, repo, id, standing)
                    && updates.seen(id, standing.state, || details(survey, id, standing))
                {
                    updates.as_of = survey.begun;
                }
            }
        }
    }
    Ok(updates)
}

fn add_workers(
    updates: &mut Updates,
    ledger: &Ledger,
    repo: &Repo,
    newest: WorkerId,
) -> Result<()> {
    for row in ledger.newer_than(updates.cursor)?.iter().filter(|row| row.id <= newest) {
        let has_begun = row.progress.launched || (row.state.is_live() && row.agent.is_some());
        if let Some(item) = row.item().filter(|_| row.is_attempt_in(repo) && has_begun) {
            let before = updates.worker_of(item).map_or(Ok(None), |id| ledger.worker(id))?;
            updates.started(item, row.id, before.as_ref());
        }
    }
    updates.cursor = newest;
    Ok(())
}

/// A result that was accepted passes through states in which no agent works. Nobody needs to hear of those.
fn is_landing(survey: &Survey, repo: &Repo, item: &ItemId, standing: &Standing) -> bool {
    let lands_it =
        |row: &Worker| row.item() == Some(item) && row.is_attempt_in(repo) && row.agent.is_none();
    match standing.state {
        State::Running => survey.live.iter().any(lands_it),
        State::Waiting => standing.next == Next::Land,
        State::Ready | State::Review | State::Parked | State::Done | State::Skipped => false,
    }
}

fn details(survey: &Survey, item: &ItemId, standing: &Standing) -> (String, Option<String>) {
    let history = survey.record(item).map(History::of).unwrap_or_default();
    let said = match standing.state {
        State::Review | State::Done => history.summary,
        State::Parked => {
            history.setback.filter(|it| it.ending.is_agents_choice()).map(|it| it.cause)
        }
        State::Running => Some(String::new()),
        State::Ready | State::Waiting | State::Skipped => None,
    };
    (said.unwrap_or(standing.why.clone()), history.review.and_then(|it| it.published?.pull))
}

/// Returns the last failure, if something is still unsent.
fn keep_sending(receiver: &mpsc::Receiver<Tracker>) -> Option<Error> {
    let (mut tracker, mut failures, mut last_rounds) = (receiver.recv().ok()?, 0, 0);
    loop {
        let begun = Instant::now();
        let Err(error) = tracker.round() else {
            let next = receiver.recv().ok()?;
            (tracker, failures) = (receiver.try_iter().last().unwrap_or(next), 0);
            continue;
        };
        let hangs = begun.elapsed() >= tracker.settings.timeout();
        // News does not shorten the pause.
        let end = Instant::now() + backoff::doubled(FIRST_PAUSE, failures, LONGEST_PAUSE);
        failures += 1;
        let is_ending = loop {
            match receiver.recv_timeout(end.saturating_duration_since(Instant::now())) {
                Ok(next) => tracker = next,
                Err(why) => break why == RecvTimeoutError::Disconnected,
            }
        };
        if is_ending {
            if hangs || last_rounds == LAST_ROUNDS {
                return Some(error);
            }
            std::thread::sleep(FIRST_PAUSE * last_rounds.min(1));
            last_rounds += 1;
        }
    }
}

impl Tracker {
    /// Sends each item's updates in order, up to the first that fails.
    fn round(&self) -> Result<()> {
        let ledger = Ledger::open(&self.home)?;
        let _guard = self
            .home
            .lock_on("updates", &self.dir)?
            .acquire()
            .cannot("take the lock for updates")?;
        let change = |change: &dyn Fn(&mut Updates)| {
            ledger.lock(|locked| {
                let mut updates: Option<Updates> = locked.fact(&fact(&self.dir))?;
                updates.iter_mut().for_each(change);
                locked.set_fact(&fact(&self.dir), updates.as_ref())
            })
        };
        let (mut failed, mut failure) = (HashSet::new(), None);
        let mut begun = Instant::now();
        while failed.is_empty()
            || (failed.len() < FAILURES_IN_A_ROUND && begun.elapsed() < self.settings.timeout())
        {
            begun = Instant::now();
            let unsent =
                ledger.fact::<Updates>(&fact(&self.dir))?.map(|it| it.unsent).unwrap_or_default();
            let Some(next) = unsent.into_iter().find(|it| !failed.contains(&it.id)) else { break };
            match update::send(&self.dir, &self.settings, &next) {
                Ok(()) => {
                    fault::point("update_sent");
                    change(&|updates| updates.sent(&next))?;
                }
                Err(error) => {
                    change(&|updates| updates.failed(&next.id))?;
                    let hint =
                        "correct that; the keeper or the next `tenure run` sends what is left";
                    let error = error.reworded(|cause| {
                        format!("the tracker has not heard of every change: {cause}")
                    });
                    failure = Some(error.hint(hint));
                    failed.insert(next.id);
                }
            }
        }
        ledger.flag(&Problem::updates_of(&self.dir), failure.as_ref());
        failure.map_or(Ok(()), Err)
    }
}

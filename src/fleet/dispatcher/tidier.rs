//! Decides when a dispatcher tidies up, and does that on a thread, since git may take minutes.

use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Cycle;
use crate::base::error::{Context, Error, Result};
use crate::base::home::Home;
use crate::fleet::project::Project;
use crate::store::ledger::Ledger;
use crate::work::clean::upkeep::{Listing, Upkeep};

const PERIOD: Duration = Duration::from_secs(3600);
/// A dispatcher that is never idle tidies up after this many starts.
const MOST_STARTS: usize = 200;

pub struct Tidier {
    /// When it last began, or else when the dispatcher did. What is newer stays, whatever the retention.
    since: Timestamp,
    last: Option<Instant>,
    starts: usize,
    /// It returns why it failed.
    thread: Option<JoinHandle<Option<Error>>>,
}

impl Default for Tidier {
    fn default() -> Tidier {
        Tidier { since: Timestamp::now(), last: None, starts: 0, thread: None }
    }
}

impl Tidier {
    pub fn count_start(&mut self) {
        self.starts += 1;
    }

    /// Returns the error of the tidying before, if that has failed.
    pub fn start_if_due(
        &mut self,
        cycle: &Cycle,
        has_workers: bool,
        project: &Project,
        home: &Home,
    ) -> Option<Error> {
        let is_idle = !has_workers && !cycle.again && cycle.plan.start.is_empty();
        let is_due = self.starts >= MOST_STARTS
            || (is_idle && self.last.is_none_or(|at| at.elapsed() > PERIOD));
        if self.thread.as_ref().is_some_and(|it| !it.is_finished()) {
            return None;
        }
        let failure = self.thread.take().and_then(|thread| thread.join().ok()?);
        if is_due
            && !project.overrides.lands_only
            && let Ok(target) = project.target(&cycle.survey.config)
        {
            let backlog = &cycle.survey.backlog;
            let listing = || Listing {
                items: backlog.items.iter().map(|it| (it.id.clone(), it.status.clone())).collect(),
                paths: if backlog.refresh.is_none() {
                    cycle.survey.backlog_paths.clone()
                } else {
                    Vec::new()
                },
            };
            let upkeep = Upkeep {
                repo: project.repo.clone(),
                config: cycle.survey.config.clone(),
                target,
                now: std::mem::replace(&mut self.since, Timestamp::now()),
                backlog: project.overrides.backlog.is_none().then(listing),
            };
            let home = home.clone();
            (self.last, self.starts) = (Some(Instant::now()), 0);
            let explain =
                |error: Error| error.reworded(|cause| format!("tidying up failed: {cause}"));
            self.thread = Some(std::thread::spawn(move || {
                tidy_unless_locked(&home, &upkeep).err().map(explain)
            }));
        }
        failure
    }

    pub fn into_thread(self) -> Option<JoinHandle<Option<Error>>> {
        self.thread
    }
}

/// Does nothing while another dispatcher of this host tidies the repository.
fn tidy_unless_locked(home: &Home, upkeep: &Upkeep) -> Result<()> {
    match home
        .lock_on("tidy", &upkeep.repo.git_dir)?
        .try_acquire()
        .cannot("take the lock for tidying")?
    {
        Ok(_guard) => upkeep.run(&Ledger::open(home)?),
        Err(_) => Ok(()),
    }
}

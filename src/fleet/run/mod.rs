//! `tenure run`: one dispatcher in the foreground, until nothing more can start.

mod progress;
mod stay;
mod summary;

use std::os::fd::AsFd;
use std::time::Duration;

pub use summary::Summary;

pub use self::progress::Progress;
use self::stay::Stay;
use crate::admit::broker::Broker;
use crate::admit::notify;
use crate::base::awake::Awake;
use crate::base::error::{Error, Exit, Result};
use crate::base::output;
use crate::base::text::count;
use crate::base::watch::{Signals, Watch};
use crate::domain::config::HostConfig;
use crate::domain::outcome::Ending;
use crate::domain::plan::Reason;
use crate::domain::worker::Worker;
use crate::fleet::dispatcher::{Cycle, Dispatcher, News};
use crate::fleet::project::{Project, SurveyMode};

/// How many cycles in a row may fail, a second or more apart, before an idle run gives up.
const FAILED_CYCLES: u32 = 5;
const LONGEST_BACKOFF: Duration = Duration::from_secs(32);

struct Run {
    broker: Broker,
    dispatcher: Dispatcher,
    progress: Progress,
    summary: Summary,
    interrupts: Signals,
    interrupted: usize,
    watch: Watch,
    /// The backlog's paths as last read.
    watched: Vec<std::path::PathBuf>,
    last: Option<Cycle>,
    failures: u32,
    awake: Awake,
}

enum Then {
    Again,
    Sleep(Duration),
    End,
}

pub fn run(broker: Broker, project: Project) -> Result<Summary> {
    let mut dispatcher = Dispatcher::new(project);
    let survey = dispatcher.project.survey(&broker.ledger, SurveyMode::View)?;
    let forecast = dispatcher.check(&broker, &survey)?;
    drop(survey);
    if forecast.ready > 0 {
        output::note(forecast);
    }
    let mut run = Run {
        summary: Summary::new(broker.ledger.home()),
        broker,
        dispatcher,
        progress: Progress::new(),
        interrupts: Signals::catch(&[libc::SIGINT])?,
        interrupted: 0,
        watch: Watch::new(),
        watched: Vec::new(),
        last: None,
        failures: 0,
        awake: Awake::default(),
    };
    loop {
        run.hear_interrupts()?;
        let then = run.turn();
        run.awake.keep(run.broker.config.keep_awake && !run.dispatcher.own().is_empty());
        notify::send(&run.broker)
            .unwrap_or_else(|error| run.progress.once(format!("warning: {error}")));
        match then {
            Then::Again => {}
            Then::Sleep(longest) => run.sleep(longest)?,
            Then::End => break,
        }
    }
    run.progress.clear();
    run.summary.interrupted = run.interrupted > 0;
    run.summary.conclude(&run.broker.ledger, &run.dispatcher.project.repo, run.last)
}

impl Run {
    fn hear_interrupts(&mut self) -> Result<()> {
        for _ in 0..self.interrupts.take() {
            self.interrupted += 1;
            let (own, workers) =
                (self.dispatcher.own(), count(self.dispatcher.own().len(), "worker"));
            if self.interrupted == 1 {
                self.progress.line(format!("interrupted: starting nothing new, and waiting for {workers}; press Ctrl-C again to stop them"));
                continue;
            }
            self.progress.line(format!(
                "stopping {workers}; their work is saved, and the next run goes on from it"
            ));
            let why = Ending::Interrupted.because("by a second Ctrl-C");
            own.iter().try_for_each(|id| self.broker.stop(*id, &why))?;
        }
        Ok(())
    }

    fn turn(&mut self) -> Then {
        let cycle = self.cycle();
        let (idle, tick) = (self.dispatcher.own().is_empty(), self.broker.config.tick);
        let cycle = match cycle {
            Ok(cycle) => cycle,
            Err(error) => return self.after_failure(error, idle),
        };
        (self.failures, self.summary.error) = (0, None);
        let unwatched = self.watched != cycle.survey.backlog.paths;
        self.watched.clone_from(&cycle.survey.backlog.paths);
        let reason = cycle.refusal.clone().map_or_else(|| cycle.plan.reason.clone(), Reason::Host);
        if let Reason::Host(refusal) = &reason {
            let _ = notify::note_refusal(&self.broker, refusal);
        }
        let here = |worker: &&Worker| worker.is_attempt_in(&self.dispatcher.project.repo);
        let Stay { stays, within, says } = Stay::of(&stay::Facts {
            reason: &reason,
            refused: cycle.refusal.is_some(),
            started: !cycle.plan.start.is_empty(),
            pending: cycle.pending,
            idle,
            workers: cycle.survey.live.iter().filter(here).map(|worker| worker.state).collect(),
        });
        says.into_iter().for_each(|line| self.progress.once(line));
        let wake = cycle.wake.into_iter().chain(within).fold(tick, Duration::min);
        let again = cycle.again || unwatched;
        self.last = Some(cycle);
        match (again, idle && (self.interrupted > 0 || !stays)) {
            (true, _) => Then::Again,
            (false, true) => Then::End,
            (false, false) => Then::Sleep(wake),
        }
    }

    fn cycle(&mut self) -> Result<Cycle> {
        let home = self.broker.ledger.home();
        let files = [
            home.config_file(),
            self.dispatcher.project.config_file(),
            crate::store::ledger::WakeFile::Room.path(home),
        ];
        files.iter().chain(&self.watched).for_each(|path| self.watch.add(path));
        let mut tell = |news: News| {
            self.progress.show(&news);
            self.summary.note(news);
        };
        self.broker.reconcile()?;
        match HostConfig::read(home) {
            Ok(config) => self.broker.config = config,
            Err(error) => {
                return self.dispatcher.reap(&self.broker.ledger, &mut tell).and(Err(error));
            }
        }
        self.dispatcher.cycle(
            &self.broker,
            if self.interrupted > 0 { 0 } else { usize::MAX },
            &mut tell,
        )
    }

    /// Nothing starts, and the workers go on. A file may be half-written, or a server may be back in
    /// a moment, so even an idle run looks again before it gives up.
    fn after_failure(&mut self, error: Error, idle: bool) -> Then {
        self.failures += 1;
        let patience = match error.exit() {
            _ if self.interrupted > 0 || self.dispatcher.base_fails() => 0,
            Exit::Usage => 1,
            _ if self.summary.is_empty() => 0,
            _ => FAILED_CYCLES,
        };
        let then = if idle && self.failures > patience {
            Then::End
        } else {
            self.progress.once(format!("warning: {error}"));
            let backoff = crate::base::backoff::doubled(
                Duration::from_secs(1),
                self.failures - 1,
                LONGEST_BACKOFF,
            );
            Then::Sleep(crate::base::backoff::jittered(backoff.min(self.broker.config.tick), 0.25))
        };
        self.summary.error = Some(error);
        then
    }

    fn sleep(&mut self, longest: Duration) -> Result<()> {
        let mut live = self.broker.ledger.live()?;
        // One that ended before the watch could see it must not be slept through.
        if self.dispatcher.own().iter().any(|id| !live.iter().any(|worker| worker.id == *id)) {
            return Ok(());
        }
        // Its own first: only so many descriptors are to be had, and the bell covers the rest.
        live.sort_by_key(|worker| !self.dispatcher.own().contains(&worker.id));
        live.truncate(200);
        self.broker.sleep(&mut self.watch, &live, &[self.interrupts.as_fd()], longest)
    }
}

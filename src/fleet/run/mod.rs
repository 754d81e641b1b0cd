//! `tenure run`: one dispatcher in the foreground, until nothing more can start.

mod summary;
mod wait;

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

pub use summary::{ItemSummary, Summary};

use crate::admit::broker::Broker;
use crate::admit::notify;
use crate::base::awake::Awake;
use crate::base::error::{Context, Error, Exit, Result};
use crate::base::watch::{Signals, Watch};
use crate::base::{backoff, sys};
use crate::domain::config::HostConfig;
use crate::domain::outcome::Ending;
use crate::domain::plan::{Forecast, Reason};
use crate::domain::refusal::Refusal;
use crate::domain::worker::Worker;
use crate::fleet::dispatcher::{self, Cycle, Dispatcher};
use crate::fleet::project::{Project, SurveyMode};
use crate::git::repo::Repo;

/// How many cycles in a row may fail, a second or more apart, before an idle run gives up.
const FAILED_CYCLES: u32 = 5;
const LONGEST_BACKOFF: Duration = Duration::from_secs(32);
/// A longer wait at the end of a run is explained.
const QUIET_WAIT: Duration = Duration::from_secs(2);

/// What a run reports while it goes on.
pub enum Event<'a> {
    /// Reported once, before the first worker starts.
    Forecast(&'a Forecast),
    Dispatcher(&'a dispatcher::Event),
    /// The host has no room, and the run waits for some. Every such cycle reports this.
    Waiting(&'a Refusal),
    /// Something failed, and the run will try it again. Every such cycle reports this.
    Retrying(&'a Error),
    /// After the first Ctrl-C, the run starts nothing more and waits for its workers.
    Interrupted {
        workers: usize,
    },
    /// After the second Ctrl-C, the run stops its workers.
    Stopping {
        workers: usize,
    },
    /// No worker is left, and the run is still doing this.
    Finishing(&'a str),
}

/// The subject under which a run reports its problem.
pub fn run_subject(repo: &Repo) -> String {
    format!("run in {}", repo.project_dir().display())
}

struct Run<'a> {
    broker: Broker,
    dispatcher: Dispatcher,
    report: &'a mut dyn FnMut(Event<'_>),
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

enum Next {
    Again,
    Sleep(Duration),
    End,
}

pub fn run(broker: Broker, project: Project, report: &mut dyn FnMut(Event<'_>)) -> Result<Summary> {
    let mut dispatcher = Dispatcher::new(project);
    let survey = dispatcher.project.survey(&broker.ledger, SurveyMode::View)?;
    let (forecast, warnings) = dispatcher.check(&broker, &survey)?;
    drop(survey);
    for warning in warnings {
        report(Event::Dispatcher(&dispatcher::Event::Warning(warning)));
    }
    report(Event::Forecast(&forecast));
    let mut run = Run {
        summary: Summary::new(broker.ledger.home()),
        broker,
        dispatcher,
        report,
        interrupts: Signals::catch(&[libc::SIGINT])?,
        interrupted: 0,
        watch: Watch::new(),
        watched: Vec::new(),
        last: None,
        failures: 0,
        awake: Awake::default(),
    };
    loop {
        run.handle_interrupts()?;
        if let Err(error) = run.broker.ledger.check() {
            run.wind_down(error);
            break;
        }
        let next = run.turn();
        run.awake.keep(run.broker.config.keep_awake && !run.dispatcher.own().is_empty());
        notify::send(&run.broker).unwrap_or_else(|error| (run.report)(Event::Retrying(&error)));
        match next {
            Next::Again => {}
            Next::Sleep(longest) => run.sleep(longest)?,
            Next::End => break,
        }
    }
    run.await_background()?;
    run.summary.interrupted = run.interrupted > 0;
    run.summary.conclude(&run.broker.ledger, &run.dispatcher.project.repo, run.last)
}

impl Run<'_> {
    fn handle_interrupts(&mut self) -> Result<()> {
        for _ in 0..self.interrupts.take() {
            self.interrupted += 1;
            self.dispatcher.stop_tidying();
            let own = self.dispatcher.own();
            if self.interrupted == 1 {
                (self.report)(Event::Interrupted { workers: own.len() });
                continue;
            }
            (self.report)(Event::Stopping { workers: own.len() });
            let why = Ending::Interrupted.because("by a second Ctrl-C");
            own.iter().try_for_each(|id| self.broker.stop(*id, &why))?;
        }
        Ok(())
    }

    /// Ctrl-C ends the wait. What is left undone is taken up by the next run, or by the keeper.
    fn await_background(&mut self) -> Result<()> {
        for (what, thread) in self.dispatcher.close() {
            let (begun, mut is_reported) = (Instant::now(), false);
            while !thread.is_finished() {
                if self.interrupts.take() > 0 {
                    return Ok(());
                }
                if begun.elapsed() > QUIET_WAIT && !std::mem::replace(&mut is_reported, true) {
                    (self.report)(Event::Finishing(what));
                }
                let pause = (begun.elapsed() / 8).clamp(Duration::from_millis(1), QUIET_WAIT / 8);
                sys::poll(&[self.interrupts.as_fd()], None, Some(pause)).cannot("wait")?;
            }
            if let Ok(Some(error)) = thread.join() {
                (self.report)(Event::Dispatcher(&dispatcher::Event::Warning(error.message)));
            }
        }
        Ok(())
    }

    fn wind_down(&mut self, cause: Error) {
        let mut report = |event| {
            (self.report)(Event::Dispatcher(&event));
            self.summary.record(event);
        };
        let error = match self.dispatcher.wind_down(&self.broker, &cause, &mut report) {
            Ok(()) => cause,
            Err(then) => cause.reworded(|it| format!("{it}, and then: {}", then.message)),
        };
        self.summary.error = Some(error.hint(
            "`tenure run` goes on from the saved work, with a new ledger that has no pause and \
             little of today's spending",
        ));
    }

    fn turn(&mut self) -> Next {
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
            notify::note_refusal(&self.broker, refusal)
                .unwrap_or_else(|error| (self.report)(Event::Retrying(&error)));
        }
        let here = |worker: &&Worker| worker.is_attempt_in(&self.dispatcher.project.repo);
        let wait::Decision { waits, poll, report } = wait::decide(&wait::Facts {
            reason: &reason,
            refused: cycle.refusal.is_some(),
            started: !cycle.plan.start.is_empty(),
            pending: cycle.pending,
            idle,
            workers: cycle.survey.live.iter().filter(here).map(|worker| worker.state).collect(),
        });
        if let Some(refusal) = report {
            (self.report)(Event::Waiting(refusal));
        }
        let ends = idle && (self.interrupted > 0 || !waits);
        self.publish_problem(cycle.problem(), ends);
        let wake = cycle.wake.into_iter().chain(poll).fold(tick, Duration::min);
        let again = cycle.again || unwatched;
        self.last = Some(cycle);
        match (again, ends) {
            (true, _) => Next::Again,
            (false, true) => Next::End,
            (false, false) => Next::Sleep(wake),
        }
    }

    /// Puts the problem in `status` for as long as this run lasts, and has `notify` told once.
    fn publish_problem(&mut self, problem: Option<&Error>, ends: bool) {
        let subject = run_subject(&self.dispatcher.project.repo);
        let failure = self.broker.ledger.report_own(&subject, problem).err();
        // A run that ends has its summary.
        for error in problem.filter(|_| !ends).into_iter().chain(&failure) {
            (self.report)(Event::Retrying(error));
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
        let mut report = |event| {
            (self.report)(Event::Dispatcher(&event));
            self.summary.record(event);
        };
        // After any error the workers that ended are reaped, or the sleep would end at once.
        match self.broker.reconcile().and_then(|_| HostConfig::read(home)) {
            Ok(config) => self.broker.config = config,
            Err(error) => {
                return self.dispatcher.reap(&self.broker.ledger, &mut report).and(Err(error));
            }
        }
        self.dispatcher.cycle(
            &self.broker,
            if self.interrupted > 0 { 0 } else { usize::MAX },
            &mut report,
        )
    }

    /// After a failed cycle nothing starts, but the workers go on. A file may be half-written, or a
    /// server may be back in a moment, so even an idle run tries again before it gives up.
    fn after_failure(&mut self, error: Error, idle: bool) -> Next {
        self.failures += 1;
        let allowed_failures = match error.exit() {
            _ if self.interrupted > 0 => 0,
            Exit::Usage => 1,
            _ if self.summary.is_empty() => 0,
            _ => FAILED_CYCLES,
        };
        let next = if idle && self.failures > allowed_failures {
            Next::End
        } else {
            (self.report)(Event::Retrying(&error));
            let pause =
                backoff::doubled(Duration::from_secs(1), self.failures - 1, LONGEST_BACKOFF);
            Next::Sleep(backoff::jittered(pause.min(self.broker.config.tick), 0.25))
        };
        self.summary.error = Some(error);
        next
    }

    fn sleep(&mut self, longest: Duration) -> Result<()> {
        let mut live = self.broker.ledger.live()?;
        // A worker that has already ended would never wake this sleep.
        if self.dispatcher.own().iter().any(|id| !live.iter().any(|worker| worker.id == *id)) {
            return Ok(());
        }
        // Descriptors are limited, so the run's own workers come first. The ledger's wake file
        // announces the end of the others.
        live.sort_by_key(|worker| !self.dispatcher.own().contains(&worker.id));
        live.truncate(200);
        self.broker.sleep(&mut self.watch, &live, &[self.interrupts.as_fd()], longest)
    }
}

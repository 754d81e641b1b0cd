//! Running the agent: what it reports, what it cost, and whether a failure was the item's.

use std::time::{Duration, Instant};

use super::own_row::OwnRow;
use super::supervisor::{Attention, Finished, Observer, Supervisor, Tail};
use crate::admit::broker::cooldown::{self, Observation, QUICK_FAILURE};
use crate::admit::job::Job;
use crate::agent::Agent;
use crate::base::error::Result;
use crate::base::subprocess::Stream;
use crate::base::text::one_line;
use crate::domain::agent_run::{AgentRun, Purpose};
use crate::domain::outcome::{Ending, Outcome, Prevented};
use crate::domain::worker::Worker;
use crate::presets;
use crate::presets::{Lines, Preset, Report, Verdict};
use crate::store::held_lease::HeldLease;
use crate::store::ledger::{Event, Kind, Locked};
use crate::store::log::Log;
use crate::work::tree::Tree;

/// However short `stop_grace` is, a CLI gets this long to exit after its result.
const SHORTEST_LINGER: Duration = Duration::from_secs(1);
/// This many times as long if it awaits a command of its own. That may be the tests, whose end it
/// will act on, or a server that never ends.
const BACKGROUND_LINGER: u32 = 60;
/// While the agent runs, a busy ledger must not hold up its deadline or its lease.
const LEDGER_WINDOW: Duration = Duration::from_millis(200);
const UNGUARDED: &str = "a tool ran without the guard's hook, so this run is not guarded; \
                         look for managed settings that switch hooks off";

/// Runs the agent in the worker's tree until it and all that it started are gone.
pub fn launch(
    job: &Job,
    agent: &Agent,
    prompt: &[u8],
    own_row: &mut OwnRow,
    supervisor: &mut Supervisor,
    mut lease: Option<&mut HeldLease>,
) -> Result<(), Outcome> {
    supervisor.go_on(lease.as_deref_mut())?;
    let command = agent.command(&job.host, &job.home, &own_row.row);
    let mut command = command.map_err(|error| Ending::NotStarted.because(error))?;
    let record = own_row.start_run(Purpose::Author, agent)?;
    crate::base::fault::point("launching");
    let step = match supervisor.start(&mut command, prompt) {
        Ok(step) => step,
        Err(error) => {
            own_row.row = own_row.ledger.lock(|locked| locked.cancel_run(&record))?;
            return Err(Ending::NotStarted.because(error));
        }
    };
    let mut run = Run::new(job, agent, own_row, record);
    let finished = supervisor.finish(step, lease, &mut run)?;
    let ended = run.conclude(finished, &mut supervisor.log);
    crate::base::fault::point("drained");
    ended
}

struct Run<'a> {
    job: &'a Job,
    agent: &'a Agent,
    own_row: &'a mut OwnRow,
    /// As the ledger has it.
    record: AgentRun,
    began: Instant,
    /// When draining began, if the agent's family needed any.
    exited: Option<Instant>,
    /// Set if Tenure ended the agent: the result that it had given by then. What it says in reply to
    /// the signal does not count as a result.
    result_when_ended: Option<Option<Verdict>>,
    /// For standard output and standard error, so that neither cuts into a line of the other.
    lines: [Lines; 2],
    report: Report,
    tail: Tail,
    result_at: Option<Instant>,
    /// The rate limits and login failures in the output that were already reported to the cooldown.
    reported: Vec<Observation>,
}

impl<'a> Run<'a> {
    fn new(job: &'a Job, agent: &'a Agent, own_row: &'a mut OwnRow, record: AgentRun) -> Run<'a> {
        let (exited, result_when_ended, lines, report, tail, result_at, reported) =
            Default::default();
        let began = Instant::now();
        Run {
            job,
            agent,
            own_row,
            record,
            began,
            exited,
            result_when_ended,
            lines,
            report,
            tail,
            result_at,
            reported,
        }
    }

    fn read_line(&mut self, preset: Preset, stream: Stream, line: &[u8], log: &mut Log) {
        log.write(line);
        let Some(events) = preset.read(line).filter(|_| stream == Stream::Out) else {
            return self.tail.push(line);
        };
        self.tail.push(presets::steps(&events).as_bytes());
        let background = self.report.background;
        events.into_iter().for_each(|event| self.report.note(event));
        let first = self.result_at.filter(|_| background == self.report.background);
        let first = first.unwrap_or_else(Instant::now);
        self.result_at = self.report.verdict.as_ref().map(|_| first);
    }

    /// Writes the run's row, and what the run showed about the agent, in one transaction.
    fn save(
        &self,
        locked: &Locked<'_>,
        record: &AgentRun,
        observation: Option<&Observation>,
    ) -> Result<Worker> {
        let (row, backoff) = (locked.save_run(record)?, self.job.config.work.backoff);
        observation
            .map_or(Ok(()), |observation| cooldown::report(locked, &row, observation, backoff))
            .map(|()| row)
    }

    /// Ends a cooldown as soon as this run shows that the agent works. Records the session and the
    /// cost as soon as they are known, so that they count even if this worker is killed. Returns
    /// `false` if the ledger was busy.
    fn save_progress(&mut self) -> Result<bool> {
        let lasted = self.exited.is_none() && self.began.elapsed() >= QUICK_FAILURE;
        let observations =
            [(self.report.answered, Observation::Answered), (lasted, Observation::Lasted)];
        let observation = observations
            .into_iter()
            .find(|(seen, observation)| *seen && !self.reported.contains(observation));
        let observation = observation.map(|(_, observation)| observation);
        let OwnRow { ledger, row } = &self.own_row;
        let matters = observation
            .as_ref()
            .map_or(Ok(false), |observation| cooldown::needs_report(ledger, row, observation))?;
        let usage = self.result_at.map_or(self.record.usage, |_| self.report.usage());
        if matters || (usage, &self.report.session) != (self.record.usage, &self.record.session) {
            let record =
                AgentRun { usage, session: self.report.session.clone(), ..self.record.clone() };
            let save = |locked: &Locked<'_>| {
                self.save(locked, &record, observation.as_ref().filter(|_| matters))
            };
            let Some(row) = ledger.lock_within(LEDGER_WINDOW, save)? else { return Ok(false) };
            (self.own_row.row, self.record) = (row, record);
        }
        self.reported.extend(observation);
        Ok(true)
    }

    fn conclude(mut self, mut finished: Finished, log: &mut Log) -> Result<(), Outcome> {
        if let Some(preset) = self.agent.preset {
            for stream in [Stream::Out, Stream::Err] {
                let line = self.lines[stream as usize].rest();
                self.read_line(preset, stream, &line, log);
            }
            finished.tail = std::mem::take(&mut self.tail);
        }
        if finished.lingered() {
            log.note("the agent gave its result and did not exit, so it was ended");
        }
        if self.report.unguarded {
            log.note(UNGUARDED);
            let event = Event::new(Kind::Unguarded, UNGUARDED).of(&self.own_row.row);
            self.own_row.ledger.lock(|locked| locked.record(&event))?;
        }
        let (code, ended, observation) = self.interpret(finished);
        let record = AgentRun {
            session: self.report.session.clone(),
            usage: self.report.usage(),
            exit_code: Some(code),
            ended_at: Some(jiff::Timestamp::now()),
            ..self.record.clone()
        };
        let OwnRow { ledger, row } = &self.own_row;
        // Before the ledger is written, which fails on a full disk.
        if ended.is_ok() && row.item().is_some() {
            Tree::of(row, &row.repo.git()).mark_finished(row.id).unwrap_or_else(|it| log.note(it));
        }
        let was_paid = self.report.answered
            || record.usage.is_some_and(|usage| usage.usd > 0.0 || usage.tokens > 0);
        let prevented = matches!(observation, Some(Observation::Prevented(_)))
            .then_some(if was_paid { Prevented::Midway } else { Prevented::AtOnce });
        let matters = observation
            .as_ref()
            .map_or(Ok(false), |observation| cooldown::needs_report(ledger, row, observation))?;
        let observation = observation.filter(|_| matters);
        self.own_row.row = ledger.lock(|locked| {
            if prevented.is_some() {
                locked.amend(row.id, |row| row.progress.prevented = prevented)?;
            }
            self.save(locked, &record, observation.as_ref())
        })?;
        self.own_row.drain(Some(code))?;
        ended
    }

    /// The exit code, corrected by what the agent reported; the outcome; and what the run shows
    /// about whether the agent works.
    fn interpret(&self, mut finished: Finished) -> (u8, Result<(), Outcome>, Option<Observation>) {
        // The watchdog's limit on an agent's silence is a deadline too.
        let silenced =
            self.own_row.stop_request().is_some_and(|stop| stop.ending == Ending::TimedOut);
        let name = &self.agent.name;
        // Some CLIs wait for the network for ever, which is no fault of the item's.
        let waited = self.report.retrying.clone().filter(|_| finished.timed_out() || silenced);
        let halted = finished.halted() && waited.is_none();
        let verdict = self.result_when_ended.as_ref().unwrap_or(&self.report.verdict).clone();
        let verdict = verdict.or(waited.map(Verdict::Prevented)).filter(|_| !halted);
        if let Some(verdict) = &verdict {
            finished.use_reported_result(*verdict == Verdict::Succeeded);
        }
        let code = finished.code;
        let mut ended = finished.verdict("the agent", Ending::AgentFailed, Ending::TimedOut);
        match (verdict, &mut ended) {
            (Some(Verdict::Prevented(trouble)), _) => {
                let (cause, message) = (trouble.cause, one_line(&trouble.message, 300));
                let why = format!("{name} could not go on ({cause}: {message})");
                return (
                    code,
                    Err(Ending::Interrupted.because(why)),
                    Some(Observation::Prevented(trouble)),
                );
            }
            (Some(Verdict::Failed(message)), Err(outcome)) => {
                outcome.cause = format!("{name} reported: {}", one_line(&message, 300));
            }
            (Some(Verdict::Failed(_) | Verdict::Succeeded) | None, _) => {}
        }
        let quick = self.exited.unwrap_or_else(Instant::now) < self.began + QUICK_FAILURE;
        let failed = ended.as_ref().is_err_and(|outcome| outcome.ending == Ending::AgentFailed);
        let observation = match failed && quick {
            // KILL and TERM are someone else's doing.
            true if matches!(code, 137 | 143) => None,
            true => self.own_row.row.item().cloned().map(Observation::FailedQuickly),
            false => (!halted).then_some(Observation::Worked),
        };
        (code, ended, observation)
    }
}

impl Observer for Run<'_> {
    fn hear(&mut self, stream: Stream, bytes: &[u8], log: &mut Log) {
        let Some(preset) = self.agent.preset else { return log.write(bytes) };
        let mut lines = std::mem::take(&mut self.lines[stream as usize]);
        lines.feed(bytes, |line| self.read_line(preset, stream, line, log));
        self.lines[stream as usize] = lines;
    }

    fn attend(&mut self) -> Attention {
        let now = Instant::now();
        let retry = (!self.save_progress().unwrap_or(false)).then(|| now + 5 * LEDGER_WINDOW);
        let lasting =
            (!self.reported.contains(&Observation::Lasted)).then(|| self.began + QUICK_FAILURE);
        let times = if self.report.background > 0 { BACKGROUND_LINGER } else { 1 };
        let grace = self.job.host.stop_grace.max(SHORTEST_LINGER) * times;
        let lingering = self.result_at.map(|at| at + grace);
        if lingering.is_some_and(|end| end <= now) {
            return Attention::Over;
        }
        retry.or(lasting).into_iter().chain(lingering).min().map_or(Attention::None, Attention::At)
    }

    fn needs_final_output(&self) -> bool {
        self.agent.preset.is_some_and(|preset| preset.profile().reports_cost_on_interrupt)
            && self.report.verdict.is_none()
    }

    fn draining(&mut self, code: Option<u8>) {
        self.exited = Some(Instant::now());
        self.result_when_ended = code.is_none().then(|| self.report.verdict.clone());
        self.own_row.drain(code).unwrap_or_else(|error| log::warn!("{error}"));
    }
}

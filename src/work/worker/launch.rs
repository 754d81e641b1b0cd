//! Running the agent: what it reports, what it cost, and whether a failure was the item's.

use std::time::{Duration, Instant};

use super::own_row::OwnRow;
use super::supervisor::{Attention, Finished, Observer, Supervisor, Tail};
use crate::admit::broker::cooldown::{self, QUICK, Sign};
use crate::admit::job::Job;
use crate::agent::Agent;
use crate::base::error::Result;
use crate::base::subprocess::Stream;
use crate::base::text::one_line;
use crate::base::usage::Usage;
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::worker::Worker;
use crate::presets;
use crate::presets::{Lines, Preset, Report, Verdict};
use crate::store::held_lease::HeldLease;
use crate::store::ledger::{Event, Kind, Locked};
use crate::store::log::Log;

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
    own_row.note(|row| (row.progress.launched, row.scripts) = (true, agent.files()))?;
    crate::base::fault::point("launching");
    let step = match supervisor.start(&mut command, prompt) {
        Ok(step) => step,
        Err(error) => {
            own_row.note(|row| row.progress.launched = false)?;
            return Err(Ending::NotStarted.because(error));
        }
    };
    let mut run = Run::new(job, agent, own_row);
    let finished = supervisor.finish(step, lease, &mut run)?;
    let ended = run.conclude(finished, &mut supervisor.log);
    crate::base::fault::point("drained");
    ended
}

struct Run<'a> {
    job: &'a Job,
    agent: &'a Agent,
    own_row: &'a mut OwnRow,
    began: Instant,
    /// When draining began, if the agent's family needed any.
    exited: Option<Instant>,
    /// Its result at the moment when it was told to end. What it says to that is no result.
    last_word: Option<Option<Verdict>>,
    /// For standard output and standard error, so that neither cuts into a line of the other.
    lines: [Lines; 2],
    report: Report,
    tail: Tail,
    result_at: Option<Instant>,
    /// What the ledger has been told.
    told: Vec<Sign>,
}

impl<'a> Run<'a> {
    fn new(job: &'a Job, agent: &'a Agent, own_row: &'a mut OwnRow) -> Run<'a> {
        let (exited, last_word, lines, report, tail, result_at, told) = Default::default();
        let began = Instant::now();
        Run { job, agent, own_row, began, exited, last_word, lines, report, tail, result_at, told }
    }

    fn hear_line(&mut self, preset: Preset, stream: Stream, line: &[u8], log: &mut Log) {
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

    /// What to write to the ledger. `None` if it would change nothing.
    fn entry(
        &self,
        sign: Option<Sign>,
        usage: Option<Usage>,
    ) -> Result<Option<impl FnOnce(&Locked<'_>) -> Result<Worker> + use<>>> {
        let (row, backoff) = (&self.own_row.row, self.job.config.work.backoff);
        let sign = match sign {
            Some(sign) if cooldown::matters(&self.own_row.ledger, row, &sign)? => Some(sign),
            Some(_) | None => None,
        };
        let id = row.id;
        Ok((sign.is_some() || usage != row.usage).then_some(move |locked: &Locked<'_>| {
            let row = locked.amend(id, |row| row.usage = usage)?;
            sign.map_or(Ok(()), |sign| cooldown::report(locked, &row, &sign, backoff)).map(|()| row)
        }))
    }

    /// Frees the agents that wait for this one's trial, and records a cost as soon as it is known,
    /// so that it counts even if this worker is killed. `false` if that has to be tried again.
    fn tell_progress(&mut self) -> Result<bool> {
        let lasted = self.exited.is_none() && self.began.elapsed() >= QUICK;
        let signs = [(self.report.answered, Sign::Answered), (lasted, Sign::Lasted)];
        let sign = signs.into_iter().find(|(seen, sign)| *seen && !self.told.contains(sign));
        let sign = sign.map(|(_, sign)| sign);
        let usage = self.result_at.map_or(self.own_row.row.usage, |_| self.report.usage());
        if let Some(entry) = self.entry(sign.clone(), usage)? {
            let Some(row) = self.own_row.ledger.lock_within(LEDGER_WINDOW, entry)? else {
                return Ok(false);
            };
            self.own_row.row = row;
        }
        self.told.extend(sign);
        Ok(true)
    }

    fn conclude(mut self, mut finished: Finished, log: &mut Log) -> Result<(), Outcome> {
        if let Some(preset) = self.agent.preset {
            for stream in [Stream::Out, Stream::Err] {
                let line = self.lines[stream as usize].rest();
                self.hear_line(preset, stream, &line, log);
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
        let (code, ended, sign) = self.judge(finished);
        if let Some(entry) = self.entry(sign, self.report.usage())? {
            self.own_row.row = self.own_row.ledger.lock(entry)?;
        }
        self.own_row.drain(Some(code))?;
        ended
    }

    /// The exit code as the agent meant it, the outcome, and what the run shows of the agent.
    fn judge(&self, mut finished: Finished) -> (u8, Result<(), Outcome>, Option<Sign>) {
        // The watchdog's patience with a silent agent is a deadline too.
        let silenced = self.own_row.asked().is_some_and(|stop| stop.ending == Ending::TimedOut);
        let name = &self.agent.name;
        // Some CLIs wait for the network for ever, which is no fault of the item's.
        let waited = self.report.retrying.clone().filter(|_| finished.timed_out() || silenced);
        let halted = finished.halted() && waited.is_none();
        let verdict = self.last_word.as_ref().unwrap_or(&self.report.verdict).clone();
        let verdict = verdict.or(waited.map(Verdict::Prevented)).filter(|_| !halted);
        if let Some(verdict) = &verdict {
            finished.take_its_word(*verdict == Verdict::Succeeded);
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
                    Some(Sign::Prevented(trouble)),
                );
            }
            (Some(Verdict::Failed(message)), Err(outcome)) => {
                outcome.cause = format!("{name} reported: {}", one_line(&message, 300));
            }
            (Some(Verdict::Failed(_) | Verdict::Succeeded) | None, _) => {}
        }
        let quick = self.exited.unwrap_or_else(Instant::now) < self.began + QUICK;
        let failed = ended.as_ref().is_err_and(|outcome| outcome.ending == Ending::AgentFailed);
        let sign = match failed && quick {
            // KILL and TERM are someone else's doing.
            true if matches!(code, 137 | 143) => None,
            true => self.own_row.row.item().cloned().map(Sign::FailedQuickly),
            false => (!halted).then_some(Sign::Worked),
        };
        (code, ended, sign)
    }
}

impl Observer for Run<'_> {
    fn hear(&mut self, stream: Stream, bytes: &[u8], log: &mut Log) {
        let Some(preset) = self.agent.preset else { return log.write(bytes) };
        let mut lines = std::mem::take(&mut self.lines[stream as usize]);
        lines.feed(bytes, |line| self.hear_line(preset, stream, line, log));
        self.lines[stream as usize] = lines;
    }

    fn attend(&mut self) -> Attention {
        let now = Instant::now();
        let retry = (!self.tell_progress().unwrap_or(false)).then(|| now + 5 * LEDGER_WINDOW);
        let lasting = (!self.told.contains(&Sign::Lasted)).then(|| self.began + QUICK);
        let times = if self.report.background > 0 { BACKGROUND_LINGER } else { 1 };
        let grace = self.job.host.stop_grace.max(SHORTEST_LINGER) * times;
        let lingering = self.result_at.map(|at| at + grace);
        if lingering.is_some_and(|end| end <= now) {
            return Attention::Over;
        }
        retry.or(lasting).into_iter().chain(lingering).min().map_or(Attention::None, Attention::At)
    }

    fn wants_last_words(&self) -> bool {
        self.agent.preset.is_some_and(|preset| preset.profile().reports_cost_on_interrupt)
            && self.report.verdict.is_none()
    }

    fn draining(&mut self, code: Option<u8>) {
        self.exited = Some(Instant::now());
        self.last_word = code.is_none().then(|| self.report.verdict.clone());
        let _ = self.own_row.drain(code);
    }
}

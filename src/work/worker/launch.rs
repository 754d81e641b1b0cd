//! Running the agent: what it reports, what it cost, and whether a failure was the item's.

use std::path::Path;
use std::time::{Duration, Instant};

use super::meter::{Meter, cap_left};
use super::own_row::OwnRow;
use super::supervisor::{Attention, Finished, Observer, Supervisor};
use crate::admit::broker::cooldown::{self, Observation, QUICK_FAILURE};
use crate::admit::job::Job;
use crate::agent::Agent;
use crate::base::error::{Error, Result};
use crate::base::excerpt::Excerpt;
use crate::base::subprocess::Stream;
use crate::base::text::{one_line, plain_text};
use crate::base::usage::Cap;
use crate::domain::admission::Identity;
use crate::domain::agent_run::{AgentRun, Session};
use crate::domain::outcome::{Ending, Outcome, Prevented};
use crate::domain::purpose::Purpose;
use crate::domain::worker::Worker;
use crate::guard::ProtectedFiles;
use crate::presets;
use crate::presets::{Cause, Lines, Preset, Report, Trouble, Verdict};
use crate::store::held_lease::HeldLease;
use crate::store::ledger::{Event, Kind, Locked};
use crate::store::log::Log;
use crate::work::sandbox::{self, Scope};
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

/// How much of an agent's final message is kept.
const LONGEST_SUMMARY: usize = 8000;

/// One run of an agent.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub agent: &'a Agent,
    pub purpose: Purpose,
    pub tree: &'a Path,
    pub prompt: &'a [u8],
    /// The conversation to go on with. If the CLI cannot, it starts a new one.
    pub session: Option<&'a Session>,
}

/// Runs the agent until it and all that it started are gone. Returns its final message.
pub fn launch(
    job: &Job,
    launch: Launch<'_>,
    own_row: &mut OwnRow,
    supervisor: &mut Supervisor,
    mut lease: Option<&mut HeldLease>,
) -> Result<String, Outcome> {
    supervisor.go_on(lease.as_deref_mut())?;
    let Launch { agent, purpose, tree, prompt, session } = launch;
    let id = session.map(|session| session.id.clone());
    let cap = lease.as_deref().map(|lease| cap_left(job, &own_row.row, lease)).unwrap_or_default();
    if cap.is_empty() {
        return Err(
            Ending::Capped.because("nothing is left of the item's `max_usd` or `max_tokens`")
        );
    }
    let command = agent.command((&job.host, &job.home, &job.config), &own_row.row, tree, id, cap);
    let command = command.map_err(|error| Ending::NotStarted.because(error))?;
    let row = own_row.row.clone();
    let scope = scope(job, &row, &launch).map_err(|error| Ending::NotStarted.because(error))?;
    let usage_before = session.map(|session| session.usage);
    let record = AgentRun { usage_before, ..own_row.start_run(purpose, agent)? };
    crate::base::fault::point("launching");
    let others = supervisor.environment.clone();
    supervisor.environment.pass(&agent.settings.pass_env);
    let started = supervisor.start(command, prompt, scope);
    supervisor.environment = others;
    let step = match started {
        Ok(step) => step,
        Err(error) => {
            own_row.row = own_row.ledger.lock(|locked| locked.cancel_run(&record))?;
            return Err(Ending::NotStarted.because(error));
        }
    };
    let mut run = Run::new(job, agent, own_row, record.clone(), cap);
    let finished = supervisor.finish(step, lease.as_deref_mut(), &mut run)?;
    if session.is_some() && run.did_not_begin(&finished) {
        supervisor.log.note("the earlier session could not be resumed, so a new one starts");
        own_row.row = own_row.ledger.lock(|locked| locked.cancel_run(&record))?;
        return self::launch(job, Launch { session: None, ..launch }, own_row, supervisor, lease);
    }
    let ended = run.conclude(finished, &mut supervisor.log);
    crate::base::fault::point("drained");
    ended
}

/// What the agent may use in the sandbox.
fn scope<'a>(job: &Job, row: &'a Worker, launch: &Launch<'a>) -> Result<Scope<'a>> {
    let Launch { agent, tree, purpose, .. } = *launch;
    let mut scope = Scope { agent: Some(agent), ..Scope::of(tree) };
    scope.item = row.item().filter(|_| purpose == Purpose::Author);
    scope.programs =
        job.host.guard.iter().filter(|it| it.starts_with('/')).map(Into::into).collect();
    if job.config.sandbox.enabled && row.task.in_users_tree() {
        if let Some(file) = sandbox::hidden_but_tracked(&job.config, &row.repo)? {
            let cause = format!(
                "`hidden` covers {file}, which git tracks, so the agent would commit its removal"
            );
            return Err(Error::usage(cause).hint("take it off the list under [sandbox]"));
        }
        scope.protected =
            ProtectedFiles::of(&row.repo, &job.config, &agent.files())?.paths_in(tree);
    }
    Ok(scope)
}

struct Run<'a> {
    job: &'a Job,
    agent: &'a Agent,
    own_row: &'a mut OwnRow,
    /// As the ledger has it.
    record: AgentRun,
    meter: Meter<'a>,
    began: Instant,
    /// When draining began, if the agent's family needed any.
    exited: Option<Instant>,
    /// Set if Tenure ended the agent: the result that it had given by then. What it says in reply to
    /// the signal does not count as a result.
    result_when_ended: Option<Option<Verdict>>,
    /// For standard output and standard error, so that neither cuts into a line of the other.
    lines: [Lines; 2],
    report: Report,
    tail: Excerpt,
    /// Of a plain command.
    stdout: Excerpt,
    result_at: Option<Instant>,
    /// The rate limits and login failures in the output that were already reported to the cooldown.
    reported: Vec<Observation>,
}

impl<'a> Run<'a> {
    fn new(
        job: &'a Job,
        agent: &'a Agent,
        own_row: &'a mut OwnRow,
        record: AgentRun,
        cap: Cap,
    ) -> Run<'a> {
        let (exited, result_when_ended, lines, report, tail, stdout, result_at, reported) =
            Default::default();
        let began = Instant::now();
        Run {
            job,
            agent,
            own_row,
            meter: Meter { agent, cap, before: record.usage_before },
            record,
            began,
            exited,
            result_when_ended,
            lines,
            report,
            tail,
            stdout,
            result_at,
            reported,
        }
    }

    /// It failed by itself before the model was asked anything.
    fn did_not_begin(&self, finished: &Finished) -> bool {
        let was_prevented = matches!(self.report.verdict, Some(Verdict::Prevented(_)));
        let was_ended = finished.halted() || finished.timed_out();
        finished.code != 0 && !self.report.answered && !was_prevented && !was_ended
    }

    /// The row, as that of this run's agent. A reviewer has a cooldown of its own.
    fn row_for_cooldown(&self) -> Worker {
        let Identity { name, key, .. } = self.agent.identity();
        match self.record.purpose {
            Purpose::Reviewer => {
                Worker { agent: Some(name), agent_key: Some(key), ..self.own_row.row.clone() }
            }
            Purpose::Author | Purpose::Planner => self.own_row.row.clone(),
        }
    }

    fn take_summary(&mut self) -> String {
        let said = self.report.last_said.take();
        let said = said.unwrap_or_else(|| std::mem::take(&mut self.stdout).into_end());
        let said = crate::base::secrets::hide(&plain_text(said.trim())).into_owned();
        said[..said.floor_char_boundary(LONGEST_SUMMARY)].to_owned()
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
        let report = |it| cooldown::report(locked, &self.row_for_cooldown(), it, backoff);
        observation.map_or(Ok(()), report).map(|()| row)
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
        let (ledger, matters) = (&self.own_row.ledger, self.matters(observation.as_ref())?);
        let usage = self.meter.so_far(&self.report);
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

    fn matters(&self, observation: Option<&Observation>) -> Result<bool> {
        let asks = |it| cooldown::needs_report(&self.own_row.ledger, &self.row_for_cooldown(), it);
        observation.map_or(Ok(false), asks)
    }

    fn conclude(mut self, mut finished: Finished, log: &mut Log) -> Result<String, Outcome> {
        if let Some(preset) = self.agent.preset {
            for stream in [Stream::Out, Stream::Err] {
                let line = self.lines[stream as usize].rest();
                self.read_line(preset, stream, &line, log);
            }
            finished.tail = std::mem::take(&mut self.tail);
        }
        finished.add_advice(log);
        if finished.lingered() {
            log.note("the agent gave its result and did not exit, so it was ended");
        }
        if self.report.unguarded {
            log.note(UNGUARDED);
            let event = Event::new(Kind::Unguarded, UNGUARDED).of(&self.own_row.row);
            self.own_row.ledger.lock(|locked| locked.record(&event))?;
        }
        let (code, ended, observation) = self.interpret(finished);
        let (summary, is_author) = (self.take_summary(), self.record.purpose == Purpose::Author);
        let record = AgentRun {
            session: self.report.session.clone(),
            usage: self.meter.at_end(&self.report, || self.own_row.ledger.typical_run())?,
            exit_code: Some(code),
            ended_at: Some(jiff::Timestamp::now()),
            ..self.record.clone()
        };
        let OwnRow { ledger, row } = &self.own_row;
        // Before the ledger is written, which fails on a full disk.
        if ended.is_ok() && is_author && row.item().is_some() {
            Tree::of(row, &row.repo.git()).mark_finished(row.id).unwrap_or_else(|it| log.note(it));
        }
        let was_paid = self.report.answered
            || record.usage.is_some_and(|usage| usage.usd > 0.0 || usage.tokens > 0);
        let prevented = matches!(observation, Some(Observation::Prevented(_)))
            .then_some(if was_paid { Prevented::Midway } else { Prevented::AtOnce });
        let matters = self.matters(observation.as_ref())?;
        let observation = observation.filter(|_| matters);
        self.own_row.row = ledger.lock(|locked| {
            if is_author || row.item().is_none() {
                let summary = Some(summary.clone()).filter(|summary| !summary.is_empty());
                locked.amend(row.id, |row| {
                    (row.progress.prevented, row.progress.summary) = (prevented, summary);
                    let inside = |file: &String| {
                        Path::new(file)
                            .strip_prefix(&row.tree)
                            .ok()
                            .map(|it| one_line(&it.to_string_lossy(), 200))
                    };
                    row.progress.refused = self.report.refused.iter().filter_map(inside).collect();
                })?;
            }
            self.save(locked, &record, observation.as_ref())
        })?;
        self.own_row.drain(Some(code))?;
        ended.map(|()| summary)
    }

    fn has_handed_back(&self) -> bool {
        let row = self.own_row.ledger.known(self.own_row.row.id);
        row.is_ok_and(|row| row.progress.handed_back.is_some())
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
        let own_code = self.agent.settings.limit_exit_code.map(|code| (code.get(), Cause::Limit));
        let codes = self.agent.preset.iter().flat_map(|it| it.profile().exit_causes).copied();
        let by_code =
            codes.chain(own_code).find(|(code, _)| *code == finished.code && !finished.timed_out());
        let by_code = by_code.map(|(code, cause)| {
            let message = match &verdict {
                Some(Verdict::Failed(message)) => message.clone(),
                _ => format!("it exited with {code}"),
            };
            Verdict::Prevented(Trouble { cause, message, reset: None })
        });
        let verdict = by_code.or(verdict).or(waited.map(Verdict::Prevented)).filter(|_| !halted);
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
            (Some(Verdict::Capped(message)), _) => {
                ended =
                    Err(Ending::Capped
                        .because(format!("{name} reported: {}", one_line(&message, 300))));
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
            // It has said why, and that is no fault of the agent's program.
            true if self.has_handed_back() => None,
            true => self.own_row.row.item().cloned().map(Observation::FailedQuickly),
            false => (!halted).then_some(Observation::Worked),
        };
        (code, ended, observation)
    }
}

impl Observer for Run<'_> {
    fn hear(&mut self, stream: Stream, bytes: &[u8], log: &mut Log) {
        let Some(preset) = self.agent.preset else {
            self.stdout.push(if stream == Stream::Out { bytes } else { &[] });
            return log.write(bytes);
        };
        let mut lines = std::mem::take(&mut self.lines[stream as usize]);
        lines.feed(bytes, |line| self.read_line(preset, stream, line, log));
        self.lines[stream as usize] = lines;
    }

    fn attend(&mut self) -> Attention {
        let now = Instant::now();
        let retry = (!self.save_progress().unwrap_or(false)).then(|| now + 5 * LEDGER_WINDOW);
        let lasting =
            (!self.reported.contains(&Observation::Lasted)).then(|| self.began + QUICK_FAILURE);
        if let Some(outcome) = self.meter.over_cap(&self.report) {
            return Attention::Halt(outcome);
        }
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

//! Running a reviewer on a commit, and the probes of its findings. Both get a tree that is thrown away.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::launch::{Launch, launch};
use super::meter::cap_left;
use super::own_row::OwnRow;
use super::setup::Steps;
use super::supervisor::Supervisor;
use crate::admit::broker::{Broker, cooldown};
use crate::admit::job::Job;
use crate::agent::Agent;
use crate::base::usage::Usage;
use crate::base::{backoff, fault, files};
use crate::domain::activity::Activity;
use crate::domain::finding::{Finding, Verdict};
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::purpose::Purpose;
use crate::domain::worker::Worker;
use crate::git::Oid;
use crate::presets::{Cause, footprint};
use crate::store::held_lease::HeldLease;
use crate::work::tree::Tree;

const TRIES: usize = 2;
const LONGEST_PAUSE: Duration = Duration::from_secs(15 * 60);
/// `tenure resume` may end a cooldown early, and another agent may leave budget unused.
const POLL: Duration = Duration::from_secs(1);

pub struct Reviewing<'a> {
    pub job: &'a Job,
    pub own_row: &'a mut OwnRow,
    pub supervisor: &'a mut Supervisor,
    pub lease: Option<&'a mut HeldLease>,
}

impl Reviewing<'_> {
    /// The verdict with its probes run, or why there is none.
    pub fn examine(
        &mut self,
        agent: &Agent,
        commit: &Oid,
        prompt: &str,
    ) -> Result<Result<Verdict, String>, Outcome> {
        if let Some(mut verdict) = self.earlier_verdict(commit)? {
            return self.probe(commit, &mut verdict.findings).map(|()| Ok(verdict));
        }
        let (mut failures, mut limits) = (Vec::new(), 0);
        while failures.len() < TRIES {
            let agent = &match self.await_agent(agent)? {
                Ok(agent) => agent,
                Err(cause) => return Ok(Err(cause)),
            };
            // An audit was admitted for its first run.
            if self.own_row.row.item().is_some() || self.own_row.row.progress.runs() > 0 {
                self.admit(agent)?;
            }
            let again =
                failures.last().map(|cause| format!("\nThe last try gave no verdict: {cause}\n"));
            match self.run(agent, commit, &(prompt.to_owned() + &again.unwrap_or_default())) {
                Ok(mut verdict) => {
                    return self.probe(commit, &mut verdict.findings).map(|()| Ok(verdict));
                }
                Err(failure) if failure.ending == Ending::Capped => {
                    return Ok(Err(failure.to_string()));
                }
                Err(failure) => {
                    self.supervisor.go_on(self.lease.as_deref_mut())?;
                    self.supervisor.log.note(format_args!("no verdict: {failure}"));
                    let cooldown = cooldown::of(&self.own_row.ledger, &agent.identity())?;
                    if failure.ending == Ending::Interrupted
                        && cooldown.is_some_and(|it| it.cause == Cause::Limit)
                    {
                        // With a fallback, the wait is only for the cooldowns.
                        let pause =
                            backoff::doubled(self.job.config.work.backoff, limits, LONGEST_PAUSE);
                        if agent.settings.fallback.is_empty() {
                            self.sleep(pause)?;
                        }
                        limits += 1;
                    } else {
                        failures.push(failure.cause);
                    }
                }
            }
        }
        Ok(Err(format!(
            "{} gave no verdict in {TRIES} tries: {}",
            agent.name,
            failures.pop().unwrap_or_default()
        )))
    }

    /// Waits while running agents hold the budget, and then holds the reviewer's part of it. Fails, so that
    /// the result is kept for later, if the broker would start no agent.
    pub fn admit(&mut self, agent: &Agent) -> Result<(), Outcome> {
        let cap = self.lease.as_deref().map(|lease| cap_left(self.job, &self.own_row.row, lease));
        let hold = |row: &mut Worker, typical| {
            let held = row.usage.unwrap_or_default()
                + agent.identity().holds(cap.unwrap_or_default(), typical);
            (row.held, row.activity) =
                (Some(Usage::new(held.dollars(), held.tokens)), Some(Activity::Reviewing));
        };
        loop {
            match Broker::open(&self.job.home)?.admit_run(&self.own_row.row, hold)? {
                Ok(row) => {
                    self.own_row.row = row;
                    return Ok(());
                }
                Err(refusal) if refusal.is_held_by_others => self.sleep(POLL)?,
                Err(refusal) => {
                    let cause = format!(
                        "it has yet to be reviewed by {}, and {}",
                        agent.name, refusal.message
                    );
                    return Err(Ending::Blocked.because(cause));
                }
            }
        }
    }

    /// The reviewer or the first of its fallbacks that can work, or why none is worth waiting for.
    fn await_agent(&mut self, first: &Agent) -> Result<Result<Agent, String>, Outcome> {
        let (config, dir) = (&self.job.config, self.own_row.row.repo.project_dir());
        let others = first.settings.fallback.iter().flat_map(|name| config.with_fallbacks(name));
        let others = others.filter_map(|name| Agent::resolve(config, Some(name), None, &dir).ok());
        let all = Vec::from_iter([first.clone()].into_iter().chain(others));
        loop {
            let (mut cooldowns, now) = (Vec::new(), Timestamp::now());
            for agent in &all {
                match cooldown::of(&self.own_row.ledger, &agent.identity())? {
                    Some(cooldown) if !cooldown.left(now).is_zero() => cooldowns.push(cooldown),
                    Some(_) | None => return Ok(Ok(agent.clone())),
                }
            }
            match cooldowns
                .iter()
                .filter(|it| !it.cause.needs_a_person())
                .map(|it| it.left(now))
                .min()
            {
                Some(left) => self.sleep(left.min(POLL))?,
                None => {
                    return Ok(Err(
                        Vec::from_iter(cooldowns.iter().map(|it| it.describe(now))).join("; ")
                    ));
                }
            }
        }
    }

    fn sleep(&mut self, pause: Duration) -> Result<(), Outcome> {
        self.own_row.show(Some(Activity::AwaitingReviewer))?;
        self.supervisor.sleep_until(Instant::now() + pause, self.lease.as_deref_mut())
    }

    fn run(&mut self, agent: &Agent, commit: &Oid, prompt: &str) -> Result<Verdict, Outcome> {
        self.own_row.update(|row| {
            row.activity = Some(Activity::Reviewing);
            (row.progress.under_review, row.progress.verdict) = (Some(commit.clone()), None);
        })?;
        self.supervisor.log.note(format_args!("review by {}", agent.name));
        let said = read_with(
            self.job,
            (agent, Purpose::Reviewer, prompt),
            commit,
            self.own_row,
            self.supervisor,
            self.lease.as_deref_mut(),
        );
        let in_message = |said: String| {
            Verdict::in_message(&said).map_err(|error| {
                Ending::AgentFailed.because(match said.contains("\"findings\"") {
                    true => &error.message,
                    false => "it did not hand one to `tenure verdict`",
                })
            })
        };
        let given = self.own_row.ledger.known(self.own_row.row.id)?.progress.verdict;
        let verdict = given.map_or_else(|| said.and_then(in_message), Ok);
        self.own_row.update(|row| row.progress.verdict = verdict.clone().ok())?;
        fault::point("examined");
        remove_copy(&self.own_row.row)?;
        verdict
    }

    /// One that an earlier worker had paid for when it was killed. Its probes have yet to run.
    pub fn earlier_verdict(&self, commit: &Oid) -> Result<Option<Verdict>, Outcome> {
        let OwnRow { ledger, row } = &*self.own_row;
        let Some(item) = row.item() else { return Ok(None) };
        let mut all = ledger.attempts(item, Some(&row.repo))?.into_iter().map(|row| row.progress);
        Ok(all.rfind(|it| it.under_review.as_ref() == Some(commit)).and_then(|it| it.verdict))
    }

    /// Marks each finding that has a probe as confirmed or refuted, unless the shell could not run that.
    pub fn probe(&mut self, commit: &Oid, findings: &mut [Finding]) -> Result<(), Outcome> {
        let row = &self.own_row.row;
        let (git, work) = (row.repo.git(), &self.job.config.work);
        // A probe is an agent's code, so it stays away from the caches of the checks.
        let tree = Tree::for_reading(row, &git);
        let mut steps =
            Steps { row, work, supervisor: self.supervisor, lease: self.lease.as_deref_mut() };
        for finding in findings.iter_mut().filter(|finding| finding.probe.is_some()) {
            let set_up = match row.item() {
                Some(_) => steps.set_up_work(&tree, commit, Ending::Undelivered),
                None => steps.set_up(&tree, commit, Ending::Undelivered),
            };
            let ran = set_up
                .map(|_| steps.shell("probe", finding.probe.as_ref(), &tree, Ending::CheckFailed));
            fault::point("probed");
            tree.remove()?;
            match ran? {
                Err(failure) if failure.ending != Ending::CheckFailed => return Err(failure),
                Err(failure)
                    if [" 126", " 127"].iter().any(|code| failure.cause.ends_with(code)) =>
                {
                    (finding.confirmed, finding.refuted) = (false, false)
                }
                ran => (finding.confirmed, finding.refuted) = (ran.is_err(), ran.is_ok()),
            }
        }
        Ok(())
    }
}

/// Runs an agent in a copy of the commit that has none of the CLIs' settings, which could run code.
/// Returns its final message. Call [`remove_copy`] afterwards, also if this fails.
pub fn read_with(
    job: &Job,
    (agent, purpose, prompt): (&Agent, Purpose, &str),
    commit: &Oid,
    own_row: &mut OwnRow,
    supervisor: &mut Supervisor,
    lease: Option<&mut HeldLease>,
) -> Result<String, Outcome> {
    let repo = own_row.row.repo.clone();
    let tree = Tree::for_reading(&own_row.row, &repo.git());
    let filled = tree.fill(&own_row.row, commit, &Default::default(), supervisor.sandbox.as_ref());
    filled.map_err(Outcome::from).and_then(|_| {
        for dir in repo.subdir.ancestors() {
            let settings = footprint::all().flat_map(|cli| cli.project_settings);
            // The top directory may be a link, which is removed and never followed.
            let mut tops = settings.filter_map(|path| path.split('/').next());
            tops.try_for_each(|name| files::remove_within(&tree.root, dir.join(name)))?;
        }
        if let Some(channel) = supervisor.channel() {
            channel.change_rules(|rules| rules.in_tree(&tree.root))?;
        }
        let run =
            Launch { agent, purpose, tree: &tree.root, prompt: prompt.as_bytes(), session: None };
        launch(job, run, own_row, supervisor, lease)
    })
}

pub fn remove_copy(row: &Worker) -> Result<(), Outcome> {
    Ok(Tree::for_reading(row, &row.repo.git()).remove()?)
}

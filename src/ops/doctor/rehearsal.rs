//! Having a worker rehearse an attempt, and turning what it saw into findings.

use std::collections::BTreeSet;
use std::os::fd::AsFd;

use super::finding::{Findings, Passed, Progress, Verdict, doubtful, good};
use super::project::target_of;
use crate::admit::broker::{Broker, ReservationRequest};
use crate::admit::job::Work;
use crate::agent::Withheld;
use crate::backlog::description::Description;
use crate::backlog::{self, Status};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::home::Home;
use crate::base::watch::{Signals, Watch};
use crate::domain::config::Config;
use crate::domain::message::{self, Subject};
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::plan;
use crate::domain::refusal::Refusal;
use crate::domain::rehearsal::{Rehearsal, Step};
use crate::domain::worker::{Task, Worker, WorkerId};
use crate::git::repo::Repo;
use crate::ops::Person;
use crate::store::ledger::{Filter, Kind};

const PROBE: &str = "rehearsal";
/// How many of the last lines of a failed step's output a finding shows.
const LINES_SHOWN: usize = 10;

/// Rehearses, unless that was declined or an earlier probe has shown that it would fail.
pub fn probe(
    person: Person,
    subject: &super::Subject,
    repo: &Repo,
    config: &Config,
    findings: &mut Findings,
) {
    if !subject.rehearse {
        return findings.skip(PROBE, "`setup`, the hooks and `check` were not run");
    }
    let needed = ["host", "permissions", "ledger", "git-locks", "target", "check", "sandbox"];
    // With a `check`, that probe warns only of a program that is missing.
    let missing_program =
        config.work.check.as_ref().and(findings.first_not(&[Verdict::Ok], &["check"]));
    if let Some(probe) =
        findings.first_not(&[Verdict::Ok, Verdict::Warning], &needed).or(missing_program)
    {
        return findings.skip(PROBE, &format!("it needs what `{probe}` found to be fixed"));
    }
    match run(person, &subject.home, repo, config, findings) {
        Ok(_) => {}
        Err(error) if error.kind == ErrorKind::Busy => {
            let hint = error.hint.map(|hint| format!("; {hint}")).unwrap_or_default();
            findings.skip(PROBE, &format!("no worker can start: {}{hint}", error.message));
        }
        Err(error) => drop(findings.probe(PROBE, Err(error))),
    }
}

/// Returns when the worker has ended, with a finding for each step. A host that admits no worker
/// gives a busy error. Ctrl-C stops the worker, and no longer ends this process afterwards, so call
/// it last.
pub fn run(
    _: Person,
    home: &Home,
    repo: &Repo,
    config: &Config,
    findings: &mut Findings,
) -> Result<Rehearsal> {
    let commit = target_of(repo, config)?.tip(&repo.git())?;
    let subject = subject(repo, config)?;
    let broker = Broker::open(home)?;
    let interrupts = Signals::catch(&[libc::SIGINT, libc::SIGTERM])?;
    let row = reserve(&broker, repo)??;
    broker.send(&row, config, Work::Rehearsal { commit, subject })??;
    (findings.on_progress)(Progress::Rehearsing(row.id));
    let Worker { id, outcome, rehearsal, .. } = wait(&broker, row, &interrupts)?;
    let outcome = outcome.unwrap_or_else(|| Ending::Error.because("it left no outcome"));
    let seen = rehearsal.filter(|_| outcome.ending == Ending::Finished).ok_or_else(|| {
        Error::failed(format!("the rehearsal did not finish ({outcome})"))
            .hint(format!("`tenure logs {id}` shows how far it got"))
    })?;
    for (step, result) in &seen.steps {
        let passed = result.as_ref().map_or_else(|why| failed(id, *step, why, config), good);
        findings.probe(probe_name(*step), passed);
    }
    let denied =
        Filter { kinds: vec![Kind::Denied.into_str()], worker: Some(id), ..Filter::default() };
    let refusals =
        BTreeSet::from_iter(broker.ledger.events(&denied)?.into_iter().map(|it| it.message));
    for refusal in refusals {
        findings
            .probe("sandbox-network", doubtful(refusal, "allow it, if a step may ever need it"));
    }
    Ok(seen)
}

/// The commit gets the subject of a real item, because a hook may ask for such things as a ticket's id.
fn subject(repo: &Repo, config: &Config) -> Result<Subject> {
    let read = backlog::read(&repo.project_dir(), &config.backlog);
    let items = read.map(|backlog| backlog.items).unwrap_or_default();
    let Some(item) = items.iter().find(|item| item.status == Status::Open).or(items.first()) else {
        let (id, title) = ("REHEARSAL-1".into(), "Rehearse an attempt".into());
        return Ok(Subject { id, title, configured: None });
    };
    let description = Description::of(item, None);
    let Some(template) = &config.work.commit_subject else { return Ok(description.subject) };
    let role = plan::role_of(config, item).0;
    message::configured(description.subject, template, item, role, 1).map_err(|cause| {
        Error::usage(format!("`commit_subject` does not fit {}: {cause}", item.id))
            .hint("correct it in tenure.toml")
    })
}

fn reserve(broker: &Broker, repo: &Repo) -> Result<Result<Worker, Refusal>> {
    let ask = ReservationRequest::new(Task::Baseline, repo.clone(), None);
    broker.recovering(|| {
        broker.reserve_with(&ask, |locked, row| {
            locked.amend(row.id, |row| row.rehearsal = Some(Rehearsal::default())).map(drop)
        })
    })
}

fn wait(broker: &Broker, mut row: Worker, interrupts: &Signals) -> Result<Worker> {
    while row.state.is_live() {
        if interrupts.take() > 0 {
            broker.stop(row.id, &Ending::Interrupted.because("by a signal, such as Ctrl-C"))?;
            return broker.wait_for(row.id);
        }
        let (id, also) = (row.id, [interrupts.as_fd()]);
        broker.sleep(&mut Watch::new(), &[row], &also, broker.config.tick)?;
        broker.reconcile()?;
        row = broker.ledger.known(id)?;
    }
    Ok(row)
}

fn probe_name(step: Step) -> &'static str {
    match step {
        Step::Tree => "tree",
        Step::Setup => "setup",
        Step::Hooks => "hooks",
        Step::Commit => "commit",
        Step::Check => "check-run",
        Step::Cache => "cache-reuse",
        Step::Sources => "check-sources",
    }
}

fn failed(worker: WorkerId, step: Step, outcome: &Outcome, config: &Config) -> Result<Passed> {
    let earlier = outcome.output.lines().count().saturating_sub(LINES_SHOWN);
    let lines = outcome.output.lines().skip(earlier).map(|line| format!("\n| {line}"));
    let text = outcome.cause.clone() + &lines.collect::<String>();
    let mut hint = next_step(step).to_owned();
    if matches!(step, Step::Setup | Step::Commit | Step::Check)
        && let Some(withheld) = Withheld::find(&config.agent.pass_env, &outcome.output)
    {
        hint += &format!("\n{}", withheld.advice());
    }
    hint += &format!("\n`tenure logs {worker}` has the whole output");
    match step {
        Step::Hooks | Step::Sources => doubtful(text, hint),
        Step::Check if !config.work.check_base => {
            doubtful(text, format!("nothing, if agents are meant to make it pass; else {hint}"))
        }
        Step::Tree | Step::Setup | Step::Commit | Step::Check | Step::Cache => {
            Err(Error::failed(text).hint(hint))
        }
    }
}

fn next_step(step: Step) -> &'static str {
    match step {
        Step::Tree => {
            "make sure that git can check out the target here, with its filters and submodules, and \
             that the files in `copy` can be read"
        }
        Step::Setup => {
            "correct `setup`. A new tree has only committed files, so name any others that it needs \
             in `copy`"
        }
        Step::Hooks => "make the hooks run, or results are committed without them",
        Step::Commit => {
            "have `setup` install the tools that the hooks need, set `commit_subject` if a hook \
             refuses the message, or make signing work without a prompt"
        }
        Step::Check => {
            "fix the target, or give the check what it lacks: a new tree has only committed files, \
             those in `copy`, and what `setup` makes"
        }
        Step::Cache => "add all that `setup` makes to `cache`, or remove `setup_inputs`",
        Step::Sources => {
            "make `check` test the files in its own directory. It may be using an installed copy of \
             the project, or running no tests"
        }
    }
}

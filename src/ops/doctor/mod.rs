//! Probes of a set-up. Each performs the real operation, on scratch names that it removes afterwards.
//!
//! A probe that needs what an earlier one found broken is skipped, so one fault gives one failure.

mod cache;
#[cfg(any(test, fuzzing))]
pub mod checks;
mod contender;
mod finding;
mod host;
mod lock_files;
mod newer_cli;
mod programs;
mod project;
mod race;
mod rehearsal;
mod sandbox;
mod store;

pub use contender::serve as contend;
pub use finding::{Finding, Progress, Verdict};

use self::finding::Findings;
use super::Person;
use crate::base::error::Result;
use crate::base::home::Home;
use crate::domain::config::{Config, HostConfig, Land};
use crate::domain::rehearsal::Rehearsal;
use crate::git::repo::Repo;

/// What is to be probed.
pub struct Subject {
    pub home: Home,
    /// Without one, only the host is probed.
    pub repo: Option<Repo>,
    /// This and the next two fields override `tenure.toml`.
    pub backlog: Option<std::path::PathBuf>,
    pub store: Option<String>,
    pub agent: Option<crate::agent::TypedCommand>,
    /// Whether to rehearse an attempt, which runs `setup`, the hooks and `check`.
    pub rehearse: bool,
}

#[derive(Debug, serde::Serialize)]
pub struct Diagnosis {
    /// Whether no probe failed.
    pub ok: bool,
    pub findings: Vec<Finding>,
}

impl Diagnosis {
    pub fn count(&self, verdict: Verdict) -> usize {
        self.findings.iter().filter(|finding| finding.verdict == verdict).count()
    }
}

/// Calls `on_progress` after each probe, because probing a remote can take a while.
pub fn examine(
    person: Person,
    subject: &Subject,
    on_progress: &mut dyn FnMut(Progress<'_>),
) -> Diagnosis {
    let (home, mut findings) = (&subject.home, Findings::new(on_progress));
    let git = findings.probe("git", programs::git());
    let host = findings.probe_for("host", host::config(home));
    let writable = findings.probe("permissions", host::permissions(home, subject.repo.as_ref()));
    if let Some(host) = &host {
        findings.probe("disk", host::disk(home, subject.repo.as_ref(), host));
        findings.probe("memory", host::memory(host));
    }
    if writable {
        findings.probe("ledger", host::ledger(home));
        if findings.probe("lock-race", host::lock_race(home)) {
            findings.probe("lock-takeover", host::lock_takeover(home));
        }
    } else {
        findings.skip("lock-race", "it needs the permissions to be fixed");
    }
    match &subject.repo {
        Some(repo) if git => repository(person, subject, repo, host.as_ref(), &mut findings),
        Some(_) => findings.skip("repository", "it needs git"),
        None => findings.skip("repository", "this is none; go to one, or name it with `--repo`"),
    }
    findings.into_diagnosis()
}

/// Only the rehearsal, with this configuration. Fails if it cannot start or does not finish.
pub fn rehearse(
    person: Person,
    home: &Home,
    repo: &Repo,
    config: &Config,
    on_progress: &mut dyn FnMut(Progress<'_>),
) -> Result<(Rehearsal, Diagnosis)> {
    let mut findings = Findings::new(on_progress);
    let rehearsed = rehearsal::run(person, home, repo, config, &mut findings)?;
    Ok((rehearsed, findings.into_diagnosis()))
}

fn repository(
    person: Person,
    subject: &Subject,
    repo: &Repo,
    host: Option<&HostConfig>,
    findings: &mut Findings,
) {
    let unlocked = findings.probe("git-locks", lock_files::probe(repo));
    let Some(config) = findings.probe_for("config", project::config(repo)) else {
        return findings.skip("repository", "it needs a tenure.toml that can be read");
    };
    let config = overridden(config, subject);
    findings.probe("backlog", project::backlog(repo, &config));
    if findings.probe("target", project::target(repo, &config))
        && let Some(remote) = &config.work.remote
    {
        findings.probe("push", project::push(repo, remote));
    }
    if config.work.land == Land::Pr {
        findings.probe("gh", project::forge(repo, &config));
    }
    findings.probe("agent", programs::agent(repo, &config, subject.agent.as_ref(), host));
    findings.probe("check", programs::check(repo, &config));
    if !config.work.cache.is_empty() || !config.work.setup_inputs.is_empty() {
        findings.probe("cache", cache::probe(repo, &config.work));
    }
    if let Some(host) = host {
        findings.probe("guard", programs::guard(host, &subject.home, repo));
    } else {
        findings.skip("guard", "it needs a config.toml that can be read");
    }
    sandbox::probe(&subject.home, repo, &config, findings);
    if unlocked || config.lease.shared_store().is_some() {
        store::examine(repo, &config.lease.store, config.work.remote.as_deref(), findings);
    } else {
        // With `packed-refs.lock` in the way, a scratch lease could be made and not removed.
        findings.skip("store", "it needs git's lock files to be gone");
    }
    rehearsal::probe(person, subject, repo, &config, findings);
}

fn overridden(mut config: Config, subject: &Subject) -> Config {
    if let Some(path) = &subject.backlog {
        config.backlog = config.backlog.only(path.clone());
    }
    config.lease.store = subject.store.clone().unwrap_or(config.lease.store);
    config
}

//! Probes of a set-up: each tries the real thing, on scratch names that it removes again.
//!
//! A probe that needs what an earlier one found broken is skipped, so one fault is one failure.

#[cfg(any(test, fuzzing))]
pub mod checks;
mod contender;
mod finding;
mod host;
mod lock_files;
mod programs;
mod project;
mod race;
mod store;

pub use contender::serve as contend;
pub use finding::{Finding, Verdict};

use self::finding::Findings;
use crate::base::home::Home;
use crate::domain::config::{Config, HostConfig, Land};
use crate::git::repo::Repo;

/// What is to be probed.
pub struct Subject {
    pub home: Home,
    /// Outside a repository, only the host is.
    pub repo: Option<Repo>,
    /// These take the place of what `tenure.toml` says.
    pub backlog: Option<std::path::PathBuf>,
    pub store: Option<String>,
    pub agent: Vec<String>,
}

/// Tells of each finding as soon as it is made, because a remote can take a while.
pub fn examine(subject: &Subject, tell: &mut dyn FnMut(&Finding)) -> Vec<Finding> {
    let (home, mut findings) = (&subject.home, Findings::new(tell));
    let git = findings.probe("git", programs::git());
    let host = findings.need("host", host::config(home));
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
        findings.skip("lock-race", "it needs the permissions to be mended");
    }
    match &subject.repo {
        Some(repo) if git => repository(subject, repo, host.as_ref(), &mut findings),
        Some(_) => findings.skip("repository", "it needs git"),
        None => findings.skip("repository", "this is none; go to one, or name it with `--repo`"),
    }
    findings.into_all()
}

fn repository(subject: &Subject, repo: &Repo, host: Option<&HostConfig>, findings: &mut Findings) {
    let unlocked = findings.probe("git-locks", lock_files::probe(repo));
    let Some(config) = findings.need("config", project::config(repo)) else {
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
    findings.probe("agent", programs::agent(repo, &config, &subject.agent));
    findings.probe("check", programs::check(repo, &config));
    if let Some(host) = host {
        findings.probe("guard", programs::guard(host, &subject.home, repo));
    } else {
        findings.skip("guard", "it needs a config.toml that can be read");
    }
    if unlocked || config.lease.shared_store().is_some() {
        store::examine(repo, &config.lease.store, findings);
    } else {
        // With `packed-refs.lock` in the way, a scratch lease could be made and not removed.
        findings.skip("store", "it needs git's lock files to be gone");
    }
}

fn overridden(mut config: Config, subject: &Subject) -> Config {
    if let Some(path) = &subject.backlog {
        config.backlog = config.backlog.only(path.clone());
    }
    config.lease.store = subject.store.clone().unwrap_or(config.lease.store);
    config
}

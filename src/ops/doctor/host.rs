//! Probes of this host: its configuration, its state directory and its free disk and memory.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jiff::Timestamp;
use rustix::fs::Access;
use tempfile::TempDir;
use tenure_lock::Lock;

use super::contender::Resource;
use super::finding::{Passed, doubtful, good};
use super::race::{self, or_hint};
use crate::admit::broker::cooldown;
use crate::base::error::{Context, Error, Result};
use crate::base::home::Home;
use crate::base::sys;
use crate::base::text::count;
use crate::base::units::show_size;
use crate::domain::config::{self, HostConfig};
use crate::git::repo::Repo;
use crate::store::ledger::Ledger;
use crate::store::release;

const LOCAL_DISK: &str = "set TENURE_HOME to a directory on a local disk";

pub fn config(home: &Home) -> Result<(HostConfig, String)> {
    let (config, file) = (HostConfig::read(home)?, home.config_file());
    let (workers, runs) = (count(config.max_workers, "worker"), count(config.budget.runs, "run"));
    let source = if file.exists() { "by" } else { "by default; change that in" };
    Ok((config, format!("{workers} at once and {runs} a day, {source} {}", file.display())))
}

fn scratch(home: &Home) -> Result<TempDir> {
    let dir = home.dir("run")?;
    let made = tempfile::Builder::new().prefix("doctor-").tempdir_in(&dir);
    made.cannot(format_args!("write to {}", dir.display()))
        .map_err(or_hint("make it yours again, or set TENURE_HOME to a directory that is"))
}

pub fn permissions(home: &Home, repo: Option<&Repo>) -> Result<Passed> {
    std::fs::write(scratch(home)?.path().join("probe"), "probe\n")
        .cannot("write to the state directory")?;
    let stores =
        repo.iter().flat_map(|repo| ["", "objects", "refs"].map(|it| repo.git_dir.join(it)));
    for dir in stores.chain(["logs", "trees"].map(|name| home.state().join(name))) {
        if dir.exists() && rustix::fs::access(&dir, Access::WRITE_OK).is_err() {
            return Err(Error::failed(format!("you cannot write to {}", dir.display()))
                .hint("run Tenure as the user who owns it, or make it yours with `chown -R`"));
        }
    }
    // Whoever can write these chooses the commands that workers run.
    let protected = [home.state().to_owned(), home.config_file()].into_iter();
    for path in protected.chain(repo.map(|repo| repo.project_dir().join(config::FILE))) {
        require_mode_clear(&path, 0o002, "anyone on this machine can write to", "o-w")?;
    }
    // The daemon's key and the agents' output are in there.
    for name in ["run", "logs"] {
        require_mode_clear(&home.state().join(name), 0o077, "other users can look into", "go=")?;
    }
    good(format!(
        "state is kept in {}, where you can write and other users cannot",
        home.state().display()
    ))
}

fn require_mode_clear(path: &Path, bits: u32, fault: &str, mode: &str) -> Result<()> {
    match path.metadata() {
        Ok(file) if file.mode() & bits != 0 => {
            Err(Error::failed(format!("{fault} {}", path.display()))
                .hint(format!("run `chmod {mode}` on it")))
        }
        Ok(_) | Err(_) => Ok(()),
    }
}

pub fn disk(home: &Home, repo: Option<&Repo>, config: &HostConfig) -> Result<Passed> {
    let free_at = |path: &Path| {
        let free = sys::free_disk(path).cannot(format_args!("measure {}", path.display()))?;
        require_free(
            free,
            config.min_free_disk,
            &format!("under {}", path.display()),
            "min_free_disk",
        )
        .map_err(or_hint("make room, as with `tenure clean`, or lower the floor in config.toml"))
    };
    let state = free_at(home.state())?;
    match repo.map(|repo| free_at(&repo.git_dir)).transpose() {
        Ok(_) => good(format!("{} is free for trees and logs", show_size(state))),
        // Admission does not check the repository's disk, so work would start and then fail to be saved.
        Err(error) => doubtful(error.message, "make room there, because results are saved in it"),
    }
}

pub fn memory(config: &HostConfig) -> Result<Passed> {
    if config.min_free_memory == 0 {
        return good("no floor is set");
    }
    let free = sys::free_memory().cannot("measure the free memory");
    let free = free.map_err(or_hint("set `min_free_memory = \"0MB\"` in config.toml"))?;
    require_free(free, config.min_free_memory, "in memory", "min_free_memory")
        .map_err(or_hint("end other programs, or lower the floor in config.toml"))?;
    good(format!("{} is free", show_size(free)))
}

fn require_free(free: u64, floor: u64, place: &str, key: &str) -> Result<u64> {
    let (shown, needed) = (show_size(free), show_size(floor));
    let short = || Error::failed(format!("{shown} is free {place}, and `{key}` is {needed}"));
    (free >= floor).then_some(free).ok_or_else(short)
}

pub fn ledger(home: &Home) -> Result<Passed> {
    let ledger = Ledger::open_read_only(home)?;
    let workers = count(ledger.counting()?.iter().filter(|it| !it.is_orphaned()).count(), "worker");
    if ledger.pause()?.is_some() {
        return doubtful("this host is paused, so nothing starts", "run `tenure resume`");
    }
    if let Some(cooldown) = cooldown::active(&ledger)?.first() {
        return doubtful(cooldown.describe(Timestamp::now()), cooldown.hint());
    }
    if release::keeper_differs(home)? {
        let Error { message, hint, .. } = release::other_keeper();
        return doubtful(message, hint.unwrap_or_default());
    }
    // The probe `gh` finds a problem with pull requests afresh.
    let mut problems = ledger.problems()?;
    problems.retain(|subject, _| !subject.starts_with(crate::store::ledger::Problem::PULLS_OF));
    match problems.into_values().next() {
        Some(problem) => doubtful(
            format!("this host has a problem: {}", problem.message),
            problem.hint.unwrap_or("`tenure status` says more".into()),
        ),
        None => good(format!("it can be read, and has {workers} at work")),
    }
}

pub fn lock_race(home: &Home) -> Result<Passed> {
    let scratch = scratch(home)?;
    let names = Vec::from_iter((0..20).map(|round| format!("race-{round}")));
    let resource = Resource::Locks { dir: scratch.path().into() };
    let passed = race::one_winner(&resource, 8, &names).map_err(or_hint(LOCAL_DISK))?;
    match Lock::new(scratch.path().join("any")).network_filesystem() {
        Some(kind) => doubtful(
            format!("the state is on {kind}, where one machine's race proves little"),
            LOCAL_DISK,
        ),
        None => Ok(passed),
    }
}

pub fn lock_takeover(home: &Home) -> Result<Passed> {
    let scratch = scratch(home)?;
    race::takeover(&Resource::Locks { dir: scratch.path().into() }, "takeover")
        .map_err(or_hint(LOCAL_DISK))
}

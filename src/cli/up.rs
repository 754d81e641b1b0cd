//! `tenure up`, `down` and `keeper`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::json;
use tenure_lock::{Guard, Lock, Owner};

use super::place::Format;
use crate::agent::Agent;
use crate::broker::Broker;
use crate::config::{self, Config};
use crate::dispatcher::Dispatcher;
use crate::error::{Context, Error, Exit, Result};
use crate::home::Home;
use crate::keeper::roster::{self, Remembered};
use crate::keeper::{self, Mode};
use crate::outcome::Ending;
use crate::output::{self, count};
use crate::plan::Forecast;
use crate::repo::Repo;
use crate::service::{self, Service};
use crate::{daemon, guard, sys, watchdog};

#[derive(clap::Args)]
pub struct UpArgs {
    /// Repositories to staff from now on, beside those already remembered
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[arg(long, value_name = "PATH", hide = true)]
    repo: Vec<PathBuf>,
    /// Stop staffing this repository, and start nothing
    #[arg(long, value_name = "PATH", num_args = 1.., conflicts_with_all = ["paths", "repo", "foreground"])]
    forget: Vec<PathBuf>,
    /// Stay, as the watchdog, until `tenure down`: for a service manager
    #[arg(long)]
    foreground: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct DownArgs {
    /// Stop the workers too. Their work is saved, and uses no attempt
    #[arg(long)]
    now: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct KeeperArgs {
    /// If a keeper is alive, wait and succeed it
    #[arg(long)]
    wait: bool,
    #[arg(long, hide = true)]
    detached: bool,
}

/// Makes `up` and `down` take turns.
fn turn(home: &Home) -> Result<Guard> {
    Lock::new(home.dir("run")?.join("switch.lock")).acquire().cannot("wait for another `up`")
}

pub fn up(args: UpArgs) -> Result<Exit> {
    Broker::refuse_nested()?;
    let home = Home::find()?;
    if !args.forget.is_empty() {
        return forget(&home, &args);
    }
    // Under a service manager the keeper has to come up, to report a broken configuration.
    let broker =
        if args.foreground { super::control::brakes(&home)? } else { Broker::open(&home)? };
    let named = named(&broker, &args)?;
    let checked = merged(roster::read(&broker.ledger)?, &named);
    let forecasts: Vec<_> = checked.iter().map(|entry| check(&broker, entry)).collect();
    let is_named = |entry: &Remembered| named.iter().any(|new| new.repo == entry.repo);
    let mut faults = Vec::new();
    for (entry, forecast) in checked.iter().zip(&forecasts) {
        let Err(error) = forecast else { continue };
        let message =
            format!("nothing can start in {}: {}", entry.repo.root.display(), error.message);
        faults.push((is_named(entry), Error { message, ..error.clone() }));
    }
    let fatal = |(named, _): &&(bool, Error)| *named;
    let hopeless = match named.len() {
        0 => !faults.is_empty() && faults.len() == checked.len() && broker.config.timer.is_empty(),
        n => faults.iter().filter(fatal).count() == n,
    };
    let bad_timers: Vec<_> = check_timers(&broker).collect();
    // A service manager has nobody to tell, so there the keeper starts and reports the problems.
    let refused = (hopeless || !bad_timers.is_empty()) && !args.foreground;
    faults.extend(bad_timers.into_iter().map(|error| (true, error)));
    for (named, error) in &faults {
        if *named || refused { output::error(error) } else { output::warn(error) }
    }
    let exit = faults.iter().rfind(|(named, _)| *named || refused).map(|(_, error)| error.exit);
    let exit = exit.map(|exit| if exit == Exit::Busy && !refused { Exit::Failed } else { exit });
    if let Some(exit) = exit.filter(|_| refused) {
        return Ok(exit);
    }

    for entry in checked
        .iter()
        .zip(&forecasts)
        .filter(|(_, forecast)| forecast.as_ref().is_ok_and(|it| it.can_run > 0))
        .map(|(entry, _)| entry)
    {
        if let Some(why) = crate::console::Outlook::of(&home, &entry.repo).held {
            output::warn(format_args!(
                "as things stand nothing starts in {}: {why}",
                entry.repo.root.display()
            ));
        }
    }
    let turn = turn(&home)?;
    if !checked.is_empty() {
        broker.locked(|locked| roster::write(locked, &merged(roster::read(locked)?, &named)))?;
    }
    service::set_up(&home, true)?;
    if args.foreground {
        return watchdog::serve(&home, || drop(turn)).map(|()| Exit::Done);
    }
    if let Some(keeper) = Service::Keeper.owner(&home)? {
        warn_of_environment(&keeper, &checked);
    }
    let pid = |service| ensure(&broker, service).map(|owner| owner.pid());
    let (watchdog, keeper) = (pid(Service::Watchdog)?, pid(Service::Keeper)?);
    let daemon = pid(Service::Daemon)?;
    let describe = |(entry, forecast): (&Remembered, &Result<Forecast>)| {
        let error = forecast.as_ref().err().map(|error| &error.message);
        json!({"repo": entry.repo.root, "forecast": forecast.as_ref().ok(), "error": error})
    };
    let told = json!({
        "daemon": {"pid": daemon}, "keeper": {"pid": keeper}, "watchdog": {"pid": watchdog},
        "repositories": checked.iter().zip(&forecasts).map(describe).collect::<Vec<_>>(),
    });
    let budget = broker.host_room(&[])?.launches.left;
    args.format.print(&told, || {
        let mut lines = vec![format!("Up: keeper {keeper}, daemon {daemon}, watchdog {watchdog}.")];
        for (entry, forecast) in checked.iter().zip(&forecasts) {
            let told = forecast.as_ref().map_or("stopped by its error".into(), Forecast::to_string);
            lines.push(format!("  {}: {told}", entry.repo.root.display()));
        }
        if checked.is_empty() {
            lines.push("No repository is remembered; add one with `tenure up PATH`.".into());
        } else if forecasts.iter().flatten().map(|f| f.can_run).sum::<usize>() > budget {
            lines.push(format!("Today's budget leaves {} for them all.", count(budget, "run")));
        }
        lines.join("\n")
    })?;
    Ok(exit.unwrap_or(Exit::Done))
}

/// On a host with nothing else to do, a bare `up` means the configured repository that it is in.
fn named(broker: &Broker, args: &UpArgs) -> Result<Vec<Remembered>> {
    let paths = args.paths.iter().chain(&args.repo);
    let mut repos = paths.map(|path| Repo::find(Some(path))).collect::<Result<Vec<_>>>()?;
    if repos.is_empty() && broker.config.timer.is_empty() && !roster::exists(&broker.ledger)? {
        repos.extend(Repo::find(None).ok().filter(|repo| repo.root.join(config::FILE).exists()));
    }
    let entry =
        |repo: Repo| Ok(Remembered { target: repo.branch()?, repo, since: Timestamp::now() });
    Ok(merged(Vec::new(), &repos.into_iter().map(entry).collect::<Result<Vec<_>>>()?))
}

/// Two trees of one repository share their leases, so only the one named last is kept.
fn merged(mut roster: Vec<Remembered>, named: &[Remembered]) -> Vec<Remembered> {
    roster.iter_mut().for_each(|old| old.since = Timestamp::now());
    for new in named {
        roster.retain(|old| old.repo.git_dir != new.repo.git_dir && old.repo.root != new.repo.root);
        roster.push(new.clone());
    }
    roster
}

/// In this environment, which the keeper and its workers inherit.
fn check(broker: &Broker, entry: &Remembered) -> Result<Forecast> {
    let home = broker.ledger.home();
    let forecast = Dispatcher::new(entry.open(home)?).check(broker)?;
    guard::preflight(&broker.config, home, &entry.repo)?;
    Ok(forecast)
}

fn check_timers(broker: &Broker) -> impl Iterator<Item = Error> {
    let (tables, file) = (&broker.config.timer, broker.ledger.home().config_file());
    tables.iter().filter_map(move |table| {
        let check = || {
            let repo = Repo::find(Some(&table.judge(tables, &file)?.repo))?;
            Agent::resolve(&Config::read(&repo.root)?.agent, &[], &repo.root)?;
            guard::preflight(&broker.config, broker.ledger.home(), &repo).map_err(Error::from)
        };
        let error = check().err()?;
        Some(Error { message: format!("timer {}: {}", table.name(), error.message), ..error })
    })
}

/// What was just checked is not what workers get from a keeper that an earlier `up` started.
fn warn_of_environment(keeper: &Owner, roster: &[Remembered]) {
    let configs = roster.iter().filter_map(|entry| Config::read(&entry.repo.root).ok());
    let mut names: BTreeSet<String> = configs.flat_map(|config| config.agent.pass_env).collect();
    let own = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    names.extend(own.filter(|n| {
        n == "PATH"
            || n.starts_with("TENURE_ETCD_")
            || n.ends_with("_API_KEY")
            || n.ends_with("_TOKEN")
    }));
    names.retain(|name| std::env::var(name).ok() != sys::variable(keeper.pid(), name));
    if !names.is_empty() {
        output::warn(format_args!(
            "the keeper has the environment that it was started in, with another {}\n\
             hint: to give workers this one, run `tenure down` and `tenure up`; they go on meanwhile",
            Vec::from_iter(names).join(", ")
        ));
    }
}

fn ensure(broker: &Broker, service: Service) -> Result<Owner> {
    let (home, timeout) = (broker.ledger.home(), broker.config.dispatch_timeout);
    if service.owner(home)?.is_none() {
        service.start(home, timeout)?;
    }
    // A rival that won the lock may not have signed it yet.
    let end = Instant::now() + Duration::from_secs(2);
    while Instant::now() < end {
        match service.owner(home)? {
            Some(owner) => return Ok(owner),
            None => std::thread::sleep(Duration::from_millis(10)),
        }
    }
    Err(Error::failed(format!("the {} did not start", service.name()))
        .hint(format!("see {}", home.state().join("run/errors.log").display())))
}

fn forget(home: &Home, args: &UpArgs) -> Result<Exit> {
    // It may be gone, which is the usual reason to forget it.
    let resolve = |path: &Path| {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let real = |dir: &Path| Some(dir.canonicalize().ok()?.join(path.strip_prefix(dir).ok()?));
        path.ancestors().find_map(real).unwrap_or(path.clone())
    };
    let roots: BTreeSet<PathBuf> = args.forget.iter().map(|path| resolve(path)).collect();
    super::control::brakes(home)?.locked(|locked| {
        let mut roster = roster::read(locked)?;
        if let Some(root) = roots.iter().find(|root| !roster.iter().any(|e| e.repo.root == **root))
        {
            return Err(Error::usage(format!("{} is not remembered", root.display()))
                .hint("`tenure status` lists the repositories that are"));
        }
        roster.retain(|entry| !roots.contains(&entry.repo.root));
        roster::write(locked, &roster)
    })?;
    args.format.print(&json!({"forgotten": roots}), || {
        let line = |root: &PathBuf| format!("Forgot {}; its workers finish.", root.display());
        roots.iter().map(line).collect::<Vec<_>>().join("\n")
    })?;
    Ok(Exit::Done)
}

pub fn down(args: DownArgs) -> Result<Exit> {
    Broker::refuse_nested()?;
    let home = Home::find()?;
    let _turn = turn(&home)?;
    service::set_up(&home, false)?;
    let config = config::HostConfig::read(&home).unwrap_or_default();
    for service in [Service::Watchdog, Service::Keeper] {
        if let Some((_, process)) = service.find(&home)? {
            service.end(&process, &config)?;
        }
    }
    let broker = super::control::brakes(&home)?;
    let workers = broker.ledger.counting()?;
    if args.now {
        let why = Ending::Interrupted.because("by `tenure down --now`");
        workers.iter().try_for_each(|worker| broker.stop(worker.id, &why))?;
        workers.iter().try_for_each(|worker| broker.wait_for(worker.id).map(drop))?;
    }
    if daemon::dismiss(&home, config.dispatch_timeout.min(config.stop_grace)).is_err()
        && let Some((_, process)) = Service::Daemon.find(&home)?
    {
        Service::Daemon.end(&process, &config)?;
    }
    let ids: Vec<_> = workers.iter().map(|worker| worker.id).collect();
    let (stopped, finishing) = if args.now { (&ids[..], &[][..]) } else { (&[][..], &ids[..]) };
    args.format.print(&json!({"stopped": stopped, "finishing": finishing}), || {
        match (count(ids.len(), "worker"), args.now) {
            _ if ids.is_empty() => "Down.".into(),
            (n, true) => format!("Down. Stopped {n}; the next attempts go on from their work."),
            (n, false) => format!("Down. {n} will finish, unless you run `tenure down --now`."),
        }
    })?;
    Ok(Exit::Done)
}

pub fn keeper(args: KeeperArgs) -> Result<Exit> {
    let mode = match args {
        KeeperArgs { detached: true, .. } => Mode::Detached,
        KeeperArgs { wait: true, .. } => Mode::Successor,
        KeeperArgs { .. } => Mode::Foreground,
    };
    if mode == Mode::Detached {
        sys::detach();
    }
    Broker::refuse_nested()?;
    keeper::serve(&Home::find()?, mode).map(|()| Exit::Done)
}

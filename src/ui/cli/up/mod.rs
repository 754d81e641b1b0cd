//! `tenure up`, `down` and `keeper`.

mod check;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::json;
use tenure_lock::{Guard, Lock, Owner};

use self::check::{Checked, Verdict};
use super::options::Format;
use crate::admit::broker::Broker;
use crate::admit::daemon;
use crate::base::error::{Context, Error, Exit, Result};
use crate::base::home::Home;
use crate::base::sys;
use crate::base::text::count;
use crate::domain::config;
use crate::domain::outcome::Ending;
use crate::domain::plan::Forecast;
use crate::fleet::keeper::remembered::{self, Remembered};
use crate::fleet::keeper::{self, Mode};
use crate::fleet::watchdog;
use crate::git::repo::Repo;
use crate::store::service::{self, Service};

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
    let check = |entry: Remembered| {
        let is_named = named.iter().any(|new| new.repo == entry.repo);
        Checked::of(&broker, entry, is_named)
    };
    let checked =
        Vec::from_iter(merged(remembered::read(&broker.ledger)?, &named).into_iter().map(check));
    // A service manager has nobody to tell, so there the keeper starts and reports the problems.
    let exit = match check::judge(&broker, &checked, args.foreground) {
        Verdict::Start(exit) => exit,
        Verdict::Refuse(exit) => return Ok(exit),
    };
    let turn = turn(&home)?;
    if !checked.is_empty() {
        broker.locked(|locked| {
            remembered::write(locked, &merged(remembered::read(locked)?, &named))
        })?;
    }
    service::set_up(&home, true)?;
    if args.foreground {
        return watchdog::serve(&home, || drop(turn)).map(|()| Exit::Done);
    }
    if let Some(keeper) = Service::Keeper.owner(&home)? {
        check::warn_of_environment(&keeper, &checked);
    }
    start_and_tell(&broker, &checked, &args.format).map(|()| exit)
}

fn start_and_tell(broker: &Broker, checked: &[Checked], format: &Format) -> Result<()> {
    let pid = |service| ensure(broker, service).map(|owner| owner.pid());
    let (watchdog, keeper) = (pid(Service::Watchdog)?, pid(Service::Keeper)?);
    let daemon = pid(Service::Daemon)?;
    let describe = |Checked { entry, forecast, .. }: &Checked| {
        let error = forecast.as_ref().err().map(|error| &error.message);
        json!({"repo": entry.repo.root, "forecast": forecast.as_ref().ok(), "error": error})
    };
    let told = json!({
        "daemon": {"pid": daemon}, "keeper": {"pid": keeper}, "watchdog": {"pid": watchdog},
        "repositories": checked.iter().map(describe).collect::<Vec<_>>(),
    });
    let budget = broker.host_room(&[])?.launches.left;
    let can_run: usize = checked.iter().flat_map(|it| &it.forecast).map(|it| it.can_run).sum();
    format.print(&told, || {
        let mut lines = vec![format!("Up: keeper {keeper}, daemon {daemon}, watchdog {watchdog}.")];
        for Checked { entry, forecast, .. } in checked {
            let told = forecast.as_ref().map_or("stopped by its error".into(), Forecast::to_string);
            lines.push(format!("  {}: {told}", entry.repo.root.display()));
        }
        if checked.is_empty() {
            lines.push("No repository is remembered; add one with `tenure up PATH`.".into());
        } else if can_run > budget {
            lines.push(format!("Today's budget leaves {} for them all.", count(budget, "run")));
        }
        lines.join("\n")
    })
}

/// On a host with nothing else to do, a bare `up` means the configured repository that it is in.
fn named(broker: &Broker, args: &UpArgs) -> Result<Vec<Remembered>> {
    let paths = args.paths.iter().chain(&args.repo);
    let mut repos = paths.map(|path| Repo::find(Some(path))).collect::<Result<Vec<_>>>()?;
    if repos.is_empty() && broker.config.timer.is_empty() && !remembered::exists(&broker.ledger)? {
        repos.extend(Repo::find(None).ok().filter(|repo| repo.root.join(config::FILE).exists()));
    }
    let entry =
        |repo: Repo| Ok(Remembered { target: repo.branch()?, repo, since: Timestamp::now() });
    Ok(merged(Vec::new(), &repos.into_iter().map(entry).collect::<Result<Vec<_>>>()?))
}

/// Two trees of one repository share their leases, so only the one named last is kept.
fn merged(mut remembered: Vec<Remembered>, named: &[Remembered]) -> Vec<Remembered> {
    remembered.iter_mut().for_each(|old| old.since = Timestamp::now());
    for new in named {
        remembered
            .retain(|old| old.repo.git_dir != new.repo.git_dir && old.repo.root != new.repo.root);
        remembered.push(new.clone());
    }
    remembered
}

fn ensure(broker: &Broker, service: Service) -> Result<Owner> {
    let (home, timeout) = (broker.ledger.home(), broker.config.dispatch_timeout);
    if service.owner(home)?.is_none() {
        watchdog::start(service, home, timeout)?;
    }
    // A rival that won the lock may not have signed it yet.
    let end = Instant::now() + Duration::from_secs(2);
    while Instant::now() < end {
        match service.owner(home)? {
            Some(owner) => return Ok(owner),
            None => std::thread::sleep(Duration::from_millis(10)),
        }
    }
    Err(Error::failed(format!("the {} did not start", service.into_str()))
        .hint(format!("see {}", home.state().join(service::ERROR_LOG).display())))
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
        let mut remembered = remembered::read(locked)?;
        if let Some(root) =
            roots.iter().find(|root| !remembered.iter().any(|e| e.repo.root == **root))
        {
            return Err(Error::usage(format!("{} is not remembered", root.display()))
                .hint("`tenure status` lists the repositories that are"));
        }
        remembered.retain(|entry| !roots.contains(&entry.repo.root));
        remembered::write(locked, &remembered)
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

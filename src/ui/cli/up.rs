//! `tenure up`, `down` and `keeper`.

use std::path::PathBuf;

use super::options::Format;
use crate::base::error::{Exit, Result};
use crate::base::home::Home;
use crate::base::sys;
use crate::base::text::count;
use crate::domain::plan::Forecast;
use crate::fleet::keeper::Mode;
use crate::git::repo::Repo;
use crate::ops::Person;
use crate::ops::services::{self, Fault, RepositoryForecast, Up, UpCheck, UpRequest};
use crate::ui::output;

#[derive(clap::Args)]
pub struct UpArgs {
    /// Repositories to work on from now on, in addition to those already remembered
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[arg(long, value_name = "PATH", hide = true)]
    repo: Vec<PathBuf>,
    /// Stop working on this repository, and start nothing
    #[arg(long, value_name = "PATH", num_args = 1.., conflicts_with_all = ["paths", "repo", "foreground"])]
    forget: Vec<PathBuf>,
    /// Keep running until `tenure down`, for a service manager such as systemd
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
    /// If a keeper is alive, wait and take over when it ends
    #[arg(long)]
    wait: bool,
    #[arg(long, hide = true)]
    detached: bool,
}

pub fn up(args: UpArgs) -> Result<Exit> {
    let (person, home) = (Person::check()?, Home::find()?);
    if !args.forget.is_empty() {
        return forget(person, &home, args);
    }
    let paths = args.paths.iter().chain(&args.repo);
    let request = UpRequest {
        repos: paths.map(|path| Repo::find(Some(path))).collect::<Result<_>>()?,
        here: Repo::find(None).ok(),
        despite_faults: args.foreground,
    };
    let here = request.here.iter().filter(|_| request.repos.is_empty());
    request.repos.iter().chain(here).for_each(super::options::note_if_nested);
    let UpCheck { faults, ready } = services::check_up(person, &home, request)?;
    let mut exit = Exit::Done;
    for fault in faults {
        match fault {
            Fault::Warning(warning) => output::warn(warning),
            Fault::Error(error) => {
                output::error(&error);
                exit = error.exit();
            }
        }
    }
    let Some(ready) = ready else { return Ok(exit) };
    if args.foreground {
        return ready.serve().map(|()| Exit::Done);
    }
    let up = ready.start()?;
    up.warnings.iter().for_each(output::warn);
    args.format.print(&up, || text(&up))?;
    // Exit code 75 would claim that nothing was started.
    Ok(if exit == Exit::Busy { Exit::Failed } else { exit })
}

fn text(up: &Up) -> String {
    let (keeper, daemon, watchdog) = (up.keeper.pid, up.daemon.pid, up.watchdog.pid);
    let mut lines = vec![format!("Up: keeper {keeper}, daemon {daemon}, watchdog {watchdog}.")];
    for RepositoryForecast { repo, forecast, .. } in &up.repositories {
        let forecast = forecast.as_ref().map_or("stopped by its error".into(), Forecast::to_string);
        lines.push(format!("  {}: {forecast}", repo.display()));
    }
    if up.repositories.is_empty() {
        lines.push("No repository is remembered; add one with `tenure up PATH`.".into());
    } else if let Some(runs) = up.budget_left {
        lines.push(format!("Today's budget leaves {} for them all.", count(runs, "run")));
    }
    lines.join("\n")
}

fn forget(person: Person, home: &Home, args: UpArgs) -> Result<Exit> {
    let absolute = |path: PathBuf| std::path::absolute(&path).unwrap_or(path);
    let done =
        services::forget(person, home, &Vec::from_iter(args.forget.into_iter().map(absolute)))?;
    done.warnings.iter().for_each(output::warn);
    args.format.print(&done, || {
        let line = |root: &PathBuf| format!("Forgot {}; its workers finish.", root.display());
        Vec::from_iter(done.forgotten.iter().map(line)).join("\n")
    })?;
    Ok(Exit::Done)
}

pub fn down(args: DownArgs) -> Result<Exit> {
    let down = services::down(Person::check()?, &Home::find()?, args.now)?;
    down.warnings.iter().for_each(output::warn);
    args.format.print(&down, || match (down.stopped.len(), down.finishing.len()) {
        (0, 0) => "Down.".into(),
        (0, n) => {
            format!("Down. {} will finish, unless you run `tenure down --now`.", count(n, "worker"))
        }
        (n, _) => {
            format!(
                "Down. Stopped {}; the next attempts go on from their work.",
                count(n, "worker")
            )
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
    services::serve_as_keeper(Person::check()?, &Home::find()?, mode).map(|()| Exit::Done)
}

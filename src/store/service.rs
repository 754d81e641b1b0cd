//! The daemon, the keeper and the watchdog as processes: their locks, their error log, and the
//! switch that says whether they are wanted.
//!
//! `down` turns the switch off and then looks at the locks; a service takes its lock and then
//! looks at the switch. However the two interleave, one of them sees the other.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use tenure_lock::{Guard, Lock, Owner, Process};

use crate::base::error::{Context, Error, Result};
use crate::base::files::{self, Opened};
use crate::base::home::Home;
use crate::base::sys;
use crate::domain::config::HostConfig;

/// How long a process may take to go after SIGKILL.
const DYING: Duration = Duration::from_secs(5);
const LAST_DOWN: &str = "run/down";
pub const ERROR_LOG: &str = "run/errors.log";
const LARGEST_ERROR_LOG: u64 = 1_000_000;

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::IntoStaticStr, strum::EnumIter,
)]
#[strum(serialize_all = "lowercase", const_into_str)]
pub enum Service {
    Daemon,
    Keeper,
    Watchdog,
}

impl Service {
    pub fn lock(self, home: &Home) -> Lock {
        Lock::new(home.state().join(format!("run/{}.lock", self.into_str())))
    }

    /// The process that holds the service's lock, if any.
    pub fn owner(self, home: &Home) -> Result<Option<Owner>> {
        let holder = self.lock(home).holder();
        let holder = holder.cannot(format_args!("look at the {}'s lock", self.into_str()))?;
        let owner = holder.and_then(|holder| holder.owner().cloned());
        Ok(owner.filter(|owner| owner.local_verdict() != tenure_lock::Verdict::Dead))
    }

    /// An error means that it is not known whether one is alive.
    pub fn find(self, home: &Home) -> Result<Option<(Owner, Process)>> {
        let Some(owner) = self.owner(home)? else { return Ok(None) };
        let process = owner.process().cannot(format_args!("probe the {}", self.into_str()))?;
        Ok(process.map(|process| (owner, process)))
    }

    /// TERM, wait, KILL. It succeeds only once the process is seen to be dead.
    pub fn end(self, process: &Process, config: &HostConfig) -> Result<()> {
        let end = || {
            process.signal(libc::SIGTERM)?;
            process.signal(libc::SIGCONT)?;
            if process.wait(Some(config.stop_grace))? {
                return Ok(true);
            }
            process.signal(libc::SIGKILL)?;
            process.wait(Some(DYING))
        };
        match end().cannot(format_args!("end the {}", self.into_str()))? {
            true => Ok(()),
            false => Err(Error::failed(format!("the {} outlives SIGKILL", self.into_str()))
                .hint("it is probably waiting for a disk or a network filesystem")),
        }
    }
}

/// A service's lock, while it is held.
pub struct ServiceLock {
    _guard: Guard,
    file: Opened,
}

impl ServiceLock {
    pub fn take(service: Service, home: &Home, wait: bool) -> Result<ServiceLock> {
        let (lock, name) = (service.lock(home), service.into_str());
        let taken = if wait { lock.acquire().map(Ok) } else { lock.try_acquire() };
        let guard = taken.cannot(format_args!("take the {name}'s lock"))?.map_err(|holder| {
            Error::busy(format!("a {name} is already there: {holder}"))
                .hint("`tenure down` ends it")
        })?;
        Ok(ServiceLock { _guard: guard, file: Opened::at(lock.path().to_owned())? })
    }

    /// Fails if the lock's file was removed. Other processes would then use a new one.
    pub fn check(&self) -> Result<()> {
        self.file.check()
    }
}

/// It is a file, so that `down` works while a stuck process holds the admission lock.
fn switch(home: &Home) -> PathBuf {
    home.state().join("run/up")
}

/// Whether `up` was typed since the last `down` and the last boot.
pub fn is_up(home: &Home) -> bool {
    std::fs::read_to_string(switch(home)).is_ok_and(|boot| boot == sys::boot_id())
}

pub fn set_up(home: &Home, up: bool) -> Result<()> {
    if !up {
        // On a full disk the signals of `down` still do nearly all of this.
        let _ = std::fs::write(home.state().join(LAST_DOWN), crate::base::random::name()?);
    }
    let path = switch(home);
    let written = match up {
        // Rewriting it would show the services an empty file for a moment.
        true if is_up(home) => Ok(()),
        true => std::fs::write(&path, sys::boot_id()),
        false => files::unless_missing(std::fs::remove_file(&path)).map(drop),
    };
    written.cannot(format_args!("change {}", path.display()))
}

/// Ends the watchdog and the keeper. With the switch off, neither restarts the other.
pub fn turn_off(home: &Home, config: &HostConfig) -> Result<()> {
    set_up(home, false)?;
    for service in [Service::Watchdog, Service::Keeper] {
        service.find(home)?.map_or(Ok(()), |(_, process)| service.end(&process, config))?;
    }
    Ok(())
}

/// A value that changes at each `down`. A keeper in the foreground has no `up`, so it watches this.
pub fn last_down(home: &Home) -> Option<String> {
    std::fs::read_to_string(home.state().join(LAST_DOWN)).ok()
}

/// The keeper touches this file on every turn of its loop.
pub fn heartbeat(home: &Home) -> PathBuf {
    home.state().join("run/keeper.beat")
}

/// Makes a process of Tenure's independent of its caller's directory and terminal. Its output is a
/// pipe, on which it can say that it is ready.
pub fn background(command: &mut Command, home: &Home) {
    home.pass_on(command);
    command.current_dir("/").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(error_log(home));
}

/// Standard error for processes that have no terminal. It starts afresh when it has grown large.
fn error_log(home: &Home) -> Stdio {
    let path = home.state().join(ERROR_LOG);
    let Ok(file) = std::fs::File::options().create(true).append(true).open(path) else {
        return Stdio::null();
    };
    if file.metadata().is_ok_and(|file| file.len() > LARGEST_ERROR_LOG) {
        let _ = file.set_len(0);
    }
    file.into()
}

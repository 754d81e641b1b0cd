//! The identity of a process, and what may be concluded about it later or from elsewhere.

use std::time::Duration;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use crate::{Process, sys};

/// One process, told apart from every other on any host at any time.
///
/// A pid alone is reused, and means nothing in another boot or pid namespace. An owner adds those
/// and the kernel's start-time counter, so it can be stored, and checked later by another process.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Owner {
    pid: u32,
    #[serde(flatten)]
    start_id: StartId,
    #[serde(flatten)]
    place: Place,
}

/// What is known of an [`Owner`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    /// It runs, or is suspended.
    Alive,
    /// It has provably ended, reaped or not.
    Dead,
    /// It is on another host or in another pid namespace, or the probe failed.
    Unknown,
}

/// The host, boot and namespaces in which a pid is valid.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Place {
    pub host: String,
    /// The machine's id, which survives a reboot. A container has none, because its copy comes with
    /// the image.
    pub machine: Option<String>,
    pub boot: String,
    pub pid_ns: u64,
    /// The time namespace of the process that read the start time. Start times differ between
    /// namespaces.
    pub time_ns: u64,
}

/// What tells apart two processes that had the same pid.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct StartId {
    /// The kernel's raw counter. It is missing where `/proc` hides other users' processes.
    pub start: Option<u64>,
    /// The inode of a pidfd, which Linux 6.9 and later never reuse within a boot.
    pub serial: Option<u64>,
}

impl Owner {
    /// The calling process.
    pub fn current() -> io::Result<Owner> {
        Owner::of(std::process::id())?
            .ok_or_else(|| io::Error::other("this process cannot find itself"))
    }

    /// The process that has this pid now, or `None` if no live one has.
    pub fn of(pid: u32) -> io::Result<Option<Owner>> {
        let Some((_, start_id)) = find(pid)? else { return Ok(None) };
        Ok(Some(Owner { pid, start_id, place: sys::place()? }))
    }

    /// Its pid, in its own pid namespace. To send a signal, use [`Owner::process`].
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// The name that its host had.
    pub fn host(&self) -> &str {
        &self.place.host
    }

    /// Whether it still runs. No signal is sent.
    ///
    /// Host names repeat, so an owner from another boot is `Dead` only if the machine's id matches
    /// too and neither side is a container. Otherwise it may be running on another host of the same
    /// name, and the verdict is `Unknown`.
    pub fn verdict(&self) -> Verdict {
        match self.process() {
            Ok(Some(_)) => Verdict::Alive,
            Ok(None) => Verdict::Dead,
            Err(_) => Verdict::Unknown,
        }
    }

    /// The verdict on an owner read from storage that no other machine writes to. There, another
    /// boot can only be an earlier one, and another host name only a former one.
    pub fn local_verdict(&self) -> Verdict {
        match sys::place() {
            Ok(here) if here.boot != self.place.boot => Verdict::Dead,
            Ok(here) => {
                let place = Place { host: here.host, ..self.place.clone() };
                Owner { place, ..*self }.verdict()
            }
            Err(_) => Verdict::Unknown,
        }
    }

    /// A handle on this very process: `None` if it is dead, and an error, with the reason, if that
    /// is unknown.
    pub fn process(&self) -> io::Result<Option<Process>> {
        let here = sys::place()?;
        let renamed = match self.place.seen_from(&here) {
            Visibility::Visible => false,
            Visibility::Renamed => true,
            Visibility::Rebooted => return Ok(None),
            Visibility::Hidden(reason) => return Err(io::Error::other(reason)),
        };
        if let Some((process, start_id)) = find(self.pid)? {
            match self.start_id.is(start_id, self.place.time_ns == here.time_ns) {
                Some(true) => return Ok(Some(process)),
                Some(false) => {}
                None => return Err(io::Error::other("its start time cannot be compared")),
            }
        }
        if renamed { Err(io::Error::other(ANOTHER_HOST)) } else { Ok(None) }
    }
}

/// The live process that has this pid.
fn find(pid: u32) -> io::Result<Option<(Process, StartId)>> {
    let Some(handle) = sys::Handle::open(pid)? else { return Ok(None) };
    let start_id = handle.start_id();
    let process = Process(handle);
    // Liveness is checked last: a process that is still alive had this pid while its start time was
    // read.
    if process.wait(Some(Duration::ZERO))? {
        return Ok(None);
    }
    Ok(Some((process, start_id?)))
}

const ANOTHER_HOST: &str = "it is on another host";

#[derive(Debug, PartialEq, Eq)]
enum Visibility {
    Visible,
    /// This host under a former name, or a copy of its snapshot. A process that is missing here may
    /// be alive there.
    Renamed,
    Rebooted,
    Hidden(&'static str),
}

impl Place {
    fn seen_from(&self, here: &Place) -> Visibility {
        let same_machine = self.machine.is_some() && self.machine == here.machine;
        let same_host = self.host == here.host || (same_machine && sys::MACHINE_IS_HARDWARE);
        if self.boot != here.boot {
            if same_machine && same_host {
                Visibility::Rebooted
            } else {
                Visibility::Hidden(ANOTHER_HOST)
            }
        } else if self.pid_ns != here.pid_ns {
            Visibility::Hidden("it is in another pid namespace")
        } else if same_host {
            Visibility::Visible
        } else {
            Visibility::Renamed
        }
    }
}

impl StartId {
    /// Whether both are the same process. `None` if they have no field that can be compared.
    fn is(self, other: StartId, same_clock: bool) -> Option<bool> {
        let equal = |a: Option<u64>, b: Option<u64>| Some(a? == b?);
        let start = equal(self.start, other.start).filter(|_| same_clock);
        start.into_iter().chain(equal(self.serial, other.serial)).reduce(|a, b| a && b)
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pid {} on {}", self.pid, self.place.host)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(host: &str, machine: Option<&str>, boot: &str) -> Place {
        let machine = machine.map(String::from);
        Place { host: host.into(), machine, boot: boot.into(), pid_ns: 1, time_ns: 1 }
    }

    #[test]
    fn another_boot_is_a_reboot_only_on_the_same_machine() {
        let visibility = |then, now| place("ci", then, "1").seen_from(&place("ci", now, "2"));
        assert_eq!(visibility(Some("a"), Some("a")), Visibility::Rebooted);
        for (then, now) in [(Some("a"), Some("b")), (Some("a"), None), (None, None)] {
            assert_eq!(visibility(then, now), Visibility::Hidden(ANOTHER_HOST), "{then:?} {now:?}");
        }
    }

    #[test]
    fn start_ids_are_compared_by_every_field_that_both_have() {
        let start_id = |start, serial| StartId { start, serial };
        let first = start_id(Some(5), Some(70));
        assert_eq!(first.is(start_id(Some(5), Some(71)), true), Some(false), "reuse within a tick");
        assert_eq!(first.is(start_id(Some(9), Some(70)), false), Some(true), "a shifted clock");
        assert_eq!(first.is(start_id(None, Some(70)), true), Some(true), "a hidden start time");
        assert_eq!(first.is(start_id(Some(9), None), true), Some(false), "an older kernel");
        assert_eq!(first.is(start_id(Some(9), None), false), None, "and a shifted clock there");
    }
}

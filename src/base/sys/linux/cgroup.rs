//! The limits that cgroups, of version 1 or 2, put on a process.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};

pub const MOUNT: &str = "/sys/fs/cgroup";

/// One cgroup's directory.
pub struct Group {
    dir: PathBuf,
    pub is_v2: bool,
}

/// The cgroups through which the controller can limit a process: its own, and all above them.
/// `membership` is the text of its `/proc/PID/cgroup`.
pub fn enclosing(mount: &Path, membership: &str, controller: &str) -> Vec<Group> {
    let of_line = |line: &str| {
        let (controllers, own) = line.split_once(':')?.1.split_once(':')?;
        let is_v2 = controllers.is_empty();
        let root = if is_v2 { mount.to_owned() } else { mount.join(controller) };
        let paths = Path::new(own.trim_start_matches('/')).ancestors();
        let groups = paths.map(|path| Group { dir: root.join(path), is_v2 });
        (is_v2 || controllers.split(',').any(|name| name == controller))
            .then(|| Vec::from_iter(groups))
    };
    membership.lines().filter_map(of_line).flatten().collect()
}

impl Group {
    /// Empty if the cgroup has no such file.
    pub fn read(&self, file: &str) -> String {
        read_to_string(self.dir.join(file)).unwrap_or_default()
    }

    /// `None` also for `max` and `-1`, which mean that there is no limit.
    pub fn number(&self, file: &str) -> Option<u64> {
        self.read(file).trim().parse().ok()
    }

    /// In bytes.
    pub fn memory_limit(&self) -> Option<u64> {
        self.number(if self.is_v2 { "memory.max" } else { "memory.limit_in_bytes" })
    }

    /// In thousandths of a processor.
    pub fn cpu_limit(&self) -> Option<u64> {
        let text = match self.is_v2 {
            true => self.read("cpu.max"),
            false => self.read("cpu.cfs_quota_us") + &self.read("cpu.cfs_period_us"),
        };
        let mut numbers = text.split_whitespace().map(|word| word.parse::<u64>().ok());
        numbers.next()??.saturating_mul(1000).checked_div(numbers.next()??)
    }
}

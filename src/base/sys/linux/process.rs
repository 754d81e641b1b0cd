//! Facts about other processes. There are none for a process that has ended or that this user may
//! not inspect.

use std::path::PathBuf;
use std::{fs, io};

use rustix::process::{Resource, Rlimit};

pub fn pids() -> io::Result<Vec<u32>> {
    let entries = fs::read_dir("/proc")?.collect::<io::Result<Vec<_>>>()?;
    Ok(entries.iter().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
}

/// The `/proc` of an outer pid namespace numbers processes differently.
pub fn sees_own_pids() -> bool {
    fs::read_link("/proc/self").is_ok_and(|link| link == *std::process::id().to_string())
}

pub fn parent(pid: u32) -> Option<u32> {
    Some(statistics(pid)?.parent)
}

/// The CPU time, in clock ticks, of all the process's threads and of the children that it has
/// waited for.
pub fn cpu_time(pid: u32) -> Option<u64> {
    Some(statistics(pid)?.cpu_time)
}

fn statistics(pid: u32) -> Option<Statistics> {
    Statistics::parse(&fs::read(format!("/proc/{pid}/stat")).ok()?)
}

#[derive(Debug, PartialEq)]
pub(in crate::base::sys) struct Statistics {
    pub parent: u32,
    pub cpu_time: u64,
}

impl Statistics {
    /// As in proc_pid_stat(5).
    pub fn parse(stat: &[u8]) -> Option<Statistics> {
        // The name comes first and may hold anything, so count from its closing bracket.
        let fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
        let field = |at| fields.split_whitespace().nth(at);
        let add = |sum: u64, at| sum.checked_add(field(at)?.parse().ok()?);
        Some(Statistics { parent: field(1)?.parse().ok()?, cpu_time: (11..15).try_fold(0, add)? })
    }
}

pub fn working_directory(pid: u32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/cwd")).ok()
}

pub fn arguments(pid: u32) -> Vec<String> {
    strings(pid, "cmdline")
}

pub fn variable(pid: u32, name: &str) -> Option<String> {
    let value = |entry: &String| Some(entry.strip_prefix(name)?.strip_prefix('=')?.to_owned());
    strings(pid, "environ").iter().find_map(value)
}

fn strings(pid: u32, file: &str) -> Vec<String> {
    let bytes = fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).split_terminator('\0').map(String::from).collect()
}

/// Gives this process a number that every descendant inherits, whatever becomes of its parent,
/// session, environment and descriptors. The number is stored as the limit on file locks, which the
/// kernel has not enforced since 2.4.25. If that limit is already low, nothing happens.
pub fn set_inherited_limit(number: u64) {
    let limit = Rlimit { current: Some(number), maximum: Some(number) };
    let _ = rustix::process::setrlimit(Resource::Locks, limit);
}

pub fn inherited_limit(pid: u32) -> Option<u64> {
    if pid == std::process::id() {
        return rustix::process::getrlimit(Resource::Locks).maximum;
    }
    let limits = fs::read_to_string(format!("/proc/{pid}/limits")).ok()?;
    let line = limits.lines().find_map(|line| line.strip_prefix("Max file locks"))?;
    line.split_whitespace().nth(1)?.parse().ok()
}

/// Orphaned descendants become this process's children instead of init's.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}

/// The path of the running binary, valid even after an upgrade replaced its file.
pub fn own_executable() -> PathBuf {
    "/proc/self/exe".into()
}

/// A process started through [`own_executable`] would otherwise be listed as `exe`.
pub fn set_process_name() {
    let _ = rustix::thread::set_name(c"tenure");
}

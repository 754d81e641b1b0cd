//! Reading a process's confinement from `/proc`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;

use super::{Conditions, Confinement};
use crate::base::sys::linux::cgroup::{self, Group};

/// Lines of `/proc/PID/limits`, and what messages call them. The limit on open files is left out,
/// because Tenure's services raise their own.
const LIMITS: [(&str, &str); 5] = [
    ("Max cpu time", "limit on CPU time"),
    ("Max file size", "limit on file size"),
    ("Max data size", "limit on data size"),
    ("Max processes", "limit on processes"),
    ("Max address space", "limit on address space"),
];

const LABELS: [&str; 4] =
    ["attr/current", "attr/exec", "attr/apparmor/current", "attr/apparmor/exec"];

/// The position of the scheduling policy in `/proc/PID/stat`, counted from after the name.
const POLICY: usize = 38;

/// `None` if the process has ended, or `/proc` does not show it.
pub fn of(pid: u32) -> Option<Confinement> {
    if !crate::base::sys::sees_own_pids() {
        return None;
    }
    let dir = Path::new("/proc").join(pid.to_string());
    // A kernel that lacks a feature lacks its file, for every process alike.
    let read = |file: &str| {
        String::from_utf8_lossy(&fs::read(dir.join(file)).unwrap_or_default()).into_owned()
    };
    let (status, cgroups) = (read("status"), read("cgroup"));
    let field = |name: &str| {
        status.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
    };
    let text = |name| field(name).unwrap_or_default().to_owned();
    let number = |name, radix| u64::from_str_radix(field(name)?, radix).ok();
    let labels = LABELS.map(|file| read(file).trim_end_matches(['\n', '\0']).to_owned());
    let stat = read("stat");
    let policy = stat.rsplit(')').next().and_then(|rest| rest.split_whitespace().nth(POLICY));
    Some(Confinement {
        namespaces: namespaces(&dir),
        first_mount: first_mount(&dir)?,
        user_map: read("uid_map"),
        users: field("Uid")?.to_owned(),
        primary_groups: text("Gid"),
        groups: text("Groups").split_whitespace().map(String::from).collect(),
        capabilities: ["CapPrm", "CapBnd", "CapInh", "CapAmb"]
            .map(|set| number(set, 16).unwrap_or(0)),
        no_new_privileges: field("NoNewPrivs") == Some("1"),
        seccomp_filters: match field("Seccomp") {
            None | Some("0") => 0,
            Some(_) => number("Seccomp_filters", 10).unwrap_or(u64::MAX),
        },
        labels: labels.into_iter().filter(|label| !label.is_empty()).collect(),
        scheduling: vec![
            text("Cpus_allowed"),
            text("Mems_allowed"),
            policy.unwrap_or_default().to_owned(),
            read("oom_score_adj"),
        ],
        conditions: Conditions {
            umask: number("Umask", 8).unwrap_or(0),
            limits: limits(&read("limits"), &cgroups),
        },
        cgroups,
    })
}

fn namespaces(dir: &Path) -> Option<BTreeMap<String, String>> {
    let mut namespaces = BTreeMap::new();
    for entry in fs::read_dir(dir.join("ns")).ok()? {
        let entry = entry.ok()?;
        let id = fs::read_link(entry.path()).ok()?;
        namespaces.insert(entry.file_name().into_string().ok()?, id.display().to_string());
    }
    Some(namespaces)
}

/// The mount's id, which no other namespace has, and its path as the process sees it.
fn first_mount(dir: &Path) -> Option<String> {
    let mounts = BufReader::new(File::open(dir.join("mountinfo")).ok()?);
    let line = mounts.split(b'\n').next()?.ok()?;
    Some(Vec::from_iter(String::from_utf8_lossy(&line).split(' ').take(5)).join(" "))
}

fn limits(rlimits: &str, cgroups: &str) -> BTreeMap<&'static str, u64> {
    let soft = |start: &str| {
        let rest = rlimits.lines().find_map(|line| line.strip_prefix(start))?;
        rest.split_whitespace().next()?.parse().ok()
    };
    let lowest = |controller, limit: fn(&Group) -> Option<u64>| {
        let groups = cgroup::enclosing(Path::new(cgroup::MOUNT), cgroups, controller);
        groups.iter().filter_map(limit).min()
    };
    let of_cgroups = [
        ("cgroup limit on memory", lowest("memory", Group::memory_limit)),
        ("cgroup limit on CPU", lowest("cpu", Group::cpu_limit)),
    ];
    let all = LIMITS.map(|(start, name)| (name, soft(start))).into_iter().chain(of_cgroups);
    all.filter_map(|(name, limit)| Some((name, limit?))).collect()
}

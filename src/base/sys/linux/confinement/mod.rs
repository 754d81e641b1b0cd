//! Whether another process is confined like this one.
//!
//! `/proc` does not show a Landlock domain. But the kernel shows a process's namespaces only to
//! those that may trace it, and Landlock forbids tracing anything outside the domain. So a process
//! whose namespaces can be read is under every Landlock rule of the reader.

mod read;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use crate::base::sys::Restriction::{self, Limit, Sandbox};

/// `CAP_WAKE_ALARM`, which systemd gives to local logins and user services but not to remote logins.
const WAKE_ALARM: u64 = 1 << 35;

/// What `/proc` shows of the restrictions that a process's children inherit.
#[derive(Debug, Clone, Default, PartialEq)]
struct Confinement {
    /// By kind. `None` if the reader may not trace the process.
    namespaces: Option<BTreeMap<String, String>>,
    /// The first mount that the process sees, which differs in another mount namespace and under
    /// another root directory. Unlike `namespaces`, anyone may read it and `user_map`.
    first_mount: String,
    user_map: String,
    users: String,
    primary_groups: String,
    groups: BTreeSet<String>,
    /// The permitted, bounding, inheritable and ambient sets.
    capabilities: [u64; 4],
    no_new_privileges: bool,
    /// `u64::MAX` if there are some, and the kernel is too old to count them.
    seccomp_filters: u64,
    /// Of AppArmor, SELinux or Smack.
    labels: Vec<String>,
    cgroups: String,
    /// The processors and memory nodes, the scheduling policy, and the score for the OOM killer.
    scheduling: Vec<String>,
    /// A worker takes these from its dispatcher, whoever its parent is.
    conditions: Conditions,
}

#[derive(Debug, Clone, Default, PartialEq)]
struct Conditions {
    umask: u64,
    /// By name, for the resources that have a limit.
    limits: BTreeMap<&'static str, u64>,
}

/// Whether a child of that process is sure to be confined like a child of this one.
pub fn is_confined_alike(pid: u32) -> bool {
    let both = read::of(std::process::id()).zip(read::of(pid));
    both.is_some_and(|(own, other)| own.is_like(other, || read::of(1)))
}

/// A restriction that this process has, and that process lacks.
pub fn missing_restriction(pid: u32) -> Option<Restriction> {
    match read::of(std::process::id()).zip(read::of(pid)) {
        Some((own, other)) => own.missing_in(&other, read::of(1).as_ref()),
        None => Some(Sandbox("view of /proc")),
    }
}

impl Confinement {
    /// `init` reads the first process of the pid namespace.
    fn is_like(&self, other: Confinement, init: impl FnOnce() -> Option<Confinement>) -> bool {
        self.namespaces.is_some()
            && *self == Confinement { conditions: self.conditions.clone(), ..other }
            && self.has_only_common_filters(init)
    }

    /// Seccomp filters can be counted and not compared. A container gives all its processes the same
    /// ones, so only those that `init` has too are known to be shared.
    fn has_only_common_filters(&self, init: impl FnOnce() -> Option<Confinement>) -> bool {
        match self.seccomp_filters {
            0 => true,
            u64::MAX => false,
            count => init().is_some_and(|init| init.seccomp_filters == count),
        }
    }

    fn missing_in(&self, other: &Confinement, init: Option<&Confinement>) -> Option<Restriction> {
        // A service manager may give `other` mounts of its own. That matters only if this process
        // has left those of `init` too.
        let has_own_mounts = self.first_mount != other.first_mount
            && init.is_none_or(|init| init.first_mount != self.first_mount);
        let has_own_namespace = match (&self.namespaces, &other.namespaces) {
            (Some(own), Some(theirs)) => {
                own.iter().any(|(kind, id)| kind != "mnt" && theirs.get(kind) != Some(id))
            }
            _ => false,
        };
        let extra_capabilities = |set: usize| other.capabilities[set] & !self.capabilities[set];
        // Other credentials hide the namespaces too, and say nothing about Landlock.
        let is_kept_out = other.namespaces.is_none()
            && self.primary_groups == other.primary_groups
            && extra_capabilities(0) == 0;
        let confines = |label: &String| !label.contains("unconfined") && label != "kernel";
        let (own, theirs) = (&self.conditions, &other.conditions);
        let is_lower = |(name, limit): &(&&str, &u64)| {
            theirs.limits.get(*name).is_none_or(|theirs| *limit < theirs)
        };
        let lower_limit = own.limits.iter().find(is_lower).map(|(name, _)| *name);
        [
            (self.user_map != other.user_map, Sandbox("user namespace")),
            (has_own_mounts, Sandbox("mount namespace or root directory")),
            (has_own_namespace, Sandbox("namespaces")),
            (self.users != other.users, Sandbox("user id")),
            (self.seccomp_filters > other.seccomp_filters, Sandbox("seccomp filter")),
            (self.no_new_privileges && !other.no_new_privileges, Sandbox("no_new_privs flag")),
            (
                (0..4).any(|set| extra_capabilities(set) & !WAKE_ALARM != 0),
                Sandbox("limits on capabilities"),
            ),
            (
                self.labels != other.labels && self.labels.iter().any(confines),
                Sandbox("security label"),
            ),
            (is_kept_out, Sandbox("sandbox, such as Landlock")),
            (
                self.primary_groups != other.primary_groups
                    || !other.groups.is_subset(&self.groups),
                Limit("set of groups"),
            ),
            (lower_limit.is_some(), Limit(lower_limit.unwrap_or_default())),
            (own.umask & !theirs.umask != 0, Limit("umask")),
        ]
        .into_iter()
        .find_map(|(is_missing, restriction)| is_missing.then_some(restriction))
    }
}

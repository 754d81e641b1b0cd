//! How much memory a new agent could use, inside a container too.

use std::fs::read_to_string;
use std::io;
use std::path::Path;

use super::cgroup::{self, Group};

pub fn free_memory() -> io::Result<u64> {
    let machine = field(&read_to_string("/proc/meminfo")?, "MemAvailable:")
        .ok_or_else(|| io::Error::other("/proc/meminfo has no MemAvailable"))?;
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let container = left_in_groups(Path::new(cgroup::MOUNT), &groups);
    Ok(container.unwrap_or(u64::MAX).min(machine * 1024))
}

/// The least free memory under the limit of any cgroup that this process is in.
fn left_in_groups(mount: &Path, groups: &str) -> Option<u64> {
    let left = |group: &Group| {
        let limit = group.memory_limit()?;
        let used =
            group.number(if group.is_v2 { "memory.current" } else { "memory.usage_in_bytes" });
        Some(limit.saturating_sub(used?.saturating_sub(reclaimable(group))))
    };
    cgroup::enclosing(mount, groups, "memory").iter().filter_map(left).min()
}

/// What the kernel frees before it kills a process: the file cache, which is active once it has been
/// read twice, and cached directory entries and inodes. Version 1 does not report the last two.
/// Files in a tmpfs are in none of these counters.
fn reclaimable(group: &Group) -> u64 {
    let counters: &[&str] = match group.is_v2 {
        true => &["active_file", "inactive_file", "slab_reclaimable"],
        false => &["total_active_file", "total_inactive_file"],
    };
    let stat = group.read("memory.stat");
    counters.iter().filter_map(|name| field(&stat, name)).fold(0, u64::saturating_add)
}

pub fn field(text: &str, name: &str) -> Option<u64> {
    let mut lines = text.lines().map(str::split_whitespace);
    lines.find_map(|mut words| (words.next()? == name).then(|| words.next()?.parse().ok())?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mount_with(files: &[(&str, &str)]) -> tempfile::TempDir {
        let mount = tempfile::tempdir().unwrap();
        for (file, content) in files {
            let path = mount.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, content).unwrap();
        }
        mount
    }

    #[test]
    fn the_tightest_enclosing_container_limit_counts_in_both_cgroup_versions() {
        let mount = mount_with(&[
            ("a/memory.max", "1000\n"),
            ("a/memory.current", "900\n"),
            ("a/memory.stat", "inactive_file 200\n"),
            ("a/b/memory.max", "max\n"),
            ("a/b/memory.current", "10\n"),
            ("memory/memory.limit_in_bytes", "500\n"),
            ("memory/memory.usage_in_bytes", "450\n"),
        ]);
        assert_eq!(left_in_groups(mount.path(), "0::/a/b\n"), Some(300));
        assert_eq!(left_in_groups(mount.path(), "4:memory:/docker/x\n0::/\n"), Some(50));
        assert_eq!(left_in_groups(mount.path(), "0::/\n"), None);
    }

    #[test]
    fn a_warm_cache_counts_as_free_and_a_tmpfs_does_not() {
        let v2 = "file 850\nshmem 200\nactive_file 600\ninactive_file 50\nslab_reclaimable 30\n";
        let v1 = "active_file 1\ntotal_cache 850\ntotal_active_file 600\ntotal_inactive_file 50\n";
        let mount = mount_with(&[
            ("memory.max", "1000\n"),
            ("memory.current", "990\n"),
            ("memory.stat", v2),
            ("memory/memory.limit_in_bytes", "1000\n"),
            ("memory/memory.usage_in_bytes", "990\n"),
            ("memory/memory.stat", v1),
        ]);
        assert_eq!(left_in_groups(mount.path(), "0::/\n"), Some(690));
        assert_eq!(left_in_groups(mount.path(), "4:memory:/\n"), Some(660));
    }
}

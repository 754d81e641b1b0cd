//! How much memory a new agent could use, inside a container too.

use std::fs::read_to_string;
use std::io;
use std::path::Path;

pub fn free_memory() -> io::Result<u64> {
    let machine = field(&read_to_string("/proc/meminfo")?, "MemAvailable:")
        .ok_or_else(|| io::Error::other("/proc/meminfo has no MemAvailable"))?;
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let container = left_in_groups(Path::new("/sys/fs/cgroup"), &groups);
    Ok(container.unwrap_or(u64::MAX).min(machine * 1024))
}

/// The least free memory under the limit of any cgroup (v1 or v2) that this process is in. Inactive
/// file cache counts as free, because the kernel drops it before it kills a process.
fn left_in_groups(mount: &Path, groups: &str) -> Option<u64> {
    let left = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (root, limit, used, cache) = if controllers.is_empty() {
            (mount.to_owned(), "memory.max", "memory.current", "inactive_file")
        } else if controllers.split(',').any(|name| name == "memory") {
            let root = mount.join("memory");
            (root, "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")
        } else {
            return None;
        };
        let left_in = |group: &Path| {
            let read = |name| read_to_string(root.join(group).join(name)).ok();
            let number = |name| read(name)?.trim().parse::<u64>().ok();
            let limit = number(limit)?;
            let cache = read("memory.stat").and_then(|stat| field(&stat, cache)).unwrap_or(0);
            Some(limit.saturating_sub(number(used)?.saturating_sub(cache)))
        };
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(left_in).min()
    };
    groups.lines().filter_map(left).min()
}

pub fn field(text: &str, name: &str) -> Option<u64> {
    let mut lines = text.lines().map(str::split_whitespace);
    lines.find_map(|mut words| (words.next()? == name).then(|| words.next()?.parse().ok())?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_enclosing_container_limit_counts_in_both_cgroup_versions() {
        let mount = tempfile::tempdir().unwrap();
        for (file, content) in [
            ("a/memory.max", "1000\n"),
            ("a/memory.current", "900\n"),
            ("a/memory.stat", "active_file 7\ninactive_file 200\n"),
            ("a/b/memory.max", "max\n"),
            ("a/b/memory.current", "10\n"),
            ("memory/memory.limit_in_bytes", "500\n"),
            ("memory/memory.usage_in_bytes", "450\n"),
        ] {
            let path = mount.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, content).unwrap();
        }
        assert_eq!(left_in_groups(mount.path(), "0::/a/b\n"), Some(300));
        assert_eq!(left_in_groups(mount.path(), "4:memory:/docker/x\n0::/\n"), Some(50));
        assert_eq!(left_in_groups(mount.path(), "0::/\n"), None);
    }
}

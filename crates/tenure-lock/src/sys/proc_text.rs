//! Reading the text of Linux's `/proc` files.

/// Field 22 of `stat`. Field 2 is the name, in brackets, and may hold brackets and spaces itself.
pub(crate) fn start_time(stat: &str) -> Option<u64> {
    stat.rsplit_once(')')?.1.split_ascii_whitespace().nth(19)?.parse().ok()
}

/// The pid in a file's line of `locks`: `1: FLOCK ADVISORY WRITE 812 fe:01:1054 0 EOF`.
pub(crate) fn flock_holder(locks: &str, file: &str) -> Option<u32> {
    locks.lines().find_map(|line| match line.split_ascii_whitespace().collect::<Vec<_>>()[..] {
        [_, "FLOCK", _, _, pid, id, ..] if id == file => Some(pid.parse().unwrap_or(0)),
        _ => None,
    })
}

/// The major and minor number in a mount's line of `mountinfo`: `36 35 98:0 / /mnt …`.
pub(crate) fn device_of_mount(mounts: &str, mount: &str) -> Option<(u32, u32)> {
    let rest = mounts.lines().find_map(|line| line.strip_prefix(mount)?.strip_prefix(' '))?;
    let (major, minor) = rest.split(' ').nth(1)?.split_once(':')?;
    Some((major.parse().ok()?, minor.parse().ok()?))
}

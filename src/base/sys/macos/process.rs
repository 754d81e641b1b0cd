//! Facts about other processes. There are none for a process that has ended or that this user may
//! not inspect.

use std::ffi::OsString;
use std::io;
use std::mem::zeroed;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::ptr::null_mut;

use super::{arguments::split, checked, sysctl};

const LAUNCHD: u32 = 1;

pub fn pids() -> io::Result<Vec<u32>> {
    // Pids end at 99,999, so this has room for all of them.
    let mut pids = vec![0u32; 100_000];
    let size = size_of_val(&pids[..]) as i32;
    // SAFETY: the call is told the size of the buffer in bytes.
    match unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size) } {
        count @ 1.. => pids.truncate(count as usize),
        _ => return Err(io::Error::last_os_error()),
    }
    // The kernel itself.
    pids.retain(|pid| *pid != 0);
    Ok(pids)
}

/// There are no pid namespaces.
pub fn sees_own_pids() -> bool {
    true
}

/// Orphans go to launchd, and no process can adopt them. But every member of a session descends
/// from its leader, so the leader is reported as an orphan's parent. A worker leads its session.
pub fn parent(pid: u32) -> Option<u32> {
    // SAFETY: that flavour fills that structure. Unlike the long one, it answers for other users.
    let info: libc::proc_bsdshortinfo = unsafe { info(pid, libc::PROC_PIDT_SHORTBSDINFO) }?;
    // SAFETY: the call takes no pointer.
    let leader = u32::try_from(unsafe { libc::getsid(pid as i32) }).ok();
    let adopter = leader.filter(|it| info.pbsi_ppid == LAUNCHD && *it > LAUNCHD && *it != pid);
    Some(adopter.unwrap_or(info.pbsi_ppid))
}

/// The CPU time, in the processor's ticks, of all the process's threads and of the children that it
/// has waited for.
pub fn cpu_time(pid: u32) -> Option<u64> {
    // SAFETY: all zeros is a valid value, and it is the structure of the version asked for.
    let used = unsafe {
        let mut used: libc::rusage_info_v2 = zeroed();
        let into = (&raw mut used).cast();
        checked(libc::proc_pid_rusage(pid as i32, libc::RUSAGE_INFO_V2, into)).ok()?;
        used
    };
    Some(
        used.ri_user_time
            + used.ri_system_time
            + used.ri_child_user_time
            + used.ri_child_system_time,
    )
}

pub fn working_directory(pid: u32) -> Option<PathBuf> {
    // SAFETY: that flavour fills that structure.
    let info: libc::proc_vnodepathinfo = unsafe { info(pid, libc::PROC_PIDVNODEPATHINFO) }?;
    let bytes = info.pvi_cdir.vip_path.as_flattened().iter().map(|byte| *byte as u8);
    let path = Vec::from_iter(bytes.take_while(|byte| *byte != 0));
    (!path.is_empty()).then(|| OsString::from_vec(path).into())
}

/// # Safety
///
/// `T` must be the C structure that `flavour` fills.
unsafe fn info<T>(pid: u32, flavour: i32) -> Option<T> {
    let size = size_of::<T>() as i32;
    // SAFETY: all zeros is a valid value of such a structure, and the call is told its size.
    unsafe {
        let mut info: T = zeroed();
        let filled = libc::proc_pidinfo(pid as i32, flavour, 0, (&raw mut info).cast(), size);
        (filled == size).then_some(info)
    }
}

pub fn arguments(pid: u32) -> Vec<String> {
    strings(pid).unwrap_or_default().0
}

/// The kernel hides the environment of the system's own programs, such as `/bin/sh`.
pub fn variable(pid: u32, name: &str) -> Option<String> {
    let value = |entry: &String| Some(entry.strip_prefix(name)?.strip_prefix('=')?.to_owned());
    strings(pid)?.1.iter().find_map(value)
}

fn strings(pid: u32) -> Option<(Vec<String>, Vec<String>)> {
    let mut size = u32::from_ne_bytes(sysctl(c"kern.argmax").ok()?) as usize;
    let (mut bytes, mut name) =
        (vec![0u8; size], [libc::CTL_KERN, libc::KERN_PROCARGS2, pid as i32]);
    // SAFETY: the call is told the length of the name and of the buffer, and sets nothing.
    let answer = unsafe {
        libc::sysctl(name.as_mut_ptr(), 3, bytes.as_mut_ptr().cast(), &mut size, null_mut(), 0)
    };
    checked(answer).ok().and_then(|_| split(bytes.get(..size)?))
}

/// Does nothing, because macOS has no inherited limit that another process can read.
pub fn set_inherited_limit(_: u64) {}

pub fn inherited_limit(_: u32) -> Option<u64> {
    None
}

/// macOS has no subreapers. [`parent`] compensates as far as it can.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(())
}

/// After an upgrade this is the new binary.
pub fn own_executable() -> PathBuf {
    std::env::current_exe().unwrap_or_else(|_| "tenure".into())
}

/// On macOS the process already has the name of its file.
pub fn set_process_name() {}

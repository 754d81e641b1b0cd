//! Whether another process is confined like this one. macOS tells only whether a process is in a
//! sandbox, and not in which.

use std::ffi::{c_char, c_int};

use crate::base::sys::Restriction;

unsafe extern "C" {
    /// From libSystem. With no operation it returns 0 for a process that is in no sandbox.
    fn sandbox_check(pid: libc::pid_t, operation: *const c_char, filter: c_int, ...) -> c_int;
}

fn may_be_in_sandbox(pid: u32) -> bool {
    // SAFETY: the operation may be null, and filter 0 takes no further argument.
    unsafe { sandbox_check(pid as libc::pid_t, std::ptr::null(), 0) != 0 }
}

/// Whether a child of that process is sure to be confined like a child of this one.
pub fn is_confined_alike(pid: u32) -> bool {
    !may_be_in_sandbox(std::process::id()) && !may_be_in_sandbox(pid)
}

/// A restriction that this process has, and that process lacks.
pub fn missing_restriction(pid: u32) -> Option<Restriction> {
    (may_be_in_sandbox(std::process::id()) && !may_be_in_sandbox(pid))
        .then_some(Restriction::Sandbox("sandbox"))
}

//! A deadline for the whole process that needs no thread. Starting one would slow down every hook call.

#![allow(unsafe_code)]

use std::io;
use std::sync::OnceLock;

/// What to print on standard error, and the exit code.
static EXIT: OnceLock<(String, u8)> = OnceLock::new();

/// Ends this process after `seconds`, whatever it is doing. Only the first call's message and code
/// are used.
pub fn end_after(seconds: u32, message: String, code: u8) -> io::Result<()> {
    let _ = EXIT.set((message, code));
    // SAFETY: all zeros is a valid `sigaction` and `sigset_t`, the pointers are to live locals, and
    // the handler makes only calls that are safe in one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = end as *const () as usize;
        // The signal mask is inherited from the parent, and may block the signal.
        let mut only: libc::sigset_t = std::mem::zeroed();
        libc::sigemptyset(&mut only);
        libc::sigaddset(&mut only, libc::SIGALRM);
        if libc::sigaction(libc::SIGALRM, &action, std::ptr::null_mut()) != 0
            || libc::sigprocmask(libc::SIG_UNBLOCK, &only, std::ptr::null_mut()) != 0
        {
            return Err(io::Error::last_os_error());
        }
        libc::alarm(seconds);
    }
    Ok(())
}

extern "C" fn end(_: libc::c_int) {
    let Some((message, code)) = EXIT.get() else { return };
    // SAFETY: `message` lives for ever, and both calls are async-signal-safe.
    unsafe {
        libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len());
        libc::_exit((*code).into());
    }
}

//! A deadline for the whole process that needs no thread. Starting one would slow down every hook call.

#![allow(unsafe_code)]

use std::io;
use std::sync::OnceLock;

/// What to print on standard error, and the exit code.
static LAST_WORDS: OnceLock<(String, u8)> = OnceLock::new();

/// Ends this process after so many seconds, whatever it is doing. Only the first call's words count.
pub fn end_after(seconds: u32, words: String, code: u8) -> io::Result<()> {
    let _ = LAST_WORDS.set((words, code));
    // SAFETY: all zeros is a valid `sigaction` and `sigset_t`, the pointers are to live locals, and
    // the handler makes only calls that are safe in one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = end as *const () as usize;
        // A caller's mask is inherited, and may hold the signal back.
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
    let Some((words, code)) = LAST_WORDS.get() else { return };
    // SAFETY: `words` lives for ever, and both calls are async-signal-safe.
    unsafe {
        libc::write(libc::STDERR_FILENO, words.as_ptr().cast(), words.len());
        libc::_exit((*code).into());
    }
}

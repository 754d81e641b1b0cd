//! Stops a thread of a child at each of its system calls.

#![allow(unsafe_code)]

use std::io::Error;
use std::ptr::null_mut;

pub struct Tracer(i32);

impl Tracer {
    /// Stops the thread where it is.
    pub fn attach(thread: i32) -> Tracer {
        let tracer = Tracer(thread);
        tracer.request(libc::PTRACE_SEIZE as _);
        tracer.request(libc::PTRACE_INTERRUPT as _);
        tracer.wait();
        tracer
    }

    /// Lets it run until it enters or leaves a system call.
    pub fn step(&self) {
        self.request(libc::PTRACE_SYSCALL as _);
        self.wait();
    }

    pub fn resume(self) {
        self.request(libc::PTRACE_DETACH as _);
    }

    /// Blocks until the thread stops or has ended.
    pub fn wait(&self) {
        // SAFETY: the status pointer may be null.
        assert_eq!(unsafe { libc::waitpid(self.0, null_mut(), libc::__WALL) }, self.0);
    }

    fn request(&self, request: libc::c_long) {
        // SAFETY: none of the requests above takes an address.
        let done = unsafe { libc::syscall(libc::SYS_ptrace, request, self.0, 0usize, 0usize) };
        assert_eq!(done, 0, "ptrace: {}", Error::last_os_error());
    }
}

pub fn thread_id() -> i32 {
    // SAFETY: the call takes nothing and cannot fail.
    unsafe { libc::gettid() }
}

/// Ends the main thread and leaves the others running.
pub fn end_main_thread() {
    extern "C" fn leave(_: i32) {
        // SAFETY: the test harness's main thread is only waiting, and holds nothing.
        unsafe { libc::syscall(libc::SYS_exit, 0) };
    }
    // SAFETY: the handler makes one system call.
    unsafe {
        libc::signal(libc::SIGUSR1, leave as *const () as usize);
        libc::syscall(libc::SYS_tgkill, libc::getpid(), libc::getpid(), libc::SIGUSR1);
    }
}

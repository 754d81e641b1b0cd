//! Starts one command and passes this process's signals on to it.
//!
//! The handlers do the passing themselves, so it goes on while the caller is busy. They signal by
//! pid, which is safe here alone: the command is a child, and is not reaped before [`disconnect`].

#![allow(unsafe_code)]

use std::io;
use std::mem::zeroed;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32};

use libc::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, c_int};

const RELAYED: [c_int; 7] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM];

static TARGET: AtomicI32 = AtomicI32::new(0);
static CTRL_C: AtomicBool = AtomicBool::new(false);

/// Starts the command. `prepare` runs in its process, just before the program is loaded.
///
/// The caller must have no other thread yet if `prepare` allocates or takes a lock.
pub fn spawn(mut command: Command, prepare: &(dyn Fn() + Sync)) -> io::Result<Child> {
    // SAFETY: zeroed sets are valid, and every pointer outlives its call. `command` is dropped
    // before this returns, so the hook cannot outlive `prepare`.
    unsafe {
        let prepare: &'static (dyn Fn() + Sync) = std::mem::transmute(prepare);
        // An ignored SIGCHLD is inherited, and would make the kernel discard the command's status.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        // A signal that came between the fork and the handlers would end this process alone.
        let (mut relayed, mut before) = (zeroed(), zeroed());
        libc::sigemptyset(&mut relayed);
        for signal in RELAYED {
            libc::sigaddset(&mut relayed, signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &relayed, &mut before);
        command.pre_exec(move || {
            prepare();
            libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut());
            Ok(())
        });
        let child = command.spawn().inspect(|child| connect(child.id() as i32));
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut());
        child
    }
}

fn connect(pid: i32) {
    TARGET.store(pid, SeqCst);
    for signal in RELAYED {
        // SAFETY: a zeroed action is valid, and `relay` is async-signal-safe.
        unsafe {
            let mut action: libc::sigaction = zeroed();
            libc::sigaction(signal, null(), &mut action);
            // As under `nohup`, what the caller chose to ignore stays ignored.
            if action.sa_sigaction != libc::SIG_IGN {
                action.sa_sigaction = relay as *const () as usize;
                action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
                libc::sigaction(signal, &action, null_mut());
            }
        }
    }
}

/// Stops the passing. Later signals are dropped, so that they cannot cut a release short.
pub fn disconnect() {
    TARGET.store(0, SeqCst);
}

extern "C" fn relay(signal: c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    let target = TARGET.load(SeqCst);
    // SAFETY: the kernel passes a valid `info`, and these calls are async-signal-safe.
    unsafe {
        let typed = matches!(signal, SIGINT | SIGQUIT) && from_terminal(&*info);
        CTRL_C.fetch_or(typed && signal == SIGINT, SeqCst);
        // A key reaches the whole group, and many programs take a second Ctrl-C as "abort".
        if target != 0 && !(typed && libc::getpgid(target) == libc::getpgrp()) {
            libc::kill(target, signal);
        }
    }
}

#[cfg(target_os = "linux")]
fn from_terminal(info: &libc::siginfo_t) -> bool {
    info.si_code == libc::SI_KERNEL
}

#[cfg(not(target_os = "linux"))]
fn from_terminal(info: &libc::siginfo_t) -> bool {
    info.si_pid == 0
}

/// Dies of SIGINT if Ctrl-C was typed while the command ran.
pub fn die_if_interrupted() {
    if CTRL_C.load(SeqCst) {
        // SAFETY: neither call takes a pointer.
        unsafe {
            libc::signal(SIGINT, libc::SIG_DFL);
            libc::raise(SIGINT);
        }
    }
}

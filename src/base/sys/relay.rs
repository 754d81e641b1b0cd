//! Starts one command and passes this process's signals on to it.
//!
//! The signal handlers forward the signals themselves, so forwarding continues while the caller is
//! busy. Signalling by pid is safe here because the command is a child, and is not reaped before
//! [`disconnect`].

#![allow(unsafe_code)]

use std::ffi::OsString;
use std::io;
use std::mem::zeroed;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32};

use libc::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, c_int};
use rustix::process::Pid;

const RELAYED: [c_int; 7] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM];

static TARGET: AtomicI32 = AtomicI32::new(0);
static TOLD_TO_END: AtomicBool = AtomicBool::new(false);
static CTRL_C: AtomicBool = AtomicBool::new(false);

/// Forks, runs `prepare` in the child, and loads the program there. `words` must not be empty.
///
/// The caller must have no other thread yet if `prepare` allocates or takes a lock.
pub fn spawn(
    words: &[OsString],
    variables: &[(&str, &str)],
    prepare: &(dyn Fn() + Sync),
) -> io::Result<Pid> {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).envs(variables.iter().copied());
    // SAFETY: `command` is dropped before this returns, so it cannot outlive `prepare`.
    connected(|mask| unsafe {
        let prepare: &'static (dyn Fn() + Sync) = std::mem::transmute(prepare);
        command.pre_exec(move || {
            // `prepare` sees signals as the rest of the program does, and so do its children.
            libc::signal(libc::SIGPIPE, libc::SIG_IGN);
            libc::pthread_sigmask(libc::SIG_SETMASK, &mask, null_mut());
            prepare();
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
            Ok(())
        });
        Ok(command.spawn()?.id() as i32)
    })
}

/// Runs `start` with every signal blocked, because one that came between the start and the handlers
/// would end this process alone. `start` is given the mask that the command should have.
fn connected(start: impl FnOnce(libc::sigset_t) -> io::Result<i32>) -> io::Result<Pid> {
    // SAFETY: zeroed sets are valid, and every pointer outlives its call.
    unsafe {
        // An ignored SIGCHLD is inherited, and would make the kernel discard the command's status.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        let (mut all, mut before) = (zeroed(), zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let pid = start(before).inspect(|&pid| connect(pid));
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut());
        Pid::from_raw(pid?).ok_or_else(|| io::Error::other("the command has no pid"))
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

/// Stops forwarding. Later signals are dropped, so that they cannot interrupt the release of a lock
/// or lease.
pub fn disconnect() {
    TARGET.store(0, SeqCst);
}

extern "C" fn relay(signal: c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    let target = TARGET.load(SeqCst);
    // SAFETY: the kernel passes a valid `info`, and these calls are async-signal-safe.
    unsafe {
        let typed = matches!(signal, SIGINT | SIGQUIT) && from_terminal(&*info);
        TOLD_TO_END.fetch_or(matches!(signal, SIGTERM | SIGHUP), SeqCst);
        CTRL_C.fetch_or(typed && signal == SIGINT, SeqCst);
        // The terminal sends a typed signal to the whole group. It is not sent again, because many
        // programs treat a second Ctrl-C as "abort".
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

/// Whether TERM or HUP has come since the command started.
pub fn told_to_end() -> bool {
    TOLD_TO_END.load(SeqCst)
}

/// A child that has ended, which is left unreaped. It is an error if there is no child at all.
pub fn ended_child() -> io::Result<Option<Pid>> {
    // SAFETY: a zeroed `info` is valid, and its pid stays zero if no child has ended.
    unsafe {
        let mut info: libc::siginfo_t = zeroed();
        match libc::waitid(libc::P_ALL, 0, &mut info, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT)
        {
            0 => Ok(Pid::from_raw(info.si_pid())),
            _ => Err(io::Error::last_os_error()),
        }
    }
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

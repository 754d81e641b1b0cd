//! The program's entry point where the C library is glibc.
//!
//! Rust's own entry point has glibc parse `/proc/self/maps`, only so that a stack overflow can be
//! named before it ends the process. This one does all the rest of that start-up.

#![allow(unsafe_code)]

use libc::{c_char, c_int};

// SAFETY: the crate is `no_main`, so nothing else has this name. `std::env::args` still works,
// because glibc hands the arguments to the standard library's initialiser.
#[unsafe(no_mangle)]
extern "C" fn main(_: c_int, _: *const *const c_char) -> c_int {
    // SAFETY: the one pointer is to a literal.
    unsafe {
        // Or the next file opened, perhaps a lock, would get what is written to a closed stream.
        for stream in 0..3 {
            if libc::fcntl(stream, libc::F_GETFD) == -1 {
                libc::open(c"/dev/null".as_ptr(), libc::O_RDWR);
            }
        }
        libc::signal(libc::SIGPIPE, libc::SIG_IGN);
    }
    // Unlike a return, this flushes standard output. 101 is the usual status after a panic.
    std::process::exit(std::panic::catch_unwind(crate::cli::main).unwrap_or(101).into())
}

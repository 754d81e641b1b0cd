//! Ending another thread's sleep.

use std::io::{Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use crate::base::error::{Context, Result};

/// A descriptor that a thread sleeps on. Waking a thread that is busy ends its next sleep.
pub struct Waker(UnixStream, UnixStream);

impl Waker {
    pub fn new() -> Result<Waker> {
        let make = || {
            let (read, write) = UnixStream::pair()?;
            read.set_nonblocking(true)?;
            write.set_nonblocking(true).map(|()| Waker(read, write))
        };
        make().cannot("make a socket pair")
    }

    pub fn wake(&self) {
        // If the socket is full, the thread will wake anyway.
        let _ = (&self.1).write(&[0]);
    }

    pub fn clear(&self) {
        while (&self.0).read(&mut [0; 256]).is_ok_and(|read| read > 0) {}
    }
}

impl AsFd for Waker {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

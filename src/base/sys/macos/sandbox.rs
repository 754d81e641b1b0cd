//! The sandbox is refused on macOS before any of these is called.

use std::io;
use std::os::fd::OwnedFd;

pub fn close_abstract_sockets() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn can_close_abstract_sockets() -> bool {
    false
}

pub fn own_handle() -> io::Result<OwnedFd> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn interrupt(_: &OwnedFd) {}

//! Handing descriptors to another process.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{self, RecvAncillaryMessage, SendAncillaryMessage};

/// The kernel's limit for one message.
const MOST: usize = 253;

/// Keeps `fd` open in the command's process. This process closes it when the command is dropped.
pub fn inherit(command: &mut Command, fd: OwnedFd) {
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(move || Ok(fcntl_setfd(&fd, FdFlags::empty())?)) };
}

/// The other end of [`inherit`]. Call it once, before anything is opened.
pub fn inherited(fd: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: the call only sets a flag, and fails if the descriptor is not open.
    if fd < 3 || unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) } == -1 {
        return Err(rustix::io::Errno::BADF.into());
    }
    // SAFETY: it is open, and since this process has opened nothing, no value owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

pub fn send_descriptors(socket: &UnixStream, fds: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST))];
    let mut control = net::SendAncillaryBuffer::new(&mut space);
    if !control.push(SendAncillaryMessage::ScmRights(fds)) {
        return Err(io::Error::other("there are too many descriptors"));
    }
    net::sendmsg(socket, &[IoSlice::new(&[0])], &mut control, net::SendFlags::empty())?;
    Ok(())
}

/// Empty if the other end was closed first.
pub fn receive_descriptors(socket: &UnixStream) -> io::Result<Vec<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST))];
    let (mut control, mut byte) = (net::RecvAncillaryBuffer::new(&mut space), [0]);
    rustix::io::retry_on_intr(|| {
        let flags = net::RecvFlags::empty();
        net::recvmsg(socket, &mut [IoSliceMut::new(&mut byte)], &mut control, flags)
    })?;
    let rights = control.drain().filter_map(|message| match message {
        RecvAncillaryMessage::ScmRights(fds) => Some(fds),
        _ => None,
    });
    rights.flatten().map(|fd| Ok(fcntl_setfd(&fd, FdFlags::CLOEXEC).map(|()| fd)?)).collect()
}

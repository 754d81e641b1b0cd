//! `tenure lock run NAME` in the sandbox, which hides the locks: a helper holds the lock for the client.
//!
//! It lets go when the client empties its request, or when no process has the reply's FIFO open any
//! more. The command inherits that FIFO, so it keeps the lock if its `tenure` is killed.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tenure_lock::{Guard, Lock, Owner};

use crate::base::error::{Context, Error, Result};
use crate::base::home::Home;
use crate::base::sys;
use crate::store::named_locks;

const POLL: Duration = Duration::from_millis(20);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LockRequest {
    pub name: String,
    /// Unset: for ever.
    pub wait: Option<Duration>,
    /// For `tenure lock status`.
    pub command: String,
}

/// The client's side. Dropping it returns once the lock is free.
pub struct HeldLock {
    pub(super) request: File,
    pub(super) reply: File,
}

impl AsFd for HeldLock {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reply.as_fd()
    }
}

impl Drop for HeldLock {
    fn drop(&mut self) {
        if self
            .request
            .set_len(0)
            .and_then(|()| Ok(rustix::io::ioctl_fionbio(&self.reply, false)?))
            .is_ok()
        {
            let _ = self.reply.read(&mut [0]);
        }
    }
}

/// In the helper. The inner error describes who holds the lock.
pub(super) fn acquire(home: &Home, request: &LockRequest) -> Result<Result<Guard, String>> {
    let LockRequest { name, wait, command } = request;
    named_locks::check_name(name.as_ref()).map_err(Error::usage)?;
    let lock = Lock::new(named_locks::file(&home.dir(named_locks::DIRECTORY)?, name.as_ref()))
        .unrecorded();
    let began = Instant::now();
    loop {
        let left = wait.map_or(Duration::MAX, |wait| wait.saturating_sub(began.elapsed()));
        match lock.acquire_within(left.min(10 * POLL)).cannot("take the lock")? {
            Ok(guard) => {
                // The lock holds without this record.
                let _ = Owner::current()
                    .map(|own| guard.bind(&own, &crate::base::text::one_line(command, 80)));
                return Ok(Ok(guard));
            }
            Err(holder) if left.is_zero() || is_over(Duration::ZERO) => {
                return Ok(Err(holder.to_string()));
            }
            Err(_) => {}
        }
    }
}

/// In the helper, after its reply.
pub(super) fn hold(_: Guard) {
    while !is_over(POLL) {}
}

fn is_over(wait: Duration) -> bool {
    let has_no_reader = sys::poll(&[io::stdout().as_fd()], None, Some(wait)).is_ok_and(|it| it[0]);
    has_no_reader || rustix::fs::fstat(io::stdin()).is_ok_and(|request| request.st_size == 0)
}

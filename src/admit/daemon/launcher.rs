//! Starting a worker without the daemon, for a dispatcher that is confined in another way.
//!
//! A launcher is a child of the dispatcher that does the daemon's job for one worker. It outlives
//! the dispatcher, so a worker that is killed is still recovered at once.

use std::sync::mpsc;
use std::time::Duration;

use super::Delivery;
use super::protocol::Reply;
use super::worker_process::{self, WorkerProcess};
use crate::base::error::{Context, Result};
use crate::base::home::Home;
use crate::base::{family, sys};
use crate::domain::worker::WorkerId;

/// Starts a launcher, and waits up to `timeout` for its worker's answer.
pub fn launch(home: &Home, worker: WorkerId, job: String, timeout: Duration) -> Delivery {
    let (home, (answer, answered)) = (home.clone(), mpsc::channel());
    let thread = std::thread::Builder::new().spawn(move || {
        let mut command = family::tenure("launcher");
        let (child, reply) = worker_process::ask(command.arg(worker.to_string()), &home, &job);
        // The caller may have stopped waiting. The reservation then tells it what happened.
        let _ = answer.send(reply);
        child.map(|mut child| child.wait())
    });
    Delivery::Answered(match thread.map(|_| answered.recv_timeout(timeout)) {
        Ok(Ok(reply)) => reply,
        Ok(Err(_)) => return Delivery::Unknown,
        Err(cause) => Reply::Failed(format!("cannot start a worker: {cause}")),
    })
}

/// The launcher's process. Like a worker, it reads the job from standard input and writes one reply.
pub fn run(home: &Home, id: WorkerId) -> Result<()> {
    sys::detach();
    let job = std::io::read_to_string(std::io::stdin()).cannot("read the job")?;
    let (started, reply) = WorkerProcess::start(home, id, std::env::vars_os().collect(), &job);
    // The dispatcher may be gone by now. That is harmless, because the ledger has the reservation.
    let _ = reply.write(std::io::stdout());
    sys::close_stdout();
    if let Some(worker) = started {
        worker.wait(home);
    }
    Ok(())
}

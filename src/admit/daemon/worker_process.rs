//! A worker as its parent sees it. The parent is the daemon or a launcher.

use std::ffi::OsString;
use std::io::{BufReader, Write};
use std::process::{Child, Command, Stdio};

use super::protocol::{self, Reply};
use crate::base::family;
use crate::base::home::Home;
use crate::domain::worker::WorkerId;
use crate::store::service;

pub struct WorkerProcess {
    child: Child,
    recovery: Command,
}

impl WorkerProcess {
    /// Also returns the worker's answer, which it gives once it has tried to take the reservation.
    pub fn start(
        home: &Home,
        id: WorkerId,
        environment: Vec<(OsString, OsString)>,
        job: &str,
    ) -> (Option<WorkerProcess>, Reply) {
        let [mut worker, mut recovery] = ["worker", "recover"].map(|subcommand| {
            let mut command = family::tenure(subcommand);
            command.env_clear().envs(environment.iter().map(|(name, value)| (name, value)));
            command
        });
        recovery.arg(id.to_string());
        let (child, reply) = ask(&mut worker, home, job);
        (child.map(|child| WorkerProcess { child, recovery }), reply)
    }

    /// Returns when the worker has ended and, if it died, has been recovered.
    pub fn wait(mut self, home: &Home) {
        if self.child.wait().is_ok_and(|status| status.success()) {
            return;
        }
        // The worker's agent may still be running, with nobody to enforce the deadline.
        service::background(&mut self.recovery, home);
        if let Err(cause) = self.recovery.stdout(Stdio::null()).status() {
            log::warn!("cannot start the recovery of a worker: {cause}");
        }
    }
}

/// Starts a worker or a launcher, gives it the job, and reads its answer.
pub fn ask(command: &mut Command, home: &Home, job: &str) -> (Option<Child>, Reply) {
    service::background(command, home);
    let mut child = match command.stdin(Stdio::piped()).spawn() {
        Ok(child) => child,
        Err(cause) => return (None, Reply::Failed(format!("cannot start a worker: {cause}"))),
    };
    let fed = child.stdin.take().is_some_and(|mut it| it.write_all(job.as_bytes()).is_ok());
    let answer = child.stdout.take().filter(|_| fed).and_then(|stdout| {
        protocol::read(&mut BufReader::new(stdout), protocol::LONGEST_MESSAGE).ok()
    });
    (Some(child), answer.unwrap_or(Reply::Failed("the worker died while it started".into())))
}

//! A helper process for the race probes. It claims each name that it is sent, and holds what it won
//! until its input ends. It therefore releases everything even if the doctor is interrupted.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tenure_lease::{Claim, Holder, Leases, Owner, Store, Terms};
use tenure_lock::Lock;

use crate::base::error::{Context, Error, Result};
use crate::base::family;

/// Longer than a store's own retries.
const TIMEOUT: Duration = Duration::from_secs(90);
/// How long another machine would honour a scratch lease that was left behind.
pub const TTL: Duration = Duration::from_secs(300);

/// What the contenders race for.
#[derive(Serialize, Deserialize)]
pub enum Resource {
    Locks { dir: PathBuf },
    Leases { repo: PathBuf, store: String },
}

/// Whether the claim was won, or an error's message and hint.
type Answer = Result<bool, (String, Option<String>)>;

/// Runs in the contender. `input` has the resource and then one name a line. `send` gets each answer.
pub fn serve(input: impl BufRead, send: impl Fn(&Answer) -> Result<()>) -> Result<()> {
    let mut lines = input.lines().map_while(Result::ok);
    let resource =
        serde_json::from_str(&lines.next().unwrap_or_default()).cannot("read the resource")?;
    match resource {
        Resource::Locks { dir } => answer(lines, send, |name| {
            Ok(Lock::new(dir.join(name)).try_acquire().cannot("take a lock")?.ok())
        }),
        Resource::Leases { repo, store } => {
            let leases = Leases::new(Store::open(&repo, &store)?);
            let holder = Holder::Process(Owner::current().cannot("identify this process")?);
            let terms = Terms::new("doctor", holder).ttl(TTL);
            answer(lines, send, |name| match leases.claim(&name.parse()?, &terms)? {
                Claim::Won(lease) => Ok(Some(lease)),
                Claim::Lost(_) => Ok(None),
            })
        }
    }
}

fn answer<T>(
    names: impl Iterator<Item = String>,
    send: impl Fn(&Answer) -> Result<()>,
    claim: impl Fn(&str) -> Result<Option<T>>,
) -> Result<()> {
    let mut held = Vec::new();
    // The first answer only says that the contender is ready.
    send(&Answer::Ok(false))?;
    for name in names {
        let won = claim(&name).map(|won| won.map(|guard| held.push(guard)).is_some());
        send(&won.map_err(|error| (error.message, error.hint)))?;
    }
    Ok(())
}

/// The doctor's handle on a contender. Dropping it waits until the process has released what it holds.
pub struct Contender {
    child: Child,
    answers: Receiver<String>,
}

impl Contender {
    /// Returns when all are ready, so that their claims come at the same time.
    pub fn start(resource: &Resource, count: usize) -> Result<Vec<Contender>> {
        let resource = serde_json::to_string(resource).cannot("describe the scratch space")?;
        let all = (0..count).map(|_| Contender::spawn(&resource)).collect::<Result<Vec<_>>>()?;
        all.iter().try_for_each(|contender| contender.won().map(drop))?;
        Ok(all)
    }

    fn spawn(resource: &str) -> Result<Contender> {
        let mut command = family::tenure("contend");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
        let mut child = command.spawn().cannot("start another `tenure`")?;
        let ((sender, answers), stdout) = (mpsc::channel(), child.stdout.take());
        std::thread::spawn(move || {
            let lines = stdout.into_iter().flat_map(|stdout| BufReader::new(stdout).lines());
            lines.map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        let contender = Contender { child, answers };
        contender.send(resource);
        Ok(contender)
    }

    /// If the process has died, [`Contender::won`] reports that.
    pub fn send(&self, name: &str) {
        if let Some(mut stdin) = self.child.stdin.as_ref() {
            let _ = stdin.write_all(format!("{name}\n").as_bytes());
        }
    }

    pub fn won(&self) -> Result<bool> {
        let line = self.answers.recv_timeout(TIMEOUT).cannot("get a claimer's answer")?;
        let answer: Answer = serde_json::from_str(&line).cannot("read a claimer's answer")?;
        answer.map_err(|(message, hint)| hint.into_iter().fold(Error::failed(message), Error::hint))
    }

    pub fn claims(&self, name: &str) -> Result<bool> {
        self.send(name);
        self.won()
    }

    /// Returns once the process is dead.
    pub fn kill(&mut self) -> Result<()> {
        self.child.kill().and_then(|()| self.child.wait()).map(drop).cannot("kill the holder")
    }
}

impl Drop for Contender {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        let last = std::iter::repeat_with(|| self.answers.recv_timeout(TIMEOUT).err());
        // Waiting for a process that hangs in the kernel, as on a dead mount, would never end.
        match last.flatten().next() {
            Some(mpsc::RecvTimeoutError::Disconnected) => drop(self.child.wait()),
            Some(mpsc::RecvTimeoutError::Timeout) | None => drop(self.child.kill()),
        }
    }
}

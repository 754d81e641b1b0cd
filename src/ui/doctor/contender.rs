//! A process that claims whatever name it is sent, and holds all that it won until its input ends.
//!
//! So if the doctor is interrupted, its contenders still give everything back.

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
use crate::base::{family, output};

/// Longer than a store tries by itself.
const PATIENCE: Duration = Duration::from_secs(90);
/// How long another machine would honour a scratch lease that was left behind.
pub const TTL: Duration = Duration::from_secs(300);

/// Where names are contended for.
#[derive(Serialize, Deserialize)]
pub enum Arena {
    Locks { dir: PathBuf },
    Leases { repo: PathBuf, store: String },
}

/// Whether it won, or a message and a hint.
type Answer = Result<bool, (String, Option<String>)>;

/// The contender's own side: it reads its arena, and then one name a line.
pub fn serve() -> Result<()> {
    let mut lines = std::io::stdin().lines().map_while(Result::ok);
    let arena = serde_json::from_str(&lines.next().unwrap_or_default()).cannot("read the arena")?;
    match arena {
        Arena::Locks { dir } => answer(lines, |name| {
            Ok(Lock::new(dir.join(name)).try_acquire().cannot("take a lock")?.ok())
        }),
        Arena::Leases { repo, store } => {
            let leases = Leases::new(Store::open(&repo, &store)?);
            let holder = Holder::Process(Owner::current().cannot("identify this process")?);
            let terms = Terms::new("doctor", holder).ttl(TTL);
            answer(lines, |name| match leases.claim(&name.parse()?, &terms)? {
                Claim::Won(lease) => Ok(Some(lease)),
                Claim::Lost(_) => Ok(None),
            })
        }
    }
}

fn answer<T>(
    names: impl Iterator<Item = String>,
    claim: impl Fn(&str) -> Result<Option<T>>,
) -> Result<()> {
    let mut held = Vec::new();
    // The first answer only says that it is ready.
    output::json(&Answer::Ok(false))?;
    for name in names {
        let won = claim(&name).map(|prize| prize.map(|prize| held.push(prize)).is_some());
        output::json(&won.map_err(|error| (error.message, error.hint)))?;
    }
    Ok(())
}

/// The doctor's side. Dropping it waits until the process has given back what it holds.
pub struct Contender {
    child: Child,
    answers: Receiver<String>,
}

impl Contender {
    /// Returns when all are ready, so that starting up does not spread them out.
    pub fn start(arena: &Arena, count: usize) -> Result<Vec<Contender>> {
        let arena = serde_json::to_string(arena).cannot("describe the scratch space")?;
        let all = (0..count).map(|_| Contender::spawn(&arena)).collect::<Result<Vec<_>>>()?;
        all.iter().try_for_each(|contender| contender.won().map(drop))?;
        Ok(all)
    }

    fn spawn(arena: &str) -> Result<Contender> {
        let mut command = family::tenure("contend");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
        let mut child = command.spawn().cannot("start another `tenure`")?;
        let ((tell, answers), stdout) = (mpsc::channel(), child.stdout.take());
        std::thread::spawn(move || {
            let lines = stdout.into_iter().flat_map(|stdout| BufReader::new(stdout).lines());
            lines.map_while(Result::ok).try_for_each(|line| tell.send(line))
        });
        let contender = Contender { child, answers };
        contender.send(arena);
        Ok(contender)
    }

    /// If it has gone, [`Contender::won`] says so.
    pub fn send(&self, name: &str) {
        if let Some(mut stdin) = self.child.stdin.as_ref() {
            let _ = stdin.write_all(format!("{name}\n").as_bytes());
        }
    }

    pub fn won(&self) -> Result<bool> {
        let line = self.answers.recv_timeout(PATIENCE).cannot("get a claimer's answer")?;
        let answer: Answer = serde_json::from_str(&line).cannot("read a claimer's answer")?;
        answer.map_err(|(message, hint)| hint.into_iter().fold(Error::failed(message), Error::hint))
    }

    pub fn claims(&self, name: &str) -> Result<bool> {
        self.send(name);
        self.won()
    }

    /// Returns once it is dead.
    pub fn kill(&mut self) -> Result<()> {
        self.child.kill().and_then(|()| self.child.wait()).map(drop).cannot("kill the holder")
    }
}

impl Drop for Contender {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        let last = std::iter::repeat_with(|| self.answers.recv_timeout(PATIENCE).err());
        // One that hangs in the kernel, as on a dead mount, could not be waited for.
        match last.flatten().next() {
            Some(mpsc::RecvTimeoutError::Disconnected) => drop(self.child.wait()),
            Some(mpsc::RecvTimeoutError::Timeout) | None => drop(self.child.kill()),
        }
    }
}

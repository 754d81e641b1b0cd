//! Runs git so that neither the caller's environment nor the caller's death can disturb a write.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

use crate::Error;

/// Hooks and `git rebase --exec` export these. They would aim git at another repository.
const INHERITED: &[&str] = &[
    "GIT_DIR",
    "GIT_COMMON_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_QUARANTINE_PATH",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
];

const SETTINGS: &[&str] = &[
    "core.hooksPath=/dev/null",
    // Hooks that git's configuration defines are switched off by their event.
    "hook.reference-transaction.enabled=false",
    "hook.pre-push.enabled=false",
    "hook.pre-auto-gc.enabled=false",
    "core.fsmonitor=false",
    "core.fsync=objects,reference,pack-metadata",
    "core.fsyncMethod=fsync",
    "core.warnAmbiguousRefs=false",
    "core.filesRefLockTimeout=500",
    "core.packedRefsTimeout=500",
    "reftable.lockTimeout=500",
];

/// A pipe accepts this many bytes without blocking, even if nobody reads.
const ONE_WRITE: usize = 4096;

pub struct Git {
    dir: PathBuf,
    named_bare: bool,
}

impl Git {
    pub fn new(dir: PathBuf) -> Git {
        Git { dir, named_bare: false }
    }

    /// Allows a bare repository. `--git-dir` would too, but it skips git's check of who owns the
    /// repository.
    pub fn named_bare(self, named_bare: bool) -> Git {
        Git { named_bare, ..self }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Runs git for its output. Any failure is an error.
    pub fn ask(&self, args: &[&str], input: &[u8]) -> Result<Output, Error> {
        let output = self.spawn(args, Stdio::piped())?.finish(input)?;
        if output.status.success() { Ok(output) } else { Err(self.failure("read", &output)) }
    }

    /// Starts git for its effect. It has no pipe to report progress on, so the caller's death
    /// cannot stop it halfway with SIGPIPE.
    pub fn start(&self, args: &[&str]) -> Result<Started, Error> {
        self.spawn(args, Stdio::null())
    }

    /// Git in this repository, whatever the caller's environment names.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new("git");
        command.arg("-C").arg(&self.dir);
        if self.named_bare {
            command.args(["-c", "safe.bareRepository=all"]);
        }
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).args(args);
        for variable in INHERITED {
            command.env_remove(variable);
        }
        command
            .env("LC_ALL", "C")
            .env("GIT_NO_REPLACE_OBJECTS", "1")
            .env("GIT_NO_LAZY_FETCH", "1")
            .env("GIT_REF_PARANOIA", "1");
        command
    }

    fn spawn(&self, args: &[&str], stdout: Stdio) -> Result<Started, Error> {
        let mut command = self.command(args);
        command
            // SIGKILL to the caller's group would leave git's lock files for ever.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(stdout)
            .stderr(Stdio::piped());
        command.spawn().map(Started).map_err(cannot_run)
    }

    /// Explains a failure to `verb` leases.
    pub fn failure(&self, verb: &str, output: &Output) -> Error {
        let (dir, said) = (self.dir.display(), String::from_utf8_lossy(&output.stderr));
        if said.lines().any(|line| line.starts_with("fatal: not a git repository")) {
            return Error::invalid(format!("{dir} is not in a git repository"))
                .with_hint("run this inside a repository, or name one with --repo");
        }
        let cause = match said.trim().trim_start_matches("fatal: ") {
            "" => format!("git ended with {}", output.status),
            said => said.to_owned(),
        };
        let error = Error::store(format!("cannot {verb} leases in {dir}: {cause}"));
        if said.lines().any(means_read_only) {
            return error.with_hint("leases are refs: this user must be able to write to .git");
        }
        error
    }
}

/// The system's error comes last in a line, after any name or path.
fn means_read_only(line: &str) -> bool {
    let ends = [": Permission denied", ": Read-only file system", ": I/O error"];
    line.starts_with("error: insufficient permission") || ends.iter().any(|end| line.ends_with(end))
}

/// A git process that waits for its input. Only `finish` reaps it.
#[must_use]
pub struct Started(Child);

impl Started {
    /// Sends the input and waits for git. The caller checks the exit status.
    pub fn finish(mut self, input: &[u8]) -> Result<Output, Error> {
        let stdin = self.0.stdin.take();
        // If git stops reading, its status says why. After any other failure it has seen less than
        // it was meant to, and its success would mean nothing.
        let feed = move || match stdin.map(|mut stdin| stdin.write_all(input)) {
            Some(Err(error)) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
            _ => Ok(()),
        };
        if input.len() <= ONE_WRITE {
            return feed().and(self.0.wait_with_output()).map_err(cannot_run);
        }
        std::thread::scope(|scope| {
            let feeder = std::thread::Builder::new().spawn_scoped(scope, feed);
            let output = self.0.wait_with_output();
            feeder?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(output)
        })
        .map_err(cannot_run)
    }
}

pub fn cannot_run(cause: io::Error) -> Error {
    let error = Error::store(format!("cannot run git: {cause}"));
    match cause.kind() {
        io::ErrorKind::NotFound => error.with_hint("put git 2.39 or later on PATH"),
        _ => error,
    }
}

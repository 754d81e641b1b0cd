//! The one harness: a scratch home and repository, and ways to wait for events.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, ChildStdout, Command, Output, Stdio};
use std::time::{Duration, Instant};

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};

pub const TENURE: &str = env!("CARGO_BIN_EXE_tenure");

/// Only a test that is already failing waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// A scratch directory with `home/` for Tenure and `repo/`, a repository with one commit on
/// `main`. Commands see it as `$S`. Git has no user name there. Whatever still runs from it is
/// ended when it is dropped.
pub struct Scratch {
    _dir: tempfile::TempDir,
    pub root: PathBuf,
    pub home: PathBuf,
    pub repo: PathBuf,
    /// The `PATH` of its commands.
    pub path: String,
}

impl Scratch {
    pub fn new() -> Scratch {
        let dir = tempfile::Builder::new().prefix("tenure-test-").tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap();
        let bin = Path::new(TENURE).parent().unwrap().display();
        let path = format!("{bin}:{}", std::env::var("PATH").unwrap());
        let s = Scratch { _dir: dir, home: root.join("home"), repo: root.join("repo"), root, path };
        fs::create_dir(&s.repo).unwrap();
        s.host_config("");
        s.git(&["init", "-q", "-b", "main"]);
        s.write("README", "scratch\n");
        s.commit();
        s
    }

    /// Writes the host's `config.toml`. Floors are off unless given, so a small machine passes.
    pub fn host_config(&self, text: &str) {
        let floors = ["min_free_memory", "min_free_disk"].into_iter();
        let off = floors.filter(|key| !text.contains(key)).map(|key| format!("{key} = \"0MB\"\n"));
        self.write(self.home.join("config.toml"), off.collect::<String>() + text);
    }

    /// A program run in the repository, with nothing of the developer's environment but `PATH`.
    pub fn command(&self, program: &str) -> Command {
        // To search another PATH than its own, the standard library would fork this large process.
        let mut places = std::env::split_paths(&self.path).map(|dir| dir.join(program));
        let found = places.find(|file| !program.contains('/') && file.is_file());
        let mut command = Command::new(found.unwrap_or(program.into()));
        command.arg0(program);
        command
            .current_dir(&self.repo)
            .env_clear()
            .env("PATH", &self.path)
            .env("HOME", &self.root)
            .env("S", &self.root)
            .env("TENURE_HOME", &self.home)
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .stdin(Stdio::null());
        command
    }

    pub fn tenure_command(&self, args: &[&str]) -> Command {
        let mut command = self.command(TENURE);
        command.args(args);
        command
    }

    pub fn tenure(&self, args: &[&str]) -> Ran {
        ran(&mut self.tenure_command(args))
    }

    pub fn spawn(&self, args: &[&str]) -> Running {
        Running::start(&mut self.tenure_command(args))
    }

    pub fn sh(&self, script: &str) -> Ran {
        ran(self.command("sh").args(["-c", script]))
    }

    /// Runs git as a person would, asserts that it succeeds, and returns its trimmed output.
    pub fn git(&self, args: &[&str]) -> String {
        let person = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"];
        ran(self.command("git").args(person).args(args)).ok().stdout.trim().to_owned()
    }

    pub fn commit(&self) {
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "--allow-empty", "-m", "Edit"]);
    }

    /// A relative path is in the repository.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.repo.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// A file beside the repository, `$S/name`. Empty if it is missing.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.root.join(name)).unwrap_or_default()
    }

    /// Waits until `$S/name` has at least `n` whole lines, and returns all of them.
    pub fn lines(&self, name: &str, n: usize) -> Vec<String> {
        until(&format!("{name} has {n} lines"), || self.read(name).matches('\n').count() >= n);
        self.read(name).lines().map(String::from).collect()
    }

    /// How many processes are blocked in the kernel, waiting for a lock on `$S/name`.
    pub fn blocked_on(&self, name: &str) -> usize {
        let file = fs::metadata(self.root.join(name)).unwrap();
        let inode = format!(":{} ", std::os::unix::fs::MetadataExt::ino(&file));
        let locks = fs::read_to_string("/proc/locks").unwrap();
        locks.lines().filter(|line| line.contains("->") && line.contains(&inode)).count()
    }

    /// The live processes that came from this scratch directory, known by its unique path.
    pub fn processes(&self) -> Vec<u32> {
        let own = format!("={}", self.root.display());
        let pids = fs::read_dir("/proc").into_iter().flatten().flatten();
        pids.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
            .filter(|pid| {
                let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
                let cwd = fs::read_link(format!("/proc/{pid}/cwd")).unwrap_or_default();
                String::from_utf8_lossy(&environment).contains(&own) || cwd.starts_with(&self.root)
            })
            .collect()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        for _ in 0..1000 {
            let left = self.processes();
            if left.is_empty() {
                break;
            }
            left.into_iter().for_each(|pid| signal(pid, Signal::KILL));
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

/// A command that has ended. A death by signal N has the code 128 + N.
#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn ran(command: &mut Command) -> Ran {
    Running::start(command).wait()
}

impl From<Output> for Ran {
    fn from(output: Output) -> Ran {
        Ran {
            code: output.status.code().unwrap_or_else(|| 128 + output.status.signal().unwrap()),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Ran {
        assert_eq!(self.code, code, "\n--- stdout\n{}--- stderr\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn ok(self) -> Ran {
        self.exits(0)
    }

    /// Asserts that standard output holds the text.
    #[track_caller]
    pub fn prints(self, text: &str) -> Ran {
        assert!(self.stdout.contains(text), "no {text:?} in:\n{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that standard error holds the text.
    #[track_caller]
    pub fn says(self, text: &str) -> Ran {
        assert!(self.stderr.contains(text), "no {text:?} in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

/// A command in the background, in a process group of its own. Killed when dropped.
pub struct Running {
    pub child: Child,
    stdout: BufReader<ChildStdout>,
    stderr: BufReader<ChildStderr>,
    heard: String,
}

impl Running {
    pub fn start(command: &mut Command) -> Running {
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let mut child = command.spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let stderr = BufReader::new(child.stderr.take().unwrap());
        Running { child, stdout, stderr, heard: String::new() }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, which: Signal) {
        signal(self.pid(), which);
    }

    /// The next line of standard output, without its line feed.
    pub fn line(&mut self) -> String {
        let (mut line, _alarm) = (String::new(), alarm(self.pid()));
        self.stdout.read_line(&mut line).unwrap();
        line.trim_end_matches('\n').to_owned()
    }

    /// Reads standard error until it has held the text.
    #[track_caller]
    pub fn await_saying(&mut self, text: &str) {
        let _alarm = alarm(self.pid());
        while !self.heard.contains(text) {
            let read = self.stderr.read_line(&mut self.heard).unwrap();
            assert!(read > 0, "it ended without saying {text:?}:\n{}", self.heard);
        }
    }

    pub fn wait(mut self) -> Ran {
        let _alarm = alarm(self.pid());
        let (mut stdout, mut stderr) = (Vec::new(), self.heard.clone().into_bytes());
        std::thread::scope(|scope| {
            scope.spawn(|| self.stderr.read_to_end(&mut stderr).unwrap());
            self.stdout.read_to_end(&mut stdout).unwrap();
        });
        Output { status: self.child.wait().unwrap(), stdout, stderr }.into()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Kills a child's group unless the result is dropped in time, so a hang fails with its output.
fn alarm(group: u32) -> std::sync::mpsc::Sender<()> {
    let (cancel, cancelled) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        if cancelled.recv_timeout(PATIENCE) == Err(std::sync::mpsc::RecvTimeoutError::Timeout) {
            let group = Pid::from_raw(group as i32).unwrap();
            let _ = rustix::process::kill_process_group(group, Signal::KILL);
        }
    });
    cancel
}

/// Only for processes that the test started.
pub fn signal(pid: u32, signal: Signal) {
    let _ = kill_process(Pid::from_raw(pid as i32).unwrap(), signal);
}

/// Whether the process exists and is no zombie.
pub fn alive(pid: u32) -> bool {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").is_some_and(|(_, rest)| !rest.starts_with(['Z', 'X']))
}

/// Waits for a condition that another process brings about.
#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        // Many a look starts processes, which would slow down what it waits for.
        let [least, most] = [5, 200].map(Duration::from_millis);
        std::thread::sleep((start.elapsed() / 5).clamp(least, most));
    }
}

//! Real servers on loopback. The binary's tests and benchmarks use them too.

#![allow(dead_code, reason = "each of its users needs a part")]

use std::hash::{BuildHasher, RandomState};
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Line {
    Up,
    /// Connections are closed at once.
    Down,
    /// Connections are accepted, and never answered.
    Dead,
}

/// `git daemon` behind a proxy that can be made to fail.
pub struct GitDaemon {
    pub url: String,
    /// The proxy's state, and the number of connections since the state last changed.
    line: Arc<Mutex<(Line, usize)>>,
}

impl GitDaemon {
    pub fn serving(repo: &Path) -> GitDaemon {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("git://{}{}", listener.local_addr().unwrap(), repo.display());
        let line = Arc::new(Mutex::new((Line::Up, 0)));
        let (shared, repo) = (Arc::clone(&line), repo.to_owned());
        std::thread::spawn(move || {
            let mut unanswered = Vec::new();
            for stream in listener.incoming().flatten() {
                let mut line = shared.lock().unwrap();
                line.1 += 1;
                match line.0 {
                    Line::Up => serve(stream, &repo),
                    Line::Down => {}
                    Line::Dead => unanswered.push(stream),
                }
            }
        });
        GitDaemon { url, line }
    }

    pub fn set(&self, line: Line) {
        *self.line.lock().unwrap() = (line, 0);
    }

    pub fn connections(&self) -> usize {
        self.line.lock().unwrap().1
    }
}

fn serve(stream: TcpStream, repo: &Path) {
    stream.set_nodelay(true).unwrap();
    let mut daemon = bare_command("git");
    daemon.args(["daemon", "--inetd", "--export-all", "--enable=receive-pack"]).arg(repo);
    daemon.arg("--log-destination=none").stderr(Stdio::null());
    daemon.stdin(OwnedFd::from(stream.try_clone().unwrap())).stdout(OwnedFd::from(stream));
    std::thread::spawn(move || daemon.status());
}

fn bare_command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    command.env("GIT_CONFIG_NOSYSTEM", "1");
    command
}

/// Random addresses, so that no two tests want one port.
fn loopback(count: usize) -> Vec<String> {
    let [a, b, ..] = RandomState::new().hash_one(()).to_le_bytes();
    (0..count).map(|n| format!("127.{}.{b}.{}", a | 1, n + 1)).collect()
}

/// A cluster. `etcd` and `etcdctl` have to be on `PATH`.
pub struct Etcd {
    pub dir: tempfile::TempDir,
    pub hosts: Vec<String>,
    members: Vec<Child>,
    tls: bool,
}

impl Etcd {
    pub fn start(members: usize) -> Etcd {
        Etcd::new(loopback(members), false)
    }

    /// With a member on each of these addresses of this machine.
    pub fn on(hosts: &[&str]) -> Etcd {
        Etcd::new(hosts.iter().map(ToString::to_string).collect(), false)
    }

    /// A cluster that requires a client certificate. `dir` has `ca.pem`, `client.pem` and
    /// `client.key`.
    pub fn with_tls() -> Etcd {
        Etcd::new(loopback(1), true)
    }

    fn new(hosts: Vec<String>, tls: bool) -> Etcd {
        let mut etcd = Etcd { dir: tempfile::tempdir().unwrap(), hosts, members: Vec::new(), tls };
        if tls {
            etcd.certify();
        }
        etcd.members = (0..etcd.hosts.len()).map(|member| etcd.spawn(member)).collect();
        let begun = Instant::now();
        while !etcd.ctl(&["endpoint", "health"]).status.success() {
            assert!(begun.elapsed() < Duration::from_secs(120), "etcd did not start");
        }
        etcd
    }

    fn certify(&self) {
        let script = r#"set -e
            new() { name=$1; shift
              openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
                -keyout $name.key -out $name.pem -subj /O=$name "$@"; }
            new ca
            for name in server client; do
              new $name -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE \
                -addext "subjectAltName=IP:$0,IP:127.0.0.1"
            done"#;
        let made =
            bare_command("sh").args(["-c", script, &self.hosts[0]]).current_dir(&self.dir).output();
        assert!(made.as_ref().unwrap().status.success(), "{made:?}");
    }

    fn client_url(&self, host: &str) -> String {
        format!("{}://{host}:23790", if self.tls { "https" } else { "http" })
    }

    fn spawn(&self, member: usize) -> Child {
        let (host, peer) = (&self.hosts[member], |host: &String| format!("http://{host}:23800"));
        let cluster =
            Vec::from_iter(self.hosts.iter().map(|host| format!("{host}={}", peer(host))));
        let mut etcd = bare_command("etcd");
        etcd.args(["--name", host, "--data-dir", host, "--initial-cluster", &cluster.join(",")]);
        etcd.args([
            "--listen-peer-urls",
            &peer(host),
            "--initial-advertise-peer-urls",
            &peer(host),
        ]);
        let url = self.client_url(host);
        etcd.args([
            "--listen-client-urls",
            &url,
            "--advertise-client-urls",
            &url,
            "--bcrypt-cost=4",
        ]);
        if self.tls {
            etcd.args(["--cert-file=server.pem", "--key-file=server.key"]);
            etcd.args(["--trusted-ca-file=ca.pem", "--client-cert-auth"]);
        }
        // Before 3.5, etcd wants to be told that it may run on Arm.
        if cfg!(target_arch = "aarch64") {
            etcd.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        etcd.current_dir(&self.dir).stdout(Stdio::null()).stderr(Stdio::null());
        etcd.spawn().expect("etcd is on PATH: `.ci/run` installs it")
    }

    pub fn spec(&self) -> String {
        let members = Vec::from_iter(self.hosts.iter().map(|host| format!("{host}:23790")));
        format!("{}://{}/test", if self.tls { "etcds" } else { "etcd" }, members.join(","))
    }

    pub fn ctl_command(&self, args: &[&str]) -> Command {
        let urls = Vec::from_iter(self.hosts.iter().map(|host| self.client_url(host)));
        let mut ctl = bare_command("etcdctl");
        ctl.current_dir(&self.dir).args(["--endpoints", &urls.join(",")]);
        if self.tls {
            ctl.args(["--cacert=ca.pem", "--cert=client.pem", "--key=client.key"]);
        }
        ctl.args(args);
        ctl
    }

    pub fn ctl(&self, args: &[&str]) -> Output {
        self.ctl_command(args).output().unwrap()
    }

    pub fn pid(&self, member: usize) -> u32 {
        self.members[member].id()
    }

    pub fn kill(&mut self, member: usize) {
        let _ = self.members[member].kill();
        let _ = self.members[member].wait();
    }

    pub fn restart(&mut self, member: usize) {
        self.kill(member);
        self.members[member] = self.spawn(member);
    }
}

impl Drop for Etcd {
    fn drop(&mut self) {
        (0..self.members.len()).for_each(|member| self.kill(member));
    }
}

//! Talking to the daemon, and starting it if there is none.

use std::io::{self, BufReader, Read};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use tenure_lock::Lock;

use super::protocol::{self, Hello, Reply, Request};
use crate::admit::job::Job;
use crate::base::error::{Context, Error, Result};
use crate::base::home::Home;
use crate::base::{family, sys};
use crate::store::service::Service;

/// A daemon that drops this many connections in a row is not merely leaving.
const TRIES: usize = 5;

pub enum Delivery {
    Answered(Reply),
    /// No daemon can have the request.
    NeverSent(Error),
    /// A daemon may have it.
    Unknown,
}

/// Sends again when a connection breaks, since the ticket lets only one copy start a worker.
pub fn launch(home: &Home, job: &Job, timeout: Duration) -> Delivery {
    let end = Instant::now() + timeout;
    let request = match serde_json::to_string(job).cannot("encode the job") {
        Ok(text) => Request::Launch {
            worker: job.worker,
            environment: std::env::vars_os().collect(),
            job: text,
        },
        Err(error) => return Delivery::NeverSent(error),
    };
    let mut failure =
        Some(Error::failed("the daemon did not take the request").hint(see_log(home)));
    for _ in (0..TRIES).take_while(|_| Instant::now() < end) {
        let stream = match connect(home).or_else(|_| start(home, end)) {
            Ok(stream) => stream,
            Err(error) => {
                failure = failure.and(Some(error));
                break;
            }
        };
        // The daemon acts only on a whole line, so a write that failed delivered nothing.
        let sent = ask(home, &stream, &request, end).is_ok();
        match answer(&stream, end) {
            Ok(Reply::Leaving) => {}
            Ok(reply) => return Delivery::Answered(reply),
            Err(_) if sent => failure = None,
            Err(_) => {}
        }
    }
    failure.map_or(Delivery::Unknown, Delivery::NeverSent)
}

/// Asks the daemon to leave, if there is one, and waits until it has. Its workers go on.
pub fn dismiss(home: &Home, timeout: Duration) -> Result<()> {
    let Some((owner, process)) = Service::Daemon.find(home)? else { return Ok(()) };
    let end = Instant::now() + timeout;
    // If this fails it is already on its way out, or the wait below says that it is stuck.
    let _ = connect(home)
        .and_then(|s| ask(home, &s, &Request::Leave, end).and_then(|()| answer(&s, end)));
    match process.wait(Some(left(end))).cannot("wait for the daemon")? {
        true => Ok(()),
        false => {
            Err(Error::failed(format!("the daemon ({owner}) did not leave"))
                .hint("end it by its pid"))
        }
    }
}

/// Starts a daemon unless there is one.
pub fn summon(home: &Home, timeout: Duration) -> Result<()> {
    start(home, Instant::now() + timeout).map(drop)
}

/// Whether the daemon serves its socket. It is given no key, so that the answer is a refusal even
/// from another release, which a true greeting would send away.
pub fn answers(home: &Home, timeout: Duration) -> bool {
    let hello = Hello { version: protocol::VERSION.into(), key: String::new() };
    let greet = |stream| protocol::write(&stream, &hello).map(|()| stream);
    connect(home).and_then(greet).and_then(|s| answer(&s, Instant::now() + timeout)).is_ok()
}

fn connect(home: &Home) -> io::Result<UnixStream> {
    sys::with_short_path(&super::dir(home), super::SOCKET, UnixStream::connect)
}

fn ask(home: &Home, stream: &UnixStream, request: &Request, end: Instant) -> io::Result<()> {
    let key = std::fs::read_to_string(super::dir(home).join(super::KEY)).unwrap_or_default();
    stream.set_write_timeout(Some(left(end)))?;
    protocol::write(stream, &Hello { version: protocol::VERSION.into(), key })?;
    protocol::write(stream, request)
}

fn answer(stream: &UnixStream, end: Instant) -> io::Result<Reply> {
    stream.set_read_timeout(Some(left(end)))?;
    protocol::read(&mut BufReader::new(stream), protocol::LONGEST_MESSAGE)
}

/// Callers that race take turns here, so the first starts a daemon and the rest find it.
fn start(home: &Home, end: Instant) -> Result<UnixStream> {
    let failed = |cause: &str| {
        Error::failed(format!("cannot start the daemon: {cause}")).hint(see_log(home))
    };
    let turn = Lock::new(home.dir("run")?.join("start.lock")).acquire_within(left(end));
    let _turn =
        turn.cannot("start the daemon")?.map_err(|by| failed(&format!("waiting for {by}")))?;
    if let Ok(stream) = connect(home) {
        return Ok(stream);
    }
    let mut command = family::tenure("daemon");
    // It outlives this caller, so it gets none of this caller's secrets.
    let kept = ["HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME"];
    command.env_clear().envs(kept.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    crate::store::service::background(&mut command, home);
    let mut child = command.spawn().map_err(|cause| failed(&cause.to_string()))?;
    // It closes its output once it listens, or says there why it cannot.
    let mut complaint = String::new();
    if let Some(mut output) = child.stdout.take()
        && sys::poll(&[output.as_fd()], None, Some(left(end))).is_ok_and(|ready| ready[0])
    {
        let _ = output.read_to_string(&mut complaint);
    }
    std::thread::spawn(move || child.wait());
    connect(home).map_err(|cause| match complaint.trim() {
        "" => failed(&cause.to_string()),
        complaint => failed(complaint),
    })
}

/// Never zero, which sockets take to mean for ever.
fn left(end: Instant) -> Duration {
    end.saturating_duration_since(Instant::now()).max(Duration::from_millis(1))
}

fn see_log(home: &Home) -> String {
    format!(
        "nothing was started; see {}",
        home.state().join(crate::store::service::ERROR_LOG).display()
    )
}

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
use crate::domain::config::HostConfig;
use crate::store::release;
use crate::store::service::Service;

/// A daemon that is exiting may drop a connection. This many in a row mean that it is broken.
const TRIES: usize = 5;

pub enum Delivery {
    Answered(Reply),
    /// No daemon can have received the request.
    NeverSent(Error),
    /// A daemon may have received the request.
    Unknown,
}

/// Sends again when a connection breaks, which is safe because only one worker can take the
/// reservation.
pub fn launch(home: &Home, job: &Job, timeout: Duration) -> Delivery {
    let end = Instant::now() + timeout;
    let (worker, text) = match serde_json::to_string(job).cannot("encode the job") {
        Ok(text) => (job.worker, text),
        Err(error) => return Delivery::NeverSent(error),
    };
    let environment = std::env::vars_os().collect();
    let request = Request::Launch { worker, environment, job: text.clone() };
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
        match sys::peer(&stream) {
            Ok((0, _)) => {
                failure = failure.and(Some(in_another_pid_namespace()));
                break;
            }
            Ok((daemon, _)) if sys::is_confined_alike(daemon) => {}
            Ok(_) | Err(_) => return super::launcher::launch(home, worker, text, left(end)),
        }
        // The daemon acts only on a whole line, so a write that failed delivered nothing.
        let sent = send_request(home, &stream, &request, end).is_ok();
        match read_reply(&stream, end) {
            Ok(Reply::Leaving) => {}
            Ok(reply) => return Delivery::Answered(reply),
            Err(_) if sent => failure = None,
            Err(_) => {}
        }
    }
    failure.map_or(Delivery::Unknown, Delivery::NeverSent)
}

/// A worker in here could be neither stopped nor recovered from outside, and would keep its slot for
/// ever once the container had ended.
fn in_another_pid_namespace() -> Error {
    Error::usage(
        "this command runs in a container or sandbox with its own pid namespace, and Tenure is \
         already running outside it with the same state directory",
    )
    .hint("nothing was started; set TENURE_HOME in there to a directory of its own")
}

/// Asks the daemon to exit, and signals one that does not. Its workers go on.
pub fn end(home: &Home, config: &HostConfig) -> Result<()> {
    if ask_to_exit(home, config.dispatch_timeout.min(config.stop_grace)).is_err()
        && let Some((_, stuck)) = Service::Daemon.find(home)?
    {
        Service::Daemon.end(&stuck, config)?;
    }
    Ok(())
}

/// Asks the daemon to exit, if there is one, and waits until it has. Its workers go on.
fn ask_to_exit(home: &Home, timeout: Duration) -> Result<()> {
    let Some((owner, process)) = Service::Daemon.find(home)? else { return Ok(()) };
    let end = Instant::now() + timeout;
    // If this fails, the daemon is already exiting, or the wait below reports that it is stuck.
    let _ = connect(home).and_then(|s| {
        send_request(home, &s, &Request::Leave, end).and_then(|()| read_reply(&s, end))
    });
    match process.wait(Some(left(end))).cannot("wait for the daemon")? {
        true => Ok(()),
        false => {
            Err(Error::failed(format!("the daemon ({owner}) did not leave"))
                .hint("end it by its pid"))
        }
    }
}

/// Starts a daemon unless there is one.
pub fn ensure_running(home: &Home, timeout: Duration) -> Result<()> {
    start(home, Instant::now() + timeout).map(drop)
}

/// Whether the daemon serves its socket. The probe sends no key, so any daemon refuses it. With the
/// key, a daemon of another release would exit.
pub fn is_responsive(home: &Home, timeout: Duration) -> bool {
    let hello = Hello { version: release::VERSION.into(), key: String::new() };
    let greet = |stream| protocol::write(&stream, &hello).map(|()| stream);
    connect(home).and_then(greet).and_then(|s| read_reply(&s, Instant::now() + timeout)).is_ok()
}

fn connect(home: &Home) -> io::Result<UnixStream> {
    sys::with_short_path(&super::dir(home), super::SOCKET, UnixStream::connect)
}

fn send_request(
    home: &Home,
    stream: &UnixStream,
    request: &Request,
    end: Instant,
) -> io::Result<()> {
    let key = std::fs::read_to_string(super::dir(home).join(super::KEY)).unwrap_or_default();
    stream.set_write_timeout(Some(left(end)))?;
    protocol::write(stream, &Hello { version: release::VERSION.into(), key })?;
    protocol::write(stream, request)
}

fn read_reply(stream: &UnixStream, end: Instant) -> io::Result<Reply> {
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
    // The daemon outlives this caller, so it gets none of this caller's secrets.
    let kept = ["HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME"];
    command.env_clear().envs(kept.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    crate::store::service::background(&mut command, home);
    let mut child = command.spawn().map_err(|cause| failed(&cause.to_string()))?;
    // The daemon closes its output once it listens, or says there why it cannot.
    let mut error_text = String::new();
    if let Some(mut output) = child.stdout.take()
        && sys::poll(&[output.as_fd()], None, Some(left(end))).is_ok_and(|ready| ready[0])
    {
        let _ = output.read_to_string(&mut error_text);
    }
    std::thread::spawn(move || child.wait());
    connect(home).map_err(|cause| match error_text.trim() {
        "" => failed(&cause.to_string()),
        error_text => failed(error_text),
    })
}

/// The time until `end`. It is never zero, which sockets take to mean no timeout.
fn left(end: Instant) -> Duration {
    end.saturating_duration_since(Instant::now()).max(Duration::from_millis(1))
}

fn see_log(home: &Home) -> String {
    format!(
        "nothing was started; see {}",
        home.state().join(crate::store::service::ERROR_LOG).display()
    )
}

//! The daemon's side of the socket. Each connection has a thread, so none can hold up another.

use std::fs;
use std::io::{BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use super::protocol::{self, Hello, Reply, Request};
use super::worker_process::WorkerProcess;
use crate::base::error::{Context, Error, Result};
use crate::base::files::Opened;
use crate::base::home::Home;
use crate::base::{family, sys};
use crate::domain::refusal::Refusal;
use crate::domain::worker::WorkerId;
use crate::store::ledger::Ledger;
use crate::store::release;
use crate::store::service::{self, Service};

/// With no connection and no worker for this long, the daemon exits, unless the fleet is up.
const IDLE: Duration = Duration::from_secs(5);
/// A client that says nothing for this long is dropped.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a predecessor may take between closing its socket and exiting.
const HANDOVER: Duration = Duration::from_secs(5);

struct Daemon {
    home: Home,
    key: String,
    /// Connections being served, and workers being waited for.
    busy: AtomicUsize,
    leaving: AtomicBool,
    /// Wakes the main thread when either of those changes.
    waker: UnixStream,
}

pub fn serve(home: &Home, stay: bool) -> Result<()> {
    sys::detach();
    let (_lock, listener, key) =
        listen(home).inspect_err(|error| drop(writeln!(std::io::stdout(), "{}", error.message)))?;
    sys::close_stdout();
    let socket = Opened::at(super::dir(home).join(super::SOCKET))?;
    let (waker, woken) = UnixStream::pair().cannot("make a socket pair")?;
    let (busy, leaving) = Default::default();
    let daemon = Arc::new(Daemon { home: home.clone(), key, busy, leaving, waker });
    while !daemon.leaving.load(SeqCst) {
        let idle = (!stay && daemon.busy.load(SeqCst) == 0).then_some(IDLE);
        let ready =
            sys::poll(&[listener.as_fd(), woken.as_fd()], None, idle).cannot("wait for clients")?;
        match ready[..] {
            [true, _] => daemon.accept(&listener),
            [_, true] => drop(std::io::Read::read(&mut &woken, &mut [0; 256])),
            _ if idle.is_some() && (!service::is_up(home) || socket.is_lost()) => break,
            _ => {}
        }
    }
    // A client that connected just now sees its connection break, and starts another daemon.
    // If the state directory was removed, the socket there is another daemon's.
    if socket.is_lost() { Ok(()) } else { crate::base::files::remove(&socket.path) }
}

fn listen(home: &Home) -> Result<(tenure_lock::Guard, UnixListener, String)> {
    let dir = home.dir("run")?;
    let lock = super::lock(home).acquire_within(HANDOVER).cannot("take the daemon's lock")?;
    let lock =
        lock.map_err(|holder| Error::busy(format!("a daemon is already there: {holder}")))?;
    release::announce(Service::Daemon, home);
    let key = crate::base::random::name()?;
    let bind = || {
        fs::set_permissions(&dir, fs::Permissions::from_mode(0o700))?;
        for leftover in [super::SOCKET, super::KEY] {
            let _ = fs::remove_file(dir.join(leftover));
        }
        let mut file = fs::File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(dir.join(super::KEY))?;
        file.write_all(key.as_bytes())?;
        let listener = sys::with_short_path(&dir, super::SOCKET, UnixListener::bind)?;
        fs::set_permissions(dir.join(super::SOCKET), fs::Permissions::from_mode(0o600))?;
        std::io::Result::Ok(listener)
    };
    Ok((lock, bind().cannot(format_args!("listen in {}", dir.display()))?, key))
}

impl Daemon {
    fn accept(self: &Arc<Self>, listener: &UnixListener) {
        self.busy.fetch_add(1, SeqCst);
        let daemon = Arc::clone(self);
        let thread = listener.accept().and_then(|(stream, _)| {
            std::thread::Builder::new().spawn(move || {
                daemon.serve_connection(stream);
                daemon.busy.fetch_sub(1, SeqCst);
                let _ = (&daemon.waker).write(&[0]);
            })
        });
        if let Err(cause) = thread {
            self.busy.fetch_sub(1, SeqCst);
            log::warn!("the daemon cannot take a connection: {cause}");
            // Out of descriptors or threads. Silent clients will soon time out and free some.
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    fn serve_connection(&self, stream: UnixStream) {
        let mut started = None;
        let reply = match self.read_request(&stream) {
            Ok(Request::Launch { worker, environment, job }) => {
                crate::base::fault::point("received");
                let reply;
                (started, reply) = WorkerProcess::start(&self.home, worker, environment, &job);
                reply
            }
            Ok(Request::Leave) => Reply::Leaving,
            Err(reply) => reply,
        };
        // A dispatcher that has gone changes nothing: its reservation outlives it.
        let _ = protocol::write(&stream, &reply);
        drop(stream);
        if matches!(reply, Reply::Leaving) {
            self.leaving.store(true, SeqCst);
        }
        if let Some(worker) = started {
            worker.wait(&self.home);
        }
    }

    /// Reads the request, and refuses it unless this client may make it.
    fn read_request(&self, stream: &UnixStream) -> Result<Request, Reply> {
        let unreadable =
            |cause| Reply::Failed(format!("the daemon cannot read the request: {cause}"));
        let (pid, user) = sys::peer(stream).map_err(unreadable)?;
        if user != rustix::process::geteuid().as_raw() {
            return Err(Reply::Failed("the daemon belongs to another user".into()));
        }
        let nested = family::under_worker(pid);
        if nested == Some(true) {
            return Err(Reply::Refused(Refusal::nested()));
        }
        stream.set_read_timeout(Some(READ_TIMEOUT)).map_err(unreadable)?;
        let mut reader = BufReader::new(stream);
        let hello: Hello =
            protocol::read(&mut reader, protocol::LONGEST_HELLO).map_err(unreadable)?;
        if hello.key != self.key {
            return Err(Reply::Failed("the daemon was given the wrong control key".into()));
        }
        if hello.version != release::VERSION {
            return Err(Reply::Leaving);
        }
        let request = protocol::read(&mut reader, protocol::LONGEST_MESSAGE).map_err(unreadable)?;
        match &request {
            _ if nested == Some(false) => Ok(request),
            Request::Launch { worker, .. } if self.was_reserved_by(*worker, pid) => Ok(request),
            Request::Launch { .. } | Request::Leave => Err(Reply::Refused(Refusal::nested())),
        }
    }

    /// For a client that has exited, the daemon cannot check whether it ran under a worker. The
    /// broker checked that for the process that made the reservation, so only that one is trusted.
    fn was_reserved_by(&self, worker: WorkerId, pid: u32) -> bool {
        let row = Ledger::open_read_only(&self.home).and_then(|ledger| ledger.known(worker));
        row.is_ok_and(|row| row.dispatcher.pid() == pid)
    }
}

//! The worker's end of the channel. It trusts nothing that it reads and never waits for a client,
//! because the same thread enforces deadlines, obeys stops and renews the lease.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use rustix::process::Pid;

use super::directory::{self, Directory, Entry};
use super::helper;
use super::protocol::{self, CallId, QueueParser, Request};
use crate::base::error::{Context, Error, Result};
use crate::base::home::Home;
use crate::domain::worker::Worker;
use crate::guard::Rules;
use crate::store::ledger::{Event, Kind, Ledger, Locked};

/// How much of the queue one round reads. That is at most 30 requests, so a flood delays nothing.
const ROUND_BYTES: usize = 512;
/// Enough rounds to empty a full FIFO.
const FINAL_ROUNDS: usize = 65_536 / ROUND_BYTES;
const MOST_HELPERS: usize = 4;
const MOST_LOCK_HELPERS: usize = 64;
/// Each call that waits for a helper holds two descriptors.
const MOST_WAITING: usize = 32;
const MOST_UNRECORDED: usize = 1000;
/// How long to wait for a busy ledger during a step, and how long until the next try.
const LEDGER_WINDOW: Duration = Duration::from_millis(50);
const LEDGER_RETRY: Duration = Duration::from_millis(500);

pub struct Server {
    home: Home,
    row: Worker,
    directory: Directory,
    queue: File,
    /// Without a writer, the queue would poll as ready whenever no client has it open.
    _queue_writer: File,
    parser: QueueParser,
    waiting: VecDeque<Call>,
    helpers: Vec<Pid>,
    /// The helpers that hold a lock or wait for one. They may take long, and so hold up no request.
    lock_helpers: Vec<Pid>,
    /// Opened for the first event.
    ledger: Option<Ledger>,
    unrecorded: Vec<Event>,
    record_at: Instant,
}

/// A request whose client waits for the reply.
struct Call {
    request: File,
    reply: File,
    is_for_lock: bool,
}

impl Server {
    pub fn open(home: &Home, row: &Worker, rules: Result<Rules>) -> Result<Server> {
        let open = || {
            let directory = Directory::create(home, row.mark)?;
            let queue = directory.open_to_read(Entry::Queue)?;
            io::Result::Ok(Server {
                home: home.clone(),
                row: row.clone(),
                _queue_writer: directory.open_to_write(Entry::Queue)?,
                directory,
                queue,
                parser: QueueParser::default(),
                waiting: VecDeque::new(),
                helpers: Vec::new(),
                lock_helpers: Vec::new(),
                ledger: None,
                unrecorded: Vec::new(),
                record_at: Instant::now(),
            })
        };
        let path = row.mark.channel_dir(home);
        open()
            .cannot(format_args!("create the worker's channel in {}", path.display()))
            .and_then(|server| server.directory.write_rules(rules).map(|()| server))
            .inspect_err(|_| drop(directory::remove_if_abandoned(home, row.mark)))
    }

    /// For the hook's next call.
    pub fn change_rules(&self, change: impl FnOnce(Rules) -> Rules) -> Result<()> {
        self.directory.write_rules(self.directory.read_rules().map(change))
    }

    /// Does a bounded amount of work. Call it when the server is readable, when a child has been
    /// reaped, and after [`Server::until_due`].
    pub fn serve(&mut self) {
        self.read_queue();
        for call in std::mem::take(&mut self.waiting) {
            let (helpers, most) = match call.is_for_lock {
                true => (&mut self.lock_helpers, MOST_LOCK_HELPERS),
                false => (&mut self.helpers, MOST_HELPERS),
            };
            if helpers.len() >= most {
                self.waiting.push_back(call);
                continue;
            }
            match helper::start(&self.home, &self.row, call.request, &call.reply) {
                Ok(pid) => helpers.push(pid),
                Err(error) => refuse(&call.reply, error),
            }
        }
        self.try_to_record();
    }

    /// It becomes an event as soon as the ledger is free.
    pub fn note_denial(&mut self, text: String) {
        if self.unrecorded.len() < MOST_UNRECORDED {
            self.unrecorded.push(Event::new(Kind::Denied, text).of(&self.row));
        }
    }

    pub fn until_due(&self) -> Option<Duration> {
        let left = self.record_at.saturating_duration_since(Instant::now());
        (!self.unrecorded.is_empty()).then_some(left)
    }

    pub fn child_exited(&mut self, pid: Pid) {
        self.helpers.retain(|helper| *helper != pid);
        self.lock_helpers.retain(|helper| *helper != pid);
    }

    /// For when a step has no process left. This takes in the step's last requests, and starts no
    /// helper, since no client is left to read a reply.
    pub fn end_step(&mut self) {
        for _ in 0..FINAL_ROUNDS {
            if !self.read_queue() {
                break;
            }
            self.waiting.clear();
        }
        self.waiting.clear();
        self.try_to_record();
    }

    /// Records the events that are left, and removes the directory.
    pub fn close(mut self) -> Result<()> {
        let recorded = self.record(None);
        self.directory.remove().and(recorded)
    }

    /// Returns whether the queue had any bytes.
    fn read_queue(&mut self) -> bool {
        let mut bytes = [0; ROUND_BYTES];
        let read = self.queue.read(&mut bytes).unwrap_or(0);
        for id in self.parser.feed(&bytes[..read]) {
            self.take(id);
        }
        read > 0
    }

    fn take(&mut self, id: CallId) {
        if !self.directory.has(Entry::Request(id)) {
            return;
        }
        let file = self.directory.open_to_read(Entry::Request(id)).cannot("open the request");
        // The client relies on this order: the FIFO is opened, and then the request is removed.
        let reply = self.directory.open_to_write(Entry::Reply(id)).ok();
        self.directory.discard(Entry::Request(id));
        let handled = file.and_then(|file| {
            let request = Request::read(&mut BufReader::new(&file))?;
            self.handle(request, file, reply.as_ref())
        });
        if let (Err(error), Some(reply)) = (handled, &reply) {
            refuse(reply, error);
        }
    }

    /// `reply` is `None` if the client wants no reply, or has gone.
    fn handle(&mut self, request: Request, file: File, reply: Option<&File>) -> Result<()> {
        match request {
            Request::Denied(report) => {
                self.note_denial(report.text());
                Ok(())
            }
            Request::Push { .. }
            | Request::Propose(_)
            | Request::Ask(_)
            | Request::Decline(_)
            | Request::Verdict(_)
            | Request::Suggest { .. } => self.leave_to_helper(file, reply, false),
            Request::Lock(_) => self.leave_to_helper(file, reply, true),
        }
    }

    fn leave_to_helper(
        &mut self,
        mut request: File,
        reply: Option<&File>,
        is_for_lock: bool,
    ) -> Result<()> {
        let Some(reply) = reply else { return Ok(()) };
        if self.waiting.len() >= MOST_WAITING {
            return Err(Error::busy(format!("the worker has {MOST_WAITING} requests waiting"))
                .hint("let them finish, and try again"));
        }
        request.rewind().cannot("read the request again")?;
        let reply = reply.try_clone().cannot("keep a FIFO")?;
        self.waiting.push_back(Call { request, reply, is_for_lock });
        Ok(())
    }

    /// After a failure the events stay, and [`Server::close`] reports it if it lasts.
    fn try_to_record(&mut self) {
        if self.until_due() == Some(Duration::ZERO) {
            let _ = self.record(Some(LEDGER_WINDOW));
            if !self.unrecorded.is_empty() {
                self.record_at = Instant::now() + LEDGER_RETRY;
            }
        }
    }

    fn record(&mut self, window: Option<Duration>) -> Result<()> {
        if self.unrecorded.is_empty() {
            return Ok(());
        }
        let ledger = match &mut self.ledger {
            Some(ledger) => ledger,
            unopened => unopened.insert(Ledger::open_read_only(&self.home)?),
        };
        let write = |locked: &Locked<'_>| self.unrecorded.iter().try_for_each(|e| locked.record(e));
        let written = match window {
            Some(window) => ledger.lock_within(window, write)?,
            None => Some(ledger.lock(write)?),
        };
        if written.is_some() {
            self.unrecorded.clear();
        }
        Ok(())
    }
}

/// Readable when a client has written to the queue.
impl AsFd for Server {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.queue.as_fd()
    }
}

/// A client that has left no room in its FIFO gets no reply.
fn refuse(reply: &File, error: Error) {
    if let Ok(line) = protocol::encode_reply(Err::<(), _>(error)) {
        let _ = directory::write_within(reply, &line, Duration::ZERO);
    }
}

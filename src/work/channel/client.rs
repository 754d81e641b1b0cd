//! The agent's end of the channel: sending a request, and waiting for its reply.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::directory::{self, Directory, Entry};
use super::protocol::{self, CallId, LONGEST_REPLY, Request};
use crate::base::error::{Context, Error, Result};
use crate::base::sys;
use crate::guard::Rules;

/// How long to wait for room in a full queue.
const QUEUE_PATIENCE: Duration = Duration::from_secs(1);
/// How often a client that waits for a reply checks that the worker still lives.
const LIVENESS_INTERVAL: Duration = Duration::from_millis(100);

pub struct Client {
    directory: Directory,
    queue: File,
}

impl Client {
    /// Fails if the worker is dead.
    pub fn connect(directory: Directory) -> Result<Client> {
        let queue = directory.open_to_write(Entry::Queue).map_err(|cause| {
            let message = format!("the worker that started this process is out of reach: {cause}");
            Error::failed(message).hint("it has probably died; stop working").caused_by(cause)
        })?;
        Ok(Client { directory, queue })
    }

    pub fn rules(&self) -> Result<Rules> {
        self.directory.read_rules()
    }

    /// Sends a request that has no reply. The worker gets it even if this process exits at once.
    pub fn notify(&self, request: &Request) -> Result<()> {
        self.send(CallId::new()?, request, &[]).map(drop)
    }

    /// Waits for the reply for as long as the worker lives.
    pub fn call<T: DeserializeOwned>(&self, request: &Request, attachment: &[u8]) -> Result<T> {
        self.exchange(request, attachment).map(|(reply, _)| reply)
    }

    /// Also returns the request's file and the reply's FIFO, both still open.
    pub fn exchange<T: DeserializeOwned>(
        &self,
        request: &Request,
        attachment: &[u8],
    ) -> Result<(T, [File; 2])> {
        let id = CallId::new()?;
        self.directory.make_fifo(Entry::Reply(id)).cannot("make a FIFO in the worker's channel")?;
        let exchange = || {
            let fifo = self.directory.open_to_read(Entry::Reply(id)).cannot("open a FIFO")?;
            let file = self.send(id, request, attachment)?;
            Ok((protocol::read_reply(&self.receive(id, &fifo)?)?, [file, fifo]))
        };
        let exchanged = exchange();
        self.directory.discard(Entry::Reply(id));
        exchanged
    }

    fn send(&self, id: CallId, request: &Request, attachment: &[u8]) -> Result<File> {
        let line = request.encode()?;
        let send = || {
            let mut file = self.directory.create_file(Entry::Request(id))?;
            file.write_all(&line)?;
            file.write_all(attachment)?;
            // A write this short is atomic, so the lines of several clients never mix.
            directory::write_within(&self.queue, id.line().as_bytes(), QUEUE_PATIENCE)
                .map(|()| file)
        };
        send()
            .inspect_err(|_| self.directory.discard(Entry::Request(id)))
            .cannot("send the request to the worker")
    }

    fn receive(&self, id: CallId, fifo: &File) -> Result<Vec<u8>> {
        let mut reply = Vec::new();
        loop {
            sys::poll(&[fifo.as_fd()], None, Some(LIVENESS_INTERVAL)).cannot("wait for a reply")?;
            // A FIFO also reads as ended before its writer has opened it. The worker opens it
            // before it removes the request, so both facts are gathered before the read.
            let taken = !self.directory.has(Entry::Request(id));
            let worker_lives = self.directory.worker_lives();
            let ended = match fifo.take(LONGEST_REPLY - reply.len() as u64).read_to_end(&mut reply)
            {
                Ok(_) => taken,
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => false,
                Err(cause) => return Err(cause).cannot("read the worker's reply"),
            };
            if reply.ends_with(b"\n") {
                return Ok(reply);
            }
            if ended || !worker_lives {
                let cause = if worker_lives { "gave no reply" } else { "has died" };
                return Err(Error::failed(format!(
                    "the worker {cause}, so the outcome is unknown"
                ))
                .hint("check whether the command took effect before you repeat it"));
            }
        }
    }
}

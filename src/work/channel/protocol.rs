//! The messages of the channel. Each is one line of JSON with a version. A request may be followed
//! by raw bytes, its attachment.
//!
//! A worker outlives an upgrade, after which its agent runs the newer binary as the client. So a
//! release may add requests and optional fields, and must keep speaking this version.

use std::fmt;
use std::io::{BufRead, Read};
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::error::{Context, Error, ErrorKind, Result};
use crate::base::units::show_size;
use crate::git::repo::Repo;
use crate::guard::DenialReport;

const VERSION: u32 = 1;
pub const LONGEST_REQUEST: u64 = 1_000_000;
/// The rules are the longest reply. They come from three files of up to 1MB each.
pub const LONGEST_REPLY: u64 = 16_000_000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// The hook denied a tool call. The hook waits for no reply.
    Denied(DenialReport),
    /// `tenure push`, typed in this tree. The reply is a `land::Pushed`.
    Push { tree: PathBuf },
    /// `tenure pack propose`. The attachment is the patch, and the reply is a `pack::Proposed`.
    Propose(Proposal),
    /// `tenure ask`. The reply is null, as it is for the next.
    Ask(String),
    /// `tenure decline`.
    Decline(String),
    /// `tenure verdict`, with its JSON.
    Verdict(String),
    /// `tenure suggest`. The reply is a `suggestions::Suggested`.
    Suggest { title: String, body: String, after: Vec<tenure_lease::ItemId> },
    /// `tenure lock run` in the sandbox. The reply is null, or says who holds the lock.
    Lock(super::LockRequest),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    /// Where the command was typed.
    pub repo: Repo,
    pub why: String,
    pub halt: bool,
}

#[derive(Serialize, Deserialize)]
struct Message<T> {
    version: u32,
    body: T,
}

#[derive(Serialize, Deserialize)]
struct Failure {
    #[serde(with = "Kind")]
    kind: ErrorKind,
    message: String,
    hint: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ErrorKind", rename_all = "snake_case")]
enum Kind {
    Usage,
    NotFound,
    Busy,
    Failed,
    Command(u8),
}

impl Request {
    pub fn encode(&self) -> Result<Vec<u8>> {
        encode(self)
    }

    /// Leaves `from` at the start of the attachment.
    pub fn read(from: &mut impl BufRead) -> Result<Request> {
        read(from, LONGEST_REQUEST).map_err(|error| {
            let error = error.reworded(|why| format!("the worker cannot read the request: {why}"));
            error.with_kind(ErrorKind::Usage)
        })
    }
}

pub fn encode_reply(reply: Result<impl Serialize>) -> Result<Vec<u8>> {
    encode(reply.map_err(|Error { kind, message, hint, .. }| Failure { kind, message, hint }))
}

/// An error of the worker's keeps its kind, message and hint.
pub fn read_reply<T: DeserializeOwned>(mut bytes: &[u8]) -> Result<T> {
    let reply: Result<T, Failure> = read(&mut bytes, LONGEST_REPLY)
        .map_err(|error| error.reworded(|why| format!("cannot read the worker's reply: {why}")))?;
    reply.map_err(|failure| {
        let mut error = Error::new(failure.kind, failure.message);
        error.hint = failure.hint;
        error
    })
}

fn encode(body: impl Serialize) -> Result<Vec<u8>> {
    let message = Message { version: VERSION, body };
    let mut line = serde_json::to_vec(&message).cannot("encode a message for the channel")?;
    line.push(b'\n');
    Ok(line)
}

fn read<T: DeserializeOwned>(from: &mut impl BufRead, longest: u64) -> Result<T> {
    let mut line = Vec::new();
    from.take(longest).read_until(b'\n', &mut line).cannot("read it")?;
    if !line.ends_with(b"\n") {
        let limit = show_size(longest);
        return Err(Error::failed(format!("it is incomplete, or longer than {limit}")));
    }
    let malformed = |cause: serde_json::Error| {
        Error::failed(crate::base::text::one_line(&cause.to_string(), 300)).caused_by(cause)
    };
    let Message { version, body }: Message<&serde_json::value::RawValue> =
        serde_json::from_slice(&line).map_err(malformed)?;
    if version != VERSION {
        return Err(Error::failed(format!("it has version {version}, and not {VERSION}"))
            .hint("run the same release of Tenure that started this worker"));
    }
    serde_json::from_str(body.get()).map_err(malformed)
}

/// Names the files of one request. It is a number, so it cannot name any other path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CallId(u64);

impl CallId {
    const DIGITS: usize = 16;

    pub fn new() -> Result<CallId> {
        crate::base::random::number().map(CallId)
    }

    /// What a client writes to the queue. The first line feed ends any garbage that came before.
    pub fn line(self) -> String {
        format!("\n{self}\n")
    }

    fn parse(line: &[u8]) -> Option<CallId> {
        let is_id = line.len() == CallId::DIGITS && line.iter().all(u8::is_ascii_hexdigit);
        u64::from_str_radix(str::from_utf8(line).ok().filter(|_| is_id)?, 16).ok().map(CallId)
    }
}

impl fmt::Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:01$x}", self.0, CallId::DIGITS)
    }
}

/// Finds the ids in the bytes of the queue, and skips every other line in constant memory.
#[derive(Default)]
pub struct QueueParser {
    line: Vec<u8>,
}

impl QueueParser {
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<CallId> {
        let mut ids = Vec::new();
        for &byte in bytes {
            if byte == b'\n' {
                ids.extend(CallId::parse(&self.line));
                self.line.clear();
            } else if self.line.len() <= CallId::DIGITS {
                self.line.push(byte);
            }
        }
        ids
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_crosses_the_channel_with_its_kind_and_hint() {
        let error = Error::busy("not now").hint("wait");
        let reply = encode_reply(Err::<(), _>(error.clone())).unwrap();
        assert_eq!(read_reply::<()>(&reply), Err(error));
    }

    /// A later release has to send exactly this to a worker of this one.
    #[test]
    fn version_1_keeps_its_form() {
        let request = Request::Push { tree: "/tree".into() }.encode().unwrap();
        assert_eq!(request, b"{\"version\":1,\"body\":{\"push\":{\"tree\":\"/tree\"}}}\n");
        assert_eq!(read_reply(b"{\"version\":1,\"body\":{\"Ok\":7}}\n"), Ok(7));
    }
}

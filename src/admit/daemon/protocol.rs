//! One exchange a connection, in lines of JSON: [`Hello`], [`Request`], and back one [`Reply`].

use std::ffi::OsString;
use std::io::{self, BufRead, Read, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::domain::refusal::Refusal;
use crate::domain::worker::WorkerId;

pub const LONGEST_HELLO: u64 = 1024;
pub const LONGEST_MESSAGE: u64 = 128_000_000;

/// The daemon starts workers from its own binary, so a client of any other release needs another
/// daemon. This and [`Reply::Leaving`] are therefore the same in every release.
#[derive(Serialize, Deserialize)]
pub struct Hello {
    /// The client's [`crate::store::release::VERSION`].
    pub version: String,
    pub key: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Request {
    Launch {
        worker: WorkerId,
        /// The dispatcher's environment, which becomes the worker's.
        environment: Vec<(OsString, OsString)>,
        /// The daemon passes this to the worker without parsing it.
        job: String,
    },
    Leave,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reply {
    /// The reservation has its worker, from this request or from an earlier copy of it.
    Accepted,
    Refused(Refusal),
    /// This request started nothing.
    Failed(String),
    /// This request started nothing, and the daemon is exiting so that another can start.
    Leaving,
}

impl Reply {
    /// A worker answers the daemon in the same form.
    pub fn write(&self, to: impl Write) -> io::Result<()> {
        write(to, self)
    }
}

pub fn write(mut to: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    to.write_all(&line)
}

pub fn read<T: DeserializeOwned>(from: &mut impl BufRead, longest: u64) -> io::Result<T> {
    let mut line = Vec::new();
    from.take(longest).read_until(b'\n', &mut line)?;
    match line.last() {
        Some(b'\n') => Ok(serde_json::from_slice(&line)?),
        _ if line.len() as u64 == longest => Err(io::Error::other(format!("over {longest} bytes"))),
        _ => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

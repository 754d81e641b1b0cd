//! Sources that are programs. One that fails, hangs or prints nothing is never an empty backlog.

use std::io;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use super::item::Item;
use super::settings::Settings;
use super::source::Source;
use super::tree::{Entry, Value};
use super::{format, json, layout, limits, reply, text};
use crate::base::error::{Error, Result};
use crate::base::subprocess::{Pipes, Stream};
use crate::base::text::one_line;
use crate::base::units::{show_duration, show_size};

/// How much of a program's complaints is kept.
const COMPLAINT_BYTES: usize = 4096;
const HINT: &str = "run it by hand at the repository's root; it must print JSON, `[]` for no items";

pub fn items(root: &Path, settings: &Settings, source: &mut Source) -> Result<Vec<Item>> {
    let mut command = match settings.command.0.as_slice() {
        [line] if !root.join(line).is_file() => {
            let mut shell = Command::new("sh");
            shell.args(["-c", line]);
            shell
        }
        [program, arguments @ ..] => {
            let local = program.contains('/') || arguments.is_empty();
            let mut command = Command::new(if local { root.join(program) } else { program.into() });
            command.args(arguments);
            command
        }
        [] => return Ok(Vec::new()),
    };
    let name = format!("the backlog command `{}`", one_line(&settings.command.0.join(" "), 60));
    let printed = output(command.current_dir(root), settings.timeout())
        .map_err(|failure| failure.error(&name, HINT))?;
    parse(&printed, &name, source)
}

pub fn parse(printed: &[u8], name: &str, source: &mut Source) -> Result<Vec<Item>> {
    let documents = json::parse(&text::decode(printed, source)?, source)?;
    if let Some((_, words)) = reply::failure(&documents) {
        return Err(Error::failed(format!("{name} printed an error: {words}")).hint(HINT));
    }
    let says_empty = documents.iter().any(|document| holds_list(&document.value));
    let items = format::json_items(Path::new(""), documents, source)?;
    if items.is_empty() && !says_empty {
        return Err(Error::failed(format!("{name} printed no list of items")).hint(HINT));
    }
    Ok(items)
}

/// `{"items": null}` is how a reply looks when the query failed.
fn holds_list(value: &Value) -> bool {
    let inner = |entry: &Entry| !layout::is_error_key(&entry.key) && holds_list(&entry.node.value);
    matches!(value, Value::List(_)) || value.entries().iter().any(inner)
}

pub enum Failure {
    Io(io::Error),
    TimedOut(Duration),
    TooLong,
    Silent,
    Ended { status: ExitStatus, complaint: String },
}

impl Failure {
    pub fn error(&self, name: &str, hint: &str) -> Error {
        let cause = match self {
            Failure::Io(error) => format!("could not be run: {error}"),
            Failure::TimedOut(limit) => {
                let cause = format!("{name} gave no answer within {}", show_duration(*limit));
                return Error::failed(cause)
                    .hint("raise `timeout` under [backlog] if it needs longer");
            }
            Failure::TooLong => format!("printed more than {}", show_size(limits::FILE_BYTES)),
            Failure::Silent => "printed nothing".to_owned(),
            Failure::Ended { status, complaint } if complaint.is_empty() => {
                format!("failed ({status})")
            }
            Failure::Ended { status, complaint } => format!("failed ({status}): {complaint}"),
        };
        Error::failed(format!("{name} {cause}")).hint(hint)
    }
}

/// What a program prints, if it succeeds in time.
pub fn output(command: &mut Command, limit: Duration) -> Result<Vec<u8>, Failure> {
    let (mut child, pipes) = Pipes::start(command, &[]).map_err(Failure::Io)?;
    let printed = collect(&mut child, pipes, limit);
    if matches!(printed, Err(Failure::Io(_) | Failure::TimedOut(_) | Failure::TooLong)) {
        // The child is not yet reaped, so its id still names its group.
        let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
        let _ = child.wait();
    }
    printed
}

fn collect(child: &mut Child, mut pipes: Pipes<'_>, limit: Duration) -> Result<Vec<u8>, Failure> {
    let start = Instant::now();
    let left = || limit.checked_sub(start.elapsed()).ok_or(Failure::TimedOut(limit));
    let (mut printed, mut complaint) = (Vec::new(), Vec::new());
    while pipes.open() {
        let keep = |stream, bytes: &[u8]| match stream {
            Stream::Out => printed.extend_from_slice(bytes),
            Stream::Err if complaint.len() < COMPLAINT_BYTES => complaint.extend_from_slice(bytes),
            Stream::Err => {}
        };
        pipes.pump(&[], Some(left()?), keep).map_err(Failure::Io)?;
        if printed.len() as u64 > limits::FILE_BYTES {
            return Err(Failure::TooLong);
        }
    }
    // A program may close its output and live on. Almost all are gone at the first or second look.
    let status = loop {
        match child.try_wait().map_err(Failure::Io)? {
            Some(status) => break status,
            None => std::thread::sleep(left()?.min(Duration::from_millis(2))),
        }
    };
    if !status.success() {
        let complaint = one_line(&String::from_utf8_lossy(&complaint), 400);
        return Err(Failure::Ended { status, complaint });
    }
    if printed.trim_ascii().is_empty() { Err(Failure::Silent) } else { Ok(printed) }
}

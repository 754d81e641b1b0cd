//! Everything that reaches the user's terminal goes through here.
//!
//! Results go to standard output and all else to standard error. Control sequences are shown as
//! escapes, because item text and agents' output are untrusted.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;

use crate::base::error::{Context, Error, ErrorKind, Result};
use crate::base::text::{escape_controls, escape_json};

/// Prints a result.
pub fn say(text: impl Display) -> Result<()> {
    raw(format!("{}\n", escape_controls(&text.to_string())).as_bytes())
}

/// Prints a result as one line of JSON.
pub fn json(value: &impl Serialize) -> Result<()> {
    let line = serde_json::to_string(value).cannot("write JSON")? + "\n";
    raw(escape_json(&line).as_bytes())
}

/// Prints bytes unchanged. It is no error if the reader has left, as `head` does.
pub fn raw(bytes: &[u8]) -> Result<()> {
    stream(bytes).map(drop)
}

/// Prints one piece of a stream unchanged. Returns `false` once the reader has left.
pub fn stream(bytes: &[u8]) -> Result<bool> {
    let mut out = std::io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        written => written.cannot("write to standard output").map(|()| true),
    }
}

/// Prints progress. It is one write, so lines of processes that share a terminal do not mix.
pub fn note(text: impl Display) {
    let line = format!("{}\n", escape_controls(&text.to_string()));
    // If standard error is closed, the failure cannot be reported anywhere.
    let _ = std::io::stderr().write_all(line.as_bytes());
}

pub fn warn(text: impl Display) {
    note(format_args!("warning: {text}"));
}

pub fn error(error: &Error) {
    note(labelled(error));
}

/// "error: …", or "refused: …" if trying later may work.
pub fn labelled(error: &Error) -> String {
    let label = if error.kind == ErrorKind::Busy { "refused" } else { "error" };
    format!("{label}: {error}")
}

/// Sends what the lower groups log to standard error. Records of other crates are dropped.
pub fn show_log_records() {
    struct ToStderr;

    impl log::Log for ToStderr {
        fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
            metadata.target().starts_with("tenure::")
        }

        fn log(&self, record: &log::Record<'_>) {
            match record.level() {
                _ if !self.enabled(record.metadata()) => {}
                log::Level::Error | log::Level::Warn => warn(record.args()),
                log::Level::Info | log::Level::Debug | log::Level::Trace => note(record.args()),
            }
        }

        fn flush(&self) {}
    }

    if log::set_logger(&ToStderr).is_ok() {
        log::set_max_level(log::LevelFilter::Info);
    }
}

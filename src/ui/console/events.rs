//! The event history as lines, and waiting for more of it.

use std::path::Path;
use std::time::Duration;

use super::page::{Span, Tone, faint, plain};
use super::words;
use crate::base::home::Home;
use crate::base::watch::Watch;
use crate::store::ledger::{Kind, Recorded, WakeFile};

/// The decision record: what people decided, and what was put to them.
pub const DECISIONS: [Kind; 7] = [
    Kind::Paused,
    Kind::Resumed,
    Kind::Stop,
    Kind::Retried,
    Kind::Override,
    Kind::Pack,
    Kind::Decision,
];

pub fn tone(kind: &str) -> Tone {
    match <Kind as clap::ValueEnum>::from_str(kind, false) {
        Ok(kind) if kind.needs_a_person() => Tone::Bad,
        Ok(kind) if DECISIONS.contains(&kind) => Tone::Warn,
        Ok(Kind::Reserved | Kind::Revoked) => Tone::Faint,
        Ok(Kind::Started) => Tone::Busy,
        Ok(_) | Err(_) => Tone::Plain,
    }
}

/// The columns have fixed widths, since later lines are not known yet.
pub fn line(event: &Recorded) -> [Span; 5] {
    let repo = event.repo.as_ref().and_then(|root| Path::new(root).file_name());
    let subject = match (repo.map(|name| name.to_string_lossy()), &event.item) {
        (Some(repo), Some(item)) => format!("{repo}:{item}"),
        (repo, item) => repo.map(String::from).or(item.clone()).unwrap_or_default(),
    };
    let worker = event.worker.map(|id| id.to_string()).unwrap_or_default();
    [
        faint(words::local(event.at, "%F %T")),
        tone(&event.kind).on(format_args!("  {:12}", event.kind)),
        plain(format_args!(" {worker:7}")),
        plain(format_args!(" {:16}", crate::base::text::one_line(&subject, 200))),
        plain(format_args!("  {}", event.message)),
    ]
}

/// Makes the next write to the ledger end the watch's wait, and returns how long that wait may be.
/// Call it before each reading.
pub fn listen(watch: &mut Watch, home: &Home) -> Duration {
    let bell = WakeFile::News.path(home);
    // A home that has never been used has nothing to watch, and a view does not make it.
    let watchable = bell.parent().is_some_and(Path::exists);
    watch.add(&bell);
    // The long wait is for a writer that dies between its commit and the bell.
    if watchable { Duration::from_secs(60) } else { Duration::from_millis(250) }
}

//! Wording and colours that the views share.

use std::path::Path;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::page::{Span, Tone};
use crate::base::units::{show_dollars, show_tokens};
use crate::domain::outcome::Ending;
use crate::domain::plan::State;
use crate::ops::workers::{Condition, WorkerSummary};

/// In this host's time zone.
pub fn local(time: Timestamp, format: &str) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime(format).to_string()
}

/// "Fri 07:09", or the full date if the weekday would be ambiguous.
pub fn clock(time: Timestamp) -> String {
    let near = Timestamp::now().duration_since(time).as_hours().abs() < 6 * 24;
    local(time, if near { "%a %H:%M" } else { "%F %H:%M" })
}

/// With `~` for the user's home.
pub fn place(path: &Path) -> String {
    let home = std::env::home_dir().filter(|home| home.parent().is_some());
    match home.and_then(|home| path.strip_prefix(home).ok()) {
        Some(rest) if !rest.as_os_str().is_empty() => format!("~/{}", rest.display()),
        Some(_) | None => path.display().to_string(),
    }
}

/// The price, with `~` if it is estimated, else the tokens, else `unknown`.
/// A worker that ran no agent has `-`.
pub fn cost(worker: &WorkerSummary) -> String {
    match (worker.usd, worker.tokens) {
        (Some(usd), _) if worker.estimated_usd.is_none() => show_dollars(usd),
        (usd, _) if let Some(rest) = worker.estimated_usd => {
            format!("~{}", show_dollars(usd.unwrap_or(0.0) + rest))
        }
        (_, Some(count @ 1..)) => show_tokens(count),
        _ if worker.launched => "unknown".into(),
        _ => "-".into(),
    }
}

/// "strong (the role hard names it)".
pub fn agent(name: Option<&str>, reason: Option<&str>) -> String {
    let reason = reason.map(|it| format!(" ({})", crate::base::text::one_line(it, 100)));
    name.unwrap_or_default().to_owned() + &reason.unwrap_or_default()
}

/// ", by strong (the role hard names it)". Nothing for the default agent.
pub fn chosen(name: Option<&str>, reason: Option<&str>) -> String {
    reason.map(|_| format!(", by {}", agent(name, reason))).unwrap_or_default()
}

pub fn condition(condition: &Condition) -> Span {
    match condition {
        Condition::Working(state) => Tone::Busy.on(state),
        Condition::Delivering(activity) => Tone::Busy.on(activity),
        Condition::Stopping => Tone::Warn.on("stopping"),
        Condition::Died => Tone::Bad.on("died, awaits recovery"),
        Condition::Ended(ending) => ending_tone(*ending).on(ending),
    }
}

pub fn ending_tone(ending: Ending) -> Tone {
    match ending {
        Ending::Review | Ending::Landed | Ending::Finished => Tone::Good,
        Ending::NoChange
        | Ending::AgentFailed
        | Ending::TimedOut
        | Ending::CommitFailed
        | Ending::CheckFailed
        | Ending::Conflict
        | Ending::SentBack
        | Ending::Killed
        | Ending::NotStarted
        | Ending::Error => Tone::Bad,
        Ending::Asked | Ending::Declined | Ending::Capped => Tone::Warn,
        Ending::Blocked | Ending::Undelivered | Ending::Lapsed | Ending::Displaced => Tone::Warn,
        Ending::Revoked | Ending::Interrupted | Ending::Stopped | Ending::Withdrawn => Tone::Faint,
    }
}

pub fn state_tone(state: State) -> Tone {
    match state {
        State::Running => Tone::Busy,
        State::Ready | State::Waiting => Tone::Plain,
        State::Review => Tone::Warn,
        State::Parked => Tone::Bad,
        State::Done => Tone::Good,
        State::Skipped => Tone::Faint,
    }
}

/// The name of a repository's directory.
pub fn name(root: &Path) -> String {
    root.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn paused(pause: &crate::domain::admission::Pause) -> Span {
    let why = pause.why.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
    Tone::Warn.on(format_args!("paused since {}{why}", clock(pause.since)))
}

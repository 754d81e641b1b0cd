//! The event history as lines.

use std::path::Path;

use super::page::{Span, Tone, faint, plain};
use super::words;
use crate::ops::events::DECISIONS;
use crate::store::ledger::{Kind, Recorded};

pub fn tone(kind: &str) -> Tone {
    match kind.parse::<Kind>() {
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

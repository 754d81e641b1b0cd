//! Leases in words, in columns and in JSON.

use std::io::IsTerminal;

use jiff::Timestamp;
use serde_json::json;
use tenure_lease::{Content, Entry, Holder, ItemId, Owner, Standing, State, Status, Verdict};

use crate::base::error::{Error, Exit, Result};
use crate::base::text;
use crate::base::units::show_duration;
use crate::ui::output;

/// A refusal of a long batch names only its first items.
const MOST_NAMED: usize = 5;

/// Prints `ID<TAB>WORD` lines. A script gets each id back byte for byte.
pub fn lines<'a>(pairs: impl Iterator<Item = (&'a ItemId, &'a str)>) -> Result<()> {
    let text: String = pairs.map(|(id, word)| format!("{id}\t{word}\n")).collect();
    let shown =
        if std::io::stdout().is_terminal() { text::escape_controls(&text) } else { (&text).into() };
    output::raw(shown.as_bytes())
}

/// Reports each distinct error, and fails if there is any.
pub fn errors(mut errors: Vec<tenure_lease::Error>) -> Exit {
    errors.dedup();
    errors
        .into_iter()
        .map(Error::from)
        .inspect(output::error)
        .fold(Exit::Done, |_, error| error.exit())
}

pub fn refusal(lost: &[Status]) -> Error {
    let line = |status: &Status| {
        let role = status.role.as_ref().map(|role| format!("role {role}, ")).unwrap_or_default();
        let (id, what) = (&status.entry.item, entry(&status.entry));
        match status.standing {
            Standing::Settled => format!("{id} is {what}"),
            _ => format!("{id} is {what} ({role}{})", verdict_or_time_left(status)),
        }
    };
    let mut lines: Vec<String> = lost.iter().take(MOST_NAMED).map(line).collect();
    if lost.len() > MOST_NAMED {
        lines.push(format!("and {} more are taken", lost.len() - MOST_NAMED));
    }
    let settled = lost.iter().all(|status| status.standing == Standing::Settled);
    Error::busy(lines.join("\n  ")).hint(if settled {
        "to have it worked again, forget its outcome with `tenure lease release --force ID`"
    } else {
        "try later; `tenure lease list` shows every lease"
    })
}

/// The words that complete "the item is …".
pub fn entry(entry: &Entry) -> String {
    match entry.record().map(|record| &record.state) {
        None if entry.error().is_some() => "unreadable".to_owned(),
        None | Some(State::Held) => format!("held by {}", holder(entry)),
        Some(State::Landing { .. }) => format!("being landed by {}", holder(entry)),
        Some(State::Retry { .. }) => "waiting for a retry".to_owned(),
        Some(State::Review) => "in review".to_owned(),
        Some(state @ (State::Done | State::Parked | State::Released)) => state.name().to_owned(),
    }
}

/// The command's process, unless only its wrapper is still alive.
fn shown_process<'a>(process: &'a Owner, wrapper: &'a Owner) -> &'a Owner {
    if process.verdict() == Verdict::Dead && wrapper.verdict() == Verdict::Alive {
        wrapper
    } else {
        process
    }
}

fn holder(entry: &Entry) -> String {
    let named = |owner: &Owner| format!("pid {} on {}", owner.pid(), owner.host());
    match &entry.content {
        Content::Record(record) if record.state.is_held() => match &record.holder {
            Holder::Process(owner) => named(owner),
            Holder::Command { process, wrapper, .. } => named(shown_process(process, wrapper)),
            Holder::Attempt { host, worker, .. } => format!("worker {worker} on {host}"),
            Holder::Detached => "a detached claim".to_owned(),
            _ => "an unknown kind of holder".to_owned(),
        },
        Content::Foreign => "a script".to_owned(),
        Content::Record(_) | Content::Unreadable(_) => "-".to_owned(),
    }
}

fn state(entry: &Entry) -> &'static str {
    match &entry.content {
        Content::Record(record) => record.state.name(),
        Content::Foreign => State::Held.name(),
        Content::Unreadable(_) => "unreadable",
    }
}

pub fn verdict(status: &Status) -> &'static str {
    match status.standing {
        Standing::Alive => "alive",
        Standing::Until(_) => "timed",
        Standing::Settled => "settled",
        Standing::Dead => "dead",
        Standing::Expired => "expired",
        Standing::Orphaned => "orphaned",
        Standing::Open => "free",
        _ => "unknown",
    }
}

fn verdict_or_time_left(status: &Status) -> String {
    match status.standing {
        Standing::Until(end) => format!("{} left", between(Timestamp::now(), end)),
        _ => verdict(status).to_owned(),
    }
}

fn between(start: Timestamp, end: Timestamp) -> String {
    show_duration(end.duration_since(start).try_into().unwrap_or_default())
}

pub fn table(statuses: &[Status]) -> String {
    let cell = |text: &str| text.replace('\n', "\\n").replace('\t', "\\t");
    let row = |status: &Status| {
        vec![
            cell(status.entry.item.as_str()),
            state(&status.entry).to_owned(),
            cell(status.role.as_deref().unwrap_or("-")),
            holder(&status.entry),
            status.claimed_at.map_or("-".to_owned(), |since| between(since, Timestamp::now())),
            verdict_or_time_left(status),
        ]
    };
    let head = ["ID", "STATE", "ROLE", "HOLDER", "AGE", "VERDICT"].map(String::from).to_vec();
    text::table(&Vec::from_iter([head].into_iter().chain(statuses.iter().map(row))))
}

pub fn json(statuses: &[Status]) -> Result<()> {
    let named =
        |owner: &Owner| json!({"kind": "process", "host": owner.host(), "pid": owner.pid()});
    let object = |status: &Status| {
        let (entry, record) = (&status.entry, status.entry.record());
        let owner = match record.filter(|record| record.state.is_held()).map(|it| &it.holder) {
            Some(Holder::Process(owner)) => named(owner),
            Some(Holder::Command { process, wrapper, .. }) => {
                named(shown_process(process, wrapper))
            }
            Some(Holder::Attempt { host, worker, .. }) => {
                json!({"kind": "attempt", "host": host, "worker": worker})
            }
            Some(_) | None => json!(null),
        };
        json!({
            "id": entry.item,
            "role": status.role,
            "ref": entry.ref_name(),
            "claimed_at": status.claimed_at,
            "renewed_at": record.map(|record| record.renewed_at),
            "state": state(entry),
            "owner": owner,
            "script": entry.content == Content::Foreign,
            "verdict": verdict(status),
            "free_at": if let Standing::Until(end) = status.standing { Some(end) } else { None },
            "attempts": record.map(|record| record.attempts),
        })
    };
    output::json(&Vec::from_iter(statuses.iter().map(object)))
}

//! The JSON Lines export of Beads, in which most open issues are bookkeeping and not work.

use std::collections::HashSet;

use jiff::Timestamp;

use super::item::{Item, Status};
use super::reading::Reading;
use super::record;
use super::tree::{Node, Value, fold};
use crate::base::error::Result;
use crate::base::text::one_line;

const BLOCKING: [&str; 3] = ["blocks", "conditional-blocks", "waits-for"];
const BOOKKEEPING: [&str; 7] =
    ["merge-request", "gate", "molecule", "message", "agent", "role", "rig"];

/// Whether a record has fields that only Beads writes.
pub fn is_own_format(record: &Node) -> bool {
    let has = |value: &Value, key: &str| value.entries().iter().any(|entry| entry.key == key);
    let record = &record.value;
    has(record, "issue_type")
        && (has(record, "dependency_count")
            || has(record, "_type")
            || record.get("dependencies").list().iter().any(|d| has(&d.value, "depends_on_id")))
}

pub fn items(mut records: Vec<Node>, reading: &mut Reading) -> Result<Vec<Item>> {
    records.retain(|record| record.value.get("_type").text() != Some("memory"));
    let live = records.iter().filter(|r| r.value.get("status").text() != Some("tombstone"));
    let live: HashSet<String> =
        live.filter_map(|r| r.value.get("id").text()).map(String::from).collect();
    for record in &mut records {
        record.value.rewrite_list("dependencies", |link| match link {
            Value::Map(_) if !BLOCKING.contains(&link.get("type").text().unwrap_or("blocks")) => {
                None
            }
            _ => {
                let target =
                    link.text().or(link.get("depends_on_id").text()).or(link.get("id").text());
                target.filter(|id| live.contains(*id)).map(String::from)
            }
        });
    }
    let mut items = record::items(records, reading)?;
    let now = Timestamp::now();
    for item in &mut items {
        item.status = status(item, now, reading);
        item.add_field_as_section("Design", "design");
        item.add_field_as_section("Acceptance criteria", "acceptance_criteria");
        item.add_field_as_section("Notes", "notes");
    }
    Ok(items)
}

fn status(item: &Item, now: Timestamp, reading: &mut Reading) -> Status {
    let typed = item.field("status").text().unwrap_or("open");
    let kind = item.field("issue_type").text().unwrap_or_default();
    let flags = [("ephemeral", "ephemeral"), ("pinned", "pinned"), ("is_template", "a template")];
    let flag = flags.into_iter().find(|(key, _)| item.field(key).as_bool() == Some(true));
    match (fold(typed).as_str(), flag) {
        _ if item.status == Status::Done => Status::Done,
        ("tombstone" | "pinned", _) => Status::Skipped(Status::reason(typed)),
        (_, Some((_, what))) => Status::Skipped(format!("it is {what}")),
        _ if BOOKKEEPING.contains(&kind) => {
            Status::Skipped(format!("its type `{kind}` is bookkeeping"))
        }
        ("open", None) => item
            .field("defer_until")
            .text()
            .map_or(Status::Open, |until| deferral(until.trim(), now, reading)),
        _ => Status::Waiting(Status::reason(typed)),
    }
}

fn deferral(until: &str, now: Timestamp, reading: &mut Reading) -> Status {
    let local = || jiff::tz::TimeZone::system().to_timestamp(until.parse()?);
    match until.parse::<Timestamp>().or_else(|_| local()) {
        Ok(time) if time > now => {
            reading.expires_in(time.duration_since(now).unsigned_abs());
            Status::Waiting(format!("it is deferred until {until}"))
        }
        Ok(_) => Status::Open,
        Err(_) if until.is_empty() => Status::Open,
        Err(_) => {
            Status::Waiting(format!("its `defer_until`, `{}`, is not a time", one_line(until, 40)))
        }
    }
}

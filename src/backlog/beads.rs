//! The JSON Lines export of Beads, in which most open issues are bookkeeping and not work.

use std::collections::HashMap;

use super::item::{Item, Status};
use super::reading::Reading;
use super::tree::{Node, Value, fold};
use super::{limits, record, state};
use crate::base::error::Result;

/// Words in a `close_reason` by which Beads knows that an issue failed.
const FAILURES: [&str; 11] = [
    "failed",
    "rejected",
    "wontfix",
    "won't fix",
    "canceled",
    "cancelled",
    "abandoned",
    "blocked",
    "error",
    "timeout",
    "aborted",
];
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
    records.retain(|it| !it.value.is_blank() && it.value.get("_type").text() != Some("memory"));
    let links = Vec::from_iter(records.iter().map(links));
    records.iter_mut().for_each(|record| drop(record.value.take_list("dependencies")));
    let mut items = record::items(records, reading)?;
    for item in &mut items {
        item.status = status(item, reading);
        item.add_field_as_section("Design", "design");
        item.add_field_as_section("Acceptance criteria", "acceptance_criteria");
        item.add_field_as_section("Notes", "notes");
    }
    follow(&links, &mut items, reading)?;
    Ok(items)
}

fn status(item: &Item, reading: &mut Reading) -> Status {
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
            .map_or(Status::Open, |until| state::not_before(until.trim(), reading)),
        _ => Status::Waiting(Status::reason(typed)),
    }
}

/// A link from one issue to another.
struct Link {
    kind: String,
    target: String,
    /// For `waits-for`: one closed child is enough.
    needs_any: bool,
}

fn links(record: &Node) -> Vec<Link> {
    let link = |Node { value, .. }: &Node| {
        let target =
            value.text().or(value.get("depends_on_id").text()).or(value.get("id").text())?;
        let kind =
            value.get("type").text().or(value.get("dependency_type").text()).unwrap_or("blocks");
        let gate = value.get("metadata");
        let needs_any =
            gate.text().or(gate.get("gate").text()).is_some_and(|it| it.contains("any-children"));
        Some(Link { kind: kind.into(), target: target.into(), needs_any })
    };
    record.value.get("dependencies").list().iter().filter_map(link).collect()
}

/// Applies the rules of `bd ready`. `links` has a list for each item.
fn follow(links: &[Vec<Link>], items: &mut [Item], reading: &mut Reading) -> Result<()> {
    let live =
        items.iter().zip(0..).filter(|(item, _)| item.field("status").text() != Some("tombstone"));
    let position: HashMap<String, usize> =
        live.map(|(item, at)| (item.id.to_string(), at)).collect();
    let linked =
        |at: usize| links[at].iter().filter_map(|link| Some((link, *position.get(&link.target)?)));
    let parent =
        |at: &usize| linked(*at).find(|(link, _)| link.kind == "parent-child").map(|it| it.1);
    let ancestors = |at: usize| std::iter::successors(parent(&at), parent).take(limits::NESTING);
    let mut children = HashMap::<usize, Vec<usize>>::new();
    (0..items.len()).for_each(|at| {
        parent(&at).into_iter().for_each(|it| children.entry(it).or_default().push(at))
    });
    let mut blockers = vec![Vec::new(); items.len()];
    let mut is_held = Vec::from_iter(items.iter().map(|item| {
        let is_deferred =
            matches!(item.field("status").text(), Some("deferred" | "blocked" | "open"));
        is_deferred && matches!(item.status, Status::Waiting(_))
    }));
    for (at, (link, target)) in (0..items.len()).flat_map(|at| linked(at).map(move |it| (at, it))) {
        let (id, is_closed) = (items[target].id.clone(), items[target].status == Status::Done);
        let below = children.get(&target).map_or(&[][..], Vec::as_slice);
        let reason = items[target].field("close_reason").text().unwrap_or_default().to_lowercase();
        match link.kind.as_str() {
            "blocks" => blockers[at].push(target),
            "waits-for"
                if link.needs_any && below.iter().any(|it| items[*it].status == Status::Done) => {}
            "waits-for" => {
                reading.count_values(0, below.len())?;
                blockers[at].extend(below.iter().filter(|it| **it != at));
            }
            "conditional-blocks" if is_closed && FAILURES.iter().any(|it| reason.contains(it)) => {}
            "conditional-blocks" => {
                is_held[at] = true;
                match is_closed {
                    true => items[at]
                        .skip_if_open(&format!("it runs only if {id} fails, which it did not")),
                    false => {
                        items[at].wait_if_open(format!("it runs only if {id} is closed as failed"))
                    }
                }
            }
            _ => {}
        }
    }
    for at in 0..items.len() {
        let mut all = blockers[at].clone();
        for above in
            Vec::from_iter(ancestors(at).take_while(|it| items[*it].status != Status::Done))
        {
            // An epic that waits for its own children does not hold them up.
            all.extend(blockers[above].iter().filter(|it| !ancestors(**it).any(|it| it == above)));
            if is_held[above] {
                let why =
                    format!("it is part of {}, which is deferred or blocked", items[above].id);
                items[at].wait_if_open(why);
            }
        }
        reading.count_values(0, all.len())?;
        items[at].depends_on = all.into_iter().map(|it| items[it].id.clone()).collect();
    }
    Ok(())
}

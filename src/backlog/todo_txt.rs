//! The todo.txt format: one item a line, such as `(A) 2026-01-31 Fix the form +shop @web id:7`.

use std::collections::{HashMap, HashSet};

use super::ids;
use super::item::{Item, Priority, Status};
use super::reading::Reading;
use super::state;
use super::tree::{At, Value};
use crate::base::error::Result;

/// `false` for a file of that name that holds YAML.
pub fn looks_like(text: &str) -> bool {
    let lines = || text.lines().zip(text.lines().skip(1));
    !text.lines().any(|line| line.trim_start().starts_with("- "))
        && !lines()
            .any(|(line, next)| line.ends_with(':') && next.starts_with(' ') && next.contains(": "))
}

pub fn parse(text: &str, reading: &mut Reading) -> Result<Vec<Item>> {
    let (mut items, mut parents) = (Vec::new(), Vec::new());
    for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
        if line.trim_end().ends_with(':') || line.starts_with("# ") {
            let hint = "write one task a line, with `x ` before those that are done; for headings, use a checklist in todo.md";
            return Err(reading.refuse(
                number,
                "this looks like a heading, and todo.txt has none",
                hint,
            ));
        }
        reading.check_item_count(number, items.len() + 1)?;
        let (item, named) = item(line.trim_start(), number, reading)?;
        let is_needed = !matches!(item.status, Status::Skipped(_));
        parents.extend(
            named.into_iter().filter(|_| is_needed).map(|parent| (parent, item.id.clone())),
        );
        items.push(item);
    }
    // A task that recurs leaves a finished copy each time.
    let open: HashSet<_> =
        items.iter().filter(|it| it.status != Status::Done).map(|it| it.id.clone()).collect();
    let mut seen = HashSet::new();
    items.retain(|it| {
        it.status != Status::Done || (!open.contains(&it.id) && seen.insert(it.id.clone()))
    });
    let position: HashMap<_, _> = items.iter().map(|it| it.id.to_string()).zip(0..).collect();
    for (parent, child) in parents {
        position
            .get(parent)
            .into_iter()
            .for_each(|at: &usize| items[*at].depends_on.push(child.clone()));
    }
    Ok(items)
}

/// Also returns the ids of the items that wait for it, which topydo writes as `p:ID`.
fn item<'a>(line: &'a str, number: usize, reading: &mut Reading) -> Result<(Item, Vec<&'a str>)> {
    let mut words = line.split_whitespace().peekable();
    let is_done = words.next_if_eq(&"x").is_some();
    let letter = |word: &str| match word.as_bytes() {
        [b'(', letter @ b'A'..=b'Z', b')'] => Some(char::from(*letter)),
        _ => None,
    };
    let mut priority = None;
    while let Some(word) = words.next_if(|it| {
        letter(it).is_some() || (it.len() == 10 && it.parse::<jiff::civil::Date>().is_ok())
    }) {
        priority = priority.or(letter(word));
    }
    let (mut title, mut labels, mut pairs) = (Vec::new(), Vec::new(), Vec::new());
    for word in words {
        reading.count_value(number, 1)?;
        let is_pair = |(key, value): &(&str, &str)| {
            !key.is_empty()
                && key.bytes().all(|it| it.is_ascii_lowercase())
                && !value.is_empty()
                && !value.contains(':')
                && !value.starts_with("//")
        };
        match word.split_once(':').filter(is_pair) {
            Some(pair) => pairs.push(pair),
            None => title.push(word),
        }
        labels.extend(word.strip_prefix(['+', '@']).filter(|it| !it.is_empty()).map(String::from));
    }
    let title = if title.is_empty() { line.to_owned() } else { title.join(" ") };
    let values = |names: &'static [&str]| {
        pairs.iter().filter(move |(key, _)| names.contains(key)).map(|(_, value)| *value)
    };
    let id = values(&["id"]).next().map_or_else(|| ids::from_title(&title), String::from);
    let place = reading.place(number);
    let mut item = Item {
        labels,
        at: At::new(number, 0),
        ..Item::new(ids::parse(&id, &place)?, title, place)
    };
    item.priority = priority.map_or(Priority::Unset, Priority::of_letter);
    item.status = match values(&["t"]).next() {
        _ if is_done => Status::Done,
        _ if values(&["h"]).any(|it| it == "1") => Status::Skipped("it is hidden by `h:1`".into()),
        Some(date) => state::not_before(date, reading),
        None => Status::Open,
    };
    const AFTER: &[&str] = &["dep", "deps", "depends", "after", "blockedby"];
    for id in values(AFTER).flat_map(|list| list.split(',')).filter(|it| !it.is_empty()) {
        item.depends_on.push(ids::parse(id, &item.place)?);
    }
    let others = pairs.iter().filter(|(key, _)| {
        !AFTER.contains(key) && !["id", "p", "t", "h", "title", "body", "labels"].contains(key)
    });
    item.fields.extend(others.map(|(key, value)| ((*key).into(), Value::Text((*value).into()))));
    let parents = values(&["p"]).collect();
    Ok((item, parents))
}

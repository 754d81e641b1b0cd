//! What holds for any logbook. See `crate::checks`.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Logbook, parse};
use crate::{Content, Entry, Holder, ItemId, Record, Version};

/// A script holds every item that the logbook lists, and then Tenure claims one more.
pub fn logbook(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let before = match parse::logbook(text) {
        Ok(logbook) => logbook,
        Err(fault) => return assert!(!fault.cause.is_empty()),
    };
    let items: BTreeSet<ItemId> = before.rows.iter().flat_map(|row| row.id.parse()).collect();
    let mut entries: Vec<Entry> = items.into_iter().map(|id| entry(id, Content::Foreign)).collect();
    let scripts = entries.len();
    let role = &text[text.ceil_char_boundary(text.len().saturating_sub(12))..];
    let ours: ItemId = format!("{role} claimed {}", text.len()).parse().expect("it is short");
    let record = Record::new(ours.clone(), role, Holder::Detached, Duration::ZERO);
    entries.push(entry(ours.clone(), Content::Record(record.into())));

    let rewritten = before.updated(&entries, |_| None);
    let after =
        parse::logbook(&rewritten).unwrap_or_else(|fault| panic!("{fault:?}: {rewritten:?}"));
    let claim =
        |logbook: &Logbook, entry| logbook.place(entry).map(|at| logbook.rows[at].claimed_at);
    for entry in &entries[..scripts] {
        assert_eq!(claim(&after, entry), claim(&before, entry), "{rewritten:?}");
    }
    assert!(after.rows.iter().any(|row| row.id == ours.as_str()), "{rewritten:?}");
    let emptied = after.updated(&[], |_| None);
    assert!(parse::logbook(&emptied).is_ok_and(|it| it.rows.is_empty()), "{emptied:?}");
}

fn entry(item: ItemId, content: Content) -> Entry {
    Entry { version: Version { key: item.ref_name(), value: None }, item, content }
}

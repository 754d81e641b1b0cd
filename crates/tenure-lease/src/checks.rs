//! What must hold for any input to a parser. The targets in `fuzz/` and the tests call the same checks.

#![allow(missing_docs)]

#[cfg(test)]
#[path = "../../../fuzz/explore.rs"]
mod explore;

use std::time::Duration;

use tenure_lock::Verdict;

use crate::id::REF_PREFIX;
pub use crate::logbook::checks::logbook;
use crate::store::refuse_secrets;
use crate::{Content, ItemId, Record, Standing, Value};

/// The input is read as an id, as a ref's name and as a record.
pub fn lease(input: &[u8]) {
    let text = &String::from_utf8_lossy(input);
    if let Ok(id) = text.parse::<ItemId>() {
        let name = id.ref_name();
        assert!(is_legal_ref(&name), "{name:?}");
        assert_eq!(ItemId::of_ref(&name), Some(id));
    }
    let item = ItemId::of_ref(&format!("{REF_PREFIX}{text}"));
    assert!(text.is_empty() || item.is_some_and(|it| it.as_str().parse::<ItemId>().is_ok()));
    match Record::from_text(text) {
        Content::Record(parsed) => record(Record::clone(&parsed), input.len()),
        // A script's ref is freed once it is old, so no version of our record may be mistaken for
        // one.
        Content::Foreign => {
            assert!(!(0..10).any(|digit| text.starts_with(&format!("tenure-lease {digit}"))));
        }
        Content::Unreadable(cause) => assert!(!cause.is_empty()),
    }
}

/// As git-check-ref-format(1) has it, with room for `.lock` in a file's name.
fn is_legal_ref(name: &str) -> bool {
    let legal = |part: &str| {
        (1..=250).contains(&part.len()) && !part.starts_with('.') && !part.ends_with(".lock")
    };
    name.split('/').all(legal)
        && !name.contains(|c: char| c.is_ascii_control() || " ~^:?*[\\".contains(c))
        && !name.contains("..")
        && !name.contains("@{")
        && !name.ends_with('.')
}

fn record(record: Record, cut: usize) {
    let stored = record.to_text().expect("what was read can be stored");
    let Content::Record(again) = Record::from_text(&stored) else { panic!("{stored}") };
    // A fraction in the application's own data may lose its last digit.
    let plain = |record: &Record| Record { detail: Value::Null, ..record.clone() };
    assert_eq!((plain(&again), again.has_history()), (plain(&record), record.has_history()));

    let cut = "tenure-lease 1".len().max(stored.floor_char_boundary(cut % (stored.len() - 1)));
    assert!(matches!(Record::from_text(&stored[..cut]), Content::Unreadable(_)));

    let standing =
        |verdict| Standing::of_record(&record, |_| verdict, None, Duration::MAX, record.renewed_at);
    assert!(!standing(Verdict::Alive).is_abandoned());
    assert!(
        !standing(Verdict::Unknown).is_abandoned()
            || record.ttl.is_zero()
            || record.renewed_at == jiff::Timestamp::MAX
    );
}

/// The input is read as each answer of git and of etcd, as a store's address, and as a password.
pub fn store(input: &[u8]) {
    let text = &String::from_utf8_lossy(input);
    crate::local::checks::answers(input);
    crate::remote::checks::answers(text);
    #[cfg(feature = "etcd")]
    crate::etcd::checks::answers(input);
    // The `p` keeps the password from looking like a port.
    for scheme in ["https", "ssh", "etcd"] {
        assert!(refuse_secrets(&format!("{scheme}://user:p{text}@host/path")).is_err());
    }
}

#[cfg(test)]
mod tests {
    use super::explore::explore;

    #[test]
    fn ids_and_records_read_back_and_a_damaged_record_is_never_free() {
        explore("lease", super::lease);
    }

    #[test]
    fn a_rewritten_logbook_keeps_every_claim() {
        explore("logbook", super::logbook);
    }

    #[test]
    fn no_answer_of_a_store_is_taken_for_more_than_it_says() {
        explore("store", super::store);
    }
}

//! What holds for any verdict that a reviewer hands in, and any stored history. See `crate::checks`.

use std::time::Duration;

use jiff::Timestamp;
use tenure_lease::{Holder, Record};

use super::finding::Verdict;
use super::lifecycle::{self, History};

pub fn verdict(input: &[u8]) {
    let text = &String::from_utf8_lossy(input);
    let verdict = match Verdict::in_message(text) {
        Ok(verdict) => verdict,
        Err(error) => return assert!(error.hint.is_some(), "the reviewer is not told the form"),
    };
    for finding in &verdict.findings {
        assert!(!finding.confirmed && !finding.refuted, "the reviewer has judged its own probe");
        assert!(!finding.title.contains('\n'), "a title has more than one line");
        let can_run = |probe: &String| !probe.trim().is_empty() && !probe.contains('\0');
        assert!(finding.probe.as_ref().is_none_or(can_run), "a probe cannot be run");
    }
    let whole = serde_json::to_string(&verdict).expect("a verdict is encoded");
    let part = &whole[..whole.floor_char_boundary(input.len() % whole.len())];
    assert!(Verdict::in_message(part).is_err(), "a part reads as a verdict");
}

pub fn history(input: &[u8]) {
    let Ok(detail) = serde_json::from_slice(input) else { return };
    let mut record = Record::new("A".parse().expect("an id"), "", Holder::Detached, Duration::ZERO);
    record.detail = detail;
    let Ok(read) = History::read(&record) else { return };
    let why = super::outcome::Ending::Stopped.because("");
    let again = History::read(&lifecycle::parked(&record, why, Timestamp::UNIX_EPOCH));
    let again = again.expect("a history that was written is read");
    let kept = |it: History| (it.feedback, it.result, it.review, it.accepted, it.landed, it.flags);
    assert_eq!(kept(again), kept(read), "a rewriting loses something");
}

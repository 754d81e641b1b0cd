//! What holds for any answer of a server, and any address. See `crate::checks`. Nothing is sent.

use std::path::Path;

use serde::Deserialize;
use ureq::http::StatusCode;

use super::settings::Settings;
use super::wire::{Range, Txn};
use super::{Etcd, client};
use crate::Content;
use crate::deadline::Deadline;
use crate::store::refuse_secrets;

pub fn answers(input: &[u8]) {
    let spec = format!("etcd://{}", String::from_utf8_lossy(input));
    if let Ok(settings) = refuse_secrets(&spec).and_then(|()| Settings::of(Path::new("."), &spec)) {
        let plain = |member: &String| member.contains(':') && !member.contains(['@', '/', ' ']);
        assert!(!settings.members.is_empty() && settings.members.iter().all(plain));
        assert!(settings.prefix.starts_with('/') && settings.prefix.ends_with('/'));
    }

    assert!(client::answer(StatusCode::SERVICE_UNAVAILABLE, input).is_err());
    let Ok(answer) = client::answer(StatusCode::OK, input) else { return };
    let responses = Txn::deserialize(&answer).into_iter().flat_map(|txn| txn.responses);
    let ranges = responses.flat_map(|it| it.response_range).chain(Range::deserialize(&answer));
    let etcd = Etcd::open(Path::new("."), "etcd://127.0.0.1:1/p", Deadline::default());
    let etcd = etcd.expect("the address is good");
    for pair in ranges.flat_map(|range| range.kvs) {
        let Some(entry) = etcd.entry(&pair) else { continue };
        assert_eq!(String::from_utf8_lossy(&pair.key), format!("/p/{}", entry.item.ref_name()));
        // A foreign entry would be freed once it is old.
        assert_ne!(entry.content, Content::Foreign);
        assert!(entry.record().is_none_or(|record| record.item == entry.item));
    }
}

//! Reading all keys under a prefix. The gateway of etcd 3.4.16 gives no answer of more than 4 MB, so
//! they are read in pages. Every page is of the first one's revision, so together they show one moment.

use serde_json::json;

use super::client::Client;
use super::wire::{KeyValue, Range, base64};
use crate::Error;
use crate::deadline::{DEFAULT_LIMIT, Deadline};
use crate::error::Detail;

/// In keys. A page that is too large in bytes is asked for again with fewer.
const LARGEST_PAGE: usize = 2000;

/// How often to begin again because etcd has compacted the revision that was being read.
const RESTARTS: usize = 3;

/// `prefix` ends with a slash.
pub fn all(prefix: &str, client: &Client, deadline: &Deadline) -> Result<Vec<KeyValue>, Error> {
    // `0` is the character after `/`.
    let end = base64(format!("{}0", prefix.trim_end_matches('/')));
    let (mut pairs, mut revision) = (Vec::<KeyValue>::new(), None);
    let (mut limit, mut restarts) = (LARGEST_PAGE, 0);
    loop {
        let from = pairs.last().map_or(prefix.into(), |last| [&last.key[..], b"\0"].concat());
        // Revision 0 is the newest.
        let at = revision.as_deref().unwrap_or("0");
        let request =
            json!({"key": base64(&from), "range_end": end, "limit": limit, "revision": at});
        match client.call::<Range>("kv/range", &request, deadline.start(DEFAULT_LIMIT)) {
            Ok((page, _)) => {
                let advances = page.kvs.last().is_some_and(|last| last.key >= from);
                revision.get_or_insert(page.header.revision);
                pairs.extend(page.kvs);
                if !page.more {
                    return Ok(pairs);
                } else if !advances {
                    return Err(client.not_etcd());
                }
            }
            Err(error) if error.is(Detail::AnswerTooLarge) && limit > 1 => {
                limit = limit.div_ceil(4)
            }
            Err(error) if error.is(Detail::RevisionCompacted) && restarts < RESTARTS => {
                (pairs, revision, restarts) = (Vec::new(), None, restarts + 1);
            }
            Err(error) => return Err(error),
        }
    }
}

//! The name by which a pause, a lease and a person refer to a pack.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::git::Oid;

/// `p-1a2b3c4d5e`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PackId(String);

impl PackId {
    pub fn of(commit: &Oid) -> PackId {
        PackId(format!("p-{:.10}", commit.as_str()))
    }
}

impl FromStr for PackId {
    type Err = String;

    fn from_str(text: &str) -> Result<PackId, String> {
        let digits = text
            .strip_prefix("p-")
            .filter(|hex| hex.len() == 10 && hex.bytes().all(|b| b.is_ascii_hexdigit()));
        digits
            .map(|_| PackId(text.to_owned()))
            .ok_or_else(|| "that is not a pack's id; `tenure pack list` has them".into())
    }
}

impl fmt::Display for PackId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

//! The id of a git object.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::base::text::one_line;

/// A full SHA-1 or SHA-256 object id, in hexadecimal.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Oid(String);

impl Oid {
    /// Refuses everything but a full id: git would take other text for a revision or an option.
    pub fn parse(text: &str) -> Result<Oid> {
        let id = text.trim();
        if matches!(id.len(), 40 | 64) && id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(Oid(id.to_ascii_lowercase()));
        }
        Err(Error::failed(format!("`{}` is not the id of a git object", one_line(text, 80))))
    }

    /// Checks nothing, so it is only for an id that git itself printed. Prefer [`Oid::parse`].
    pub fn new(text: &str) -> Oid {
        Oid(text.trim().to_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn short(&self) -> &str {
        self.0.get(..8).unwrap_or(&self.0)
    }
}

impl TryFrom<String> for Oid {
    type Error = Error;

    fn try_from(text: String) -> Result<Oid> {
        Oid::parse(&text)
    }
}

impl fmt::Display for Oid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_full_id_parses() {
        let (sha1, sha256) = ("0a".repeat(20), "0a".repeat(32));
        assert_eq!(Oid::parse(&format!("{}\n", sha1.to_uppercase())).unwrap().as_str(), sha1);
        assert_eq!(Oid::parse(&sha256).unwrap().as_str(), sha256);
        for text in ["", "HEAD", "--all", &sha1[..39], &format!("{sha1}^{{tree}}"), &"g".repeat(40)]
        {
            assert!(Oid::parse(text).is_err(), "{text}");
        }
    }
}

//! Item ids, their spelling as ref names, and tokens.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::Error;

pub(crate) const REF_PREFIX: &str = "refs/lease/";

const LONGEST_ID: usize = 200;

/// A file name has 255 bytes, and git appends `.lock`.
const LONGEST_COMPONENT: usize = 240;

/// Ends every component but the last. No UTF-8 text holds the byte FF, so no id's last component
/// ends like this, and no ref is another ref's directory.
const CONTINUED: &str = "%FF/";

/// The name of an item: any text of 1 to 200 bytes.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ItemId(String);

impl ItemId {
    /// The id as it was given.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The id as part of a ref name. No two ids share one, and none is a directory of another.
    ///
    /// Only `/` and what git forbids is percent-encoded, so a script that uses the plain id
    /// competes for the same ref.
    pub fn encoded(&self) -> String {
        let mut name = String::with_capacity(self.0.len());
        let mut component = 0;
        for (at, c) in self.0.char_indices() {
            if name.len() - component + 3 * c.len_utf8() > LONGEST_COMPONENT {
                name.push_str(CONTINUED);
                component = name.len();
            }
            let rest = &self.0[at + c.len_utf8()..];
            let escape = match c {
                '/' | ' ' | '~' | '^' | ':' | '?' | '*' | '[' | '\\' => true,
                '.' => {
                    name.len() == component || name.ends_with('.') || matches!(rest, "" | "lock")
                }
                '{' => name.ends_with('@'),
                '%' => escaped_byte(rest.as_bytes()).is_some(),
                _ => c.is_control(),
            };
            if escape {
                name.extend(c.to_string().bytes().map(|byte| format!("%{byte:02X}")));
            } else {
                name.push(c);
            }
        }
        name
    }

    /// The full name of the item's ref.
    pub fn ref_name(&self) -> String {
        format!("{REF_PREFIX}{}", self.encoded())
    }

    /// The item that a name under `refs/lease/` stands for. A name that no id encodes to, such as
    /// a script's `a/b`, stands for itself, abridged if it is too long for an id.
    pub(crate) fn of_ref(name: &str) -> Option<ItemId> {
        let name = name.strip_prefix(REF_PREFIX)?;
        if !name.contains('%') {
            return name.parse().ok().or_else(|| ItemId::abridged(name));
        }
        let joined = name.replace(CONTINUED, "");
        let (mut rest, mut bytes) = (joined.as_bytes(), Vec::new());
        while let [first, tail @ ..] = rest {
            let escaped = escaped_byte(tail).filter(|_| *first == b'%');
            bytes.push(escaped.unwrap_or(*first));
            rest = if escaped.is_some() { &tail[2..] } else { tail };
        }
        let decoded = String::from_utf8(bytes).ok().and_then(|id| ItemId::try_from(id).ok());
        decoded
            .filter(|id| id.encoded() == name)
            .or_else(|| name.parse().ok())
            .or_else(|| ItemId::abridged(name))
    }

    /// The start of an over-long name, and a digest to keep it apart from others.
    fn abridged(name: &str) -> Option<ItemId> {
        let end = format!("...{}", hex(&Sha256::digest(name)[..8]));
        let start = (0..=LONGEST_ID - end.len()).rev().find_map(|length| name.get(..length))?;
        (name.len() > LONGEST_ID).then(|| ItemId(format!("{start}{end}")))
    }

    /// Whether this id is the abridged form of the ref with this full name.
    pub(crate) fn is_abridged(&self, name: &str) -> bool {
        name.strip_prefix(REF_PREFIX).and_then(ItemId::abridged).as_ref() == Some(self)
    }

    /// The ref that a plain script would make for this id, if that is not the item's own.
    pub(crate) fn script_ref(&self) -> Option<String> {
        let legal = |part: &str| part.parse().is_ok_and(|id: ItemId| id.encoded() == part);
        (self.0.contains('/') && self.0.split('/').all(legal))
            .then(|| format!("{REF_PREFIX}{self}"))
    }
}

/// The byte that two leading upper-case hexadecimal digits spell.
fn escaped_byte(text: &[u8]) -> Option<u8> {
    let digit = |at| (0..16).find(|&n| text.get(at) == b"0123456789ABCDEF".get(usize::from(n)));
    Some(digit(0)? * 16 + digit(1)?)
}

impl TryFrom<String> for ItemId {
    type Error = Error;

    fn try_from(id: String) -> Result<ItemId, Error> {
        let cause = match id.len() {
            1..=LONGEST_ID => return Ok(ItemId(id)),
            0 => "the id is empty".to_owned(),
            bytes => format!("the id is {bytes} bytes long"),
        };
        Err(Error::invalid(format!("{cause}, and an id has 1 to {LONGEST_ID} bytes")))
    }
}

impl FromStr for ItemId {
    type Err = Error;

    fn from_str(id: &str) -> Result<ItemId, Error> {
        id.to_owned().try_into()
    }
}

impl fmt::Display for ItemId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Identifies one claim, and stays the same across its renewals. A token is not a secret: it
/// distinguishes a holder from its successor, and authenticates nobody.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Token(String);

impl Token {
    pub(crate) fn fresh() -> Token {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).expect("the operating system supplies random bytes");
        Token(hex(&bytes))
    }

    /// The token as it is printed.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Token {
    type Error = Error;

    fn try_from(token: String) -> Result<Token, Error> {
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::invalid("a token is one word: what a claim prints after the tab"));
        }
        Ok(Token(token))
    }
}

impl FromStr for Token {
    type Err = Error;

    fn from_str(token: &str) -> Result<Token, Error> {
        token.to_owned().try_into()
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_git_forbids_is_escaped() {
        for (id, name) in [
            ("DOC-020", "DOC-020"),
            ("v1.2", "v1.2"),
            ("日本語", "日本語"),
            ("50%", "50%"),
            ("a/b", "a%2Fb"),
            ("a%2Fb", "a%252Fb"),
            ("Cargo.lock", "Cargo%2Elock"),
            ("v1..2", "v1.%2E2"),
            (".a b.", "%2Ea%20b%2E"),
            ("@{u}", "@%7Bu}"),
        ] {
            assert_eq!(id.parse::<ItemId>().unwrap().encoded(), name);
        }
    }

    #[test]
    fn every_mix_of_awkward_pieces_has_a_legal_name_that_decodes_to_it() {
        let pieces = ["", ".", "%", "FF", "2E", "/", "lock", "@", "{", "é", "\u{85}"];
        for spaces in [0, 78, 79, 80, 188] {
            for mix in 0..pieces.len().pow(3) {
                let tail = (0..3).map(|place| pieces[mix / pieces.len().pow(place) % pieces.len()]);
                let text = " ".repeat(spaces) + &tail.collect::<String>();
                let Ok(id) = text.parse::<ItemId>() else { continue };
                let name = id.ref_name();
                assert_eq!(ItemId::of_ref(&name), Some(id));
                assert!(!name.contains("..") && !name.contains("@{"), "{name}");
                assert!(!name.ends_with('.') && !name.ends_with("%FF"), "{name}");
                let legal =
                    |p: &str| p.len() <= 250 && !p.starts_with('.') && !p.ends_with(".lock");
                assert!(name.split('/').all(legal), "{name}");
            }
        }
    }
}

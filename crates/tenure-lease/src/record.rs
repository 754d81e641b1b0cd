//! The record: all that is known about one item, as every store keeps it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tenure_lock::Owner;

use crate::{Content, Error, ItemId, Token};

/// The first line of a stored record is this word and the format's version.
const MARK: &str = "tenure-lease ";
const FORMAT: &str = "1";

/// Who holds a lease, which decides how it can end without a release.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Holder {
    /// A process. The lease lasts exactly as long as the process, wherever its liveness can be
    /// checked.
    Process(Owner),
    /// A command and the process that runs it. The lease lasts while either lives. Made by
    /// [`Holder::command`].
    #[non_exhaustive]
    Command {
        /// The command's own process.
        process: Box<Owner>,
        /// The process that started the command, and cleans up after it.
        wrapper: Box<Owner>,
    },
    /// An attempt, whose ledger knows whether it is over. Made by [`Holder::attempt`].
    #[non_exhaustive]
    Attempt {
        /// The host's name, for people.
        host: String,
        /// The identity of the ledger.
        ledger: String,
        /// The attempt's worker in that ledger.
        worker: String,
    },
    /// No process whose liveness could be checked. The lease lasts for its TTL from the last
    /// renewal.
    Detached,
}

impl Holder {
    /// A [`Holder::Command`].
    pub fn command(process: Owner, wrapper: Owner) -> Holder {
        Holder::Command { process: Box::new(process), wrapper: Box::new(wrapper) }
    }

    /// A [`Holder::Attempt`].
    pub fn attempt(host: &str, ledger: &str, worker: &str) -> Holder {
        Holder::Attempt { host: host.into(), ledger: ledger.into(), worker: worker.into() }
    }
}

/// Where an item is in its life. A new state would be a new format.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, strum::EnumDiscriminants)]
#[serde(tag = "name", rename_all = "snake_case")]
// The names go on a private type, which keeps strum's conversions out of the public API.
#[strum_discriminants(name(StateName), vis(pub(self)), derive(strum::IntoStaticStr))]
#[strum_discriminants(strum(serialize_all = "snake_case"))]
pub enum State {
    /// The holder is working on it.
    Held,
    /// An attempt failed.
    Retry {
        /// When the item is free again.
        not_before: Timestamp,
    },
    /// A result awaits a person.
    Review,
    /// The holder is moving the target branch.
    Landing {
        /// The commit that the target is moved from.
        base: String,
        /// The commit that it is moved to.
        candidate: String,
    },
    /// It is finished.
    Done,
    /// It failed too often, and awaits a person.
    Parked,
    /// It is free. The record remains for its history.
    Released,
}

impl State {
    /// Whether the record's holder and token still count.
    pub fn is_held(&self) -> bool {
        match self {
            State::Held | State::Landing { .. } => true,
            State::Retry { .. } | State::Review | State::Done | State::Parked | State::Released => {
                false
            }
        }
    }

    /// The state in one word, as the stored record spells it.
    pub fn name(&self) -> &'static str {
        StateName::from(self).into()
    }
}

/// A lease and its item's history. They are one write, so no crash falls between them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record {
    /// What is leased.
    pub item: ItemId,
    /// A label for the kind of work.
    pub role: String,
    /// Who holds it, or held it last.
    pub holder: Holder,
    /// Names this claim.
    pub token: Token,
    /// When this claim was won.
    pub claimed_at: Timestamp,
    /// When it was last renewed.
    pub renewed_at: Timestamp,
    /// How long the lease lasts after a renewal, if the holder's liveness cannot be checked.
    #[serde(rename = "ttl_ms", with = "millis")]
    pub ttl: Duration,
    /// How many attempts the item has used.
    pub attempts: u32,
    /// Starts at 1, and advances when a finished item is reopened.
    pub generation: u32,
    /// Where the item is in its life.
    pub state: State,
    /// The application's own data.
    #[serde(default)]
    pub detail: serde_json::Value,
}

impl Record {
    /// A first claim, made now, with a fresh token.
    pub fn new(item: ItemId, role: &str, holder: Holder, ttl: Duration) -> Record {
        let now = Timestamp::now();
        Record {
            item,
            role: role.to_owned(),
            holder,
            token: Token::fresh(),
            claimed_at: now,
            renewed_at: now,
            ttl,
            attempts: 0,
            generation: 1,
            state: State::Held,
            detail: serde_json::Value::Null,
        }
    }

    /// Whether deleting the record would forget something about the item.
    pub(crate) fn has_history(&self) -> bool {
        self.attempts > 0 || self.generation != 1 || !self.detail.is_null()
    }

    /// The stored text. It differs every time, so that a version is never reused.
    pub(crate) fn to_text(&self) -> Result<String, Error> {
        #[derive(Serialize)]
        struct Stored<'a> {
            #[serde(flatten)]
            record: &'a Record,
            nonce: Token,
        }
        let json = serde_json::to_string(&Stored { record: self, nonce: Token::fresh() })
            .map_err(|cause| Error::invalid(format!("cannot store {}: {cause}", self.item)))?;
        Ok(format!("{MARK}{FORMAT}\n\n{json}\n"))
    }

    /// Parses stored text. Text without the `MARK` prefix is foreign, and is freed once it is old.
    /// So any text that begins like a format version counts as a record, whatever follows.
    pub(crate) fn from_text(text: &str) -> Content {
        let (first, json) = text.split_once('\n').unwrap_or((text, ""));
        let format =
            first.strip_prefix(MARK).filter(|it| it.starts_with(|c: char| c.is_ascii_digit()));
        match format {
            None => Content::Foreign,
            Some(FORMAT) => match serde_json::from_str(json) {
                Ok(record) => Content::Record(Arc::new(record)),
                Err(cause) => Content::Unreadable(format!("its record is damaged: {cause}")),
            },
            Some(format) => Content::Unreadable(format!(
                "its record has format {:.20} and this version reads format {FORMAT}, \
                 so a newer Tenure is needed",
                format.escape_debug().to_string()
            )),
        }
    }
}

mod millis {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(duration: &Duration, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_u64(duration.as_millis().try_into().unwrap_or(u64::MAX))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
        u64::deserialize(from).map(Duration::from_millis)
    }
}

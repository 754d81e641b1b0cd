//! Why a launch was refused. The broker, the guard and the daemon all use this type.

use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::error::Error;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reason {
    Paused,
    Occupied,
    Capacity,
    Budget,
    /// The installed hook command failed its preflight.
    Guard,
    Nested,
    /// Another dispatcher acted since this one planned. Only items are refused for this.
    Raced,
    /// It is outside the host's `hours`. Only items are refused for this.
    Hours,
}

/// Nothing is wrong; try later.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    #[serde(rename = "refused")]
    pub reason: Reason,
    pub message: String,
    pub hint: String,
    /// When its cause ends by itself, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_at: Option<Timestamp>,
    /// Only this agent is held back. The host has room for others.
    #[serde(skip)]
    pub cooling_down: bool,
    /// The budget is not spent, but agents that are running may yet spend it.
    #[serde(skip)]
    pub is_held_by_others: bool,
}

impl Refusal {
    pub fn new(reason: Reason, message: impl Into<String>, hint: impl Into<String>) -> Refusal {
        Refusal {
            reason,
            message: message.into(),
            hint: hint.into(),
            retry_at: None,
            cooling_down: false,
            is_held_by_others: false,
        }
    }

    pub fn nested() -> Refusal {
        let message = "this process runs under a worker, and workers may not start agents";
        Refusal::new(
            Reason::Nested,
            message,
            "describe the work in your result, for a person to add",
        )
    }

    /// `how` is `live`, `reserved` or `foreign`.
    pub fn occupied(tree: &Path, how: &str, by: &str, hint: impl Into<String>) -> Refusal {
        let message = format!("{} is already occupied ({how})\n  by {by}", tree.display());
        Refusal::new(Reason::Occupied, message, hint)
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Error {
        Error::busy(refusal.message).hint(refusal.hint)
    }
}

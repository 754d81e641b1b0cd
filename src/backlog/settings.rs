//! The `[backlog]` table of `tenure.toml`.

use std::fmt;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};

use super::filter::Filter;
use super::state::Statuses;
use crate::base::units::parse_duration;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// One path or a list, relative to the root. With no source at all, the backlog is found.
    #[serde(deserialize_with = "paths")]
    pub path: Vec<PathBuf>,
    /// Items left for people.
    pub skip: Filter,
    /// Further statuses that mean ready.
    pub ready_statuses: Words,
    /// Further statuses that mean done.
    pub done_statuses: Words,
    /// Whether a merge marks its item done in the backlog's file.
    pub mark_done: bool,
    /// A program and its arguments, or one line for the shell, that prints items as JSON.
    pub command: Words,
    /// A program and its arguments, or one line for the shell, that hears of each change of an item's state.
    #[serde(skip_serializing_if = "Words::is_empty")]
    pub update: Words,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub github: Option<GitHub>,
    /// How long the command or `gh` may take.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Period>,
    /// How often the command or `gh` is run again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refresh: Option<Period>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GitHub {
    /// Required, because anyone can write an issue but only maintainers can label one.
    pub label: String,
    /// `OWNER/NAME`. Unset, `gh` takes it from the repository's remotes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repo: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<NonZeroUsize>,
    /// Whether one comment on each issue is kept up to date with its state.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub comment: bool,
}

impl Settings {
    /// Whether the backlog has to be looked for.
    pub(super) fn names_nothing(&self) -> bool {
        self.path.is_empty() && self.command.0.is_empty() && self.github.is_none()
    }

    /// For `--backlog PATH`: this source alone.
    pub fn only(self, path: PathBuf) -> Settings {
        Settings { path: vec![path], command: Words::default(), github: None, ..self }
    }

    pub(super) fn statuses(&self) -> Statuses {
        Statuses { ready: self.ready_statuses.clone(), done: self.done_statuses.clone() }
    }

    pub fn timeout(&self) -> Duration {
        self.timeout.map_or(Duration::from_secs(60), |period| period.0)
    }

    pub(super) fn refresh(&self) -> Duration {
        self.refresh.map_or(Duration::from_secs(60), |period| period.0)
    }
}

/// A duration above zero.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Period(Duration);

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Period, String> {
        match parse_duration(&text)? {
            short if short.as_millis() == 0 => Err(format!("`{text}` is shorter than 1ms")),
            duration => Ok(Period(duration)),
        }
    }
}

impl Serialize for Period {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&format_args!("{}ms", self.0.as_millis()))
    }
}

/// One value or a list of them, as text.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Words(pub(super) Vec<String>);

impl Words {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Words, D::Error> {
        from.deserialize_any(Words::default())
    }
}

impl<'de> Visitor<'de> for Words {
    type Value = Words;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or a list of strings")
    }

    fn visit_str<E: de::Error>(self, word: &str) -> Result<Words, E> {
        Ok(Words(vec![word.to_owned()]))
    }

    fn visit_bool<E: de::Error>(self, word: bool) -> Result<Words, E> {
        self.visit_str(&word.to_string())
    }

    fn visit_i64<E: de::Error>(self, word: i64) -> Result<Words, E> {
        self.visit_str(&word.to_string())
    }

    fn visit_u64<E: de::Error>(self, word: u64) -> Result<Words, E> {
        self.visit_str(&word.to_string())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Words, A::Error> {
        while let Some(Words(more)) = list.next_element()? {
            self.0.extend(more);
        }
        Ok(self)
    }
}

fn paths<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<PathBuf>, D::Error> {
    Ok(Words::deserialize(from)?.0.into_iter().map(PathBuf::from).collect())
}

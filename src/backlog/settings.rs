//! The `[backlog]` table of `tenure.toml`.

use std::fmt;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};

use super::filter::Filter;
use super::state::Statuses;
#[cfg(test)]
use crate::base::schema;
use crate::base::units::parse_duration;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The backlog's file or directory, or a list of them. If none of `path`, `command` and
    /// `github` is set, Tenure looks for a backlog.
    #[serde(deserialize_with = "paths")]
    #[cfg_attr(test, schemars(with = "Words"))]
    pub path: Vec<PathBuf>,
    /// Items to leave for people, by their fields, such as `{ kind = ["ops"] }`.
    pub skip: Filter,
    /// Your own statuses that mean an item is ready to start.
    pub ready_statuses: Words,
    /// Your own statuses that mean an item is done.
    pub done_statuses: Words,
    /// With `land = "merge"`, mark the item done in the backlog's file, in the commit that lands
    /// it.
    pub mark_done: bool,
    /// A command that prints the items as JSON.
    #[cfg_attr(test, schemars(with = "schema::Command"))]
    pub command: Words,
    /// A command that gets each change of an item's state, as JSON on standard input.
    #[serde(skip_serializing_if = "Words::is_empty")]
    #[cfg_attr(test, schemars(with = "schema::Command"))]
    pub update: Words,
    /// Read the items from GitHub issues, with `gh`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub github: Option<GitHub>,
    /// How long `command`, `update` or `gh` may take.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(with = "Option<schema::Duration>", extend("default" = Period::USUAL)))]
    pub timeout: Option<Period>,
    /// How often `command` or `gh` is run again to read the items.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(with = "Option<schema::Duration>", extend("default" = Period::USUAL)))]
    pub refresh: Option<Period>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct GitHub {
    /// The label of the issues to work on. It is required because anyone can write an issue, but
    /// only maintainers can label one.
    pub label: String,
    /// The repository, as `OWNER/NAME`. If unset, `gh` takes it from the git remotes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repo: Option<String>,
    /// The most open issues to read, and the most closed ones. GitHub returns at most 1,000.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(extend("default" = 1000)))]
    pub limit: Option<NonZeroUsize>,
    /// Keep one comment on each issue up to date with the item's state.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(test, schemars(extend("default" = false)))]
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
        self.timeout.unwrap_or(Period::USUAL).0
    }

    pub(super) fn refresh(&self) -> Duration {
        self.refresh.unwrap_or(Period::USUAL).0
    }
}

/// A duration above zero.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Period(Duration);

impl Period {
    const USUAL: Period = Period(Duration::from_secs(60));
}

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
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "schema::Scalars"))]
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

//! The one item type that every reader yields.

use std::sync::Arc;

use serde::ser::{Serialize, SerializeMap, Serializer};
use tenure_lease::ItemId;

use super::ids;
use super::reading::Place;
use super::tree::{At, Value, fold, narrow, same_word};
use crate::base::error::Result;
use crate::base::text::one_line;

#[derive(Debug, Clone)]
pub struct Item {
    pub id: ItemId,
    pub title: String,
    pub body: String,
    pub status: Status,
    /// May name ids that are not in the backlog.
    pub depends_on: Vec<ItemId>,
    pub(super) priority: Priority,
    pub(super) labels: Vec<String>,
    pub(super) fields: Vec<(Arc<str>, Value)>,
    pub(super) place: Place,
    /// Where its record starts in its file. For a line of text, where the mark or keyword is.
    pub(super) at: At,
    pub(super) issue_number: Option<u64>,
    /// Set if its format implies an order. A later step has a higher number.
    pub(super) step: Option<u32>,
    /// The feature or tag that its id starts with.
    pub(super) prefix: Option<Arc<str>>,
    pub(super) former: Option<Box<Former>>,
}

/// What release 1 called an item whose id is different now.
#[derive(Debug, Clone)]
pub(super) struct Former {
    id: ItemId,
    title: String,
}

/// What the backlog says of an item. Reasons are in plain words.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Status {
    Open,
    Done,
    Skipped(String),
    Waiting(String),
}

impl Status {
    pub(super) fn named(word: &str) -> Status {
        match fold(word).as_str() {
            "todo" | "open" | "pending" => Status::Open,
            "done" | "closed" | "completed" => Status::Done,
            "cancelled" | "canceled" => Status::Skipped(Status::reason(word)),
            _ => Status::Waiting(Status::reason(word)),
        }
    }

    pub(super) fn reason(word: &str) -> String {
        format!("its status is `{}`", one_line(word, 60))
    }
}

/// Lower goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Priority {
    Thousandths(i64),
    Unset,
}

impl Priority {
    /// `A` is like `P1`. Org also allows a digit.
    pub fn of_letter(letter: char) -> Priority {
        let rank = letter.to_digit(36).map(|it| if it < 10 { it } else { it - 9 });
        rank.map_or(Priority::Unset, |rank| Priority::Thousandths(i64::from(rank) * 1000))
    }

    /// Reads `P1`, `1` or `high`, and the first word of `P1 - urgent`.
    pub fn named(text: &str) -> Option<Priority> {
        let text: &str = &text.chars().map(narrow).collect::<String>();
        let word = |word: &str| match fold(word).as_str() {
            "critical" | "urgent" | "blocker" | "highest" | "veryhigh" => Some(0.0),
            "high" | "major" => Some(1.0),
            "medium" | "med" | "normal" => Some(2.0),
            "low" | "minor" => Some(3.0),
            "lowest" | "verylow" | "trivial" | "someday" => Some(4.0),
            _ => None,
        };
        let number = |text: &str| {
            let digits = text.strip_prefix(['p', 'P']).map_or(text, |n| n.trim_matches([' ', '-']));
            digits.parse::<f64>().ok().filter(|number| number.is_finite())
        };
        let rank = |text: &str| number(text).or_else(|| word(text));
        let first = || text.split([' ', ':']).find(|word| word.contains(char::is_alphanumeric));
        let rank = rank(text.trim()).or_else(|| rank(first()?))?;
        Some(Priority::Thousandths((rank * 1000.0).round() as i64))
    }
}

impl Item {
    pub(super) fn new(id: ItemId, title: String, place: Place) -> Item {
        Item {
            id,
            title,
            body: String::new(),
            status: Status::Open,
            depends_on: Vec::new(),
            priority: Priority::Unset,
            labels: Vec::new(),
            fields: Vec::new(),
            place,
            at: At::default(),
            issue_number: None,
            step: None,
            prefix: None,
            former: None,
        }
    }

    /// The item as release 1 read it, if that gave it another id. What it finished is known by that id.
    pub fn former(&self) -> Option<Item> {
        let Former { id, title } = self.former.as_deref()?.clone();
        Some(Item::new(id, title, self.place.clone()))
    }

    /// Gives it the id `prefix-name`, and puts the prefix before its dependencies too.
    pub(super) fn rename(&mut self, prefix: &str, name: &str, title: String) -> Result<()> {
        let dash = if prefix.is_empty() { "" } else { "-" };
        let full = |name: &str| ids::parse(&format!("{prefix}{dash}{name}"), &self.place);
        self.depends_on =
            self.depends_on.iter().map(|id| full(id.as_str())).collect::<Result<_>>()?;
        let id = std::mem::replace(&mut self.id, full(name)?);
        self.former = Some(Former { id, title: std::mem::replace(&mut self.title, title) }.into());
        self.prefix = (!prefix.is_empty()).then(|| prefix.into());
        Ok(())
    }

    pub(super) fn wait_if_open(&mut self, why: String) {
        if self.status == Status::Open {
            self.status = Status::Waiting(why);
        }
    }

    pub(super) fn skip_if_open(&mut self, why: &str) {
        if self.status == Status::Open {
            self.status = Status::Skipped(why.into());
        }
    }

    /// `OWNER/NAME`, for a GitHub issue.
    pub fn issue_repository(&self) -> Option<&str> {
        let (address, _) = self.field("url").text()?.rsplit_once("/issues/")?;
        Some(address.split_once("://")?.1.split_once('/')?.1)
            .filter(|_| self.issue_number.is_some())
    }

    /// The GitHub issue that this item is.
    pub fn issue_number(&self) -> Option<u64> {
        self.issue_number
    }

    /// The name in its `agent` field.
    pub fn agent(&self) -> Option<&str> {
        self.field("agent").text().map(str::trim).filter(|name| !name.is_empty())
    }

    pub fn place(&self) -> impl std::fmt::Display {
        &self.place
    }

    /// The paths that its `files` field names, as a list or with commas between them.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        let field = self.field("files");
        let texts =
            field.list().iter().map(|node| &node.value).chain([field]).filter_map(Value::text);
        let paths = texts
            .flat_map(|text| text.split([',', '\n']))
            .map(|path| path.trim_matches([' ', '`']));
        paths.filter(|path| !path.is_empty())
    }

    /// A field that has no struct member of its own. Null if the item lacks it.
    pub(super) fn field(&self, key: &str) -> &Value {
        let field = self.fields.iter().find(|(name, _)| same_word(name, key));
        field.map_or(&Value::Null, |(_, value)| value)
    }

    /// Adds a titled part to the body, unless it is blank.
    pub(super) fn add_section(&mut self, heading: &str, text: &str) {
        if !text.trim().is_empty() {
            let gap = if self.body.is_empty() { "" } else { "\n\n" };
            self.body += &format!("{gap}## {heading}\n\n{text}");
        }
    }

    pub(super) fn add_field_as_section(&mut self, heading: &str, key: &str) {
        let text = self.field(key).text().unwrap_or_default().to_owned();
        self.add_section(heading, &text);
    }

    #[cfg(test)]
    pub fn sample(id: &str) -> Item {
        let place = super::reading::Reading::new("sample").place(0);
        Item::new(id.parse().unwrap(), id.to_owned(), place)
    }

    #[cfg(test)]
    pub fn with_field(mut self, key: &str, value: &str) -> Item {
        match key {
            "labels" => self.labels.push(value.to_owned()),
            _ => self.fields.push((key.into(), Value::Text(value.to_owned()))),
        }
        self
    }
}

/// The `item` of a prompt template: every field, flat.
impl Serialize for Item {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut map = to.serialize_map(None)?;
        map.serialize_entry("id", &self.id)?;
        map.serialize_entry("title", &self.title)?;
        map.serialize_entry("body", &self.body)?;
        map.serialize_entry("labels", &self.labels)?;
        map.serialize_entry("depends_on", &self.depends_on)?;
        for (name, value) in &self.fields {
            map.serialize_entry(&**name, value)?;
        }
        map.end()
    }
}

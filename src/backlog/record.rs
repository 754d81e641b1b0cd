//! From one map of fields to an item, whichever format the map came from.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tenure_lease::ItemId;

use super::filter::name_of;
use super::ids;
use super::item::{Item, Priority, Status};
use super::source::Source;
use super::state::{self, Flag};
use super::tree::{Entry, Node, Value, fold, same_word};
use crate::error::{Error, Result};
use crate::output::one_line;

/// What a key stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Meaning {
    Id,
    Title,
    Body,
    Status,
    /// `done: true`, in place of a status.
    Done,
    Priority,
    Kind,
    Labels,
    DependsOn,
    Other,
}

/// Folded keys. Where an item has two for one meaning, the earlier counts.
const SPELLINGS: [(Meaning, &[&str]); 9] = [
    (Meaning::Id, &["id", "issuekey", "key", "identifier", "taskid", "itemid", "number", "#"]),
    (Meaning::Title, &["title", "summary", "name", "task", "taskname", "subject"]),
    (Meaning::Body, &["body", "brief", "description"]),
    (
        Meaning::Status,
        &["status", "state", "taskstatus", "itemstatus", "issuestatus", "currentstatus"],
    ),
    (Meaning::Done, &["done", "completed"]),
    (Meaning::Priority, &["priority", "prio"]),
    (Meaning::Kind, &["kind", "type", "issuetype"]),
    (Meaning::Labels, &["labels", "label", "tags"]),
    (
        Meaning::DependsOn,
        &[
            "dependson",
            "dependencies",
            "depends",
            "deps",
            "blockedby",
            "needs",
            "requires",
            "dependency",
            "predecessors",
            "predecessor",
            "prerequisites",
        ],
    ),
];

impl Meaning {
    /// The meaning, and the key's rank among its spellings.
    pub fn of(key: &str) -> (Meaning, usize) {
        // A remark, as in `Depends on (IDs)`, changes only the rank.
        let (key, behind) = key.split_once('(').map_or((key, 0), |(key, _)| (key, 100));
        let folded = fold(key.trim_end_matches([':', '?', ' ']));
        let ranked = SPELLINGS.iter().find_map(|(meaning, spellings)| {
            Some((*meaning, behind + spellings.iter().position(|spelling| *spelling == folded)?))
        });
        ranked.unwrap_or((Meaning::Other, 0))
    }
}

/// What is known of a key as typed. The same few recur in every item.
#[derive(Clone)]
struct Key {
    /// As templates spell it.
    name: Arc<str>,
    meaning: Meaning,
    rank: usize,
    flag: Option<Flag>,
    /// Whether it has no meaning, but sounds as if it named dependencies.
    sounds_like_dependency: bool,
}

struct Field {
    key: Key,
    line: usize,
    value: Value,
}

pub fn items(records: Vec<Node>, source: &mut Source) -> Result<Vec<Item>> {
    let mut reader = Reader {
        source,
        keys: HashMap::new(),
        odd_priorities: HashSet::new(),
        doubted: HashSet::new(),
    };
    let mut items = Vec::with_capacity(records.len());
    for record in records.into_iter().filter(|record| !record.value.is_blank()) {
        items.push(reader.item(record)?);
    }
    Ok(items)
}

/// For formats with no rule of their own on subtasks. They are worked with their item.
pub fn items_with_subtasks(records: Vec<Node>, source: &mut Source) -> Result<Vec<Item>> {
    let (mut items, mut warned) = (items(records, source)?, HashSet::new());
    for item in &mut items {
        let mut text = String::new();
        for (key, value) in item.fields.iter().filter(|(_, value)| !value.is_blank()) {
            let nests =
                ["subtasks", "sub_tasks", "subTasks", "subitems", "children", "tasks", "items"];
            if nests.contains(&&**key) && value.text().is_none() {
                write_out(value, &mut text);
                if warned.insert(key.clone()) {
                    source.notices.push(format!(
                        "{}: `{key}` joins the item's body and makes no items or dependencies; \
                         to have them worked apart, list them as items and in `depends_on`",
                        item.place
                    ));
                }
            }
        }
        item.add_section("Subtasks", &text);
    }
    Ok(items)
}

struct Reader<'a> {
    source: &'a mut Source,
    keys: HashMap<String, Key>,
    odd_priorities: HashSet<String>,
    /// Keys that have had their warning.
    doubted: HashSet<String>,
}

impl Reader<'_> {
    fn item(&mut self, Node { at, value }: Node) -> Result<Item> {
        let line = at.line();
        let fields = match value {
            Value::Map(entries) => self.fields(lifted(entries))?,
            Value::Bare(_) | Value::Text(_) => self.fields(vec![Entry {
                key: "title".into(),
                key_at: at,
                node: Node { at, value },
            }])?,
            Value::Null | Value::List(_) => {
                let hint = "give each item an `id` and a `title`";
                return Err(self.source.refuse(line, "this is a list, not an item", hint));
            }
        };
        let mut item = self.named(&fields, line)?;
        item.status = self.status(&fields)?;
        item.priority = self.priority(&fields)?;
        for field in &fields {
            match field.key.meaning {
                Meaning::Labels => item.labels.extend(self.words(field, name_of)?),
                Meaning::DependsOn => {
                    for word in self.words(field, reference)? {
                        item.depends_on.push(self.id(&word, field.line)?);
                    }
                }
                _ if field.key.sounds_like_dependency && !field.value.is_blank() => {
                    let advice = "is not read; if it names dependencies, call it `depends_on`";
                    self.doubt(&field.key.name, field.line, advice);
                }
                _ => {}
            }
        }
        for (meaning, name) in [(Meaning::Kind, "kind"), (Meaning::Status, "status")] {
            if fields.iter().all(|field| &*field.key.name != name) {
                item.fields.extend(best(&fields, meaning).map(|f| (name.into(), f.value.clone())));
            }
        }
        let has_member =
            |name: &str| matches!(name, "id" | "title" | "body" | "labels" | "depends_on");
        let others = fields.into_iter().filter(|field| !has_member(&field.key.name));
        item.fields.extend(others.map(|field| (field.key.name, field.value)));
        Ok(item)
    }

    fn fields(&mut self, entries: Vec<Entry>) -> Result<Vec<Field>> {
        let mut fields = Vec::with_capacity(entries.len());
        for Entry { key, key_at, node } in entries {
            let line = key_at.line();
            let key = self.keys.entry(key).or_insert_with_key(|key| learn(key, line, self.source));
            fields.push(Field { key: key.clone(), line, value: node.value });
        }
        let mut names: Vec<_> = fields.iter().map(|field| (&*field.key.name, field.line)).collect();
        names.sort_unstable();
        if let Some([_, (name, line)]) = names.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            let hint = self
                .source
                .hint("remove one", ", or start the next item with `- ` if this belongs to it");
            return Err(self.source.refuse(*line, format!("one item has `{name}` twice"), hint));
        }
        Ok(fields)
    }

    /// An item with its id, title and body. Any one of them is enough to supply the first two.
    fn named(&self, fields: &[Field], line: usize) -> Result<Item> {
        let mut body = String::new();
        for field in fields.iter().filter(|f| f.key.meaning == Meaning::Body && !f.value.is_blank())
        {
            body += if body.is_empty() { "" } else { "\n\n" };
            write_out(&field.value, &mut body);
        }
        // A bare `null` is blank elsewhere, but an id stays as typed.
        let null =
            |f: &&Field| &*f.key.name == "id" && f.value.text().is_some_and(|t| t.len() == 4);
        let id = best(fields, Meaning::Id).or(fields.iter().find(null));
        let id = id.map(|field| self.id(self.text(field)?, field.line)).transpose()?;
        let title = match best(fields, Meaning::Title) {
            Some(field) => Some(self.text(field)?.to_owned()),
            None => body.lines().find(|line| !line.trim().is_empty()).map(|l| one_line(l, 100)),
        };
        let (id, title) = match (id, title) {
            (Some(id), Some(title)) => (id, title),
            (Some(id), None) => (id.clone(), id.to_string()),
            (None, Some(title)) => (self.id(&ids::from_title(&title), line)?, title),
            (None, None) => {
                let hint = self
                    .source
                    .hint("give it an `id` and a `title`", "; put text that holds `: ` in quotes");
                return Err(self.source.refuse(line, "this item has no id and no title", hint));
            }
        };
        Ok(Item { body, ..Item::new(id, title, self.source.place(line)) })
    }

    fn status(&mut self, fields: &[Field]) -> Result<Status> {
        let stated = best(fields, Meaning::Status);
        let word = stated.map(|field| self.text(field)).transpose()?;
        let status = word.map_or(Status::Open, |word| self.source.statuses.named(word));
        if status != Status::Open {
            return Ok(status);
        }
        let flagged = fields.iter().filter_map(|field| {
            let second = || {
                let word =
                    name_of(&field.value).filter(|_| field.key.meaning == Meaning::Status)?;
                Some(Status::named(word)).filter(|status| *status == Status::Done)
            };
            let flag = field.key.flag.and_then(|flag| flag.status(&field.key.name, &field.value));
            Some((field, flag.or_else(second)?))
        });
        Ok(match (flagged.min_by_key(|(_, status)| *status != Status::Done), word) {
            (Some((field, Status::Done)), Some(word)) => {
                let said = state::says(&field.key.name, name_of(&field.value).unwrap_or_default());
                let why = format!("{}, but {said}", Status::reason(word));
                self.source.notice(field.line, format!("this item waits: {why}; correct one"));
                Status::Waiting(why)
            }
            (Some((_, status)), _) => status,
            (None, _) if fields.iter().any(|f| f.key.meaning == Meaning::Status) => Status::Open,
            (None, _) => self.unstated(fields),
        })
    }

    /// An item with no status field is ready, unless another field seems to say that it is over.
    fn unstated(&mut self, fields: &[Field]) -> Status {
        for Field { key, line, value } in fields.iter().filter(|f| f.key.meaning == Meaning::Other)
        {
            let Some((path, word)) = state::lookalike(&key.name, value, &self.source.statuses)
            else {
                continue;
            };
            if !is_misspelt(&path, "status") {
                self.doubt(&path, *line, "is not read as the status; if it is, call it `status`");
            }
            if matches!(self.source.statuses.named(word), Status::Done | Status::Skipped(_)) {
                return Status::Waiting(format!(
                    "it has no status, and {}",
                    state::says(&path, word)
                ));
            }
        }
        Status::Open
    }

    fn doubt(&mut self, key: &str, line: usize, advice: &str) {
        if self.doubted.insert(key.to_owned()) {
            self.source.notice(line, format!("`{}` {advice}", one_line(key, 60)));
        }
    }

    fn priority(&mut self, fields: &[Field]) -> Result<Priority> {
        let Some(field) = best(fields, Meaning::Priority) else { return Ok(Priority::Unset) };
        let word = self.text(field)?;
        Ok(Priority::named(word).unwrap_or_else(|| {
            if self.odd_priorities.insert(word.to_owned()) {
                let word = one_line(word, 60);
                let text = format!("priority `{word}` is not like P1, 1 or high, so it comes last");
                self.source.notice(field.line, text);
            }
            Priority::Unset
        }))
    }

    fn id(&self, text: &str, line: usize) -> Result<ItemId> {
        ids::parse(text, &self.source.place(line))
    }

    /// A single value. Trackers wrap a status or priority in an object that has a name.
    fn text<'f>(&self, field: &'f Field) -> Result<&'f str> {
        let wrapped = matches!(field.key.meaning, Meaning::Status | Meaning::Priority);
        let text = if wrapped { name_of(&field.value) } else { field.value.text() };
        text.map(str::trim).ok_or_else(|| self.misshapen(field, "a single value"))
    }

    /// A list, or one value with commas or semicolons between the words.
    fn words(&self, field: &Field, word: fn(&Value) -> Option<&str>) -> Result<Vec<String>> {
        let words: Option<Vec<&str>> = match &field.value {
            blank if blank.is_blank() => return Ok(Vec::new()),
            Value::Bare(text) | Value::Text(text) if state::is_nothing(text) => Some(Vec::new()),
            Value::Bare(text) | Value::Text(text) => Some(text.split([',', ';', '\n']).collect()),
            Value::List(nodes) => {
                let values = nodes.iter().map(|node| &node.value);
                values.filter(|value| !matches!(value, Value::Null)).map(word).collect()
            }
            // As GraphQL wraps a list.
            other if matches!(other.get("nodes"), Value::List(_)) => {
                other.get("nodes").list().iter().map(|node| word(&node.value)).collect()
            }
            other => word(other).map(|word| vec![word]),
        };
        let words = words.ok_or_else(|| self.misshapen(field, "a list of words"))?;
        Ok(words.into_iter().map(str::trim).filter(|w| !w.is_empty()).map(String::from).collect())
    }

    fn misshapen(&self, field: &Field, shape: &str) -> Error {
        let hint = self
            .source
            .hint("write it as text", ", in quotes if it starts with `[` or `{` or holds `: `");
        self.source.refuse(field.line, format!("`{}` must be {shape}", field.key.name), hint)
    }
}

/// Jira and others keep all but the id under `fields`. The item's own keys come first.
fn lifted(mut entries: Vec<Entry>) -> Vec<Entry> {
    let Some(holder) = entries.iter().find(|entry| entry.key == "fields") else { return entries };
    let is_new = |inner: &&Entry| {
        let readable = match Meaning::of(&inner.key).0 {
            Meaning::Other => Flag::of(&inner.key).is_some(),
            Meaning::Id => false,
            _ => true,
        };
        readable && !entries.iter().any(|own| same_word(&own.key, &inner.key))
    };
    let more: Vec<Entry> = holder.node.value.entries().iter().filter(is_new).cloned().collect();
    entries.extend(more);
    entries
}

fn is_misspelt(typed: &str, known: &str) -> bool {
    strsim::osa_distance(&fold(typed), &fold(known)) == 1
}

/// A dependency is an id, or an object that has one.
fn reference(value: &Value) -> Option<&str> {
    value.text().or_else(|| ["number", "id", "key"].iter().find_map(|key| value.get(key).text()))
}

fn best(fields: &[Field], meaning: Meaning) -> Option<&Field> {
    let filled = fields.iter().filter(|f| f.key.meaning == meaning && !f.value.is_blank());
    filled.min_by_key(|field| field.key.rank)
}

fn learn(typed: &str, line: usize, source: &mut Source) -> Key {
    let (meaning, rank) = Meaning::of(typed);
    let name = match (meaning, rank) {
        (Meaning::DependsOn, 0) => "depends_on".to_owned(),
        _ if typed.starts_with('_') => typed.to_owned(),
        (Meaning::Other, _) if typed.starts_with(char::is_lowercase) => snake(typed),
        _ => snake(&typed.to_lowercase()),
    };
    // Misspelt, these two would start an item that is done or must wait.
    if meaning == Meaning::Other && name.len() < 20 {
        let near = |known: &&str| is_misspelt(typed, known);
        if let Some(known) = ["status", "depends_on", "priority"].into_iter().find(near) {
            source.notice(line, format!("`{typed}` has no meaning; is it `{known}`?"));
        }
    }
    let (folded, flag) = (fold(typed), Flag::of(name.split('(').next().unwrap_or_default()));
    let sounds_like_dependency = meaning == Meaning::Other
        && !folded.ends_with("count")
        && !is_misspelt(typed, "depends_on")
        && ["depends", "dependenc", "blockedby", "blockers", "predecessor", "prereq", "waitsfor"]
            .iter()
            .any(|stem| folded.contains(stem));
    Key {
        flag,
        sounds_like_dependency,
        name: if name.is_empty() { typed.into() } else { name.into() },
        meaning,
        rank,
    }
}

fn snake(key: &str) -> String {
    let words = key.split(|c: char| c.is_whitespace() || matches!(c, '-' | ':' | '?'));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

/// A body is usually text, but people also write a list of steps.
fn write_out(value: &Value, body: &mut String) {
    let mut line = |lead: &str, value: &Value| {
        *body += if body.is_empty() || body.ends_with('\n') { "" } else { "\n" };
        *body += lead;
        match value.text() {
            Some(text) => *body += text,
            None => *body += &serde_json::to_string(value).unwrap_or_default(),
        }
    };
    match value {
        Value::Null => {}
        Value::Bare(text) | Value::Text(text) => *body += text,
        Value::List(nodes) => nodes.iter().for_each(|node| line("- ", &node.value)),
        Value::Map(entries) => {
            entries.iter().for_each(|e| line(&format!("{}: ", e.key), &e.node.value))
        }
    }
}

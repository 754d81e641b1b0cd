//! Finds the items in parsed YAML or JSON: a bare list, a list under one key, lists under stages or
//! epics, or one item per document.

use super::groups::Group;
use super::meaning::Meaning;
use super::reading::Reading;
use super::tree::{Entry, Node, Value, fold};
use crate::base::error::Result;

const LIST_KEYS: [&str; 11] = [
    "userstories",
    "backlog",
    "items",
    "tasks",
    "issues",
    "todo",
    "todos",
    "tickets",
    "stories",
    "cards",
    "work",
];
const SHAPE: &str = "write a list of items, such as `- {id: A-1, title: Fix the login page}`";

const GROUP_WORDS: [&str; 10] = [
    "stage",
    "epic",
    "phase",
    "milestone",
    "sprint",
    "group",
    "section",
    "wave",
    "release",
    "iteration",
];

#[derive(Default)]
pub struct Layout {
    /// One node for each item.
    pub records: Vec<Node>,
    /// An inner group comes before the one that holds it.
    pub groups: Vec<Group>,
}

pub fn of(mut documents: Vec<Node>, reading: &mut Reading) -> Result<Layout> {
    documents.retain(|document| !matches!(document.value, Value::Null));
    if documents.is_empty() {
        return Err(reading.refuse(0, "the backlog holds no list of items", SHAPE));
    }
    let mut layout = Layout::default();
    let several = documents.len() > 1;
    for document in documents {
        if several && has(&document.value, &[Meaning::Id]) {
            layout.records.push(document);
        } else {
            collect(document, &mut layout, reading)?;
        }
    }
    reading.check_item_count(0, layout.records.len())?;
    Ok(layout)
}

fn collect(node: Node, layout: &mut Layout, reading: &mut Reading) -> Result<()> {
    let line = node.at.line();
    match node.value {
        Value::List(nodes) => {
            layout.records.extend(nodes.into_iter().filter(|it| !it.value.is_blank()))
        }
        Value::Map(entries) if holds_groups(&entries) => {
            for entry in entries {
                match group_kind(&entry) {
                    Some(kind) => collect_groups(entry, kind, layout, reading)?,
                    None if holds_items(&entry) => reading.notice(
                        entry.key_at.line(),
                        format!(
                            "`{}` is not read; the items are in the groups beside it",
                            entry.key
                        ),
                    ),
                    None => {}
                }
            }
        }
        Value::Map(_) if is_item(&node.value) => layout.records.push(node),
        Value::Map(entries) => match list_among(&entries, reading)? {
            Some(index) => {
                let list = entries.into_iter().nth(index).map(|entry| entry.node);
                if let Some(list) = list.filter(|list| !list.value.is_blank()) {
                    collect(list, layout, reading)?;
                }
            }
            None if !entries.is_empty() && entries.iter().all(|e| has_text(&e.node.value)) => {
                layout.records.extend(entries.into_iter().map(keyed_by_id));
            }
            None => return Err(reading.refuse(line, "there is no list of items here", SHAPE)),
        },
        Value::Null | Value::Bare(_) | Value::Text(_) => {
            return Err(reading.refuse(line, "this is text, not a list of items", SHAPE));
        }
    }
    Ok(())
}

#[derive(Clone, Copy)]
enum GroupKind {
    /// `stage_one: {tickets: […]}` or `stage_one: […]`.
    One,
    /// `epics: [{name: …, stories: […]}]` or `stages: {one: […]}`.
    Several,
}

fn holds_groups(entries: &[Entry]) -> bool {
    !entries.iter().any(is_list_key) && entries.iter().any(|entry| group_kind(entry).is_some())
}

fn group_kind(entry: &Entry) -> Option<GroupKind> {
    let (key, value) = (fold(&entry.key), &entry.node.value);
    let ending = GROUP_WORDS.iter().find_map(|word| key.strip_prefix(word));
    let has_list = |map: &Value| {
        let is_filled = |it: &Entry| {
            is_list_key(it) && it.node.value.list().iter().any(|node| !node.value.is_blank())
        };
        map.entries().iter().any(is_filled) || holds_groups(map.entries())
    };
    match ending {
        _ if is_error_key(&key) || value.text().is_some() => None,
        Some("s") => {
            let is_group = |it: &Entry| holds_items(it) || has_list(&it.node.value);
            let any = value.list().iter().any(|it| has_list(&it.value))
                || value.entries().iter().any(is_group);
            any.then_some(GroupKind::Several)
        }
        Some(_) => (holds_items(entry) || has_list(value)).then_some(GroupKind::One),
        // With a title, it is an item that has subtasks.
        None => (!has_text(value) && has_list(value)).then_some(GroupKind::One),
    }
}

fn collect_groups(
    entry: Entry,
    kind: GroupKind,
    layout: &mut Layout,
    reading: &mut Reading,
) -> Result<()> {
    match (kind, entry.node.value) {
        (GroupKind::Several, Value::List(nodes)) => {
            nodes.into_iter().try_for_each(|it| collect_group(&entry.key, it, layout, reading))
        }
        (GroupKind::Several, Value::Map(entries)) => {
            entries.into_iter().try_for_each(|it| collect_group(&it.key, it.node, layout, reading))
        }
        (_, value) => collect_group(&entry.key, Node { at: entry.node.at, value }, layout, reading),
    }
}

fn collect_group(
    key: &str,
    Node { at, value }: Node,
    layout: &mut Layout,
    reading: &mut Reading,
) -> Result<()> {
    let start = layout.records.len();
    let (inner, mut own) = match value {
        Value::Map(entries) => {
            let (inner, own): (Vec<_>, _) =
                entries.into_iter().partition(|it| is_list_key(it) || group_kind(it).is_some());
            (Value::Map(inner), own)
        }
        list @ Value::List(_) => (list, Vec::new()),
        Value::Null | Value::Bare(_) | Value::Text(_) => return Ok(()),
    };
    if !inner.is_blank() {
        collect(Node { at, value: inner }, layout, reading)?;
    }
    if layout.records.len() == start && !own.is_empty() {
        reading.notice(at.line(), "this group has no list of items, so nothing of it is worked");
    }
    let named = |name: &str| Entry {
        key: name.into(),
        key_at: at,
        node: Node { at, value: Value::Text(key.into()) },
    };
    let lacks = |meaning| !own.iter().any(|it| Meaning::of(&it.key).0 == meaning);
    match (lacks(Meaning::Id), lacks(Meaning::Title)) {
        (true, true) => own.extend([named("id"), named("title")]),
        (true, false) if !fold(key).ends_with('s') => own.push(named("id")),
        _ => {}
    }
    let fields = Node { at, value: Value::Map(own) };
    layout.groups.push(Group { fields, members: start..layout.records.len() });
    Ok(())
}

pub fn has(map: &Value, meanings: &[Meaning]) -> bool {
    let means = |entry: &Entry| meanings.contains(&Meaning::of(&entry.key).0);
    map.entries().iter().any(|entry| entry.node.value.text().is_some() && means(entry))
}

pub fn has_text(map: &Value) -> bool {
    has(map, &[Meaning::Title, Meaning::Body])
}

/// Whether the map is one item. A map with a title may instead be a whole backlog that holds a list
/// of items.
fn is_item(map: &Value) -> bool {
    let has_id = has(map, &[Meaning::Id]);
    let is_list = |entry: &Entry| is_list_key(entry) || (!has_id && holds_items(entry));
    (has_id || has(map, &[Meaning::Title])) && !map.entries().iter().any(is_list)
}

pub fn is_error_key(key: &str) -> bool {
    fold(key).starts_with("error")
}

fn is_list_key(entry: &Entry) -> bool {
    entry.node.value.text().is_none() && LIST_KEYS.contains(&fold(&entry.key).as_str())
}

fn holds_items(entry: &Entry) -> bool {
    Meaning::of(&entry.key).0 == Meaning::Other
        && entry
            .node
            .value
            .list()
            .iter()
            .any(|node| has(&node.value, &[Meaning::Id, Meaning::Title]))
}

/// Which entry holds the items. It is an error if two entries could.
fn list_among(entries: &[Entry], reading: &mut Reading) -> Result<Option<usize>> {
    let those = |test: fn(&Entry) -> bool| -> Vec<usize> {
        let fits = |entry: &Entry| test(entry) && !is_error_key(&entry.key);
        (0..entries.len()).filter(|&index| fits(&entries[index])).collect()
    };
    let lists = those(|entry| matches!(entry.node.value, Value::List(_)));
    let choices = [those(is_list_key), those(holds_items), lists.clone()];
    match choices.iter().find(|choice| !choice.is_empty()).map(Vec::as_slice) {
        Some(&[first, second, ..]) => {
            let (first, second) = (&entries[first], &entries[second]);
            let cause = format!("both `{}` and `{}` could hold the items", first.key, second.key);
            let hint = "keep all items in one list, under `items`";
            Err(reading.refuse(second.key_at.line(), cause, hint))
        }
        Some(&[chosen]) => {
            for other in lists.into_iter().filter(|&index| index != chosen).map(|i| &entries[i]) {
                if holds_items(other) {
                    let (other_key, key) = (&other.key, &entries[chosen].key);
                    let text = format!("`{other_key}` is not read; the items are under `{key}`");
                    reading.notice(other.key_at.line(), text);
                }
            }
            Ok(Some(chosen))
        }
        Some([]) | None => Ok(None),
    }
}

/// `A-1: {title: x}` is `{id: A-1, title: x}`.
fn keyed_by_id(Entry { key, key_at, mut node }: Entry) -> Node {
    if let (false, Value::Map(entries)) = (has(&node.value, &[Meaning::Id]), &mut node.value) {
        let id = Node { at: key_at, value: Value::Text(key) };
        entries.push(Entry { key: "id".to_owned(), key_at, node: id });
    }
    node
}

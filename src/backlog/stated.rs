//! Dependencies that an item states in its text, or in a tracker's links, and not in `depends_on`.
//!
//! It runs on the whole backlog, because only a word that is some item's id can be told from prose.

use std::collections::HashMap;

use tenure_lease::ItemId;

use super::checklist::split_box;
use super::ids;
use super::item::{Item, Status};
use super::sequence;
use super::tree::{Value, fold};
use crate::base::text::one_line;

/// Each phrase, and whether it is about other items even if no id follows it.
const PHRASES: [(&str, bool); 10] = [
    ("depends on", true),
    ("depends-on", true),
    ("blocked by", true),
    ("blocked-by", true),
    ("depends:", true),
    ("dependencies:", false),
    ("prerequisite", false),
    ("requires", false),
    ("waits for", false),
    ("after", false),
];
/// Each takes a pass over the backlog. Beyond this, a dependency against the order is reported as a cycle.
const MOST_MOVES: usize = 200;
/// After one of these, a list of dependencies has ended.
const ENDS: [&str; 8] =
    ["blocks", "blocking", "before", "enables", "parallel", "not", "but", "see"];
const FILLERS: [&str; 9] =
    ["and", "&", "task", "tasks", "issue", "issues", "ticket", "story", "completion"];

/// Finds items by their ids, and by the keys that Jira and Linear have beside their ids.
struct Names<'a>(HashMap<&'a str, usize>);

impl<'a> Names<'a> {
    fn of(items: &'a [Item]) -> Names<'a> {
        let keys = items.iter().zip(0..).filter_map(|(item, at)| {
            Some((["key", "identifier"].iter().find_map(|key| item.field(key).text())?, at))
        });
        Names(keys.chain(items.iter().map(|item| item.id.as_str()).zip(0..)).collect())
    }

    fn find(&self, from: &Item, word: &str) -> Option<usize> {
        let bare = word.trim_start_matches('#');
        let prefix = from.issue_number.map(|_| "gh").or(from.prefix.as_deref());
        prefix
            .and_then(|it| self.0.get(format!("{it}-{bare}").as_str()))
            .or(self.0.get(bare))
            .copied()
    }
}

enum Link {
    /// The item at the first position waits for that at the second.
    Waits(usize, usize),
    /// It waits for an item that is not in the backlog.
    Missing(usize, ItemId),
    Unclear(usize, String),
}

/// A parent's text includes its children's. What a finished or dropped one waited for no longer matters.
fn without_closed_boxes(body: &str) -> String {
    let mut closed_at = None;
    let is_open = |line: &&str| {
        let indent = line.len() - line.trim_start().len();
        closed_at = closed_at.filter(|at| indent > *at || line.trim().is_empty());
        if split_box(line.trim_start())
            .is_some_and(|(mark, _)| matches!(mark.trim(), "x" | "X" | "-"))
        {
            closed_at.get_or_insert(indent);
        }
        closed_at.is_none()
    };
    body.split_inclusive('\n').filter(is_open).collect()
}

pub fn add(items: &mut [Item], notices: &mut Vec<String>) {
    let (names, mut links) = (std::cell::LazyCell::new(|| Names::of(items)), Vec::new());
    for (at, item) in items.iter().enumerate().filter(|(_, item)| item.status != Status::Done) {
        let mut reader =
            Reader { at, items, names: &|word| names.find(item, word), links: &mut links };
        reader.text(&item.title);
        reader.text(&without_closed_boxes(&item.body));
        item.field("notes").text().into_iter().for_each(|notes| reader.text(notes));
        item.fields.iter().for_each(|(key, value)| reader.field(key, value));
    }
    drop(names);
    let mut moves_left = MOST_MOVES;
    for mut link in links {
        if let Link::Waits(at, other) = link {
            if items[at].step.zip(items[other].step).is_some_and(|(own, later)| own < later)
                && moves_left > 0
            {
                moves_left -= 1;
                sequence::move_behind(items, at, other);
            }
            // As when a child names its parent, which waits for it.
            if items[other].depends_on.contains(&items[at].id) {
                link = Link::Unclear(at, format!("{}, which waits for it", items[other].id));
            }
        }
        let (at, id) = match link {
            // A parent's text includes its children's.
            Link::Waits(at, other) if at == other => continue,
            Link::Waits(at, other) => (at, items[other].id.clone()),
            Link::Missing(at, id) => (at, id),
            Link::Unclear(at, words) => {
                let (place, words) = (&items[at].place, one_line(&words, 60));
                notices.push(format!("{place}: {} does not wait for `{words}`; to make an item wait, give it a line `Depends on: ID`", items[at].id));
                continue;
            }
        };
        if !items[at].depends_on.contains(&id) {
            items[at].depends_on.push(id);
        }
    }
}

struct Reader<'a> {
    at: usize,
    items: &'a [Item],
    names: &'a dyn Fn(&str) -> Option<usize>,
    links: &'a mut Vec<Link>,
}

impl Reader<'_> {
    fn text(&mut self, text: &str) {
        let lower = text.to_ascii_lowercase();
        for (phrase, is_plain) in PHRASES.into_iter().filter(|(phrase, _)| lower.contains(phrase)) {
            for (start, _) in lower.match_indices(phrase).take(100) {
                let before = lower[..start].rsplit('\n').next().unwrap_or_default();
                let rest = &text[start + phrase.len()..];
                let rest =
                    rest.strip_prefix('s').filter(|_| phrase == "prerequisite").unwrap_or(rest);
                let is_negated =
                    ["not ", "longer ", "n't ", "un"].iter().any(|it| before.ends_with(it));
                let is_example = lower[..start].matches("```").count() % 2 == 1;
                if !is_negated
                    && !is_example
                    && !before.ends_with(char::is_alphanumeric)
                    && !rest.starts_with(char::is_alphanumeric)
                {
                    let lead = before.trim_end_matches([' ', '\t', '*', '_', '#', '>']);
                    let stands_out =
                        lead.is_empty() || lead.ends_with(['(', '[', '-', '—', '–', '|']);
                    let has_colon = phrase.ends_with(':')
                        || rest.trim_start_matches(['*', '_']).starts_with(':');
                    // `<!-- after: … -->` is the checklist's own.
                    if !lead.ends_with("<!--") {
                        self.statement(
                            rest,
                            stands_out && (is_plain || has_colon || lead.ends_with('(')),
                            is_plain,
                        );
                    }
                }
            }
        }
    }

    /// `rest` follows a phrase. One that is no statement, but part of a sentence, only gets a warning.
    fn statement(&mut self, rest: &str, is_statement: bool, is_plain: bool) {
        let mut lines = rest.trim_start_matches([':', '*', '_', ' ']).lines().map(str::trim);
        let first = lines.next().unwrap_or_default();
        let bullets =
            lines.skip_while(|it| it.is_empty()).map_while(|it| it.strip_prefix(['-', '*']));
        let lists = if first.is_empty() { Vec::from_iter(bullets.take(100)) } else { vec![first] };
        for list in lists {
            let list = list[..list.floor_char_boundary(2000)].trim();
            let by_title = || {
                (self.names)(&ids::from_title(list.trim_end_matches([')', '.'])))
                    .filter(|_| is_statement)
            };
            let mut found = self.references(list);
            if found.is_empty() {
                found.extend(by_title().map(|other| Link::Waits(self.at, other)));
            }
            let is_none = ["none", "nothing", "n/a", "no ", "-", "—"]
                .iter()
                .any(|it| list.to_lowercase().starts_with(it));
            let is_new = |link: &Link| match link {
                Link::Waits(at, other) => {
                    let (item, other) = (&self.items[*at], &self.items[*other]);
                    other.status != Status::Done
                        && other.id != item.id
                        && !item.depends_on.contains(&other.id)
                }
                Link::Missing(..) | Link::Unclear(..) => false,
            };
            let is_unclear = match is_statement {
                true => found.is_empty() && is_plain && !is_none && !list.is_empty(),
                false => is_plain && found.iter().any(is_new),
            };
            self.links.extend(found.into_iter().filter(|_| is_statement));
            self.links.extend(is_unclear.then(|| Link::Unclear(self.at, list.to_owned())));
        }
    }

    /// The ids in a list that starts with one, such as `T012 (the model), T014 to T016 and #7)`.
    fn references(&self, list: &str) -> Vec<Link> {
        let (mut found, mut depth, mut in_remark, mut range_from) = (Vec::new(), 0, false, None);
        for typed in list.split([' ', ',', ';']).filter(|it| !it.is_empty()) {
            let word = typed.trim_matches(|c: char| !c.is_alphanumeric() && c != '#');
            let named = (self.names)(word)
                .filter(|_| !in_remark || !word.bytes().all(|it| it.is_ascii_digit()));
            let range = || {
                word.split_once(['-', '–']).and_then(|(a, b)| (self.names)(a).zip((self.names)(b)))
            };
            let lower = word.to_lowercase();
            match named.map(|it| (range_from.unwrap_or(it).min(it), it)).or_else(range) {
                Some((first, last)) => {
                    found.extend((first..=last).take(1000).map(|other| Link::Waits(self.at, other)))
                }
                None if !in_remark && ids::is_ticket(word) => {
                    found.extend(word.parse().ok().map(|id| Link::Missing(self.at, id)))
                }
                None if word.is_empty() || FILLERS.contains(&lower.as_str()) => {}
                None if found.is_empty() || ENDS.contains(&lower.as_str()) => break,
                None => in_remark |= !["through", "to"].contains(&word),
            }
            range_from = match found.last() {
                Some(Link::Waits(_, last)) if ["through", "to"].contains(&word) => Some(last + 1),
                _ => None,
            };
            depth += typed.matches(['(', '[']).count() as isize
                - typed.matches([')', ']']).count() as isize;
            if depth < 0 || typed.ends_with('.') {
                break;
            }
        }
        found
    }

    fn field(&mut self, key: &str, value: &Value) {
        let elements =
            || value.list().iter().chain(value.get("nodes").list()).map(|node| &node.value);
        let is_blocks = |link: &&Value| {
            [link.get("type"), link.get("type").get("name")]
                .iter()
                .any(|it| it.text().is_some_and(|it| it.eq_ignore_ascii_case("blocks")))
        };
        if !key.starts_with(['b', 'f', 'i', 'o', 'r']) {
            return;
        }
        match fold(key).as_str() {
            "blocks" | "blocking" | "outwardissuelink(blocks)" => {
                let words = elements()
                    .chain([value])
                    .filter_map(Value::text)
                    .flat_map(|it| it.split([',', ';']));
                let others = words.filter_map(|word| (self.names)(word.trim()));
                self.links.extend(others.map(|other| Link::Waits(other, self.at)));
            }
            // Jira's API.
            "fields" => self.field("issuelinks", value.get("issuelinks")),
            "issuelinks" => elements()
                .filter(is_blocks)
                .for_each(|it| self.link(it.get("inwardIssue"), it.get("outwardIssue"))),
            // Linear's API.
            "inverserelations" => {
                elements().filter(is_blocks).for_each(|it| self.link(it.get("issue"), &Value::Null))
            }
            "relations" => elements()
                .filter(is_blocks)
                .for_each(|it| self.link(&Value::Null, it.get("relatedIssue"))),
            _ => {}
        }
    }

    /// The item waits for the issue `before`, and the issue `after` waits for it. Either may be null.
    fn link(&mut self, before: &Value, after: &Value) {
        let name = |issue: &'_ Value| {
            ["key", "identifier", "id"]
                .iter()
                .find_map(|key| issue.get(key).text())
                .map(String::from)
        };
        self.links.extend(
            name(after).and_then(|it| (self.names)(&it)).map(|other| Link::Waits(other, self.at)),
        );
        let Some(word) = name(before) else { return };
        let is_done = [before.get("fields").get("status"), before.get("state")]
            .into_iter()
            .any(|it| super::state::category(it).is_some());
        self.links.extend(match (self.names)(&word) {
            Some(other) => Some(Link::Waits(self.at, other)),
            None => word.parse().ok().filter(|_| !is_done).map(|id| Link::Missing(self.at, id)),
        });
    }
}

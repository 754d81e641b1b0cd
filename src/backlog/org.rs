//! Org files. A headline with a TODO keyword is an item.

use std::collections::HashMap;

use super::ids;
use super::item::{Item, Priority, Status};
use super::reading::Reading;
use super::sequence::Sequence;
use super::state;
use super::tree::{At, Value, fold};
use crate::base::error::Result;
use crate::base::text::one_line;

/// For a file that declares none. Org itself has only TODO and DONE; people commonly add the others in
/// their Emacs settings, which Tenure cannot see.
const USUAL_KEYWORDS: &str =
    "TODO NEXT STARTED DOING IN-PROGRESS WAIT WAITING HOLD SOMEDAY | DONE CANCELLED CANCELED";

/// Each keyword, and whether it means finished.
fn keywords(text: &str) -> Vec<(&str, bool)> {
    let declared = text.lines().filter_map(|line| {
        let (key, words) = line.trim_start().strip_prefix("#+")?.split_once(':')?;
        ["todo", "seqtodo", "typtodo"].contains(&fold(key).as_str()).then_some(words)
    });
    let mut all = Vec::new();
    for line in declared.take(50).chain([USUAL_KEYWORDS]) {
        // `TODO(t)` also names a key. Without a bar, only the last word means finished.
        let words =
            Vec::from_iter(line.split_whitespace().take(50).filter_map(|it| it.split('(').next()));
        let bar = words.iter().position(|it| *it == "|").unwrap_or(words.len().saturating_sub(1));
        all.extend(
            words
                .iter()
                .zip(0..)
                .filter(|(word, _)| **word != "|")
                .map(|(word, at)| (*word, at >= bar)),
        );
    }
    all
}

/// The keyword that marks an item done in this file.
pub fn done_keyword(text: &str) -> &str {
    keywords(text)
        .into_iter()
        .find(|(word, is_end)| *is_end && !is_dropped(word))
        .map_or("DONE", |it| it.0)
}

fn is_dropped(keyword: &str) -> bool {
    ["cancel", "kill", "wont", "abandon", "drop"].iter().any(|stem| fold(keyword).starts_with(stem))
}

/// The number of stars, and the text after them.
fn headline(line: &str) -> Option<(usize, &str)> {
    let rest = line.trim_start_matches('*');
    (rest.len() < line.len() && rest.starts_with([' ', '\u{a0}']))
        .then(|| (line.len() - rest.len(), rest.trim()))
}

pub fn has_items(text: &str) -> bool {
    let known = keywords(text);
    let mut firsts =
        text.lines().filter_map(headline).filter_map(|(_, rest)| rest.split_whitespace().next());
    firsts.any(|first| known.iter().any(|(word, _)| *word == first.trim_end_matches(':')))
}

/// A headline that encloses the current one.
struct Ancestor {
    level: usize,
    title: String,
    tags: Vec<String>,
    is_set_aside: bool,
    /// The nearest item at or above it.
    item: Option<usize>,
    /// With `:ORDERED:`, the list in `Outline::ordered` that its children join.
    ordered: Option<usize>,
}

#[derive(Default)]
struct Section<'a> {
    properties: Vec<(&'a str, &'a str)>,
    scheduled: Option<&'a str>,
    body: String,
}

fn section<'a>(lines: impl Iterator<Item = &'a str>) -> Section<'a> {
    let (mut it, mut drawer) = (Section::default(), "");
    for line in lines {
        match (line.trim(), drawer) {
            (name @ (":PROPERTIES:" | ":LOGBOOK:"), "") => drawer = name,
            (":END:", ":PROPERTIES:" | ":LOGBOOK:") => drawer = "",
            (text, ":PROPERTIES:") => it.properties.extend(
                text.strip_prefix(':')
                    .and_then(|it| it.split_once(':'))
                    .map(|(key, value)| (key, value.trim())),
            ),
            (_, ":LOGBOOK:") => {}
            (text, _) => {
                let date = text.split_once("SCHEDULED: <").and_then(|(_, rest)| rest.get(..10));
                it.scheduled = it.scheduled.or(date);
                it.body += line;
                it.body.push('\n');
            }
        }
    }
    it
}

pub fn parse(text: &str, reading: &mut Reading) -> Result<Vec<Item>> {
    let known = keywords(text);
    let (mut items, mut above): (Vec<Item>, Vec<Ancestor>) = Default::default();
    let (mut ordered, mut parents, mut made) = (Vec::<Vec<usize>>::new(), Vec::new(), Vec::new());
    let mut lines = text.lines().zip(1..).peekable();
    while let Some((line, number)) = lines.next() {
        let Some((level, rest)) = headline(line) else { continue };
        let mut below = section(std::iter::from_fn(|| {
            lines.next_if(|(line, _)| headline(line).is_none()).map(|it| it.0)
        }));
        above.retain(|it| it.level < level);
        reading.count_value(number, above.len() + 1)?;
        let (first, after) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
        let keyword = known.iter().find(|(word, _)| *word == first.trim_end_matches(':'));
        let (priority, title, mut tags) = parts(if keyword.is_some() { after } else { rest });
        let parent = above.last();
        tags.extend(parent.iter().flat_map(|it| it.tags.iter().take(50).cloned()));
        let is_set_aside = title.split(' ').next() == Some("COMMENT")
            || keyword.is_some_and(|(word, is_end)| *is_end && is_dropped(word))
            || tags.iter().any(|tag| tag == "ARCHIVE")
            || parent.is_some_and(|it| it.is_set_aside);
        let mut property = |name: &str| {
            let at = below.properties.iter().position(|(key, _)| key.eq_ignore_ascii_case(name))?;
            Some(below.properties.remove(at).1).filter(|it| !it.is_empty() && *it != "nil")
        };
        let (named, blockers) =
            (property("CUSTOM_ID").or_else(|| property("ID")), property("BLOCKER"));
        let own_order = property("ORDERED").map(|_| ordered.len());
        ordered.extend(own_order.map(|_| Vec::new()));
        let mut nearest = parent.and_then(|it| it.item);
        if let Some((word, is_end)) = keyword.filter(|_| !title.is_empty()) {
            let (place, heading) = (reading.place(number), parent.map_or("", |it| &it.title));
            let (id, title) = match (named, ids::explicit(title)) {
                (Some(id), _) => (id.to_owned(), title.to_owned()),
                (None, Some((id, rest))) if !rest.is_empty() => (id.to_owned(), rest),
                _ => {
                    made.push((items.len(), heading.to_owned()));
                    (ids::from_title(title), title.to_owned())
                }
            };
            let mut item = Item::new(ids::parse(&id, &place)?, title, place);
            item.at = At::new(number, line[..line.find(word).unwrap_or(0)].chars().count());
            item.status = match *word {
                _ if *is_end && !is_dropped(word) => Status::Done,
                _ if *is_end => Status::Skipped(Status::reason(word)),
                _ if is_set_aside => Status::Skipped(
                    "it is in a subtree that is cancelled, archived or commented out".into(),
                ),
                _ if ["TODO", "NEXT", known[0].0].contains(word) => Status::Open,
                _ => reading.statuses.named(word),
            };
            if let Some(date) = below.scheduled.filter(|_| item.status == Status::Open) {
                item.status = state::not_before(date, reading);
            }
            item.priority = Priority::of_letter(priority.unwrap_or('B'));
            item.labels.clone_from(&tags);
            let section =
                if heading.is_empty() { String::new() } else { format!("Section: {heading}\n\n") };
            item.body = (section + below.body.trim_matches('\n')).trim_end().to_owned();
            item.fields.push(("heading".into(), Value::Text(heading.to_owned())));
            let others = below.properties.iter().filter(|(key, _)| {
                !["title", "body", "labels", "id"].contains(&fold(key).as_str())
            });
            item.fields.extend(
                others
                    .map(|(key, value)| (key.to_lowercase().into(), Value::Text((*value).into()))),
            );
            block(&mut item, blockers.unwrap_or_default(), reading)?;
            parent
                .and_then(|it| it.ordered)
                .into_iter()
                .for_each(|list| ordered[list].push(items.len()));
            parents.push(nearest.replace(items.len()));
            items.push(item);
            reading.check_item_count(number, items.len())?;
        } else if let Some(at) = nearest.filter(|_| !is_set_aside) {
            items[at].add_section(
                title,
                Some(below.body.trim()).filter(|it| !it.is_empty()).unwrap_or("-"),
            );
        }
        let title = one_line(title, 300);
        above.push(Ancestor {
            level,
            title,
            tags,
            is_set_aside,
            item: nearest,
            ordered: own_order,
        });
    }
    if items.is_empty() {
        let hint = "write items like `* TODO Fix the login page`, and declare other keywords with `#+TODO:`";
        return Err(reading.refuse(0, "there is no headline with a TODO keyword here", hint));
    }
    tell_apart(&mut items, made)?;
    for list in ordered {
        let mut sequence = Sequence::default();
        list.into_iter().try_for_each(|at| sequence.then(&[at], &mut items, reading))?;
    }
    // A child waits for what its parent waits for, and the parent for its children.
    let links = || parents.iter().zip(0..).filter_map(|(parent, child)| Some(((*parent)?, child)));
    for (parent, child) in links() {
        let inherited = items[parent].depends_on.clone();
        reading.count_values(items[child].at.line(), inherited.len())?;
        items[child].depends_on.extend(inherited);
    }
    for (parent, child) in links() {
        let needed = Some(&items[child])
            .filter(|it| !matches!(it.status, Status::Skipped(_)))
            .map(|it| it.id.clone());
        items[parent].depends_on.extend(needed);
    }
    Ok(items)
}

/// Splits `[#A] Fix it [1/2] :web:bug:` into its priority, its title and its tags.
fn parts(text: &str) -> (Option<char>, &str, Vec<String>) {
    let text = text.trim();
    let cookie = text.strip_prefix("[#").and_then(|it| it.split_once(']'));
    let (priority, text) =
        cookie.map_or((None, text), |(letter, rest)| (letter.chars().next(), rest));
    let is_tags =
        |(_, last): &(&str, &str)| last.len() > 2 && last.starts_with(':') && last.ends_with(':');
    let (text, tags) = text.rsplit_once(char::is_whitespace).filter(is_tags).unwrap_or((text, ""));
    // The progress changes as children are finished, and the id must not.
    let is_progress = |(_, last): &(&str, &str)| {
        last.ends_with(']') && last.contains(['/', '%']) && !last.contains(char::is_alphabetic)
    };
    let title =
        text.trim_end().rsplit_once(" [").filter(is_progress).map_or(text, |(title, _)| title);
    (
        priority,
        title.trim(),
        tags.split(':').filter(|it| !it.is_empty()).map(String::from).collect(),
    )
}

/// `:BLOCKER:` lists ids, bare for org-depend or in `ids(…)` for org-edna.
fn block(item: &mut Item, blockers: &str, reading: &mut Reading) -> Result<()> {
    let list =
        blockers.strip_prefix("ids(").and_then(|it| it.strip_suffix(')')).unwrap_or(blockers);
    if list.contains('(') || list.contains("sibling") || list.contains("children") {
        let why = format!("its blocker `{}` is not a list of ids", one_line(blockers, 60));
        reading.notice(item.at.line(), format!("this item waits: {why}"));
        item.wait_if_open(why);
        return Ok(());
    }
    for word in list.split_whitespace() {
        let id = word.trim_matches('"');
        item.depends_on.push(ids::parse(id.strip_prefix("id:").unwrap_or(id), &item.place)?);
    }
    Ok(())
}

/// Items with the same text are told apart by their heading. `made` lists those whose id was made.
fn tell_apart(items: &mut [Item], made: Vec<(usize, String)>) -> Result<()> {
    let mut uses = HashMap::<_, usize>::new();
    items.iter().for_each(|item| *uses.entry(item.id.clone()).or_default() += 1);
    for (at, heading) in made {
        let item = &mut items[at];
        if uses[&item.id] > 1 {
            let id = ids::with_digest(item.id.as_str(), &format!("{heading}\n{}", item.title));
            item.id = ids::parse(&id, &item.place)?;
        }
    }
    Ok(())
}

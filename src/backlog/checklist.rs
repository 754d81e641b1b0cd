//! Markdown checklists. A CommonMark parser decides what is a list item, so a box counts exactly
//! where a preview would show one.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};

use super::ids;
use super::item::{Item, Status};
use super::reading::Reading;
use super::text::{HALF_WRITTEN, Lines};
use super::tree::{At, Value, fold};
use crate::base::error::Result;
use crate::base::text::one_line;

/// A list item that starts with a box.
struct Task<'a> {
    line: usize,
    /// The line up to and including `[`.
    lead: &'a str,
    mark: &'a str,
    text: &'a str,
    below: &'a str,
    headings: Headings<'a>,
    parent: Option<usize>,
}

#[derive(Clone, Copy, Default)]
struct Headings<'a> {
    nearest: &'a str,
    /// The nearest that is of the first two levels, or names a phase.
    section: &'a str,
}

pub struct Checklist {
    pub items: Vec<Item>,
    /// One for each item.
    pub outline: Vec<Line>,
}

impl Checklist {
    pub fn into_items(self, reading: &mut Reading) -> Vec<Item> {
        for (item, line) in self.items.iter().zip(&self.outline) {
            if item.status == Status::Open
                && line.parent.is_some_and(|at| self.items[at].status == Status::Done)
            {
                reading.notice(
                    item.at.line(),
                    "this box is open under a ticked one, so it will be worked",
                );
            }
        }
        self.items
    }
}

/// Where an item stands in the document.
pub struct Line {
    pub mark: String,
    pub heading: String,
    pub section: String,
    pub parent: Option<usize>,
}

pub fn parse(text: &str, reading: &mut Reading) -> Result<Checklist> {
    let text = &*with_plain_spaces(text);
    let boxes = text.lines().filter(|line| split_box(line.trim_start()).is_some());
    reading.check_item_count(0, boxes.count())?;
    let tasks = tasks(text, reading)?;
    let mut named: Vec<(String, String, bool)> = Vec::with_capacity(tasks.len());
    for task in &tasks {
        named.push(match ids::explicit(task.text) {
            Some((id, title)) if title.is_empty() => (id.to_owned(), id.to_owned(), true),
            Some((id, title)) => (id.to_owned(), title, true),
            None => (ids::from_title(task.text), task.text.to_owned(), false),
        });
    }
    let mut uses: HashMap<&str, usize> = HashMap::new();
    named.iter().for_each(|(id, ..)| *uses.entry(id).or_default() += 1);

    let mut items: Vec<Item> = Vec::with_capacity(tasks.len());
    for (task, (id, title, explicit)) in tasks.iter().zip(&named) {
        let parent = task.parent.map(|index| &items[index]);
        let place = reading.place(task.line);
        // Items with the same text are distinguished by their parent or heading, never by their
        // order.
        let id = if uses[id.as_str()] > 1 && !explicit {
            let around = parent.map_or(task.headings.nearest, |parent| parent.id.as_str());
            ids::parse(&ids::with_digest(id, &format!("{around}\n{title}")), &place)?
        } else {
            ids::parse(id, &place)?
        };
        let mut item = Item::new(id, title.clone(), place);
        (item.body, item.at) = (body(task, parent), At::new(task.line, task.lead.chars().count()));
        for id in named_as_after(task.below) {
            item.depends_on.push(ids::parse(id, &item.place)?);
        }
        item.status = match task.mark.trim() {
            "" => unticked(title, parent),
            "x" | "X" | "✓" | "✔" => Status::Done,
            "-" => Status::Skipped("its box is marked `[-]`".to_owned()),
            mark => Status::Waiting(format!("its box is marked `[{mark}]`")),
        };
        if item.status == Status::Open && is_said_to_be_done(task) {
            let why = "its text says that it is done, but its box is empty";
            reading.notice(task.line, format!("this item waits: {why}; correct one"));
            item.wait_if_open(why.into());
        }
        item.fields.push(("heading".into(), Value::Text(task.headings.nearest.to_owned())));
        if let Some(parent) = task.parent.filter(|_| !matches!(item.status, Status::Skipped(_))) {
            items[parent].depends_on.push(item.id.clone());
        }
        items.push(item);
    }
    let line = |task: &Task<'_>| Line {
        mark: task.mark.trim().into(),
        heading: task.headings.nearest.into(),
        section: task.headings.section.into(),
        parent: task.parent,
    };
    Ok(Checklist { items, outline: tasks.iter().map(line).collect() })
}

/// Whether the words around an empty box say that the item is finished.
fn is_said_to_be_done(task: &Task<'_>) -> bool {
    let title = task.text.trim_matches(['*', '_']);
    let is_status = |line: &str| {
        let field = line.trim_start_matches([' ', '\t', '-', '*']).split_once(':');
        field.is_some_and(|(key, value)| {
            fold(key.trim_matches('*')) == "status"
                && Status::named(value.trim_matches(['*', ' ', '✅'])) == Status::Done
        })
    };
    let mut own_lines =
        task.below.lines().take_while(|line| split_box(line.trim_start()).is_none());
    ["✅", "(done)", "(DONE)", "[done]", "[DONE]", "(completed)", "- DONE", "— DONE"]
        .iter()
        .any(|it| title.ends_with(it))
        || ["✅", "DONE:"].iter().any(|it| title.starts_with(it))
        || own_lines.any(is_status)
}

const AFTER: &str = "<!-- after:";

/// The line under an item by which it waits for these. Empty if there are none.
pub fn after_comment(ids: &[tenure_lease::ItemId]) -> String {
    let list = Vec::from_iter(ids.iter().map(|id| id.as_str())).join(", ");
    if ids.is_empty() { list } else { format!("{AFTER} {list} -->") }
}

/// A comment further in is a child's.
fn named_as_after(below: &str) -> impl Iterator<Item = &str> {
    let first = below.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
    let indent = &first[..first.len() - first.trim_start().len()];
    let lists = below
        .lines()
        .filter_map(move |line| line.strip_prefix(indent)?.strip_prefix(AFTER)?.split_once("-->"));
    lists.flat_map(|(list, _)| list.split(',')).map(str::trim).filter(|id| !id.is_empty())
}

/// An empty box is open, unless its text or its parent was dropped.
fn unticked(title: &str, parent: Option<&Item>) -> Status {
    if let Some(parent) = parent.filter(|parent| matches!(parent.status, Status::Skipped(_))) {
        return Status::Skipped(format!("its parent `{}` is skipped", parent.id));
    }
    let struck = title.trim_start_matches(['*', '_']).strip_prefix("~~");
    match struck.and_then(|rest| rest.split_once("~~")) {
        None => Status::Open,
        // The text after the struck part may say why it was dropped, or what to do instead.
        Some((_, rest)) if rest.contains(char::is_alphanumeric) => {
            Status::Waiting("its text starts struck out; remove that part or mark it `[-]`".into())
        }
        Some(_) => Status::Skipped("its text is struck out".into()),
    }
}

/// Pasted text has no-break spaces before and in its boxes, where Markdown wants plain ones.
/// Lines and columns stay where they were.
fn with_plain_spaces(text: &str) -> Cow<'_, str> {
    let is_odd = |sign: char| sign.is_whitespace() && !sign.is_ascii();
    if !text.contains(is_odd) {
        return Cow::Borrowed(text);
    }
    let plain = |line: &str| {
        let rest = split_box(line.trim_start()).map_or(line, |(_, rest)| rest);
        line[..line.len() - rest.len()].replace(is_odd, " ") + rest
    };
    Cow::Owned(text.split_inclusive('\n').map(plain).collect())
}

fn tasks<'a>(text: &'a str, reading: &mut Reading) -> Result<Vec<Task<'a>>> {
    let (mut tasks, mut lines, mut headings) = (Vec::new(), Lines::new(text), Headings::default());
    // For each open list item, the nearest task at or above it.
    let mut open: Vec<Option<usize>> = Vec::new();
    let mut examples = Vec::new();
    let parser = Parser::new_ext(text, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS);
    for (event, range) in parser.into_offset_iter() {
        match event {
            Event::Start(Tag::Heading { level, .. }) if open.is_empty() => {
                let first = text[range].lines().next().unwrap_or_default();
                let heading = first.trim_start_matches('#').trim();
                // The heading is truncated, because it is copied into every item below it.
                headings.nearest = &heading[..heading.floor_char_boundary(300)];
                if level <= HeadingLevel::H2 || heading.starts_with("Phase") {
                    headings.section = headings.nearest;
                }
            }
            Event::Start(Tag::Item) => {
                let (line, parent) = (lines.at(range.start), open.last().copied().flatten());
                reading.count_value(line, open.len() + 1)?;

                match task(text, range, line, headings, parent) {
                    Some(task) if !task.text.is_empty() => {
                        open.push(Some(tasks.len()));
                        tasks.push(task);
                    }
                    _ => open.push(parent),
                }
            }
            Event::End(TagEnd::Item) => drop(open.pop()),
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => {
                let block = text[range.clone()].trim_end();
                if block.contains('\n') && block.ends_with(['`', '~']) {
                    examples.push(range);
                }
            }
            Event::Start(Tag::HtmlBlock) if text[range.clone()].contains("-->") => {
                examples.push(range)
            }
            _ => {}
        }
    }
    let first_unread = warn_of_unread_boxes(text, &tasks, &examples, reading);
    if tasks.is_empty() && !text.lines().all(|line| line.trim().is_empty() || line.starts_with('#'))
    {
        let hint = format!("write items like `- [ ] Fix the login page`; {HALF_WRITTEN}");
        return Err(reading.refuse(
            first_unread.unwrap_or(0),
            "there is no checklist item here",
            hint,
        ));
    }
    Ok(tasks)
}

fn task<'a>(
    text: &'a str,
    range: Range<usize>,
    line: usize,
    headings: Headings<'a>,
    parent: Option<usize>,
) -> Option<Task<'a>> {
    let item = text[range.clone()].trim_start();
    let (first, below) = item.split_once('\n').unwrap_or((item, ""));
    let (mark, rest) = split_box(first)?;
    let start = range.end - item.len();
    let line = line + text[range.start..start].matches('\n').count();
    let line_start = text[..start].rfind('\n').map_or(0, |offset| offset + 1);
    let lead = &text[line_start..=start + first.find('[')?];
    // The text may start on the line after the box.
    let (text, below) = match rest.trim() {
        "" => below.split_once('\n').unwrap_or((below, "")),
        rest => (rest, below),
    };
    Some(Task { line, lead, mark, text: text.trim(), below, headings, parent })
}

/// Splits a line that starts with any bullet and a box into the box's mark and the rest.
pub fn split_box(line: &str) -> Option<(&str, &str)> {
    let numbered = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let after_bullet = numbered.strip_prefix(['-', '*', '+', '.', ')', '•', '–']).unwrap_or(line);
    let (mark, rest) = after_bullet.trim_start().strip_prefix('[')?.split_once(']')?;
    let mut signs = mark.trim().chars();
    let is_mark = match (signs.next(), signs.next()) {
        (None, _) => true,
        // `[1] Smith` is a footnote, and `[x](url)` a link.
        (Some(sign), None) => {
            (!sign.is_alphanumeric() || matches!(sign, 'x' | 'X')) && !rest.starts_with(['(', '['])
        }
        (Some(_), Some(_)) => false,
    };
    is_mark.then_some((mark, rest))
}

/// Warns of lines that look like items but are not, and returns the first such line.
fn warn_of_unread_boxes(
    text: &str,
    tasks: &[Task<'_>],
    examples: &[Range<usize>],
    reading: &mut Reading,
) -> Option<usize> {
    let (mut offset, mut first) = (0, None);
    for (line, number) in text.split_inclusive('\n').zip(1..) {
        offset += line.len();
        let example = examples.get(examples.partition_point(|example| example.end < offset - 1));
        // Something invisible may stand before the bullet, or the box may be in a table.
        let inner = line.find("- [ ]").filter(|_| !line.contains('`')).map(|start| &line[start..]);
        let found = split_box(line.trim_start()).or_else(|| split_box(inner?));
        if found.is_some_and(|(_, rest)| !rest.trim().is_empty())
            && tasks.binary_search_by_key(&number, |task| task.line).is_err()
            && example.is_none_or(|example| example.start >= offset)
        {
            first.get_or_insert(number);
            let text = format!(
                "`{}` is not read as an item: start it with `-` and a plain space, and check its \
                 indentation and for an open code fence or HTML tag above",
                one_line(line, 40)
            );
            reading.notice(number, text);
        }
    }
    first
}

fn body(task: &Task<'_>, parent: Option<&Item>) -> String {
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let lines = || task.below.trim_end().lines().skip_while(|line| line.trim().is_empty());
    let common = lines().filter(|line| !line.trim().is_empty()).map(indent).min().unwrap_or(0);
    let below = lines().map(|line| &line[common.min(indent(line))..]).collect::<Vec<_>>();
    let parts = [
        (!task.headings.nearest.is_empty()).then(|| format!("Section: {}", task.headings.nearest)),
        parent.map(|parent| {
            format!("Part of: {}", &parent.title[..parent.title.floor_char_boundary(300)])
        }),
        (!below.is_empty()).then(|| below.join("\n")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

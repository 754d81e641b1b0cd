//! Texts of a backlog file that might have a new item at its end, the best-looking first.

use serde_json::{Value as Json, json};
use tenure_lease::ItemId;

use super::NewItem;
use crate::backlog::checklist;
use crate::backlog::format::Format;
use crate::backlog::item::{Item, Status};
use crate::backlog::meaning::Meaning;
use crate::backlog::text::offset;
use crate::backlog::tree::Node;
use crate::base::text::fenced;

/// How many closing brackets are tried as the end of the list.
const BRACKETS: usize = 30;

pub struct Draft<'a> {
    pub text: &'a str,
    pub id: &'a ItemId,
    pub new: &'a NewItem,
    pub before: &'a [Item],
}

impl Draft<'_> {
    pub fn in_checklist(&self) -> Vec<String> {
        let (text, id, NewItem { title, body, after, .. }) = (self.text, self.id, self.new);
        let boxes = || lines(text).filter(|(_, line)| checklist::split_box(line).is_some());
        let last = boxes().last();
        let bullet = last
            .and_then(|(_, line)| line.chars().next().filter(|it| "*+".contains(*it)))
            .unwrap_or('-');
        let end = last.map_or(text.len(), |(start, _)| end_of_block(text, start, 0));
        let after = checklist::after_comment(after);
        let mut candidates = Vec::new();
        for (at, gap) in [(end, ""), (text.len(), "\n")] {
            for line in
                [title.clone(), format!("{id}: {title}"), format!("{title} <!-- id: {id} -->")]
            {
                for body in [body.clone(), fenced(body)] {
                    let below = indented(&format!("{body}\n{after}"), "  ");
                    candidates
                        .push(self.with_lines(at, &format!("{gap}{bullet} [ ] {line}\n{below}")));
                }
            }
        }
        candidates
    }

    pub fn in_org(&self) -> Vec<String> {
        let (id, NewItem { title, body, after, .. }) = (self.id, self.new);
        let after = Vec::from_iter(after.iter().map(ItemId::as_str)).join(" ");
        let blocker = if after.is_empty() { after } else { format!(":BLOCKER: {after}\n") };
        let body = indented(body, "  ");
        let entry =
            format!("* TODO {title}\n:PROPERTIES:\n:CUSTOM_ID: {id}\n{blocker}:END:\n{body}");
        vec![self.with_lines(self.text.len(), &entry)]
    }

    /// The format has no place for a body, so an item with one is refused later.
    pub fn in_todo_txt(&self) -> Vec<String> {
        let (id, NewItem { title, after, .. }) = (self.id, self.new);
        let after = String::from_iter(after.iter().map(|id| format!(" dep:{id}")));
        let lines = [format!("{title}{after}\n"), format!("{title} id:{id}{after}\n")];
        lines.iter().map(|line| self.with_lines(self.text.len(), line)).collect()
    }

    pub fn in_list(&self, format: Format, records: &[Node]) -> Vec<String> {
        let (text, fields) = (self.text, self.fields(records));
        let start = records.last().map_or(0, |last| offset(text, last.at));
        let line_start = text[..start].rfind('\n').map_or(0, |at| at + 1);
        let lead = &text[line_start..start];
        let indent = &lead[..lead.len() - lead.trim_start().len()];
        let pairs = |plain: bool| {
            let pair = |(key, value): &(String, Json)| match format {
                Format::Yaml if plain => format!("{key}: {}", as_plain(value)),
                Format::Yaml => format!("{key}: {value}"),
                _ => format!("{}: {value}", json!(key)),
            };
            Vec::from_iter(fields.iter().map(pair))
        };
        let mut candidates = Vec::new();
        for pairs in
            [pairs(true), pairs(false)].into_iter().skip(usize::from(format == Format::Json))
        {
            let in_braces = format!("{{{}}}", pairs.join(", "));
            if lead.trim() == "-" {
                // A map in braces starts there, and any other at its first key.
                let block = pairs.join(&format!("\n{}", " ".repeat(lead.len())));
                let item = if text[start..].starts_with('{') { &in_braces } else { &block };
                let end = end_of_block(text, line_start, indent.len());
                candidates.push(self.with_lines(end, &format!("{lead}{item}\n")));
                continue;
            }
            let opens_alone =
                text[start..].strip_prefix('{').filter(|it| it.starts_with(['\r', '\n']));
            let item = opens_alone.map_or(in_braces.clone(), |rest| {
                let rest = rest.trim_start_matches(['\r', '\n']);
                let inner = &rest[..rest.len() - rest.trim_start().len()];
                format!("{{\n{inner}{}\n{indent}}}", pairs.join(&format!(",\n{inner}")))
            });
            for (at, _) in text[start..].match_indices(']').take(BRACKETS) {
                let end = text[..start + at].trim_end().len();
                let comma = if text[..end].ends_with(['[', ',']) { "" } else { "," };
                let gap = if lead == indent && !records.is_empty() {
                    format!("\n{indent}")
                } else {
                    " ".into()
                };
                candidates.push(self.with(end, &format!("{comma}{gap}{item}")));
            }
            let block = pairs.join("\n  ");
            let last_lines =
                [in_braces, format!("- {block}"), format!("---\n{}", pairs.join("\n"))];
            candidates.extend(last_lines.map(|it| self.with_lines(text.len(), &format!("{it}\n"))));
        }
        candidates
    }

    /// Under the keys that the other items use.
    fn fields(&self, records: &[Node]) -> Vec<(String, Json)> {
        let entries = |meaning| {
            let all = records.iter().rev().flat_map(|record| record.value.entries());
            all.filter(move |entry| Meaning::of(&entry.key).0 == meaning)
        };
        let key = |meaning, usual: &str| {
            entries(meaning).next().map_or(usual.into(), |it| it.key.clone())
        };
        let id = |id: &ItemId| match id.as_str().parse::<u64>() {
            Ok(number) if number.to_string() == id.as_str() => json!(number),
            _ => json!(id),
        };
        let NewItem { title, body, after, .. } = self.new;
        let mut fields = vec![
            (key(Meaning::Id, "id"), id(self.id)),
            (key(Meaning::Title, "title"), json!(title)),
        ];
        let open = records.iter().zip(self.before).rfind(|(_, item)| item.status == Status::Open);
        if let Some(entry) = entries(Meaning::Status).next() {
            let word = open.and_then(|(record, _)| record.value.get(&entry.key).text());
            let word = word.filter(|_| records.len() == self.before.len());
            fields.push((entry.key.clone(), json!(word.unwrap_or("todo"))));
        }
        if records.last().is_some_and(|it| it.value.get("passes").as_bool().is_some()) {
            fields.push(("passes".into(), json!(false)));
        }
        fields.extend(
            (!after.is_empty())
                .then(|| (key(Meaning::DependsOn, "depends_on"), after.iter().map(id).collect())),
        );
        fields.extend((!body.is_empty()).then(|| (key(Meaning::Body, "body"), json!(body))));
        fields
    }

    /// The text with whole lines put in.
    fn with_lines(&self, at: usize, lines: &str) -> String {
        let is_at_line_start = at == 0 || self.text[..at].ends_with('\n');
        self.with(at, &format!("{}{lines}", if is_at_line_start { "" } else { "\n" }))
    }

    fn with(&self, at: usize, new: &str) -> String {
        let newline = if self.text.contains("\r\n") { "\r\n" } else { "\n" };
        [&self.text[..at], &new.replace('\n', newline), &self.text[at..]].concat()
    }
}

/// Without quotes, where YAML is sure to read the same text.
fn as_plain(value: &Json) -> String {
    let is_plain = |text: &str| {
        text.starts_with(char::is_alphabetic)
            && text.chars().all(|c| c.is_alphanumeric() || " -_./()'".contains(c))
    };
    match value {
        Json::String(text) if is_plain(text) => text.clone(),
        Json::Array(values) => {
            format!("[{}]", Vec::from_iter(values.iter().map(as_plain)).join(", "))
        }
        value => value.to_string(),
    }
}

/// Each with its offset.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.split_inclusive('\n')
        .scan(0, |at, line| Some((std::mem::replace(at, *at + line.len()), line)))
}

/// Where the lines end that are indented under the one at `start`.
fn end_of_block(text: &str, start: usize, indent: usize) -> usize {
    let is_under = |(at, line): &(usize, &str)| {
        *at == 0 || line.trim().is_empty() || line.len() - line.trim_start().len() > indent
    };
    let block =
        lines(&text[start..]).take_while(is_under).filter(|(_, line)| !line.trim().is_empty());
    block.last().map_or(text.len(), |(at, line)| start + at + line.len())
}

fn indented(text: &str, indent: &str) -> String {
    let line = |line: &str| if line.is_empty() { "\n".into() } else { format!("{indent}{line}\n") };
    text.trim_matches('\n').lines().map(line).collect()
}

//! The parts of a commit message, and putting them together within a linter's limits.

use crate::git::trailer::is_trailer;

/// No common linter wants shorter lines in a body.
const BODY_WIDTH: usize = 72;

#[derive(Clone, Default)]
pub struct Parts {
    pub subject: String,
    pub paragraphs: Vec<String>,
    pub trailers: Vec<String>,
}

impl Parts {
    pub fn of(message: &str) -> Parts {
        let (subject, rest) = message.split_once('\n').unwrap_or((message, ""));
        let paragraphs = rest.split("\n\n").map(|it| it.trim_matches('\n').to_owned());
        let mut paragraphs = Vec::from_iter(paragraphs.filter(|it| !it.is_empty()));
        let last = paragraphs.pop_if(|it| it.lines().all(is_trailer)).unwrap_or_default();
        Parts {
            subject: subject.into(),
            paragraphs,
            trailers: last.lines().map(String::from).collect(),
        }
    }

    /// Adds another message below this one. Its trailers join these, each once.
    pub fn fold_in(&mut self, other: &Parts) {
        if other.subject != self.subject {
            self.paragraphs.push(format!("* {}", other.subject));
        }
        self.paragraphs.extend_from_slice(&other.paragraphs);
        for trailer in &other.trailers {
            if !self.trailers.iter().any(|it| identity(it) == identity(trailer)) {
                self.trailers.push(trailer.clone());
            }
        }
    }

    pub fn text(&self) -> String {
        let wrapped = |it: &String| Vec::from_iter(it.lines().map(wrap)).join("\n");
        let mut blocks = vec![self.subject.clone()];
        blocks.extend(self.paragraphs.iter().map(wrapped));
        blocks.extend((!self.trailers.is_empty()).then(|| self.trailers.join("\n")));
        blocks.join("\n\n")
    }
}

/// Two lines with the same identity say the same. A commit has one Change-Id, whatever its value.
pub fn identity(line: &str) -> &str {
    if line.starts_with("Change-Id:") { "Change-Id" } else { line.trim_end() }
}

fn wrap(line: &str) -> String {
    let (mut lines, mut rest) = (Vec::new(), line);
    while rest.chars().count() > BODY_WIDTH {
        let limit = rest.char_indices().nth(BODY_WIDTH + 1).map_or(rest.len(), |(at, _)| at);
        let space = rest[..limit].rfind(' ').filter(|at| !rest[..*at].trim().is_empty());
        let Some(at) = space.or_else(|| Some(limit + rest[limit..].find(' ')?)) else { break };
        lines.push(rest[..at].trim_end());
        rest = rest[at..].trim_start();
    }
    lines.push(rest);
    lines.join("\n")
}

/// `prefix` and as many words of `text` as fit in `width` characters, with no full stop.
pub fn fit(prefix: &str, text: &str, width: usize) -> String {
    let room = width.saturating_sub(prefix.chars().count()).max(1);
    let kept = match text.char_indices().nth(room) {
        Some((end, ' ')) => &text[..end],
        Some((end, _)) => text[..end].rsplit_once(' ').map_or(&text[..end], |(words, _)| words),
        None => text,
    };
    format!("{prefix}{}", kept.trim_end_matches(['.', ',', ';', ':', ' ']))
}

/// In lower case, all of a first word such as `API` changes, because `aPI` would be no better.
pub fn with_case(text: &str, capital: bool) -> String {
    let first = text.chars().next().map_or(0, char::len_utf8);
    let word = text.split(' ').next().unwrap_or_default();
    let end = if capital || word.contains(char::is_lowercase) { first } else { word.len() };
    let (start, rest) = text.split_at(end);
    (if capital { start.to_uppercase() } else { start.to_lowercase() }) + rest
}

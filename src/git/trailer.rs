//! `Tenure-Item: <id> <generation>`, the line by which a target shows that an item has landed.

use std::path::Path;

use tenure_lease::ItemId;

use crate::base::error::Result;
use crate::git::{Git, Oid};

const KEY: &str = "Tenure-Item";

pub struct Trailer(String);

impl Trailer {
    pub fn new(item: &ItemId, generation: u32) -> Trailer {
        let id = item.as_str();
        // Git would trim or split an id with outer spaces or control characters, and an id with `%`
        // could equal another id's encoding. Such ids are encoded.
        let plain = id.trim() == id && !id.contains(|c: char| c.is_control() || c == '%');
        Trailer(format!(
            "{KEY}: {} {generation}",
            if plain { id.to_owned() } else { item.encoded() }
        ))
    }

    /// For an item of the project in `subdir`, so that another project's work never counts as its own.
    pub fn in_project(self, subdir: &Path) -> Trailer {
        match self.0.split_once(' ').filter(|_| !subdir.as_os_str().is_empty()) {
            Some((key, rest)) => {
                let dir = subdir.to_string_lossy().replace(char::is_control, "?");
                Trailer(format!("{key} {dir}:{rest}"))
            }
            None => self,
        }
    }

    /// The trailer that ends a result's message.
    pub fn ending(message: &str) -> Option<Trailer> {
        let last = message.trim_end().lines().next_back()?;
        Trailer::is_line(last).then(|| Trailer(last.to_owned()))
    }

    /// Removes every line that could be read as a trailer of ours. Only Tenure may write one.
    pub fn strip(message: &str) -> String {
        let kept: Vec<&str> = message.lines().filter(|line| !Trailer::is_line(line)).collect();
        kept.join("\n").trim().to_owned()
    }

    pub fn is_line(line: &str) -> bool {
        line.split_once(':').is_some_and(|(key, _)| key.trim().eq_ignore_ascii_case(KEY))
    }

    /// Appends this trailer. If the message ends with trailers, it joins their paragraph, so that
    /// git still recognises them.
    pub fn append_to(&self, message: &str) -> String {
        let last = message.rsplit_once("\n\n").map(|(_, paragraph)| paragraph);
        let gap = if last.is_some_and(|last| last.lines().all(is_trailer)) { "" } else { "\n" };
        format!("{message}\n{gap}{}\n", self.0)
    }

    /// The newest commit among `revisions` that has this trailer.
    pub fn find(&self, git: &Git, revisions: &[&str]) -> Result<Option<Oid>> {
        let found = lines_starting_with(git, &self.0, revisions)?;
        Ok(found.into_iter().find(|(line, _)| *line == self.0).map(|(_, commit)| commit))
    }

    /// Whether Tenure made this commit, for whichever item.
    pub fn is_on(git: &Git, commit: &Oid) -> Result<bool> {
        Ok(!lines_starting_with(git, &format!("{KEY}: "), &["--no-walk", commit.as_str()])?
            .is_empty())
    }
}

/// Whether the line has the form of any trailer, `Key: value`.
pub fn is_trailer(line: &str) -> bool {
    let key = line.split_once(": ").map(|(key, _)| key);
    key.is_some_and(|key| key.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'))
}

/// The message lines that start with `text`, with their commits. Lines are trimmed, because a
/// squash indents the messages that it quotes.
fn lines_starting_with(git: &Git, text: &str, revisions: &[&str]) -> Result<Vec<(String, Oid)>> {
    let grep = format!("--grep={text}");
    let log = git.run(
        &[&["log", "-z", "--format=%H%n%B", "--fixed-strings", &grep], revisions, &["--"]].concat(),
    )?;
    let commits = log.split('\0').filter_map(|entry| entry.split_once('\n'));
    let lines =
        commits.flat_map(|(oid, message)| message.lines().map(move |line| (line.trim(), oid)));
    lines
        .filter(|(line, _)| line.starts_with(text))
        .map(|(line, oid)| Ok((line.to_owned(), Oid::parse(oid)?)))
        .collect()
}

#[cfg(any(test, fuzzing))]
pub mod checks {
    use super::*;

    /// The text is used both as an agent's message and as an item's id.
    pub fn trailers(text: &str) {
        let Ok(item) = text[..text.floor_char_boundary(60)].parse() else { return };
        let ours = Trailer::new(&item, 1);
        let message = ours.append_to(&Trailer::strip(text));
        let claims = message.lines().map(str::trim).filter(|line| Trailer::is_line(line));
        assert!(claims.eq([&ours.0]), "the commit claims something else: {message:?}");
        if let Some(other) = item.encoded().parse().ok().filter(|other| *other != item) {
            assert_ne!(Trailer::new(&other, 1).0, ours.0, "two items share a trailer");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agents_trailers_go_and_ours_joins_the_others() {
        let message = "Fix\n\n  tenure-item : B 1\nSigned-off-by: A\nTenure-Item: C 1\n";
        let ours = Trailer::new(&"A".parse().unwrap(), 2);
        assert_eq!(
            ours.append_to(&Trailer::strip(message)),
            "Fix\n\nSigned-off-by: A\nTenure-Item: A 2\n"
        );
        assert_eq!(ours.append_to("fix: it"), "fix: it\n\nTenure-Item: A 2\n");
    }
}

//! `Tenure-Item: <id> <generation>`, the line by which a target shows that an item has landed.
//!
//! The line before it, `Tenure-Title: <digest>`, says which work had that id. Release 1 neither
//! writes nor reads it.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use tenure_lease::ItemId;

use crate::base::error::Result;
use crate::git::{Git, Oid};

const KEY: &str = "Tenure-Item";

const TITLE_KEY: &str = "Tenure-Title";

pub struct Trailer {
    line: String,
    /// The digest of the item's title.
    title: Option<String>,
}

impl Trailer {
    pub fn new(item: &ItemId, generation: u32) -> Trailer {
        let id = item.as_str();
        // Git would trim or split an id with outer spaces or control characters, and an id with `%`
        // could equal another id's encoding. Such ids are encoded.
        let plain = id.trim() == id && !id.contains(|c: char| c.is_control() || c == '%');
        let id = if plain { id.to_owned() } else { item.encoded() };
        Trailer { line: format!("{KEY}: {id} {generation}"), title: None }
    }

    pub fn with_title(self, digest: String) -> Trailer {
        Trailer { title: Some(digest), ..self }
    }

    /// For an item of the project in `subdir`, so that another project's work never counts as its own.
    pub fn in_project(self, subdir: &Path) -> Trailer {
        match self.line.split_once(' ').filter(|_| !subdir.as_os_str().is_empty()) {
            Some((key, rest)) => {
                let dir = subdir.to_string_lossy().replace(char::is_control, "?");
                Trailer { line: format!("{key} {dir}:{rest}"), ..self }
            }
            None => self,
        }
    }

    /// The trailer that ends a result's message.
    pub fn ending(message: &str) -> Option<Trailer> {
        let last = message.trim_end().lines().next_back()?;
        Trailer::is_line(last).then(|| Trailer { line: last.to_owned(), title: None })
    }

    /// Removes every line that could be read as a trailer of ours. Only Tenure may write one.
    pub fn strip(message: &str) -> String {
        let kept: Vec<&str> = message.lines().filter(|line| !Trailer::is_line(line)).collect();
        kept.join("\n").trim().to_owned()
    }

    pub fn is_line(line: &str) -> bool {
        let is_ours = |key: &str| [KEY, TITLE_KEY].iter().any(|it| key.eq_ignore_ascii_case(it));
        line.split_once(':').is_some_and(|(key, _)| is_ours(key.trim()))
    }

    /// Whether the message has this trailer, and that of no other item.
    pub fn is_alone_in(&self, message: &str) -> bool {
        message.lines().map(str::trim).filter(|line| line.starts_with(KEY)).eq([&self.line])
    }

    /// Appends this trailer. If the message ends with trailers, it joins their paragraph, so that
    /// git still recognises them.
    pub fn append_to(&self, message: &str) -> String {
        let last = message.rsplit_once("\n\n").map(|(_, paragraph)| paragraph);
        let gap = if last.is_some_and(|last| last.lines().all(is_trailer)) { "" } else { "\n" };
        let title = self.title.as_ref().map(|digest| format!("{TITLE_KEY}: {digest}\n"));
        format!("{message}\n{gap}{}{}\n", title.unwrap_or_default(), self.line)
    }

    /// The newest commit among `revisions` that has this trailer.
    pub fn find(&self, git: &Git, revisions: &[&str]) -> Result<Option<Oid>> {
        Ok(Trailers::read(git, &self.line, revisions)?.newest(self).cloned())
    }

    /// Whether Tenure made this commit, for whichever item.
    pub fn is_on(git: &Git, commit: &Oid) -> Result<bool> {
        Ok(!Trailers::read(git, &format!("{KEY}: "), &["--no-walk", commit.as_str()])?.0.is_empty())
    }
}

/// The trailers of some commits, each with the newest commit that has it.
pub struct Trailers(HashMap<String, Oid>);

/// The items that some commits have a trailer for.
pub struct Items(HashSet<String>);

impl Items {
    pub fn has(&self, item: &ItemId, subdir: &Path) -> bool {
        self.0.contains(without_generation(&Trailer::new(item, 0).in_project(subdir).line))
    }
}

fn without_generation(line: &str) -> &str {
    line.rsplit_once(' ').map_or(line, |(start, _)| start)
}

/// A trailer with an item's id, as it was found in a commit.
pub struct Written {
    pub commit: Oid,
    pub message: String,
    pub generation: u32,
    /// That of the item's title.
    pub digest: Option<String>,
    /// It names no project, although the item is in one.
    pub other_scope: bool,
}

impl Trailers {
    pub fn in_history_of(git: &Git, tip: &Oid) -> Result<Trailers> {
        Trailers::read(git, &format!("{KEY}: "), &[tip.as_str()])
    }

    /// Those that `tip` has and `base` lacks.
    pub fn between(git: &Git, base: &Oid, tip: &Oid) -> Result<Trailers> {
        Trailers::read(git, &format!("{KEY}: "), &[&format!("{base}..{tip}")])
    }

    pub fn add(&mut self, more: Trailers) {
        self.0.extend(more.0);
    }

    /// Forgets the generations and the commits.
    pub fn items(self) -> Items {
        Items(self.0.into_keys().map(|line| without_generation(&line).to_owned()).collect())
    }

    pub fn newest(&self, trailer: &Trailer) -> Option<&Oid> {
        self.0.get(&trailer.line)
    }

    /// Those of every generation of an item of the project in `subdir`, newest first.
    pub fn for_item(
        git: &Git,
        item: &ItemId,
        subdir: &Path,
        revisions: &[&str],
    ) -> Result<Vec<Written>> {
        let start =
            |subdir| Trailer::new(item, 0).in_project(subdir).line.trim_end_matches('0').to_owned();
        let (own, unscoped, title) =
            (start(subdir), start(Path::new("")), format!("{TITLE_KEY}: "));
        let mut all = Vec::new();
        for (commit, message) in commits_with(git, &[&own, &unscoped], revisions)? {
            let lines = || message.lines().map(str::trim);
            for (before, line) in [""].into_iter().chain(lines()).zip(lines()) {
                let number = line.strip_prefix(&own).or(line.strip_prefix(&unscoped));
                let Some(Ok(generation)) = number.map(str::parse) else { continue };
                all.push(Written {
                    commit: commit.clone(),
                    message: message.clone(),
                    generation,
                    digest: before.strip_prefix(&title).map(String::from),
                    other_scope: !line.starts_with(&own),
                });
            }
        }
        Ok(all)
    }

    /// The lines that start with `text`. They are trimmed, because a squash indents the messages
    /// that it quotes.
    fn read(git: &Git, text: &str, revisions: &[&str]) -> Result<Trailers> {
        let mut found = HashMap::new();
        for (commit, message) in commits_with(git, &[text], revisions)? {
            for line in message.lines().map(str::trim).filter(|line| line.starts_with(text)) {
                found.entry(line.to_owned()).or_insert_with(|| commit.clone());
            }
        }
        Ok(Trailers(found))
    }
}

/// Whether the line has the form of any trailer, `Key: value`.
pub fn is_trailer(line: &str) -> bool {
    let key = line.split_once(": ").map(|(key, _)| key);
    key.is_some_and(|key| key.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'))
}

/// The commits whose messages hold one of the texts, with those messages, newest first.
fn commits_with(git: &Git, texts: &[&str], revisions: &[&str]) -> Result<Vec<(Oid, String)>> {
    let greps = Vec::from_iter(texts.iter().map(|text| format!("--grep={text}")));
    let greps = Vec::from_iter(greps.iter().map(String::as_str));
    let options = ["log", "-z", "--format=%H%n%B", "--fixed-strings"];
    let log = git.run(&[&options, &greps[..], revisions, &["--"]].concat())?;
    let commits = log.split('\0').filter_map(|entry| entry.split_once('\n'));
    commits.map(|(oid, message)| Ok((Oid::parse(oid)?, message.to_owned()))).collect()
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
        assert!(claims.eq([&ours.line]), "the commit claims something else: {message:?}");
        if let Some(other) = item.encoded().parse().ok().filter(|other| *other != item) {
            assert_ne!(Trailer::new(&other, 1).line, ours.line, "two items share a trailer");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agents_trailers_go_and_ours_joins_the_others() {
        let message =
            "Fix\n\n  tenure-item : B 1\nSigned-off-by: A\nTenure-Title: 1\nTenure-Item: C 1\n";
        let ours = Trailer::new(&"A".parse().unwrap(), 2);
        assert_eq!(
            ours.append_to(&Trailer::strip(message)),
            "Fix\n\nSigned-off-by: A\nTenure-Item: A 2\n"
        );
        assert_eq!(ours.append_to("fix: it"), "fix: it\n\nTenure-Item: A 2\n");
        let titled = ours.with_title("9f".into()).append_to("It");
        assert_eq!(titled, "It\n\nTenure-Title: 9f\nTenure-Item: A 2\n");
    }
}

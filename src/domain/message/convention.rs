//! How a project writes its subjects, as its latest commits show.

use std::collections::HashMap;

/// The usual types of Conventional Commits, and the words of a title that suggest each.
const TYPES: [(&str, &[&str]); 11] = [
    ("fix", &["fix", "fixes", "bug", "correct", "repair", "prevent", "crash"]),
    ("docs", &["document", "docs", "documentation", "readme"]),
    ("test", &["test", "tests"]),
    ("refactor", &["refactor", "rename", "simplify", "extract"]),
    ("feat", &["add", "implement", "support", "allow", "create", "introduce"]),
    ("chore", &[]),
    ("build", &[]),
    ("ci", &[]),
    ("perf", &[]),
    ("revert", &[]),
    ("style", &[]),
];
/// With fewer subjects than this, the longest says nothing about a limit.
const ENOUGH: usize = 10;

/// `kind(scope)!: text`.
pub struct Conventional<'a> {
    pub kind: &'a str,
    pub scope: Option<&'a str>,
    pub breaking: bool,
    pub text: &'a str,
}

impl Conventional<'_> {
    pub fn parse(subject: &str) -> Option<Conventional<'_>> {
        let (head, text) = subject.split_once(": ")?;
        let (head, breaking) = head.strip_suffix('!').map_or((head, false), |head| (head, true));
        let scoped = head.strip_suffix(')').and_then(|head| head.split_once('('));
        let (kind, scope) = scoped.map_or((head, None), |(kind, scope)| (kind, Some(scope)));
        let is_word = !kind.is_empty() && kind.chars().all(|c| c.is_ascii_alphabetic());
        is_word.then_some(Conventional { kind, scope, breaking, text })
    }

    /// Not so `parser: accept tabs`, which has the same form.
    pub fn has_usual_type(&self) -> bool {
        TYPES.iter().any(|(kind, _)| kind.eq_ignore_ascii_case(self.kind))
    }
}

pub struct Convention<'a> {
    /// Most subjects follow Conventional Commits.
    pub is_conventional: bool,
    /// The types in use, the most frequent first.
    kinds: Vec<&'a str>,
    /// The most frequent scope.
    pub scope: Option<&'a str>,
    /// The text after the type mostly starts with a capital.
    pub capitalised: bool,
    /// The most frequent first word that is a mark, such as `[core]` or an emoji.
    pub tag: Option<&'a str>,
    /// The most characters in a subject.
    pub width: usize,
}

impl<'a> Convention<'a> {
    pub fn of(history: &[&'a str]) -> Convention<'a> {
        let subjects = Vec::from_iter(history.iter().filter_map(|it| it.lines().next()));
        let parsed = Vec::from_iter(subjects.iter().filter_map(|it| Conventional::parse(it)));
        let count =
            |test: fn(&Conventional<'_>) -> bool| parsed.iter().filter(|it| test(it)).count();
        let longest = subjects.iter().map(|it| it.chars().count()).max().unwrap_or(0);
        // A word with a digit may name a ticket, which this commit has nothing to do with.
        let is_tag = |word: &&str| {
            !word.starts_with(char::is_alphanumeric) && !word.contains(|c: char| c.is_ascii_digit())
        };
        let tags = subjects.iter().filter_map(|it| it.split_whitespace().next()).filter(is_tag);
        Convention {
            is_conventional: count(|it| it.has_usual_type()) * 2 > subjects.len(),
            kinds: by_frequency(parsed.iter().map(|it| it.kind)),
            scope: by_frequency(parsed.iter().filter_map(|it| it.scope)).first().copied(),
            capitalised: count(|it| it.text.starts_with(char::is_uppercase)) * 2 > parsed.len(),
            tag: by_frequency(tags).first().copied(),
            width: if subjects.len() < ENOUGH { 72 } else { longest.clamp(50, 100) },
        }
    }

    /// The types to try for a commit with this text, the best first.
    pub fn kinds_for(&self, text: &str) -> [&'a str; 3] {
        let text = text.to_lowercase();
        let words = Vec::from_iter(text.split(|c: char| !c.is_alphanumeric()));
        let suggested = TYPES.iter().find(|(_, hints)| hints.iter().any(|it| words.contains(it)));
        let suggested = suggested.map_or("chore", |(kind, _)| kind);
        let as_used = |kind: &'a str| {
            self.kinds.iter().copied().find(|it| it.eq_ignore_ascii_case(kind)).unwrap_or(kind)
        };
        [as_used(suggested), as_used("chore"), self.kinds.first().copied().unwrap_or("fix")]
    }
}

fn by_frequency<'a>(words: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut counts: HashMap<&str, usize> = HashMap::new();
    words.for_each(|word| *counts.entry(word).or_default() += 1);
    let mut words = Vec::from_iter(counts.keys().copied());
    words.sort_by_key(|word| (std::cmp::Reverse(counts[word]), *word));
    words
}

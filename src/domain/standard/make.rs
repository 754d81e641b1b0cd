//! Finds the rules and the variables of a makefile that the check depends on.

use std::collections::BTreeSet;
use std::path::Path;

use regex_lite::escape;

use super::{PLACES, Role, regex};

/// The rest of a line, with those that continue it.
const REST: &str = r"(?:\\\r?\n|.)*\n?";

fn rule(target: &str) -> String {
    let target = escape(target);
    format!(
        r"(?m)^(?:[^\s:=#][^:=#\n]* )?{target}(?: [^:=\n]*)?::?(?:[^=\n]{REST}|\n)(?:(?:[ \r]*\n|#.*\n)*\t{REST})*"
    )
}

fn variable(name: &str) -> String {
    format!(r"(?m)^(?:(?:export|override) +)?{} *[:?+!]*={REST}", escape(name))
}

fn found(pattern: &str, text: &str) -> String {
    regex(pattern).find_iter(text).map(|it| it.as_str()).collect()
}

/// With the prerequisites that are steps of the check, and not files that it builds.
pub fn with_steps(makefile: &str, named: &BTreeSet<String>) -> BTreeSet<String> {
    let phony = found(&rule(".PHONY"), makefile);
    let first =
        regex(r"(?m)^(\w[\w-]*) *:(?:[^=]|$)").captures(makefile).map(|it| it[1].to_owned());
    let mut left = Vec::from_iter(
        named.iter().filter_map(|it| if it.is_empty() { first.clone() } else { Some(it.clone()) }),
    );
    let mut all = BTreeSet::new();
    while let Some(target) = left.pop() {
        let rules = found(&rule(&target), makefile);
        let needed = rules
            .lines()
            .filter(|line| !line.starts_with('\t'))
            .filter_map(|line| line.split_once(':'));
        let is_step = |word: &&str| {
            !word.contains(['.', '/', '$'])
                && (phony.split_whitespace().any(|it| it == *word)
                    || PLACES.looks_like_a_tool(Path::new(word))
                    || !builds_a_file(&found(&rule(word), makefile)))
        };
        if all.insert(target) {
            left.extend(
                needed
                    .flat_map(|(_, words)| words.split_whitespace())
                    .filter(is_step)
                    .map(String::from),
            );
        }
    }
    all
}

fn builds_a_file(rule: &str) -> bool {
    rule.lines().next().is_none_or(|head| head.contains(['.', '$']))
        || rule.contains("$@")
        || rule.contains(" -o ")
}

pub fn included(makefile: &str) -> Vec<String> {
    let lines =
        makefile.lines().filter_map(|line| line.trim_start_matches('-').strip_prefix("include "));
    lines.flat_map(str::split_whitespace).map(String::from).collect()
}

pub fn recipes(makefile: &str, named: &BTreeSet<String>) -> String {
    with_steps(makefile, named).iter().map(|target| found(&rule(target), makefile)).collect()
}

/// A pattern for each rule that these targets run, and for each variable that those use.
pub fn blocks(makefile: &str, named: &BTreeSet<String>) -> Vec<String> {
    let (uses, mut names) = (regex(r"\$[({](\w+)"), BTreeSet::new());
    let mut left = vec![recipes(makefile, named)];
    while let Some(text) = left.pop() {
        let new = uses.captures_iter(&text).filter(|it| names.insert(it[1].to_owned()));
        left.extend(new.map(|it| found(&variable(&it[1]), makefile)));
    }
    let rules = with_steps(makefile, named).into_iter().map(|target| rule(&target));
    rules.chain(names.iter().map(|name| variable(name))).collect()
}

/// Whether a block has only gained names of files, as when a program gets another source. A test's name
/// may narrow the run.
pub fn only_gains_files(old: &str, new: &str) -> bool {
    let file = regex(r"^\w[\w/-]*\.[a-z]{1,4}$");
    let is_source =
        |word| file.is_match(word) && !matches!(PLACES.role_of(Path::new(word), &[]), Role::Test);
    let mut left = old.split_whitespace().peekable();
    let all_fit = new
        .split_whitespace()
        .all(|word| left.next_if_eq(&word).is_some() || word == "\\" || is_source(word));
    all_fit && left.next().is_none() && !old.is_empty()
}

//! What the manual's pages tell people to type or to save.

use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Tag};

use super::*;
use crate::domain::config::{Config, HostConfig};
use crate::guard::Policy;

struct Snippet {
    page: PathBuf,
    /// A fenced block's language. Code inside a sentence has none.
    language: Option<String>,
    text: String,
}

fn snippets() -> Vec<Snippet> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files =
        [root.to_owned(), root.join("docs")].into_iter().flat_map(|dir| dir.read_dir().unwrap());
    let pages = files.map(|file| file.unwrap().path());
    let mut found = Vec::new();
    for page in pages.filter(|file| file.extension().is_some_and(|it| it == "md")) {
        let source = std::fs::read_to_string(&page).unwrap();
        let mut events = pulldown_cmark::TextMergeStream::new(pulldown_cmark::Parser::new(&source));
        while let Some(event) = events.next() {
            let (language, text) = match event {
                Event::Code(text) => (None, text),
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) => {
                    let Some(Event::Text(text)) = events.next() else { continue };
                    (Some(language.to_string()), text)
                }
                _ => continue,
            };
            found.push(Snippet { page: page.clone(), language, text: text.to_string() });
        }
    }
    found
}

fn written_in(languages: &[&str]) -> Vec<Snippet> {
    let wanted = |it: &Snippet| it.language.as_deref().is_some_and(|own| languages.contains(&own));
    snippets().into_iter().filter(wanted).collect()
}

#[test]
fn every_command_line_in_the_manual_parses() {
    let (mut checked, mut wrong) = (0, String::new());
    for Snippet { page, language, text } in written_in(&["sh", "console", "crontab", "yaml"]) {
        let typed = |line: &&str| language.as_deref() != Some("console") || line.starts_with("$ ");
        for words in text.replace("\\\n", " ").lines().filter(typed).flat_map(calls) {
            checked += 1;
            wrong.extend(mistake(&words).map(|it| format!("{}: {words:?}\n{it}", page.display())));
        }
    }
    assert!(checked > 40 && wrong.is_empty(), "of {checked}:\n{wrong}");
}

#[test]
fn every_command_and_option_that_a_sentence_names_exists() {
    let (mut checked, mut wrong) = (0, String::new());
    for Snippet { page, language, text } in snippets() {
        if language.is_some() || !text.starts_with("tenure ") || text.contains(['[', '…']) {
            continue;
        }
        let words = shlex::split(&text).unwrap_or_default();
        let is_placeholder = |word: &String| word == "COMMAND" || word.starts_with('<');
        let unknown = [ErrorKind::InvalidSubcommand, ErrorKind::UnknownArgument];
        let error = mistake(&words).filter(|error| unknown.contains(&error.kind()));
        if !words.iter().any(is_placeholder) {
            checked += 1;
            wrong.extend(error.map(|error| format!("{}: `{text}`\n{error}", page.display())));
        }
    }
    assert!(checked > 10 && wrong.is_empty(), "of {checked}:\n{wrong}");
}

/// With the examples that stand in comments switched on.
pub fn uncommented(text: &str) -> String {
    let is_setting = |line: &&str| line.parse::<toml::Table>().is_ok();
    let lines = text.lines().map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line));
    Vec::from_iter(lines).join("\n")
}

#[test]
fn every_setting_in_the_manual_is_valid_even_in_a_comment() {
    let blocks = written_in(&["toml"]);
    assert!(blocks.len() > 3);
    for Snippet { page, text, .. } in blocks {
        // For the libraries' users.
        if text.contains("[dependencies]") {
            continue;
        }
        for text in [uncommented(&text), text] {
            let errors = (toml::from_str::<Config>(&text), toml::from_str::<HostConfig>(&text));
            if let (Err(repository), Err(host)) = errors
                && toml::from_str::<Policy>(&text).is_err()
            {
                panic!("{}:\nas tenure.toml: {repository}\nas config.toml: {host}", page.display());
            }
        }
    }
}

/// Every example of a TOML file, with and without the settings in its comments.
pub fn toml_examples() -> Vec<String> {
    written_in(&["toml"]).into_iter().flat_map(|it| [uncommented(&it.text), it.text]).collect()
}

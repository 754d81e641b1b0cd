//! The message of the commit that is published, without Tenure's trailer.

use serde::{Deserialize, Serialize};

use crate::base::text::one_line;
use crate::git::trailer::Trailer;

/// What a subject is made from, where the agent's own does not serve.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Subject {
    /// The item's id.
    pub id: String,
    /// The item's title, on one line.
    pub title: String,
    /// What `commit_subject` gives for this item. It replaces every other subject.
    pub configured: Option<String>,
}

/// `A-1: Add a note`.
pub fn titled(id: &str, title: &str) -> String {
    one_line(&format!("{id}: {title}"), 200)
}

/// The agent's words if it made one commit, else the item's title above whatever it wrote.
pub fn plain(subject: &Subject, messages: &[String]) -> String {
    let first = match (&subject.configured, messages) {
        (None, [only]) => return only.clone(),
        (None, _) => titled(&subject.id, &subject.title),
        (Some(configured), _) => configured.clone(),
    };
    messages.iter().fold(Trailer::strip(&first), |text, next| format!("{text}\n\n* {next}"))
}

pub fn candidates(subject: &Subject, messages: &[String], _history: &[&str]) -> Vec<String> {
    vec![plain(subject, messages)]
}

/// The message as a hook `edited` it, without the lines that it added although `offered` had them.
/// The agent's own message has been through the hook once already.
pub fn without_repeats(offered: &str, edited: &str) -> String {
    let key = |line: &'_ str| match line.split_once(':') {
        Some((key @ "Change-Id", _)) => key.to_owned(),
        _ => line.trim_end().to_owned(),
    };
    let mut kept: Vec<&str> = Vec::new();
    for line in edited.lines() {
        let before = offered.lines().filter(|it| key(it) == key(line)).count();
        let is_repeat =
            before > 0 && kept.iter().filter(|it| key(it) == key(line)).count() >= before;
        let follows_text = kept.last().is_some_and(|last| !last.is_empty());
        if if line.trim().is_empty() { follows_text } else { !is_repeat } {
            kept.push(line.trim_end());
        }
    }
    kept.join("\n").trim_end().to_owned()
}

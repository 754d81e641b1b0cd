//! The limit on what a person or an agent writes for the other. Such text is stored in a lease.

use crate::base::error::{Error, Result};
use crate::base::units::show_size;

const LONGEST: usize = 20_000;
const LONGEST_TITLE: usize = 200;

/// `what` names the text in an error.
pub fn message(text: &str, what: &str) -> Result<String> {
    match text.trim() {
        "" => Err(Error::usage(format!("{what} is empty")).hint("say it in a sentence or two")),
        text if text.len() > LONGEST => {
            let [size, most] = [text.len(), LONGEST].map(|it| show_size(it as u64));
            Err(Error::usage(format!("{what} has {size}, and at most {most} are kept"))
                .hint("shorten it, or put the details in a file and name that"))
        }
        text => Ok(crate::base::secrets::hide(text).into_owned()),
    }
}

/// The same, for text that may be left out.
pub fn optional(text: &str, what: &str) -> Result<String> {
    if text.trim().is_empty() { Ok(String::new()) } else { message(text, what) }
}

pub fn title(text: &str) -> Result<String> {
    let title = message(text, "the title")?;
    if title.contains(char::is_control) || title.chars().count() > LONGEST_TITLE {
        return Err(Error::usage(format!(
            "a title is one line of at most {LONGEST_TITLE} characters"
        ))
        .hint("give the rest with --body"));
    }
    Ok(title)
}

/// Whether two texts differ only in case, spacing and punctuation.
pub fn is_same(one: &str, other: &str) -> bool {
    folded(one) == folded(other)
}

pub fn folded(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || ".,;:!?'\"`".contains(c));
    Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ").to_lowercase()
}

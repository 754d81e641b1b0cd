//! Text as it has to be written for a shell.

pub fn word(text: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./:+@".contains(c);
    match !text.is_empty() && text.chars().all(is_plain) {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

/// An id as the last word of a command that a hint offers.
pub fn typed(id: impl ToString) -> String {
    let id = id.to_string();
    format!("{}{}", if id.starts_with('-') { "-- " } else { "" }, word(&id))
}

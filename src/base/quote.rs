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

/// A command as one line for a shell.
pub fn line(words: &[String]) -> String {
    words.iter().map(|text| word(text)).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_the_hook_as_the_same_words() {
        let words = ["printf", "[%s]", "it's a $path", "", "a=b", "~"].map(String::from);
        let shell = std::process::Command::new("sh").args(["-c", &line(&words)]).output();
        assert_eq!(shell.unwrap().stdout, b"[it's a $path][][a=b][~]");
    }
}

//! Quoting text for a shell.

/// The text as one word. A NUL stays in it: an id may hold one, and a hint shows it escaped.
pub fn word(text: &str) -> String {
    // A NUL is the only thing that `shlex` would refuse.
    shlex::Quoter::new().allow_nul(true).quote(text).unwrap_or_default().into_owned()
}

/// Quotes an id for use as the last word of a command in a hint.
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
        let words = ["printf", "[%s]", "it's a $path", "", "a=b", "~", "é!\\"].map(String::from);
        let shell = std::process::Command::new("sh").args(["-c", &line(&words)]).output();
        assert_eq!(shell.unwrap().stdout, "[it's a $path][][a=b][~][é!\\]".as_bytes());
    }
}

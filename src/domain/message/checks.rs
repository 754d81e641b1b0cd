//! What holds for any commit messages, of an agent or of the target. See `crate::checks`.

use super::candidates;
use super::convention::Conventional;
use super::parts::Parts;
use crate::backlog::description::Subject;
use crate::git::trailer::Trailer;

/// The input is a title and any number of messages, with a NUL between them.
pub fn message(input: &[u8]) {
    let input = String::from_utf8_lossy(input);
    let all = Vec::from_iter(input.split('\0'));
    for text in &all {
        let parts = Parts::of(text);
        let words = |text: &str| String::from_iter(text.split_whitespace());
        assert_eq!(words(&parts.text()), words(text), "wrapping changes a word");
        if let Some(Conventional { kind, scope, breaking, text }) =
            Conventional::parse(&parts.subject)
        {
            let scope = scope.map(|it| format!("({it})")).unwrap_or_default();
            let mark = if breaking { "!" } else { "" };
            assert_eq!(format!("{kind}{scope}{mark}: {text}"), parts.subject);
        }
    }
    let subject = Subject { id: "A".into(), title: all[0].into(), configured: None };
    let messages = Vec::from_iter(all[1..].iter().map(|it| it.to_string()));
    let offered = candidates(&subject, &messages, &all);
    assert!(!offered.is_empty(), "there is no message to offer");
    assert!(
        !offered.iter().flat_map(|it| it.lines()).any(Trailer::is_line),
        "a message claims an item"
    );
}

//! Properties of the parser for a line of a Makefile or a justfile. See `crate::checks`.

use super::commands::defines;

pub fn tasks(text: &str) {
    assert!(!defines(text, "test") || text.trim_start_matches('@').starts_with("test"));
    assert!(defines(&format!("test: {text}"), "test"));
    for other in ["test := ", "test = ", "test ?= ", "\ttest: ", "tests: "] {
        assert!(!defines(&format!("{other}{text}"), "test"), "{other}");
    }
}

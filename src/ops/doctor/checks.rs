//! Properties of the parser for `--version` output. See `crate::checks`.

use super::programs::{dotted, numbers};

pub fn versions(text: &str) {
    if let Some(version) = numbers(text) {
        assert_eq!(numbers(&dotted(&version)), Some(version));
    }
    assert_eq!(numbers(&format!("git version 2.39.5 {text}")), Some(vec![2, 39, 5]));
}

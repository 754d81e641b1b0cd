//! The interpretation of a key as it was typed.

use std::sync::Arc;

use crate::backlog::meaning::Meaning;
use crate::backlog::reading::Reading;
use crate::backlog::state::Flag;
use crate::backlog::tree::fold;

/// A key is interpreted once for each source, because the same few keys recur in every item.
#[derive(Clone)]
pub struct Key {
    /// The name that prompt templates use.
    pub name: Arc<str>,
    pub meaning: Meaning,
    pub rank: usize,
    pub flag: Option<Flag>,
    /// Whether the key has no known meaning, but looks as if it lists dependencies.
    pub sounds_like_dependency: bool,
}

impl Key {
    pub fn interpret(typed: &str, line: usize, reading: &mut Reading) -> Key {
        let (meaning, rank) = Meaning::of(typed);
        let name = match (meaning, rank) {
            (Meaning::DependsOn, 0) => "depends_on".to_owned(),
            _ if typed.starts_with('_') => typed.to_owned(),
            (Meaning::Other, _) if typed.starts_with(char::is_lowercase) => snake(typed),
            _ => snake(&typed.to_lowercase()),
        };
        // A misspelling of one of these keys would start an item that is done, must wait, or is not
        // next.
        if meaning == Meaning::Other && name.len() < 20 {
            let near = |known: &&str| is_misspelt(typed, known);
            if let Some(known) = ["status", "depends_on", "priority"].into_iter().find(near) {
                reading.notice(line, format!("`{typed}` has no meaning; is it `{known}`?"));
            }
        }
        let (folded, flag) = (fold(typed), Flag::of(name.split('(').next().unwrap_or_default()));
        let sounds_like_dependency = meaning == Meaning::Other
            && !folded.ends_with("count")
            && !is_misspelt(typed, "depends_on")
            && (folded == "after"
                || [
                    "waitingon",
                    "waitingfor",
                    "blocker",
                    "depends",
                    "dependenc",
                    "blockedby",
                    "predecessor",
                    "prereq",
                    "waitsfor",
                ]
                .iter()
                .any(|stem| folded.contains(stem)));
        Key {
            flag,
            sounds_like_dependency,
            name: if name.is_empty() { typed.into() } else { name.into() },
            meaning,
            rank,
        }
    }
}

pub fn is_misspelt(typed: &str, known: &str) -> bool {
    strsim::osa_distance(&fold(typed), &fold(known)) == 1
}

fn snake(key: &str) -> String {
    let words = key.split(|c: char| c.is_whitespace() || matches!(c, '-' | ':' | '?'));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

//! The spellings of the keys that mean something.

use super::tree::fold;

/// What a key stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Meaning {
    Id,
    Title,
    Body,
    Status,
    /// `done: true`, in place of a status.
    Done,
    Priority,
    Kind,
    Labels,
    DependsOn,
    Other,
}

/// Keys in folded form. If an item has two keys with one meaning, the one that is listed first
/// counts.
const SPELLINGS: [(Meaning, &[&str]); 9] = [
    (Meaning::Id, &["id", "issuekey", "key", "identifier", "taskid", "itemid", "number", "#"]),
    (Meaning::Title, &["title", "summary", "name", "task", "taskname", "subject"]),
    (Meaning::Body, &["body", "brief", "description"]),
    (
        Meaning::Status,
        &["status", "state", "taskstatus", "itemstatus", "issuestatus", "currentstatus"],
    ),
    (Meaning::Done, &["done", "completed"]),
    (Meaning::Priority, &["priority", "prio"]),
    (Meaning::Kind, &["kind", "type", "issuetype"]),
    (Meaning::Labels, &["labels", "label", "tags"]),
    (
        Meaning::DependsOn,
        &[
            "dependson",
            "dependencies",
            "depends",
            "deps",
            "blockedby",
            "needs",
            "requires",
            "dependency",
            "predecessors",
            "predecessor",
            "prerequisites",
        ],
    ),
];

impl Meaning {
    /// The meaning, and the key's rank among its spellings.
    pub fn of(key: &str) -> (Meaning, usize) {
        // Jira's column for "is blocked by".
        if key.eq_ignore_ascii_case("Inward issue link (Blocks)") {
            return (Meaning::DependsOn, 100);
        }
        // A remark, as in `Depends on (IDs)`, changes only the rank.
        let (key, behind) = key.split_once('(').map_or((key, 0), |(key, _)| (key, 100));
        let folded = fold(key.trim_end_matches([':', '?', ' ']));
        let ranked = SPELLINGS.iter().find_map(|(meaning, spellings)| {
            Some((*meaning, behind + spellings.iter().position(|spelling| *spelling == folded)?))
        });
        ranked.unwrap_or((Meaning::Other, 0))
    }
}

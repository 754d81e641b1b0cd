//! What Tenure itself found out about a result, for the person who reviews it.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Flag {
    pub kind: FlagKind,
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FlagKind {
    /// The check failed on the result, and then passed on the same commit.
    Flaky,
    /// Its new tests pass without its other changes.
    Untested,
    /// It passes only with its own version of the tests.
    TestsChanged,
    /// The same, for whatever else defines the check.
    CheckChanged,
    Secret,
    /// It adds very large, very many or vendored files.
    Bulk,
    ConflictMarkers,
    /// A reviewer's finding blocks it, and no attempt is left.
    Findings,
    /// The reviewer gave no verdict.
    Unreviewed,
}

impl FlagKind {
    /// Whether it sends a result to a person. `allowed` are those that only inform.
    pub fn holds(self, allowed: &[FlagKind]) -> bool {
        !matches!(self, FlagKind::Flaky | FlagKind::Untested) && !allowed.contains(&self)
    }

    pub fn because(self, detail: impl fmt::Display) -> Flag {
        Flag { kind: self, detail: detail.to_string() }
    }
}

impl Flag {
    /// Any lines after the first are what a check printed.
    pub fn drop_output(&mut self) {
        self.detail.truncate(self.detail.find('\n').unwrap_or(self.detail.len()));
    }
}

/// " (flaky) (bulk)", for the end of a line about a result.
pub fn in_brackets(kinds: impl IntoIterator<Item = FlagKind>) -> String {
    kinds.into_iter().map(|kind| format!(" ({kind})")).collect()
}

impl fmt::Display for Flag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind, self.detail)
    }
}

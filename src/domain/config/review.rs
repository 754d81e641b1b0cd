//! The `[verify]` and `[review]` tables of `tenure.toml`.

use serde::{Deserialize, Serialize};

use crate::base::pattern::Pattern;
use crate::domain::finding::Severity;
use crate::domain::flag::FlagKind;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct VerifyConfig {
    /// Files that count as tests, beyond the usual places for them.
    pub tests: Vec<Pattern>,
    /// Flags that only inform you, and do not hold a result for review.
    pub allow: Vec<FlagKind>,
    /// Also check that a result's new tests fail without its other changes.
    pub new_tests: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ReviewConfig {
    /// The named agent that reviews each result. If unset, no agent does.
    pub agent: Option<String>,
    /// A finding with one of these severities sends the result back to its author.
    pub block: Vec<Severity>,
    /// Send failed CI, requests for changes and conflicts on a pull request back to the agent.
    pub pull_feedback: bool,
}

impl Default for ReviewConfig {
    fn default() -> Self {
        ReviewConfig {
            agent: None,
            block: vec![Severity::Blocking, Severity::High],
            pull_feedback: false,
        }
    }
}

//! The `[verify]` and `[review]` tables of `tenure.toml`.

use serde::{Deserialize, Serialize};

use crate::base::pattern::Pattern;
use crate::domain::finding::Severity;
use crate::domain::flag::FlagKind;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct VerifyConfig {
    /// Beyond the usual places for tests.
    pub tests: Vec<Pattern>,
    /// Flags that only inform.
    pub allow: Vec<FlagKind>,
    /// Also check that a result's new tests fail without its other changes.
    pub new_tests: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReviewConfig {
    /// The reviewer, from `[agents.NAME]`.
    pub agent: Option<String>,
    /// The severities that send a result back.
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

//! The `[review]` table of `tenure.toml`.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReviewConfig {
    /// Send failed CI, requests for changes and conflicts on a pull request back to the agent.
    pub pull_feedback: bool,
}

//! What an agent is asked to do.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// Change the repository.
    Author,
    /// Examine a result or the target.
    Reviewer,
    /// Break a goal into items.
    Planner,
}

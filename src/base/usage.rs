//! What agent runs cost.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// Zero if the agent reports only tokens. That does not mean that the run was free.
    pub usd: f64,
    pub tokens: u64,
}

impl std::ops::Add for Usage {
    type Output = Usage;

    fn add(self, other: Usage) -> Usage {
        Usage { usd: self.usd + other.usd, tokens: self.tokens.saturating_add(other.tokens) }
    }
}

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

impl Usage {
    /// What a total has grown by. A total that is lower than before was counted from zero.
    pub fn since(self, before: Usage) -> Usage {
        match self.tokens.checked_sub(before.tokens) {
            Some(tokens) => Usage { usd: (self.usd - before.usd).max(0.0), tokens },
            None => self,
        }
    }
}

/// `None` if neither is known.
pub fn sum(one: Option<Usage>, other: Option<Usage>) -> Option<Usage> {
    one.into_iter().chain(other).reduce(|sum, usage| sum + usage)
}

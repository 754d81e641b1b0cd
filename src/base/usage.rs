//! What agent runs cost, and limits on that.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// As the agent reported it. Zero does not mean that the run was free.
    pub usd: f64,
    pub tokens: u64,
    /// For the runs that named no price.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub estimated_usd: f64,
}

fn is_zero(usd: &f64) -> bool {
    *usd == 0.0
}

impl std::ops::Add for Usage {
    type Output = Usage;

    fn add(self, other: Usage) -> Usage {
        Usage {
            estimated_usd: self.estimated_usd + other.estimated_usd,
            ..Usage::new(self.usd + other.usd, self.tokens.saturating_add(other.tokens))
        }
    }
}

impl Usage {
    pub const fn new(usd: f64, tokens: u64) -> Usage {
        Usage { usd, tokens, estimated_usd: 0.0 }
    }

    /// Reported and estimated.
    pub fn dollars(self) -> f64 {
        self.usd + self.estimated_usd
    }

    /// With an estimate, if it has no price.
    pub fn priced(self, usd_per_million_tokens: f64) -> Usage {
        let estimate = self.tokens as f64 / 1e6 * usd_per_million_tokens;
        Usage { estimated_usd: if self.usd > 0.0 { 0.0 } else { estimate }, ..self }
    }

    /// What a total has grown by. A total that is lower than before was counted from zero.
    pub fn since(self, before: Usage) -> Usage {
        match self.tokens.checked_sub(before.tokens) {
            Some(tokens) => Usage::new((self.usd - before.usd).max(0.0), tokens),
            None => self,
        }
    }
}

/// `None` if neither is known.
pub fn sum(one: Option<Usage>, other: Option<Usage>) -> Option<Usage> {
    one.into_iter().chain(other).reduce(|sum, usage| sum + usage)
}

/// How much may be used. What is unset has no limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Cap {
    pub usd: Option<f64>,
    pub tokens: Option<u64>,
}

impl Cap {
    pub const NONE: Cap = Cap { usd: None, tokens: None };

    /// What is left of it.
    pub fn after(self, used: Usage) -> Cap {
        Cap {
            usd: self.usd.map(|usd| (usd - used.dollars()).max(0.0)),
            tokens: self.tokens.map(|tokens| tokens.saturating_sub(used.tokens)),
        }
    }

    /// Apart from what rounding has left.
    pub fn is_empty(self) -> bool {
        self.usd.is_some_and(|usd| usd < 1e-6) || self.tokens == Some(0)
    }

    /// What a run under this cap is expected to use.
    pub fn or(self, typical: Usage) -> Usage {
        Usage::new(self.usd.unwrap_or(typical.usd), self.tokens.unwrap_or(typical.tokens))
    }

    /// "$4.10 of $4.00", if that much has been used.
    pub fn reached_by(self, used: Usage) -> Option<impl fmt::Display> {
        let dollars = self.usd.filter(|_| Cap { tokens: None, ..self }.after(used).is_empty());
        let tokens = self.tokens.filter(|tokens| used.tokens >= *tokens);
        let about = if used.estimated_usd > 0.0 { "about " } else { "" };
        dollars
            .map(|usd| format!("{about}${:.2} of ${usd:.2}", used.dollars()))
            .or(tokens.map(|tokens| format!("{} of {tokens} tokens", used.tokens)))
    }
}

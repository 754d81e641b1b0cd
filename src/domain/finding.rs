//! What a reviewer says about a result or about the target, and what Tenure makes of that.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Blocking,
    High,
    Medium,
    Low,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Finding {
    pub severity: Severity,
    pub title: String,
    pub detail: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// A shell script that fails while the fault is there.
    pub probe: Option<String>,
    /// Tenure ran the probe, and it failed.
    #[serde(default)]
    pub confirmed: bool,
    /// Tenure ran the probe, and it passed.
    #[serde(default)]
    pub refuted: bool,
}

impl Finding {
    /// " in src/a.rs:7", or nothing.
    pub fn place(&self) -> String {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        self.file.as_ref().map(|file| format!(" in {file}{line}")).unwrap_or_default()
    }

    /// "high, confirmed: Off by one in src/a.rs:7".
    pub fn headline(&self) -> String {
        let proof = match (self.confirmed, self.refuted) {
            (true, _) => ", confirmed",
            (_, true) => ", refuted",
            _ => "",
        };
        format!("{}{proof}: {}{}", self.severity, self.title, self.place())
    }
}

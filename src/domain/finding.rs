//! What a reviewer says about a result or about the target, and what Tenure makes of that.

use serde::{Deserialize, Serialize};

use super::text;
use crate::base::error::{Error, Result};

/// A verdict is stored in its item's lease.
pub const LARGEST_VERDICT: usize = 100_000;
const MOST_FINDINGS: usize = 30;
pub const VERDICT_FORM: &str = r#"{"summary": "…", "findings": [{"severity": "blocking" | "high" | "medium" | "low", "title": "…", "detail": "…", "file": "…", "line": 1, "probe": "…"}]}"#;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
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

    /// Whether two audits have found the same fault.
    pub fn is_same(&self, other: &Finding) -> bool {
        text::is_same(&self.title, &other.title)
            || (self.probe.is_some() && self.probe == other.probe)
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

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Verdict {
    pub summary: String,
    pub findings: Vec<Finding>,
}

impl Verdict {
    /// For what a reviewer wrote. Only Tenure says whether a finding is confirmed.
    pub fn parse(json: &str) -> Result<Verdict> {
        let invalid = |cause: &dyn std::fmt::Display| {
            Error::usage(format!("the verdict is not valid: {cause}")).hint(format!(
                "give {VERDICT_FORM}, where only `severity` and `title` are needed in a finding"
            ))
        };
        if json.len() > LARGEST_VERDICT {
            return Err(invalid(&format_args!("it has more than {LARGEST_VERDICT} bytes")));
        }
        let json = crate::base::secrets::hide(json.trim_start_matches('\u{feff}'));
        let mut verdict: Verdict = serde_json::from_str(&json).map_err(|cause| invalid(&cause))?;
        if verdict.findings.len() > MOST_FINDINGS {
            return Err(invalid(&format_args!("it has more than {MOST_FINDINGS} findings")));
        }
        for finding in &mut verdict.findings {
            let title = text::message(&finding.title, "a finding's title")
                .map_err(|it| invalid(&it.message))?;
            finding.title = crate::base::text::one_line(&title, 200);
            if finding.probe.as_ref().is_some_and(|probe| probe.contains('\0')) {
                return Err(invalid(&"a probe holds a NUL character"));
            }
            finding.probe.take_if(|probe| probe.trim().is_empty());
            (finding.confirmed, finding.refuted) = (false, false);
        }
        Ok(verdict)
    }

    /// For a reviewer whose final message is the JSON, perhaps in a code fence.
    pub fn in_message(text: &str) -> Result<Verdict> {
        let text = text.trim();
        let fenced = text
            .strip_prefix("```")
            .and_then(|it| it.trim_start_matches("json").strip_suffix("```"));
        Verdict::parse(fenced.unwrap_or(text))
    }

    /// The findings that send a result back.
    pub fn blocking<'a>(&'a self, block: &'a [Severity]) -> impl Iterator<Item = &'a Finding> {
        let blocks = move |severity| {
            block.contains(&severity) || (severity == Severity::Blocking && !block.is_empty())
        };
        self.findings.iter().filter(move |it| !it.refuted && blocks(it.severity))
    }
}

/// What came of a result's review.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Opinion {
    Given(Verdict),
    /// These probes of earlier findings still fail, so no reviewer was asked.
    Unfixed(Vec<Finding>),
    /// With the cause.
    Missing(String),
}

impl Opinion {
    pub fn findings(&self) -> &[Finding] {
        match self {
            Opinion::Given(Verdict { findings, .. }) | Opinion::Unfixed(findings) => findings,
            Opinion::Missing(_) => &[],
        }
    }

    /// Why the result cannot go on as it is, if so.
    pub fn objection(&self, block: &[Severity]) -> Option<String> {
        let findings: Vec<String> = match self {
            Opinion::Given(verdict) => verdict.blocking(block).map(Finding::headline).collect(),
            Opinion::Unfixed(findings) => {
                findings.iter().map(|it| format!("its probe still fails: {}", it.title)).collect()
            }
            Opinion::Missing(_) => Vec::new(),
        };
        (!findings.is_empty()).then(|| crate::base::text::one_line(&findings.join("; "), 600))
    }
}

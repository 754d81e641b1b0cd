//! A new item that an agent proposes, and that waits for a person.
//!
//! It is kept in the lease store, as a released record under an id of its own. So every host sees it,
//! and of two people who decide at once, one wins. The id comes from the title, and the record stays
//! after the decision, so nothing is suggested twice.

use std::path::Path;

use serde::{Deserialize, Serialize};
use tenure_lease::ItemId;

use super::finding::Finding;
use super::text;
use crate::base::error::{Context, Result};
use crate::base::home::stable_hash;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Suggestion {
    pub title: String,
    pub body: String,
    /// Items, or other suggestions.
    pub after: Vec<ItemId>,
    /// Set if it comes from an audit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finding: Option<Finding>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decision: Option<Decision>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    /// As this item, once that is known.
    Accepted(Option<ItemId>),
    Rejected,
}

impl Suggestion {
    pub fn new(title: &str, body: &str, after: Vec<ItemId>) -> Result<Suggestion> {
        let (title, body) = (text::title(title)?, text::optional(body, "the body")?);
        Ok(Suggestion { title, body, after, finding: None, decision: None })
    }

    pub fn of(finding: Finding) -> Suggestion {
        let detail = finding.detail.as_deref().unwrap_or_default();
        let detail = &detail[..detail.floor_char_boundary(10_000)];
        let body =
            format!("An audit found this ({}){}.\n\n{detail}", finding.severity, finding.place());
        let (title, body) =
            (finding.title.replace(char::is_control, " "), body.trim_end().to_owned());
        Suggestion { title, body, after: Vec::new(), finding: Some(finding), decision: None }
    }

    /// `project` is the project's directory, from the root.
    pub fn id(&self, project: &Path) -> Result<ItemId> {
        let hash =
            stable_hash(format!("{}\0{}", project.display(), text::folded(&self.title)).as_bytes());
        format!("s-{:010x}", hash >> 24).parse().cannot("name the suggestion")
    }
}

//! The body of a pull request. All that an agent or a check wrote is fenced, so that it can mention
//! nobody and close nothing.

use super::finding::{Finding, Opinion};
use super::flag::Flag;
use crate::base::text::fenced;
use crate::base::units::show_usage;
use crate::base::usage::Usage;

/// What is known of a result.
pub struct Account<'a> {
    pub summary: Option<&'a str>,
    pub check: Option<&'a str>,
    pub flags: &'a [Flag],
    pub opinion: Option<&'a Opinion>,
    pub spent: Option<Usage>,
}

/// `item` is the part about the item itself.
pub fn body(Account { summary, check, flags, opinion, spent }: &Account<'_>, item: &str) -> String {
    let mut evidence =
        vec![check.map_or("No check is configured.".into(), |it| format!("Passed: {it}"))];
    // A check's output may hold secrets.
    evidence.extend(flags.iter().filter_map(|it| it.to_string().lines().next().map(String::from)));
    if let Some(Opinion::Given(verdict)) =
        opinion.filter(|it| **it != Opinion::Given(Default::default()))
    {
        evidence.push(format!(
            "The reviewer says: {}",
            crate::base::text::one_line(&verdict.summary, 2000)
        ));
    }
    evidence.extend(opinion.iter().flat_map(|it| it.findings()).map(Finding::headline));
    let summary =
        summary.map(|text| format!("What changed, in the agent's words:\n\n{}\n", fenced(text)));
    let cost = spent.map_or("unknown".into(), show_usage);
    let evidence = fenced(&evidence.join("\n"));
    format!("{}Evidence:\n\n{evidence}\nCost: {cost}\n\n{item}", summary.unwrap_or_default())
}

//! `tenure items`.

use std::collections::HashMap;

use serde::Serialize;
use tenure_lease::ItemId;

use super::options::{BacklogArgs, Format};
use crate::base::error::{Exit, Result};
use crate::base::home::Home;
use crate::base::output;
use crate::base::text::{one_line, table};
use crate::domain::plan::{self, State};
use crate::fleet::project::{Overrides, SurveyMode};
use crate::store::ledger::Ledger;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    place: BacklogArgs,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Row<'a> {
    id: &'a ItemId,
    title: &'a str,
    state: State,
    why: &'a str,
}

pub fn run(args: Args) -> Result<Exit> {
    let home = Home::find()?;
    let survey = args
        .place
        .project(&home, Overrides::default())?
        .survey(&Ledger::look(&home)?, SurveyMode::View)?;
    survey.backlog.notices.iter().for_each(output::warn);
    let standings = plan::standings(&survey.facts(&HashMap::new()));
    let pairs = survey.backlog.items.iter().zip(&standings);
    let rows: Vec<Row<'_>> = pairs
        .map(|(item, s)| Row { id: &item.id, title: &item.title, state: s.state, why: &s.why })
        .collect();
    args.format.print(&rows, || {
        let cells = |row: &Row<'_>| {
            let why = if row.why.is_empty() {
                String::new()
            } else {
                format!("  ({})", one_line(row.why, 200))
            };
            vec![row.id.to_string(), row.state.into_str().into(), one_line(row.title, 70) + &why]
        };
        let mut lines: Vec<_> = rows.iter().map(cells).collect();
        lines.insert(0, ["ID", "STATE", "TITLE"].map(String::from).to_vec());
        format!("{}\n\n{}", table(&lines), plan::show_tally(&plan::tally(&standings)))
    })?;
    Ok(Exit::Done)
}

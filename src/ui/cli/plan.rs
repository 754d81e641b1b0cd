//! `tenure plan`.

use std::collections::HashMap;

use serde_json::json;

use super::options::{BacklogArgs, Format, JobsArg};
use crate::admit::broker::Broker;
use crate::base::error::{Exit, Result};
use crate::base::home::Home;
use crate::base::output;
use crate::base::text::{count, one_line, table};
use crate::domain::plan::{self, Start};
use crate::fleet::project::SurveyMode;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    place: BacklogArgs,
    #[command(flatten)]
    jobs: JobsArg,
    #[command(flatten)]
    format: Format,
}

pub fn run(args: Args) -> Result<Exit> {
    let home = Home::find()?;
    let mut project = args.place.project(&home, args.jobs.overrides())?;
    let broker = Broker::look(&home)?;
    let survey = project.survey(&broker.ledger, SurveyMode::View)?;
    survey.backlog.notices.iter().for_each(output::warn);
    let postponed = HashMap::new();
    let facts = survey.facts(&postponed);
    let room = broker.room(&project.repo, &survey.live, project.agent(&survey.config).as_ref())?;
    let plan = plan::plan(&facts, &plan::standings(&facts), 0, &room);
    let item = |start: &Start| &facts.items[start.index];
    let start: Vec<_> =
        plan.start.iter().map(|start| json!({"id": item(start).id, "role": start.role})).collect();
    args.format.print(&json!({"start": start, "reason": plan.reason.to_string()}), || {
        let cells = |start: &Start| {
            vec![
                format!("  {}", item(start).id),
                start.role.clone(),
                one_line(&item(start).title, 70),
            ]
        };
        let rows: Vec<_> = plan.start.iter().map(cells).collect();
        match rows.len() {
            0 => format!("Would start nothing: {}.", plan.reason),
            n => format!(
                "Would start {}:\n{}\nNo more, because {}.",
                count(n, "item"),
                table(&rows),
                plan.reason
            ),
        }
    })?;
    Ok(Exit::Done)
}

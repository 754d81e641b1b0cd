//! `tenure retry`.

use std::collections::HashMap;

use serde_json::json;
use tenure_lease::{Change, ItemId, Record, Swap};

use super::options::{BacklogArgs, Format};
use crate::admit::broker::Broker;
use crate::backlog::{Item, Status};
use crate::base::error::{Error, Exit, Result};
use crate::base::home::Home;
use crate::base::quote;
use crate::domain::lifecycle;
use crate::domain::plan::{self, Lease, Standing, State};
use crate::fleet::project::{Overrides, Survey, SurveyMode};
use crate::store::ledger::{Event, Kind, Ledger};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    place: BacklogArgs,
    /// Every parked item
    #[arg(long, conflicts_with_all = ["ids", "again"])]
    all: bool,
    /// Also an item that is in review or has landed: work it once more
    #[arg(long)]
    again: bool,
    #[command(flatten)]
    format: Format,
    /// The items
    #[arg(value_name = "ID", required_unless_present = "all")]
    ids: Vec<ItemId>,
}

pub fn run(args: Args) -> Result<Exit> {
    Broker::refuse_nested()?;
    let home = Home::find()?;
    let mut project = args.place.project(&home, Overrides::default())?;
    let ledger = Ledger::open(&home)?;
    let survey = project.survey(&ledger, SurveyMode::Dispatch)?;
    let standings = plan::standings(&survey.facts(&HashMap::new()));
    let items = || survey.backlog.items.iter().zip(&standings);
    if let Some(id) = args.ids.iter().find(|id| !items().any(|(item, _)| item.id == **id)) {
        return Err(
            Error::usage(format!("the backlog has no item {id}")).hint("`tenure items` lists them")
        );
    }
    let chosen = items().filter(|(item, standing)| {
        args.ids.contains(&item.id) || (args.all && standing.state == State::Parked)
    });
    // All are judged before any is written, so one wrong id changes nothing.
    let judge = |(item, standing)| renewed(&survey, item, standing, args.again).map(|r| (item, r));
    let changes = chosen.map(judge).collect::<Result<Vec<_>>>()?;

    let mut retried = Vec::new();
    for (item, record) in changes {
        if let Some(record) = record {
            let change = Change::put(survey.versions.get(&item.id), record);
            if !matches!(project.leases.store().swap(change)?, Swap::Won(_)) {
                return Err(Error::busy(format!("the lease of {} changed just now", item.id))
                    .hint("look with `tenure items`, and try again"));
            }
        }
        crate::base::fault::point("retried");
        let (repo, about) = (Some(project.repo.root.clone()), Some(item.id.clone()));
        ledger.lock(|locked| {
            locked.make_room();
            locked.record(&Event { repo, item: about, ..Event::new(Kind::Retried, "") })
        })?;
        retried.push(item.id.as_str());
    }
    let attempts = crate::base::text::count(survey.config.work.attempts, "new attempt");
    args.format.print(&json!({"retried": retried}), || match &retried[..] {
        [] => "No item is parked.".into(),
        [id] => format!("{id} has {attempts}."),
        ids => format!("{} have {attempts} each.", ids.join(", ")),
    })?;
    Ok(Exit::Done)
}

/// The item's next record, or `None` if it has used no attempt.
fn renewed(
    survey: &Survey,
    item: &Item,
    standing: &Standing,
    again: bool,
) -> Result<Option<Record>> {
    let (id, typed, why) = (&item.id, quote::typed(&item.id), &standing.why);
    let lease = survey.leases.get(id);
    if item.status == Status::Done || matches!(lease, Some(Lease::ClosedElsewhere)) {
        return Err(Error::usage(format!("the backlog says that {id} is done"))
            .hint(format!("reopen it there, and it is worked again; if you have, pull, or run `tenure lease release --force {typed}`")));
    }
    if let Some(Lease::Unreadable(cause)) = lease {
        return Err(plan::unreadable(id, cause));
    }
    let record = survey.record(id);
    match standing.state {
        State::Running => Err(Error::busy(format!("{id} is running ({why})"))
            .hint(format!("wait for it, or end it with `tenure stop {typed}`"))),
        State::Skipped => Err(Error::usage(format!("{id} is skipped: {why}"))
            .hint("change that in the backlog, or under [backlog] in tenure.toml")),
        State::Review | State::Done if again => {
            Ok(record.map(|old| lifecycle::again(old, survey.now)))
        }
        State::Review | State::Done => {
            let state = if standing.state == State::Done { "is done" } else { "awaits review" };
            Err(Error::usage(format!("{id} {state} ({why})"))
                .hint(format!("to have it worked once more, run `tenure retry --again {typed}`")))
        }
        State::Parked | State::Ready | State::Waiting => {
            Ok(record.map(|old| lifecycle::retried(old, survey.now)))
        }
    }
}

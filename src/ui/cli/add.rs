//! `tenure add`, `draft` and `audit`.

use tenure_lease::ItemId;

use super::options::NewItemArgs;
use super::review::Common;
use crate::base::error::{Exit, Result};
use crate::base::home::Home;
use crate::ops::add::{self, NewItem};
use crate::ops::review::Entry;
use crate::ops::{Person, advice};
use crate::ui::console::review;
use crate::ui::output;

#[derive(clap::Args)]
pub struct AddArgs {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    item: NewItemArgs,
    /// Its id [default: the next in the style of the others]
    #[arg(long)]
    id: Option<ItemId>,
}

#[derive(clap::Args)]
pub struct DraftArgs {
    #[command(flatten)]
    common: Common,
    /// An agent from [agents.NAME] in tenure.toml [default: the one under [agent]]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// What you want done
    goal: String,
}

#[derive(clap::Args)]
pub struct AuditArgs {
    #[command(flatten)]
    common: Common,
    /// An agent from [agents.NAME] in tenure.toml [default: the reviewer, or else the one under [agent]]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// What to concentrate on
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
}

pub fn audit(AuditArgs { common, agent, prompt }: AuditArgs) -> Result<Exit> {
    let (person, home, backlog) = (Person::check()?, Home::find()?, common.place.find()?);
    let found =
        advice::audit(person, &home, &backlog, &prompt.unwrap_or_default(), agent.as_deref())?;
    print_suggestions(&common, &found)
}

pub fn add(
    AddArgs { common, item: NewItemArgs { title, body, after }, id }: AddArgs,
) -> Result<Exit> {
    let new = NewItem { id, title, body: body.unwrap_or_default(), after };
    let added = add::add(Person::check()?, &Home::find()?, &common.place.find()?, &new)?;
    common.format.print(&added, || added.id.to_string()).map(|()| Exit::Done)
}

pub fn draft(DraftArgs { common, agent, goal }: DraftArgs) -> Result<Exit> {
    let (person, home, backlog) = (Person::check()?, Home::find()?, common.place.find()?);
    print_suggestions(&common, &advice::draft(person, &home, &backlog, &goal, agent.as_deref())?)
}

fn print_suggestions(common: &Common, entries: &[Entry]) -> Result<Exit> {
    match entries {
        _ if common.format.json => output::json(&entries)?,
        [] => output::say("The agent suggested nothing new.")?,
        _ => review::list(entries).print()?,
    }
    Ok(Exit::Done)
}

//! `tenure review`, `show`, `accept`, `revise`, `reject` and `answer`.

use std::io::IsTerminal;

use super::options::{BacklogArgs, Format};
use crate::base::error::{Exit, Result};
use crate::base::home::Home;
use crate::ops::Person;
use crate::ops::review::{self, Decided, Selection, Subject};
use crate::ui::console::review::{self as pages, screen};
use crate::ui::progress::Progress;

#[derive(clap::Args)]
pub struct Common {
    #[command(flatten)]
    pub place: BacklogArgs,
    #[command(flatten)]
    pub format: Format,
}

#[derive(clap::Args)]
pub struct ListArgs {
    #[command(flatten)]
    common: Common,
    /// Only list it, also on a terminal
    #[arg(long)]
    list: bool,
}

#[derive(clap::Args)]
pub struct OneArgs {
    #[command(flatten)]
    common: Common,
    /// An item, a pack or a suggestion
    id: String,
}

#[derive(clap::Args)]
pub struct AcceptArgs {
    #[command(flatten)]
    common: Common,
    /// Every result that has no blocking flag and no open finding
    #[arg(long, conflicts_with = "ids")]
    all: bool,
    /// Results, packs or suggestions
    #[arg(value_name = "ID", required_unless_present = "all")]
    ids: Vec<String>,
}

#[derive(clap::Args)]
pub struct ReviseArgs {
    #[command(flatten)]
    one: OneArgs,
    /// What the next agent is told
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    message: String,
}

#[derive(clap::Args)]
pub struct RejectArgs {
    #[command(flatten)]
    one: OneArgs,
    /// Your reason
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
}

#[derive(clap::Args)]
pub struct AnswerArgs {
    #[command(flatten)]
    one: OneArgs,
    /// Your answer
    #[arg(allow_hyphen_values = true)]
    text: String,
}

pub fn list(ListArgs { common: Common { place, format }, list }: ListArgs) -> Result<Exit> {
    let (home, backlog) = (Home::find()?, place.find()?);
    let entries = review::list(&home, &backlog)?;
    let is_on_terminal = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
    if format.json {
        crate::ui::output::json(&entries)?;
    } else if list || !is_on_terminal || entries.is_empty() {
        pages::list(&entries).print()?;
    } else {
        let decided = screen::run(&home, &backlog, entries)?;
        return if decided.is_empty() { Ok(Exit::Done) } else { reply(format, &decided) };
    }
    Ok(Exit::Done)
}

pub fn show(OneArgs { common: Common { place, format }, id }: OneArgs) -> Result<Exit> {
    let detail = review::show(&Home::find()?, &place.find()?, &id)?;
    if format.json {
        crate::ui::output::json(&detail)?
    } else {
        pages::detail(&detail, true).print()?
    }
    Ok(Exit::Done)
}

pub fn accept(
    AcceptArgs { common: Common { place, format }, all, ids }: AcceptArgs,
) -> Result<Exit> {
    let selection = if all {
        Selection::All
    } else {
        Selection::These(ids.into_iter().map(Subject::named).collect())
    };
    let (person, home, backlog) = (Person::check()?, Home::find()?, place.find()?);
    let mut progress = Progress::default();
    let decided = review::accept(person, &home, &backlog, &selection, &mut |event| {
        if !matches!(event, crate::ops::run::Event::Forecast(_)) {
            progress.show(event);
        }
    });
    progress.clear();
    reply(format, &decided?)
}

pub fn revise(ReviseArgs { one: OneArgs { common, id }, message }: ReviseArgs) -> Result<Exit> {
    let decided = review::revise(
        Person::check()?,
        &Home::find()?,
        &common.place.find()?,
        &Subject::named(id),
        &message,
    );
    reply_once(common.format, decided?)
}

pub fn reject(RejectArgs { one: OneArgs { common, id }, message }: RejectArgs) -> Result<Exit> {
    let (subject, text) = (Subject::named(id), message.unwrap_or_default());
    let decided =
        review::reject(Person::check()?, &Home::find()?, &common.place.find()?, &subject, &text);
    reply_once(common.format, decided?)
}

pub fn answer(AnswerArgs { one: OneArgs { common, id }, text }: AnswerArgs) -> Result<Exit> {
    let decided =
        review::answer(Person::check()?, &Home::find()?, &common.place.find()?, &id, &text);
    reply_once(common.format, decided?)
}

fn reply(format: Format, decided: &[Decided]) -> Result<Exit> {
    format.print(&decided, || pages::replies(decided))?;
    Ok(if decided.iter().all(|it| it.ok) { Exit::Done } else { Exit::Failed })
}

fn reply_once(format: Format, decided: Decided) -> Result<Exit> {
    format.print(&decided, || pages::replies(std::slice::from_ref(&decided))).map(|()| Exit::Done)
}

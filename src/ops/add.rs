//! Adding an item to the backlog.

use std::collections::HashSet;
use std::time::Duration;

use serde::Serialize;
use tenure_lease::ItemId;

use super::{BacklogRef, Person};
pub use crate::backlog::NewItem;
use crate::base::error::{Context, Error, Result};
use crate::base::fault;
use crate::base::home::Home;
use crate::domain::text;
use crate::fleet::project::Overrides;
use crate::git::trailer::Trailers;
use crate::store::ledger::{Event, Kind, Ledger};

/// How long another `add` is waited for.
const TURN: Duration = Duration::from_secs(90);

#[derive(Debug, Serialize)]
pub struct Added {
    pub id: ItemId,
}

pub fn add(_: Person, home: &Home, backlog: &BacklogRef, new: &NewItem) -> Result<Added> {
    let (title, body) = (text::title(&new.title)?, text::optional(&new.body, "the body")?);
    let project = backlog.open(home, Overrides::default())?;
    let (dir, config) = (project.repo.project_dir(), project.config()?);
    let _turn = home
        .lock_on("add", &dir)?
        .acquire_within(TURN)
        .cannot("lock the backlog")?
        .map_err(|holder| Error::busy(format!("{holder} is adding an item too")))?;
    // An id whose item was removed would still be taken for done.
    let used: HashSet<ItemId> =
        project.leases.store().list()?.into_iter().map(|it| it.item).collect();
    // So would one whose lease was tidied away. A project may have no target yet.
    let git = project.repo.git();
    let tip = project.target(&config).and_then(|it| git.commit(&it.local_name())).ok().flatten();
    let landed =
        tip.map(|tip| Trailers::in_history_of(&git, &tip)).transpose()?.map(Trailers::items);
    let is_taken = |id: &ItemId| {
        used.contains(id) || landed.as_ref().is_some_and(|it| it.has(id, &project.repo.subdir))
    };
    let new = NewItem { title, body, ..new.clone() };
    let id = crate::backlog::add(&dir, &config.backlog, &new, &is_taken)?;
    fault::point("added");
    let text = format!(
        "{id} was added by {}: {}",
        crate::work::decision::decider(&project.repo)?,
        new.title
    );
    let event =
        Event { repo: Some(dir), item: Some(id.clone()), ..Event::new(Kind::Decision, text) };
    Ledger::open(home)?.lock(|locked| locked.record(&event))?;
    Ok(Added { id })
}

/// If the backlog has an item with this title, returns that one. So this can be repeated after a crash.
pub fn add_unless_listed(
    person: Person,
    home: &Home,
    backlog: &BacklogRef,
    new: &NewItem,
) -> Result<ItemId> {
    let project = backlog.open(home, Overrides::default())?;
    let listed = crate::backlog::read(&project.repo.project_dir(), &project.config()?.backlog)?;
    match listed.items.into_iter().find(|item| text::is_same(&item.title, &new.title)) {
        Some(item) => Ok(item.id),
        None => add(person, home, backlog, new).map(|added| added.id),
    }
}

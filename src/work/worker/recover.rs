//! Finishing for a worker that was killed: end what it left running, save its work, end its row.
//!
//! Until then its tree and item stay taken. Its lease is released from the row by a dispatcher.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tenure_lease::{Content, Record, State, Store};

use super::drain::Drain;
use super::own_row::OwnRow;
use crate::base::error::{Context, Result};
use crate::base::family::{MARK_VARIABLE, Mark, Member};
use crate::base::home::Home;
use crate::base::sys;
use crate::domain::config::{Config, HostConfig};
use crate::domain::lifecycle::History;
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::worker::{Task, WorkerId};
use crate::git::Author;
use crate::store::ledger::{Event, Filter, Kind};
use crate::store::log::Log;
use crate::work::tree::Tree;
use crate::work::{channel, land, sandbox};

/// Closes standard output once the row is taken over or lost to another recovery.
pub fn recover(home: &Home, id: WorkerId) -> Result<()> {
    sys::detach();
    // Recovery is ending the worker already, so a request to stop is ignored.
    let _ignored = crate::base::watch::Signals::catch(&[libc::SIGTERM])?;
    let own_row = OwnRow::take_over(home, id)?;
    sys::close_stdout();
    let Some(mut own_row) = own_row else { return Ok(()) };
    // A broken configuration must not keep an orphaned agent alive.
    let config = HostConfig::read(home).unwrap_or_default();
    crate::base::fault::point("inherited");
    own_row.row.mark.apply();
    end_family(own_row.row.mark, config.stop_grace)?;

    let lease = own_lease(&own_row);
    let mut outcome = lease
        .as_deref()
        .and_then(finished)
        .unwrap_or_else(|| Ending::Killed.because("its process died"));
    if lease.is_some_and(|record| record.state == State::Parked) {
        note_parking(&own_row, &outcome).unwrap_or_else(|error| log::warn!("{error}"));
    }
    outcome = outcome.unless_stopped(own_row.stop_request());
    if let Err(error) = note_own_closing(home, &mut own_row) {
        log::warn!("{error}");
    }
    let git = own_row.row.repo.git();
    match own_row.row.checkout.as_ref().map(land::checkout::complete) {
        Some(Ok(())) => own_row.update(|row| row.checkout = None)?,
        Some(Err(error)) => outcome.cause += &format!("; {error}"),
        None => {}
    }
    if own_row.row.task.in_users_tree() {
        sandbox::remove_placeholders(&own_row.row.repo);
    } else {
        let git = git.config().map_or(git.clone(), |config| Author::of(&config).applied_to(git));
        let tree = Tree::of(&own_row.row, &git);
        if let Err(error) = save_work(&mut own_row, &tree).and_then(|()| tree.remove()) {
            outcome = outcome.with_kept_tree(&tree.root, &error.message);
        }
        for other in [Tree::for_check(&own_row.row, &git), Tree::for_reading(&own_row.row, &git)] {
            if let Some(Err(error)) = (other.root != tree.root).then(|| other.remove()) {
                outcome = outcome.with_kept_tree(&other.root, &error.message);
            }
        }
    }
    crate::base::fault::point("salvaged");
    let removed = channel::remove_if_abandoned(home, own_row.row.mark);
    for error in [removed.err(), super::confine::proposals(&own_row).err()].into_iter().flatten() {
        log::warn!("{error}");
    }
    if let Ok(mut log) = Log::open(home, id, config.max_log) {
        log.note(&outcome);
    }
    own_row.end(outcome)
}

/// The worker may have died between parking its item and saying so.
fn note_parking(OwnRow { ledger, row }: &OwnRow, outcome: &Outcome) -> Result<()> {
    let (kinds, item) = (vec![Kind::Parked.into_str()], row.item().map(ToString::to_string));
    let since_it_began = Filter { kinds, item, since: Some(row.reserved_at), ..Filter::default() };
    ledger.lock(|locked| match locked.events(&since_it_began)?.is_empty() {
        true => locked.record(&Event::new(Kind::Parked, outcome).of(row)),
        false => Ok(()),
    })
}

fn note_own_closing(home: &Home, own_row: &mut OwnRow) -> Result<()> {
    if own_row.row.item().is_some()
        && super::tracker::agent_closed_item(
            home,
            &own_row.row,
            &Config::of(&own_row.row.repo)?.backlog,
        )?
    {
        own_row.update(|row| row.progress.closed_item = true)?;
    }
    Ok(())
}

/// After this has succeeded, the tree may go.
pub fn save_work(own_row: &mut OwnRow, tree: &Tree) -> Result<()> {
    if let Some(row) = tree.save_work_of(&own_row.ledger, &own_row.row)? {
        own_row.row = row;
    }
    Ok(())
}

fn end_family(mark: Mark, grace: Duration) -> Result<()> {
    // The worker's own git may be halfway through the user's tree, so it is left to finish. It never
    // runs beside a step, and only steps have the mark's variable.
    let is_own_git = |member: &Member| {
        sys::arguments(member.pid).first().is_some_and(|program| program == "git")
            && sys::variable(member.pid, MARK_VARIABLE).is_none()
    };
    let deadline = Instant::now() + grace;
    for git in mark.members()?.into_iter().filter(is_own_git) {
        let left = deadline.saturating_duration_since(Instant::now());
        git.process.wait(Some(left)).cannot("wait for git")?;
    }
    let mut drain = Drain::new(mark, grace);
    // A member can fork and exit while the list is being read, so one empty list is not proof.
    let mut empty_rounds = 0;
    while empty_rounds < 2 {
        let members = drain.round()?;
        empty_rounds = if members.is_empty() { empty_rounds + 1 } else { 0 };
        if let Some(member) = members.first() {
            member.process.wait(Some(drain.until_round())).cannot("wait for a process")?;
        }
    }
    Ok(())
}

/// The item's lease, if this worker wrote it last. If it cannot be read, the row says "killed", and the
/// lease still decides what becomes of the item.
fn own_lease(own_row: &OwnRow) -> Option<Arc<Record>> {
    let Task::Item { item, store, .. } = &own_row.row.task else { return None };
    let entry = Store::open(&own_row.row.repo.root, store).ok()?.read(item).ok()??;
    let Content::Record(record) = entry.content else { return None };
    (own_row.ledger.own_worker(&record.holder).ok()? == Some(own_row.row.id)).then_some(record)
}

/// The outcome of a worker that had already finished its item when it was killed.
fn finished(record: &Record) -> Option<Outcome> {
    let history = History::of(record);
    match record.state {
        State::Review => Some(Ending::Review.because(history.review?)),
        State::Done => Some(Ending::Landed.because(history.landed?.short())),
        State::Retry { .. } | State::Parked => history.setback,
        State::Held | State::Landing { .. } | State::Released => None,
    }
}

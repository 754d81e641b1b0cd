//! `tenure lease run`: a command that holds a lease for exactly as long as it runs.

use std::ffi::OsString;
use std::time::{Duration, Instant};

use tenure_lease::{Claim, Holder, ItemId, Lease, Leases, Outcome, Owner, Store};

use super::{TermsArgs, show};
use crate::base::error::{Context, Error, Exit, Result};
use crate::base::foreground::Foreground;
use crate::store::renewal::{Begun, Renewal};
use crate::ui::output;

/// A ref cannot be waited on, so this is how soon a lost lease is noticed.
const CHECK_EVERY: Duration = Duration::from_secs(1);
const CHECK_SHARED_STORE_EVERY: Duration = Duration::from_secs(30);
const SHORTEST_WAIT: Duration = Duration::from_millis(100);
const STOP_GRACE: Duration = Duration::from_secs(10);

pub fn run(leases: &Leases, id: &ItemId, options: &TermsArgs, words: &[OsString]) -> Result<Exit> {
    let (wrapper, claimed) = (this_process()?, Begun::now());
    let lease = match leases.claim(id, &options.terms(Holder::Process(wrapper.clone())))? {
        Claim::Won(lease) => lease,
        Claim::Lost(status) => return Err(show::refusal(&[status])),
    };
    // The command becomes a second holder before its program is loaded, so killing this process never
    // frees the item while the command runs. This process stays a holder too, so that the item is
    // not free while it ends the processes that the command left behind.
    let become_holder = || {
        if let Err(error) = join(&lease, &wrapper) {
            output::error(&error);
            std::process::exit(error.exit().code().into());
        }
    };
    let variables = [("TENURE_ITEM", id.as_str()), ("TENURE_TOKEN", lease.token().as_str())];
    let mut command = Foreground::start_adopting(words, &variables, &become_holder)?;
    let mut renewal = Renewal::after(claimed, options.ttl);
    let watched = watch(&mut command, &lease, leases.store(), &mut renewal);
    leases.store().set_deadline(None);
    let exit = match watched {
        Ok(exit) => exit,
        Err(error) => return command.end(renewal.grace(STOP_GRACE)).and(Err(error)),
    };
    if command.was_cut_short() {
        command.end(STOP_GRACE)?;
    }
    // Even if this fails, the item is free once this process has ended.
    if let Err(error) | Ok(Outcome::StaleLogbook(error)) = lease.release() {
        output::warn(Error::from(error));
    }
    Ok(exit)
}

fn this_process() -> Result<Owner> {
    // The pid is looked up each time, because this also runs in a fork.
    let owner = Owner::of(std::process::id()).cannot("identify this process")?;
    owner.ok_or_else(|| Error::failed("cannot identify this process"))
}

fn join(lease: &Lease, wrapper: &Owner) -> Result<()> {
    let both = Holder::command(this_process()?, wrapper.clone());
    if lease.transfer(&both)?.is_lost() { Err(lost(lease)) } else { Ok(()) }
}

/// Renews until the command ends. After an error, the caller must end the command.
fn watch(
    command: &mut Foreground,
    lease: &Lease,
    store: &Store,
    renewal: &mut Renewal,
) -> Result<Exit> {
    let check_every = if store.is_shared() { CHECK_SHARED_STORE_EVERY } else { CHECK_EVERY };
    let (mut checked, mut warned, mut was_stale) = (Instant::now(), false, false);
    loop {
        let wait = renewal.time_left().clamp(SHORTEST_WAIT, CHECK_EVERY);
        if let Some(exit) = command.wait_until(Instant::now() + wait)? {
            return Ok(exit);
        }
        let (begun, due) = (Begun::now(), renewal.is_due());
        if !due && checked.elapsed() < check_every {
            continue;
        }
        checked = Instant::now();
        store.set_deadline(Some(checked + renewal.time_for_a_try(STOP_GRACE)));
        let renew = |outcome: Outcome| {
            if let Outcome::StaleLogbook(error) = &outcome
                && !was_stale
            {
                output::warn(Error::from(error.clone()));
            }
            was_stale = matches!(outcome, Outcome::StaleLogbook(_));
            !outcome.is_lost()
        };
        let error = match if due { lease.renew().map(renew) } else { lease.is_held() } {
            Ok(true) => {
                if due {
                    renewal.succeed(begun);
                }
                warned = false;
                continue;
            }
            Ok(false) => lost(lease),
            // Other hosts take the item when the TTL is up, so the command has to end before that.
            Err(error) if due && !renewal.bear_failure(STOP_GRACE) => {
                let message = format!("ended the command, as its lease cannot be renewed: {error}");
                Error::from(error.clone())
                    .with_kind(crate::base::error::ErrorKind::Failed)
                    .reworded(|_| message)
            }
            Err(error) => {
                if !std::mem::replace(&mut warned, true) {
                    output::warn(Error::from(error));
                }
                continue;
            }
        };
        // A command that has just ended keeps its own status.
        return if command.wait_until(Instant::now())?.is_some() {
            command.end(STOP_GRACE)
        } else {
            Err(error)
        };
    }
}

fn lost(lease: &Lease) -> Error {
    Error::busy(format!("the lease on {} was lost, so the command was ended", lease.item()))
        .hint("`tenure lease list` shows whether someone else has it")
}

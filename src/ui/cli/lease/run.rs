//! `tenure lease run`: a command that holds a lease for exactly as long as it runs.

use std::ffi::OsString;
use std::time::{Duration, Instant};

use tenure_lease::{Claim, Holder, ItemId, Lease, Leases, Outcome, Owner, Store};

use super::{Wish, show};
use crate::base::error::{Context, Error, Exit, Result};
use crate::base::foreground::Foreground;
use crate::base::output;
use crate::store::renewal::{Begun, Renewal};

/// A ref cannot be waited on, so this is how soon a lost lease is noticed.
const LOOK_EVERY: Duration = Duration::from_secs(1);
const LOOK_OVER_A_NETWORK_EVERY: Duration = Duration::from_secs(30);
const SHORTEST_TURN: Duration = Duration::from_millis(100);
const STOP_GRACE: Duration = Duration::from_secs(10);

pub fn run(leases: &Leases, id: &ItemId, wish: &Wish, words: &[OsString]) -> Result<Exit> {
    let (wrapper, claimed) = (this_process()?, Begun::now());
    let lease = match leases.claim(id, &wish.terms(Holder::Process(wrapper.clone())))? {
        Claim::Won(lease) => lease,
        Claim::Lost(status) => return Err(show::refusal(&[status])),
    };
    // The command joins this process as holder before its program is loaded. So there is no moment
    // at which it runs and killing this process alone would free its item. This process stays a
    // holder, so that the item is not free while it ends what the command left behind.
    let become_holder = || {
        if let Err(error) = join(&lease, &wrapper) {
            output::error(&error);
            std::process::exit(error.exit().code().into());
        }
    };
    let variables = [("TENURE_ITEM", id.as_str()), ("TENURE_TOKEN", lease.token().as_str())];
    let mut command = Foreground::start_adopting(words, &variables, &become_holder)?;
    let mut renewal = Renewal::after(claimed, wish.ttl);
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
    // Asked by pid, since this also runs in a fork.
    let owner = Owner::of(std::process::id()).cannot("identify this process")?;
    owner.ok_or_else(|| Error::failed("cannot identify this process"))
}

fn join(lease: &Lease, wrapper: &Owner) -> Result<()> {
    let both = Holder::command(this_process()?, wrapper.clone());
    if lease.transfer(&both)?.is_lost() { Err(lost(lease)) } else { Ok(()) }
}

/// Renews until the command ends. An error means that it must not go on.
fn watch(
    command: &mut Foreground,
    lease: &Lease,
    store: &Store,
    renewal: &mut Renewal,
) -> Result<Exit> {
    let look_every = if store.is_shared() { LOOK_OVER_A_NETWORK_EVERY } else { LOOK_EVERY };
    let (mut looked, mut warned, mut was_stale) = (Instant::now(), false, false);
    loop {
        let turn = renewal.time_left().clamp(SHORTEST_TURN, LOOK_EVERY);
        if let Some(exit) = command.wait_until(Instant::now() + turn)? {
            return Ok(exit);
        }
        let (begun, due) = (Begun::now(), renewal.is_due());
        if !due && looked.elapsed() < look_every {
            continue;
        }
        looked = Instant::now();
        store.set_deadline(Some(looked + renewal.time_for_a_try(STOP_GRACE)));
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
            // Those who cannot see the command take over when the TTL is up, so it ends before.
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

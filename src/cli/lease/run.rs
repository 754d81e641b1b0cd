//! `tenure lease run`: a command that holds a lease for exactly as long as it runs.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use tenure_lease::{Claim, ItemId, Lease, Leases, Token};

use super::{Place, Wish, process, show};
use crate::error::{Context, Error, Exit, Result};
use crate::foreground::{Foreground, cannot_start};
use crate::output;

/// A ref cannot be waited on, so this is how soon a lost lease is noticed.
const LOOK_EVERY: Duration = Duration::from_secs(1);
const SHORTEST_TURN: Duration = Duration::from_millis(100);
const STOP_GRACE: Duration = Duration::from_secs(10);

pub fn run(
    leases: &Leases,
    place: &Place,
    id: &ItemId,
    wish: &Wish,
    words: &[OsString],
) -> Result<Exit> {
    let lease = match leases.claim(id, &wish.terms(process(std::process::id())?))? {
        Claim::Won(lease) => lease,
        Claim::Lost(status) => return Err(show::refusal(&[status])),
    };
    let tenure = std::env::current_exe().cannot("find the tenure executable")?;
    let mut line = vec![tenure.into(), "lease".into(), "enter".into()];
    line.extend(place.arguments());
    line.extend(["--", id.as_str(), lease.token().as_str()].map(OsString::from));
    line.extend_from_slice(words);
    let mut command = Foreground::start_with(&line, &[], &|| {})?;
    let exit = match watch(&mut command, &lease, wish.ttl) {
        Ok(exit) => exit,
        Err(error) => return command.end(STOP_GRACE).and(Err(error)),
    };
    // The holder is dead now, so the item is free even if this fails or someone else was quicker.
    if let Err(error) = lease.release() {
        output::warn(Error::from(error));
    }
    Ok(exit)
}

/// Makes this process the holder, and then turns it into the command. So there is no moment at
/// which the command runs and killing only its wrapper would free the item.
pub fn enter(leases: &Leases, id: &ItemId, token: &Token, words: &[OsString]) -> Result<Exit> {
    let (program, arguments) = words.split_first().ok_or(Error::usage("there is no command"))?;
    if !leases.transfer(id, token, &process(std::process::id())?)? {
        return Err(lost(id));
    }
    let variables = [("TENURE_ITEM", id.as_str()), ("TENURE_TOKEN", token.as_str())];
    Err(cannot_start(program, &Command::new(program).args(arguments).envs(variables).exec()))
}

/// Renews until the command ends. An error means that it must not go on.
fn watch(command: &mut Foreground, lease: &Lease, ttl: Duration) -> Result<Exit> {
    let renew_every = ttl / 4;
    let (mut renewed, mut warned) = (Instant::now(), false);
    loop {
        let turn = renew_every.clamp(SHORTEST_TURN, LOOK_EVERY);
        if let Some(exit) = command.wait_until(Instant::now() + turn)? {
            return Ok(exit);
        }
        let (now, due) = (Instant::now(), renewed.elapsed() >= renew_every);
        let error = match if due { lease.renew() } else { lease.is_held() } {
            Ok(true) => {
                (renewed, warned) = (if due { now } else { renewed }, false);
                continue;
            }
            Ok(false) => lost(lease.item()),
            // Those who cannot see the command take over when the TTL is up, so it ends before.
            Err(error) if renewed.elapsed() >= ttl - renew_every => {
                let message = format!("ended the command, as its lease cannot be renewed: {error}");
                Error { message, hint: error.hint(), exit: Exit::Failed }
            }
            Err(error) => {
                if !std::mem::replace(&mut warned, true) {
                    output::warn(Error::from(error));
                }
                continue;
            }
        };
        // A command that has just ended gave its lease up, and was not robbed of it.
        return command.wait_until(Instant::now())?.ok_or(error);
    }
}

fn lost(id: &ItemId) -> Error {
    Error::busy(format!("the lease on {id} was lost, so the command was ended"))
        .hint("`tenure lease list` shows whether someone else has it")
}

//! The two tests that locks and leases both have to pass, each with real processes.

use std::time::Instant;

use super::contender::{Contender, Resource};
use super::finding::{Passed, good};
use crate::base::error::{Error, Result};
use crate::base::units::show_duration;

/// Sends each name to all the claimers at once. Exactly one may win it.
pub fn one_winner(resource: &Resource, claimers: usize, names: &[String]) -> Result<Passed> {
    let contenders = Contender::start(resource, claimers)?;
    for name in names {
        contenders.iter().for_each(|contender| contender.send(name));
        let answers = contenders.iter().map(Contender::won).collect::<Result<Vec<_>>>()?;
        let winners = answers.into_iter().filter(|won| *won).count();
        if winners != 1 {
            return Err(Error::failed(format!("{winners} of {claimers} processes won one claim")));
        }
    }
    good(format!("{claimers} processes raced {} times, with one winner each time", names.len()))
}

/// A second claimer must lose while the holder lives, and win at once after the holder is killed.
pub fn takeover(resource: &Resource, name: &str) -> Result<Passed> {
    let mut contenders = Contender::start(resource, 2)?;
    if !contenders[0].claims(name)? {
        return Err(Error::failed("a claim that nobody else had made was lost"));
    }
    if contenders[1].claims(name)? {
        return Err(Error::failed("a live holder lost its claim to another process"));
    }
    let killed = Instant::now();
    contenders[0].kill()?;
    if !contenders[1].claims(name)? {
        return Err(Error::failed("a holder that was killed still keeps others out"));
    }
    let took = show_duration(killed.elapsed().max(std::time::Duration::from_millis(1)));
    good(format!("a live holder kept its claim, and a killed one was replaced in {took}"))
}

/// Adds the hint to an error that has none.
pub fn or_hint(hint: &'static str) -> impl Fn(Error) -> Error {
    move |error| error.or_hint(hint)
}

//! A disk that is too full for workers to start, as a problem for `status` and `notify`.

use std::path::Path;

use super::broker::Broker;
use super::notify;
use crate::base::error::Error;
use crate::base::units::show_size;
use crate::base::{files, sys};
use crate::store::ledger::Kind;

pub const SUBJECT: &str = "disk";

/// `floor` is `min_free_disk`.
pub fn problem(state: &Path, floor: u64) -> Option<Error> {
    let (free, place) = (sys::free_disk(state).ok()?, state.display());
    let message = match files::is_full(state) {
        true => format!("the disk of {place} is full, so no work can be started or saved"),
        false if free < floor => {
            let [free, floor] = [free, floor].map(show_size);
            format!(
                "nothing starts, because the disk of {place} is nearly full\n  {free} is free, and min_free_disk is {floor}"
            )
        }
        false => return None,
    };
    let hint = "free some space, as with `tenure clean`; the work then goes on by itself";
    Some(Error::failed(message).hint(hint))
}

/// Tells a person once, even if the disk has no room to record that they were told.
#[derive(Default)]
pub struct DiskAlarm {
    told_unrecorded: bool,
}

impl DiskAlarm {
    pub fn check(&mut self, broker: &Broker) {
        let state = broker.ledger.home().state();
        let problem = problem(state, broker.config.min_free_disk);
        match problem.as_ref().filter(|_| files::is_full(state)) {
            // Even if the event could be recorded, taking it off the queue might fail.
            Some(full) if !std::mem::replace(&mut self.told_unrecorded, true) => {
                notify::send_unrecorded(broker, format!("{SUBJECT}: {full}"));
            }
            Some(_) => {}
            None => {
                self.told_unrecorded &= problem.is_some();
                let reported = broker.ledger.report(SUBJECT, Kind::Problem, problem.as_ref());
                reported.map(drop).unwrap_or_else(|error| log::warn!("{error}"));
            }
        }
    }
}

//! Why a plan starts no more items, and how that is worded.

use std::collections::BTreeMap;
use std::fmt;

use tenure_lease::ItemId;

use super::{Standing, State};
use crate::base::text::count;
use crate::domain::refusal::Refusal;

#[derive(Debug, Clone, PartialEq)]
pub enum Reason {
    /// Holds how many of the remaining items are in each state.
    NothingReady(BTreeMap<State, usize>),
    /// All the items that are ready are [`super::Next::LeftOut`].
    LeftOut,
    Jobs(usize),
    Role {
        name: String,
        max: usize,
    },
    /// An item of the role `name` is open.
    Urgent {
        name: String,
        others_max: usize,
    },
    Review {
        waiting: usize,
        coming: usize,
        max: usize,
    },
    /// The merge queue has this many results.
    Queue(usize),
    /// `other` is being worked, and both are expected to change the file.
    SameFile {
        item: ItemId,
        other: ItemId,
        file: String,
    },
    Host(Refusal),
}

pub fn tally<'a>(standings: impl IntoIterator<Item = &'a Standing>) -> BTreeMap<State, usize> {
    let mut tally = BTreeMap::new();
    for standing in standings {
        *tally.entry(standing.state).or_default() += 1;
    }
    tally
}

/// "2 running, 5 review, 40 done".
pub fn show_tally(tally: &BTreeMap<State, usize>) -> String {
    let words = |state: State| if state == State::Review { "in review" } else { state.into_str() };
    let parts: Vec<String> =
        tally.iter().map(|(state, n)| format!("{n} {}", words(*state))).collect();
    if parts.is_empty() { "no items".into() } else { parts.join(", ") }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Reason::NothingReady(remaining) if remaining.is_empty() => {
                f.write_str("nothing else is in the backlog")
            }
            Reason::NothingReady(remaining) => {
                write!(f, "nothing else is ready ({})", show_tally(remaining))
            }
            Reason::LeftOut => f.write_str("--only names no other item that is ready"),
            Reason::Jobs(jobs) => write!(f, "jobs is {jobs}"),
            Reason::Role { name, max } => write!(f, "the role {name} has max = {max}"),
            Reason::Urgent { name, others_max } => {
                write!(f, "the urgent role {name} has an open item, and others_max = {others_max}")
            }
            Reason::Review { waiting, coming, max } => {
                write!(
                    f,
                    "max_review is {max}, with {} awaiting a person",
                    count(*waiting, "result")
                )?;
                if *coming > 0 {
                    write!(f, " and {coming} on the way")?;
                }
                Ok(())
            }
            Reason::Queue(length) => {
                write!(f, "the merge queue is full, with {}", count(*length, "result"))
            }
            Reason::SameFile { item, other, file } => {
                write!(f, "{item} waits for {other}, because both change {file}")
            }
            Reason::Host(refusal) => f.write_str(&refusal.message),
        }
    }
}

//! What a worker does once its agent is over, in more detail than its state says.

use std::fmt;

use serde::{Deserialize, Serialize};
use tenure_lease::ItemId;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Activity {
    /// With its place in line, from 1.
    Queued(usize),
    /// It waits in the queue for this item, whose conflict is in the same files.
    #[strum(serialize = "queued")]
    Behind(ItemId),
    Checking,
    Reviewing,
    /// The reviewer has met a usage limit or an outage.
    #[strum(serialize = "reviewing")]
    AwaitingReviewer,
    Landing,
    /// The target keeps moving before a check ends, so the next check is put off.
    BackingOff,
}

impl Activity {
    pub fn position(&self) -> Option<usize> {
        if let Activity::Queued(position) = self { Some(*position) } else { None }
    }
}

impl fmt::Display for Activity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Activity::Queued(place) => write!(f, "queued, {} in line", ordinal(*place)),
            Activity::Behind(item) => write!(f, "queued behind the conflict of {item}"),
            Activity::Checking | Activity::Reviewing | Activity::Landing => {
                f.write_str(self.into())
            }
            Activity::AwaitingReviewer => f.write_str("waiting for the reviewer"),
            Activity::BackingOff => f.write_str("backing off, as the target keeps moving"),
        }
    }
}

fn ordinal(number: usize) -> String {
    const WORDS: [&str; 9] =
        ["first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth"];
    let ending = match (number % 100, number % 10) {
        (11..=13, _) | (_, 0 | 4..) => "th",
        (_, last) => ["st", "nd", "rd"][last - 1],
    };
    let word = number.checked_sub(1).and_then(|at| WORDS.get(at));
    word.map_or(format!("{number}{ending}"), |word| (*word).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_in_line_reads_as_an_ordinal() {
        assert_eq!([3, 10, 12, 22].map(ordinal), ["third", "10th", "12th", "22nd"]);
    }
}

//! Decides an item's status from all that its fields say. Work that may be finished is never
//! ready: where fields disagree or are unclear, the item waits and a warning names the field.

use jiff::Timestamp;

use super::filter::name_of;
use super::item::Status;
use super::reading::Reading;
use super::settings::Words;
use super::tree::{Value, fold, same_word};
use crate::base::text::one_line;

/// The user's additional statuses that mean ready and done.
#[derive(Debug, Clone, Default)]
pub struct Statuses {
    pub ready: Words,
    pub done: Words,
}

impl Statuses {
    pub fn named(&self, word: &str) -> Status {
        let among = |names: &Words| names.0.iter().any(|name| same_word(name, word));
        match Status::named(word) {
            Status::Waiting(_) if among(&self.done) => Status::Done,
            Status::Waiting(_) if among(&self.ready) => Status::Open,
            Status::Waiting(why) => Status::Waiting(format!(
                "{why}, which is not in `ready_statuses` or `done_statuses` under [backlog]"
            )),
            known @ (Status::Open | Status::Done | Status::Skipped(_)) => known,
        }
    }
}

/// What a key other than the status says about an item when it is set.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flag {
    Done,
    Dropped,
    Blocked,
    /// Ralph's. Anything but a yes means something else.
    Passes,
    /// Jira's, which is set when an issue is closed.
    Resolution,
}

impl Flag {
    /// `closed`, `is_closed`, `Closed At` and `Date closed` are all one flag.
    pub fn of(key: &str) -> Option<Flag> {
        let folded = fold(key);
        let word = ["is", "date"].iter().find_map(|lead| folded.strip_prefix(lead));
        let word = word.unwrap_or(&folded);
        let stems = ["at", "on", "date", "time"].iter().filter_map(|tail| word.strip_suffix(tail));
        [word].into_iter().chain(stems).find_map(|stem| match stem {
            "done" | "complete" | "completed" | "closed" | "finished" | "resolved" => {
                Some(Flag::Done)
            }
            "cancelled" | "canceled" | "archived" | "deleted" | "skipped" => Some(Flag::Dropped),
            "blocked" | "onhold" | "duplicateof" => Some(Flag::Blocked),
            "passes" => Some(Flag::Passes),
            "resolution" => Some(Flag::Resolution),
            _ => None,
        })
    }

    /// None if the value leaves the flag unset.
    pub fn status(self, key: &str, value: &Value) -> Option<Status> {
        let text = name_of(value).unwrap_or("set").trim();
        // Programs in Go print a time that was never set as the year 1.
        let unset = value.is_blank() || is_nothing(text) || text.starts_with("0001-01-01");
        if unset || value.as_bool() == Some(false) {
            return None;
        }
        let is_date = text.chars().filter(char::is_ascii_digit).count() >= 4;
        let clear = is_date || value.as_bool() == Some(true);
        let said = says(key, text);
        Some(match self {
            Flag::Done if clear => Status::Done,
            Flag::Dropped if clear => Status::Skipped(said),
            Flag::Done | Flag::Dropped => Status::Waiting(format!("{said}, not yes, no or a date")),
            Flag::Blocked => Status::Waiting(said),
            Flag::Passes => {
                return ["true", "yes"].contains(&fold(text).as_str()).then_some(Status::Done);
            }
            Flag::Resolution => match fold(text).replace(['\'', '’'], "").as_str() {
                "done" | "fixed" => Status::Done,
                "wontdo" | "wontfix" | "duplicate" | "cannotreproduce" => Status::Skipped(said),
                _ => return None,
            },
        })
    }
}

/// What Jira or Linear says a status of the user's own counts as, if that is the end of the work.
pub fn category(status: &Value) -> Option<Status> {
    let jira = status.get("statusCategory");
    let word = jira.get("key").text().or(name_of(jira)).or(status.get("type").text())?;
    Some(Status::named(word)).filter(|it| matches!(it, Status::Done | Status::Skipped(_)))
}

/// The status of an open item that must not start before this date or time.
pub fn not_before(until: &str, reading: &mut Reading) -> Status {
    let (now, local) =
        (Timestamp::now(), || jiff::tz::TimeZone::system().to_timestamp(until.parse()?));
    match until.parse::<Timestamp>().or_else(|_| local()) {
        Ok(time) if time > now => {
            reading.expires_in(time.duration_since(now).unsigned_abs());
            Status::Waiting(format!("it is deferred until {until}"))
        }
        Ok(_) => Status::Open,
        Err(_) if until.is_empty() => Status::Open,
        Err(_) => Status::Waiting(format!(
            "it is deferred until `{}`, which is not a time",
            one_line(until, 40)
        )),
    }
}

pub fn says(key: &str, text: &str) -> String {
    format!("its `{}` is `{}`", one_line(key, 60), one_line(text, 60))
}

/// What people type in a cell to leave it empty.
pub fn is_nothing(text: &str) -> bool {
    matches!(text.trim().to_lowercase().as_str(), "-" | "–" | "—" | "none" | "n/a")
}

/// Looks in a field with no known meaning for a value that may be the item's status. Returns the
/// key's path and the value.
pub fn lookalike<'v>(key: &str, value: &'v Value, names: &Statuses) -> Option<(String, &'v str)> {
    let word = name_of(value).filter(|word| word.len() < 40 && !value.is_blank());
    let is_status = |word: &&str| {
        key.contains("status") || matches!(names.named(word), Status::Done | Status::Skipped(_))
    };
    word.filter(is_status).map(|word| (key.to_owned(), word)).or_else(|| {
        value.entries().iter().find_map(|entry| {
            let (inner, word) = lookalike(&entry.key.to_lowercase(), &entry.node.value, names)?;
            Some((format!("{key}.{inner}"), word))
        })
    })
}

//! What is wrong right now, for `status`, and the events that wait for `notify`.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::OptionalExtension;
use serde::{Deserialize, Serialize};
use tenure_lock::{Owner, Verdict};

use super::history::{Recorded, recorded};
use super::{Event, Kind, Ledger, Locked};
use crate::base::error::{Context, Error, Result};
use crate::base::text::plain_text;

const PROBLEMS: &str = "problems";
/// Facts under this prefix name the events that the `notify` command has not been given yet.
const UNNOTIFIED: &str = "untold/";
/// Whoever reports a problem looks again soon, so a busy ledger is not waited for.
const WINDOW: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    pub since: Timestamp,
    pub message: String,
    pub hint: Option<String>,
    /// Set if the problem ends with the process that reported it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reporter: Option<Owner>,
}

impl Problem {
    /// What a repository's directory follows in the subject of a problem with its pull requests.
    pub const PULLS_OF: &str = "pull requests of ";

    /// The same for a problem with `[backlog] update`.
    pub const UPDATES_OF: &str = "tracker of ";

    pub fn updates_of(dir: &std::path::Path) -> String {
        format!("{}{}", Problem::UPDATES_OF, dir.display())
    }

    pub fn pulls_of(dir: &std::path::Path) -> String {
        format!("{}{}", Problem::PULLS_OF, dir.display())
    }
}

impl Ledger {
    /// By subject, such as `repository /src/site` or `timer weekly`.
    pub fn problems(&self) -> Result<BTreeMap<String, Problem>> {
        let mut problems: BTreeMap<String, Problem> = self.fact(PROBLEMS)?.unwrap_or_default();
        problems
            .retain(|_, it| it.reporter.as_ref().map(Owner::local_verdict) != Some(Verdict::Dead));
        Ok(problems)
    }

    /// Says what is wrong with a subject, or that nothing is. A new problem is also an event of
    /// this kind. It writes only on a change, and returns whether the problem is new.
    pub fn report(&self, subject: &str, kind: Kind, error: Option<&Error>) -> Result<bool> {
        self.report_by(None, subject, kind, error)
    }

    /// The same for a problem that is forgotten when this process ends.
    pub fn report_own(&self, subject: &str, error: Option<&Error>) -> Result<bool> {
        let me = error.map(|_| Owner::current()).transpose().cannot("identify this process")?;
        self.report_by(me, subject, Kind::Problem, error)
    }

    fn report_by(
        &self,
        reporter: Option<Owner>,
        subject: &str,
        kind: Kind,
        error: Option<&Error>,
    ) -> Result<bool> {
        let known = self.problems()?.remove(subject).map(|problem| problem.message);
        if known.as_ref() == error.map(|error| &error.message) {
            return Ok(false);
        }
        let new = self.lock_within(WINDOW, |locked| {
            let new = locked.set_problem(subject, error, reporter)?;
            if let Some(error) = error.filter(|_| new) {
                locked.record(&Event::new(kind, format_args!("{subject}: {error}")))?;
            }
            Ok(new)
        })?;
        Ok(new == Some(true))
    }

    /// Puts a problem in `status` or takes it out, and logs it when it is new.
    pub fn flag(&self, subject: &str, problem: Option<&Error>) {
        match (self.report(subject, Kind::Problem, problem), problem) {
            (Ok(true), Some(problem)) => log::warn!("{subject}: {problem}"),
            (Ok(_), _) => {}
            (Err(error), _) => log::warn!("{error}"),
        }
    }

    pub fn has_unnotified(&self) -> Result<bool> {
        Ok(self.first_unnotified()?.is_some())
    }

    fn first_unnotified(&self) -> Result<Option<i64>> {
        let query = "SELECT min(CAST(value AS INTEGER)) FROM facts WHERE name GLOB ? || '*'";
        self.checked(self.db.query_row(query, [UNNOTIFIED], |row| row.get(0)))
    }
}

impl Locked<'_> {
    /// Returns whether the problem is new. A change only in its numbers does not count.
    pub fn set_problem(
        &self,
        subject: &str,
        error: Option<&Error>,
        reporter: Option<Owner>,
    ) -> Result<bool> {
        let gist = |message: &str| {
            message.lines().next().unwrap_or("").replace(|c: char| c.is_ascii_digit(), "")
        };
        let mut problems = self.problems()?;
        let same = |old: &Problem| error.is_some_and(|e| gist(&e.message) == gist(&old.message));
        let old = problems.remove(subject).filter(same);
        if let Some(Error { message, hint, .. }) = error.cloned() {
            let since = old.as_ref().map_or_else(Timestamp::now, |old| old.since);
            problems.insert(subject.to_owned(), Problem { since, message, hint, reporter });
        }
        self.set_fact(PROBLEMS, Some(&problems))?;
        Ok(error.is_some() && old.is_none())
    }

    pub(super) fn mark_unnotified(&self, event: i64) -> Result<()> {
        self.make_room();
        self.set_fact(&format!("{UNNOTIFIED}{event}"), Some(&event))
    }

    /// The oldest event that needs a person, which from now on counts as notified.
    pub fn take_unnotified(&self) -> Result<Option<Recorded>> {
        while let Some(id) = self.first_unnotified()? {
            self.set_fact::<i64>(&format!("{UNNOTIFIED}{id}"), None)?;
            let query = "SELECT id, at, kind, worker, repo, item, text FROM events WHERE id = ?";
            if let Some(event) =
                self.checked(self.db.query_row(query, [id], recorded).optional())?
            {
                return Ok(Some(Recorded { message: plain_text(&event.message).into(), ..event }));
            }
        }
        Ok(None)
    }

    pub fn discard_unnotified(&self) -> Result<()> {
        self.checked(self.db.execute("DELETE FROM facts WHERE name GLOB ? || '*'", [UNNOTIFIED]))
            .map(drop)
    }
}

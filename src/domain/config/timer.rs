//! A `[[timer]]` table. Its values are validated separately from the rest of the file, so that a
//! bad schedule stops only its own timer.

use std::path::{Path, PathBuf};
use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::tz::TimeZone;
use serde::Deserialize;
use toml::Spanned;

use crate::base::error::{Error, Result};
#[cfg(test)]
use crate::base::schema;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct TimerTable {
    /// A name that no other timer has.
    #[cfg_attr(test, schemars(with = "String"))]
    name: Spanned<String>,
    /// When it runs, as cron's five fields, or six with seconds first. Give either this or `every`.
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    schedule: Option<Spanned<String>>,
    /// The time zone of `schedule`, such as `Europe/Paris`. If unset, it is the host's.
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    timezone: Option<Spanned<String>>,
    /// The interval at which it runs. Give either this or `schedule`.
    #[cfg_attr(test, schemars(with = "Option<schema::Duration>"))]
    every: Option<Spanned<String>>,
    /// The repository that the agent works in. A relative path starts at the directory of
    /// `config.toml`.
    #[cfg_attr(test, schemars(with = "String"))]
    repo: Spanned<String>,
    /// What the agent is told. For an audit, what to concentrate on.
    #[serde(default)]
    prompt: String,
    /// A branch that the agent may fast-forward with `tenure push`.
    publish: Option<String>,
    /// A named agent from the repository's `tenure.toml`. If unset, it is the default agent.
    agent: Option<String>,
    /// Run `tenure audit`, whose findings become suggestions.
    #[serde(default)]
    audit: bool,
}

pub struct Timer {
    pub name: String,
    pub schedule: Schedule,
    pub repo: PathBuf,
    pub prompt: String,
    /// The branch that its agent may fast-forward through `tenure push`.
    pub publish: Option<String>,
    /// From `[agents.NAME]` of its repository.
    pub agent: Option<String>,
    /// A firing is a `tenure audit`.
    pub audit: bool,
}

pub enum Schedule {
    Cron(Box<Cron>, TimeZone),
    Every(Duration),
}

impl Schedule {
    /// As in Vixie cron, a time of day that a clock change skips or repeats comes once.
    pub fn cron(pattern: &str, zone: TimeZone) -> Result<Schedule, String> {
        let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build();
        let cron = parser.parse(pattern).map_err(|cause| cause.to_string())?;
        Ok(Schedule::Cron(Box::new(cron), zone))
    }
}

impl TimerTable {
    pub fn name(&self) -> &str {
        self.name.get_ref()
    }

    /// Validates this table. `all` are the tables of `file`, including this one.
    pub fn validate(&self, all: &[TimerTable], file: &Path) -> Result<Timer> {
        let wrong = |value: &Spanned<String>, cause: &str, hint: &str| {
            let text = std::fs::read_to_string(file).unwrap_or_default();
            let before = text.trim_start_matches('\u{feff}').bytes().take(value.span().start);
            let line = before.filter(|byte| *byte == b'\n').count() + 1;
            Error::usage(format!("{}:{line}: {cause}", file.display())).hint(hint)
        };
        if let Some(duplicate) = all.iter().filter(|table| table.name() == self.name()).nth(1) {
            let cause = format!("two timers are named `{}`", self.name());
            return Err(wrong(&duplicate.name, &cause, "give each a name of its own"));
        }
        let schedule = match (&self.schedule, &self.every, &self.timezone) {
            (Some(pattern), None, zone) => {
                let named = |zone: &Spanned<String>| {
                    TimeZone::get(zone.get_ref()).map_err(|_| {
                        let cause = format!("`{zone}` is no time zone that this system knows");
                        wrong(zone, &cause, "write a name such as \"Europe/Paris\" or \"UTC\"")
                    })
                };
                let zone = zone.as_ref().map_or_else(|| Ok(TimeZone::system()), named)?;
                let hint = "write minute, hour, day, month and weekday, such as \"0 9 * * MON\"";
                let bad = |why: String| {
                    wrong(pattern, &format!("`{pattern}` is not a schedule: {why}"), hint)
                };
                let schedule = Schedule::cron(pattern.get_ref(), zone).map_err(bad)?;
                if let Schedule::Cron(cron, _) = &schedule
                    && cron.find_next_occurrence(&jiff::ZonedDateTime::now(), false).is_err()
                {
                    return Err(bad("that day never comes".into()));
                }
                schedule
            }
            (None, Some(every), None) => {
                let bad = |cause: &str| wrong(every, cause, "write an interval such as \"6h\"");
                match crate::base::units::parse_duration(every.get_ref())
                    .map_err(|cause| bad(&cause))?
                {
                    Duration::ZERO => return Err(bad("`every` must be longer than zero")),
                    interval => Schedule::Every(interval),
                }
            }
            (None, Some(_), Some(zone)) => {
                return Err(wrong(zone, "an interval has no time zone", "remove that line"));
            }
            (Some(_), Some(_), _) | (None, None, _) => {
                let cause = "a timer needs either `schedule` or `every`";
                return Err(wrong(&self.name, cause, "give it exactly one of them"));
            }
        };
        let typed = Path::new(self.repo.get_ref());
        let repo = match (typed.strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => file.parent().unwrap_or(file).join(typed),
        };
        if let Err(error) = crate::git::repo::Repo::find(Some(&repo)) {
            return Err(wrong(&self.repo, &error.message, "correct `repo`"));
        }
        let (name, prompt) = (self.name().to_owned(), self.prompt.clone());
        let (publish, agent) = (self.publish.clone(), self.agent.clone());
        Ok(Timer { name, schedule, repo, prompt, publish, agent, audit: self.audit })
    }
}

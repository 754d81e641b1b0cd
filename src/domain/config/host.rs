//! The host's `config.toml`: the limits that apply to every repository.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::hours::Hours;
use super::timer::TimerTable;
use super::values;
use crate::base::error::Result;
use crate::base::home::Home;
#[cfg(test)]
use crate::base::schema;
use crate::base::usage::Cap;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct HostConfig {
    /// How many workers may run at once in all repositories together, including those about to
    /// start.
    #[serde(deserialize_with = "values::at_least_one")]
    #[cfg_attr(test, schemars(range(min = 1)))]
    pub max_workers: usize,
    /// How long a worker may take to start.
    #[serde(with = "values::deadline")]
    #[cfg_attr(test, schemars(with = "schema::Duration"))]
    pub boot_grace: Duration,
    /// How long to wait for the daemon's answer, and for the admission lock.
    #[serde(with = "values::deadline")]
    #[cfg_attr(test, schemars(with = "schema::Duration"))]
    pub dispatch_timeout: Duration,
    /// The time between SIGTERM and SIGKILL when Tenure stops a process.
    #[serde(with = "values::duration")]
    #[cfg_attr(test, schemars(with = "schema::Duration"))]
    pub stop_grace: Duration,
    /// The longest that `run` and the keeper sleep before they look for changes.
    #[serde(with = "values::deadline")]
    #[cfg_attr(test, schemars(with = "schema::Duration"))]
    pub tick: Duration,
    /// The largest log of one worker. The end of a longer log is kept.
    #[serde(with = "values::size")]
    #[cfg_attr(test, schemars(with = "schema::Size"))]
    pub max_log: u64,
    /// Nothing starts with less free memory than this. Container limits apply, and cached files
    /// count as free. `"0MB"` turns it off.
    #[serde(with = "values::size")]
    #[cfg_attr(test, schemars(with = "schema::Size"))]
    pub min_free_memory: u64,
    /// Nothing starts with less free space than this under the state directory.
    #[serde(with = "values::size")]
    #[cfg_attr(test, schemars(with = "schema::Size"))]
    pub min_free_disk: u64,
    /// The hook command that is installed in agents' CLIs. If empty, it is `tenure guard hook`.
    #[serde(deserialize_with = "values::names")]
    #[cfg_attr(test, schemars(with = "schema::Names"))]
    pub guard: Vec<String>,
    /// Limits for each calendar day, in the host's time zone.
    pub budget: Budget,
    /// The part of each day in which items may start, such as `"22:00-07:00"`. If unset, they start
    /// at any time.
    pub hours: Option<Hours>,
    /// How long an agent may show neither output nor CPU use before the watchdog stops it. `"0s"`
    /// turns it off.
    #[serde(with = "values::duration")]
    #[cfg_attr(test, schemars(with = "schema::Duration"))]
    pub max_silence: Duration,
    /// How long the keeper or the daemon may make no progress before the watchdog restarts it.
    /// `"0s"` means four times `tick`, and at least 10 seconds.
    #[serde(with = "values::duration")]
    #[cfg_attr(test, schemars(with = "schema::Duration"))]
    pub stuck_after: Duration,
    /// Keep the machine awake while workers run.
    pub keep_awake: bool,
    /// A command that gets each event that needs a person, as JSON on standard input.
    // Only dispatchers need this and the timers, so no worker is sent them.
    #[serde(skip_serializing, deserialize_with = "values::command")]
    #[cfg_attr(test, schemars(with = "schema::Command"))]
    pub notify: Vec<String>,
    /// An agent that runs on a schedule, with a fixed prompt instead of a backlog item.
    #[serde(skip_serializing)]
    pub timer: Vec<TimerTable>,
}

impl Default for HostConfig {
    fn default() -> Self {
        HostConfig {
            max_workers: 8,
            boot_grace: Duration::from_secs(90),
            dispatch_timeout: Duration::from_secs(15),
            stop_grace: Duration::from_secs(10),
            tick: Duration::from_secs(30),
            max_log: 50_000_000,
            min_free_memory: 512_000_000,
            min_free_disk: 1_000_000_000,
            guard: Vec::new(),
            budget: Budget::default(),
            hours: None,
            max_silence: Duration::from_secs(20 * 60),
            stuck_after: Duration::ZERO,
            keep_awake: true,
            notify: Vec::new(),
            timer: Vec::new(),
        }
    }
}

impl HostConfig {
    /// How long the keeper or the daemon may show no progress.
    pub fn stuck_after(&self) -> Duration {
        match self.stuck_after {
            Duration::ZERO => (4 * self.tick).max(Duration::from_secs(10)),
            set => set.max(Duration::from_secs(1)),
        }
    }

    /// How often the keeper writes its heartbeat, and the watchdog checks it.
    pub fn heartbeat_interval(&self) -> Duration {
        self.tick.min(self.stuck_after() / 4)
    }

    pub fn read(home: &Home) -> Result<HostConfig> {
        super::file::read(&home.config_file())
    }
}

/// Limits for each calendar day, in the host's time zone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    /// How many agent runs may start in a day.
    pub runs: usize,
    /// How many dollars agents may spend in a day. If unset, there is no limit.
    #[serde(deserialize_with = "values::amount")]
    #[cfg_attr(test, schemars(range(min = 0)))]
    pub usd: Option<f64>,
    /// How many tokens agents may use in a day. If unset, there is no limit.
    pub tokens: Option<u64>,
}

impl Budget {
    pub fn cap(&self) -> Cap {
        Cap { usd: self.usd, tokens: self.tokens }
    }
}

impl Default for Budget {
    fn default() -> Self {
        Budget { runs: 500, usd: None, tokens: None }
    }
}

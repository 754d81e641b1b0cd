//! The host's `config.toml`: the limits that apply to every repository.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::hours::Hours;
use super::timer::TimerTable;
use super::values;
use crate::base::error::Result;
use crate::base::home::Home;
use crate::base::usage::Cap;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HostConfig {
    #[serde(deserialize_with = "values::at_least_one")]
    pub max_workers: usize,
    /// How long a reservation waits for its worker.
    #[serde(with = "values::deadline")]
    pub boot_grace: Duration,
    #[serde(with = "values::deadline")]
    pub dispatch_timeout: Duration,
    /// The time between TERM and KILL.
    #[serde(with = "values::duration")]
    pub stop_grace: Duration,
    /// The longest that a dispatcher sleeps, so that it notices changes that cannot be watched.
    #[serde(with = "values::deadline")]
    pub tick: Duration,
    #[serde(with = "values::size")]
    pub max_log: u64,
    #[serde(with = "values::size")]
    pub min_free_memory: u64,
    #[serde(with = "values::size")]
    pub min_free_disk: u64,
    /// The installed hook command. If empty, it is `tenure guard hook`.
    #[serde(deserialize_with = "values::names")]
    pub guard: Vec<String>,
    pub budget: Budget,
    /// When items may start. Unset: always.
    pub hours: Option<Hours>,
    /// How long an agent may show neither output nor CPU use. Zero means no limit.
    #[serde(with = "values::duration")]
    pub max_silence: Duration,
    /// If zero, [`HostConfig::stuck_after`] derives it from `tick`.
    #[serde(with = "values::duration")]
    pub stuck_after: Duration,
    pub keep_awake: bool,
    /// Only dispatchers need this and the timers, so no worker is sent them.
    #[serde(skip_serializing, deserialize_with = "values::command")]
    pub notify: Vec<String>,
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
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    pub runs: usize,
    #[serde(deserialize_with = "values::amount")]
    pub usd: Option<f64>,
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

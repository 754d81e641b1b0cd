//! The host's `config.toml`: the limits that bind every repository.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::values;
use crate::error::Result;
use crate::home::Home;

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
    /// Between TERM and KILL.
    #[serde(with = "values::duration")]
    pub stop_grace: Duration,
    /// The longest that a dispatcher sleeps, for the sake of changes that announce nothing.
    #[serde(with = "values::deadline")]
    pub tick: Duration,
    #[serde(with = "values::size")]
    pub max_log: u64,
    #[serde(with = "values::size")]
    pub min_free_memory: u64,
    #[serde(with = "values::size")]
    pub min_free_disk: u64,
    /// The installed hook command. Empty, it is `tenure guard hook`.
    #[serde(deserialize_with = "values::names")]
    pub guard: Vec<String>,
    pub budget: Budget,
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
        }
    }
}

impl HostConfig {
    pub fn read(home: &Home) -> Result<HostConfig> {
        super::file::read(&home.config_file())
    }
}

/// For each calendar day, in the host's time zone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    pub runs: usize,
    pub usd: Option<f64>,
    pub tokens: Option<u64>,
}

impl Default for Budget {
    fn default() -> Self {
        Budget { runs: 500, usd: None, tokens: None }
    }
}

//! For the agent of a release 1 worker that was running when Tenure was upgraded.
//!
//! That worker has no channel, but its agent now runs this binary. So here, and only here, the
//! agent's side opens the ledger, reads the configuration and does the work itself.

use std::path::Path;

use super::helper;
use super::protocol::Proposal;
use crate::base::error::Result;
use crate::base::family::Mark;
use crate::base::home::Home;
use crate::base::sys;
use crate::domain::config::{Config, HostConfig};
use crate::domain::worker::Worker;
use crate::guard::{DenialReport, Rules};
use crate::store::ledger::Ledger;
use crate::store::pack::Proposed;
use crate::work::land::{self, Pushed};

/// The variables that git needs to log in. The worker has them, and its agent does not.
const CREDENTIALS: [&str; 8] = [
    "SSH_AUTH_SOCK",
    "GIT_SSH",
    "GIT_SSH_COMMAND",
    "GIT_ASKPASS",
    "GH_TOKEN",
    "GITHUB_TOKEN",
    "GH_CONFIG_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
];

pub struct Release1Worker {
    ledger: Ledger,
    row: Worker,
}

impl Release1Worker {
    /// Fails only if no ledger lists the worker and one of them could not be read.
    pub fn find(homes: impl Iterator<Item = Home>, mark: Mark) -> Result<Option<Release1Worker>> {
        let mut not_found = Ok(None);
        for home in homes.filter(Ledger::exists) {
            match Ledger::open_read_only(&home)
                .and_then(|ledger| Ok((ledger.marked(mark)?, ledger)))
            {
                Ok((Some(row), ledger)) => {
                    return Ok(row.is_from_release_1().then_some(Release1Worker { ledger, row }));
                }
                Ok((None, _)) => {}
                Err(error) => not_found = Err(error),
            }
        }
        not_found
    }

    pub fn rules(&self) -> Result<Rules> {
        let (home, row) = (self.ledger.home(), &self.row);
        let host = HostConfig::read(home).unwrap_or_default();
        Rules::of_worker(home, row, &Config::of(&row.repo)?, &host, &row.scripts)
    }

    pub fn record_denial(&self, report: &DenialReport) -> Result<()> {
        report.record(&self.ledger, |event| event.of(&self.row))
    }

    pub fn push(&self, tree: &Path) -> Result<Pushed> {
        let workers_value = |name| sys::variable(self.row.process.as_ref()?.pid(), name);
        // The agent's `GIT_CONFIG_*` variables make every push fail.
        let git = self.row.repo.git().with("GIT_CONFIG_COUNT", "0");
        let git = CREDENTIALS.into_iter().fold(git, |git, name| match workers_value(name) {
            Some(value) => git.with(name, value),
            None => git,
        });
        // A push changes the worker's row, which needs the tables that only `open` adds.
        land::push(&Ledger::open(self.ledger.home())?, &self.row, tree, &git)
    }

    pub fn propose(&self, proposal: Proposal, patch: &[u8]) -> Result<Proposed> {
        helper::propose(&self.ledger, &self.row, proposal, patch)
    }
}

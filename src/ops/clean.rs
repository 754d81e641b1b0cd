//! Removing trees whose work is saved, and old attempts and logs.

use super::Person;
use crate::admit::broker::Broker;
use crate::base::error::Result;
use crate::base::home::Home;
use crate::domain::config::Config;
use crate::git::repo::Repo;
use crate::work::clean;
pub use crate::work::clean::Finding;
use crate::work::land::checkout;

/// Saved attempts are looked at only in `repo`. A dry run reports the same, and changes nothing.
pub fn clean(_: Person, home: &Home, repo: Option<&Repo>, dry_run: bool) -> Result<Vec<Finding>> {
    let config = repo.map(Config::of).transpose()?;
    let broker = if dry_run { Broker::open_read_only(home)? } else { Broker::open(home)? };
    // Recovering a dead worker removes its tree, so the trees are listed before that too.
    let mut findings = clean::trees(&broker.ledger, true)?;
    if !dry_run {
        broker.recover_dead()?;
        let after_recovery = clean::trees(&broker.ledger, false)?;
        findings.retain(|finding| {
            finding.removed && !after_recovery.iter().any(|other| other.path == finding.path)
        });
        for recovered in &mut findings {
            recovered.reason = "its worker had died; any work is in `tenure attempts`".into();
        }
        findings.extend(after_recovery);
    }
    if let Some((repo, config)) = repo.zip(config) {
        if !dry_run {
            checkout::finish_all_abandoned(repo)?;
        }
        findings.extend(clean::attempts(repo, &config, dry_run)?);
    }
    findings.extend(clean::logs(&broker.ledger, dry_run, |_| true)?);
    Ok(findings)
}

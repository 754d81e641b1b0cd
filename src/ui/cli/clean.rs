//! `tenure clean`.

use super::options::{Format, RepoArg};
use crate::admit::broker::Broker;
use crate::base::error::{Exit, Result};
use crate::base::home::Home;
use crate::base::text::table;
use crate::base::units::show_size;
use crate::domain::config::Config;
use crate::work::clean::{self, Finding};

#[derive(clap::Args)]
pub struct Args {
    /// Say what would go and why, and change nothing
    #[arg(short = 'n', long)]
    dry_run: bool,
    #[command(flatten)]
    repo: RepoArg,
    #[command(flatten)]
    format: Format,
}

pub fn run(args: Args) -> Result<Exit> {
    Broker::refuse_nested()?;
    let (home, dry_run) = (Home::find()?, args.dry_run);
    let repo = args
        .repo
        .find_if_any()?
        .map(|repo| Config::read(&repo.root).map(|config| (repo, config)))
        .transpose()?;
    let broker = if dry_run { Broker::look(&home)? } else { Broker::open(&home)? };
    // Looked at first, because recovering a dead worker removes its tree too.
    let foreseen = clean::trees(&broker.ledger, true)?;
    let mut findings = foreseen;
    if !dry_run {
        broker.recover_dead()?;
        let done = clean::trees(&broker.ledger, false)?;
        findings.retain(|finding| {
            finding.removed && !done.iter().any(|other| other.path == finding.path)
        });
        findings.iter_mut().for_each(|finding| {
            finding.reason = "its worker had died; any work is in `tenure attempts`".into()
        });
        findings.extend(done);
    }
    if let Some((repo, config)) = &repo {
        findings.extend(clean::attempts(repo, config, dry_run)?);
    }
    findings.extend(clean::logs(&broker.ledger, dry_run)?);
    args.format.print(&findings, || {
        let [removed, kept, freed] = if dry_run {
            ["would remove", "would keep", "Would free"]
        } else {
            ["removed", "kept", "Freed"]
        };
        let cells = |finding: &Finding| {
            let verb = if finding.removed { removed } else { kept };
            vec![
                verb.into(),
                show_size(finding.bytes),
                finding.path.display().to_string(),
                finding.reason.clone(),
            ]
        };
        let bytes =
            findings.iter().filter(|finding| finding.removed).map(|finding| finding.bytes).sum();
        match findings.is_empty() {
            true => "Nothing to clean.".into(),
            false => format!(
                "{}\n{freed} {}.",
                table(&findings.iter().map(cells).collect::<Vec<_>>()),
                show_size(bytes)
            ),
        }
    })?;
    Ok(Exit::Done)
}

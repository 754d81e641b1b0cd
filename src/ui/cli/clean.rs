//! `tenure clean`.

use super::options::{Format, RepoArg};
use crate::base::error::{Exit, Result};
use crate::base::home::Home;
use crate::base::text::table;
use crate::base::units::show_size;
use crate::ops::Person;
use crate::ops::clean::{Finding, clean};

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
    let (person, home, repo) = (Person::check()?, Home::find()?, args.repo.find_if_any()?);
    let findings = clean(person, &home, repo.as_ref(), args.dry_run)?;
    args.format.print(&findings, || text(&findings, args.dry_run))?;
    Ok(Exit::Done)
}

fn text(findings: &[Finding], dry_run: bool) -> String {
    if findings.is_empty() {
        return "Nothing to clean.".into();
    }
    let [removed, kept, freed] = match dry_run {
        true => ["would remove", "would keep", "Would free"],
        false => ["removed", "kept", "Freed"],
    };
    let row = |finding: &Finding| {
        vec![
            if finding.removed { removed } else { kept }.into(),
            show_size(finding.bytes),
            finding.path.display().to_string(),
            finding.reason.clone(),
        ]
    };
    let bytes = findings.iter().filter(|it| it.removed).map(|it| it.bytes).sum();
    format!("{}\n{freed} {}.", table(&Vec::from_iter(findings.iter().map(row))), show_size(bytes))
}

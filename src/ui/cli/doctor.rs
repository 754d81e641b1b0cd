//! `tenure doctor`.

use super::options::{BacklogArgs, Format};
use crate::base::error::{Exit, Result};
use crate::base::home::Home;
use crate::base::text::count;
use crate::domain::worker::WorkerId;
use crate::ops::doctor::{self, Finding, Progress, Subject, Verdict};
use crate::ops::{BacklogRef, Person};
use crate::ui::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    place: BacklogArgs,
    /// The lease store to probe [default: from tenure.toml, or local]
    #[arg(long)]
    store: Option<String>,
    /// Do not rehearse an attempt, which runs setup, the git hooks and the check
    #[arg(long)]
    no_rehearsal: bool,
    #[command(flatten)]
    format: Format,
    /// The agent to look for [default: from tenure.toml]
    #[arg(last = true, value_name = "CMD")]
    command: Vec<String>,
}

pub fn run(args: Args) -> Result<Exit> {
    let person = Person::check()?;
    let (repo, backlog) = match args.place.find() {
        Ok(BacklogRef { repo, path }) => (Some(repo), path),
        Err(error) if args.place.names_any() || args.store.is_some() => return Err(error),
        Err(_) => (None, None),
    };
    let (store, agent) = (args.store, super::options::typed_agent(args.command)?);
    let rehearse = !args.no_rehearsal;
    let subject = Subject { home: Home::find()?, repo, backlog, store, agent, rehearse };
    let diagnosis = doctor::examine(person, &subject, &mut |progress| match progress {
        Progress::Found(_) if args.format.json => {}
        // If printing fails, it fails again for the summary, after the probes have cleaned up.
        Progress::Found(finding) => drop(output::say(text(finding))),
        Progress::Rehearsing(worker) => {
            output::note(format_args!("{} `--no-rehearsal` skips it.", rehearsing(worker)))
        }
    });
    args.format.print(&diagnosis, || {
        let warnings = count(diagnosis.count(Verdict::Warning), "warning");
        let failures = count(diagnosis.count(Verdict::Failed), "failure");
        format!("\n{} passed, {warnings}, {failures}.", diagnosis.count(Verdict::Ok))
    })?;
    Ok(if diagnosis.ok { Exit::Done } else { Exit::Failed })
}

pub fn rehearsing(worker: WorkerId) -> String {
    format!(
        "Rehearsing an attempt with no agent: setup, a commit and the check. That can take a while.\n\
         `tenure logs -f {worker}` follows it, and Ctrl-C stops it."
    )
}

pub fn text(Finding { probe, verdict, message, hint }: &Finding) -> String {
    let label = match verdict {
        Verdict::Ok => "ok",
        Verdict::Warning => "warn",
        Verdict::Failed => "FAIL",
        Verdict::Skipped => "skip",
    };
    let hint = hint.as_ref().map(|hint| format!("\nhint: {hint}")).unwrap_or_default();
    let text = format!("{message}{hint}").replace('\n', &format!("\n{:22}", ""));
    format!("{label:6}{probe:16}{text}")
}

//! `tenure doctor`.

use serde_json::json;

use super::options::{BacklogArgs, Format};
use crate::admit::broker::Broker;
use crate::base::error::{Exit, Result};
use crate::base::home::Home;
use crate::base::output;
use crate::base::text::count;
use crate::ui::doctor::{self, Finding, Subject, Verdict};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    place: BacklogArgs,
    /// The lease store to probe [default: from tenure.toml, or local]
    #[arg(long)]
    store: Option<String>,
    #[command(flatten)]
    format: Format,
    /// The agent to look for [default: from tenure.toml]
    #[arg(last = true, value_name = "CMD")]
    command: Vec<String>,
}

pub fn run(args: Args) -> Result<Exit> {
    Broker::refuse_nested()?;
    let (repo, backlog) = match args.place.find() {
        Ok((repo, backlog)) => (Some(repo), backlog),
        Err(error) if args.place.names_any() || args.store.is_some() => return Err(error),
        Err(_) => (None, None),
    };
    let (store, agent) = (args.store, args.command);
    let subject = Subject { home: Home::find()?, repo, backlog, store, agent };
    let findings = doctor::examine(&subject, &mut |finding: &Finding| {
        if !args.format.json {
            // The summary meets the same error, and by then the probes have tidied up.
            let _ = output::say(finding);
        }
    });
    let with = |verdict| findings.iter().filter(|finding| finding.verdict == verdict).count();
    let (failures, warnings) = (with(Verdict::Failed), with(Verdict::Warning));
    args.format.print(&json!({"ok": failures == 0, "findings": findings}), || {
        let (failures, warnings) = (count(failures, "failure"), count(warnings, "warning"));
        format!("\n{} passed, {warnings}, {failures}.", with(Verdict::Ok))
    })?;
    Ok(if failures == 0 { Exit::Done } else { Exit::Failed })
}

//! `tenure run`.

use std::fmt::Write;

use super::options::{BacklogArgs, Format, JobsArg};
use crate::base::error::{Exit, Result};
use crate::base::home::Home;
use crate::base::text::{count, one_line, table};
use crate::domain::plan::{self, State};
use crate::fleet::project::Overrides;
use crate::ops;
use crate::ops::run::{ItemSummary, Summary};
use crate::ui::output;
use crate::ui::progress::Progress;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    place: BacklogArgs,
    #[command(flatten)]
    jobs: JobsArg,
    #[command(flatten)]
    format: Format,
    /// Run this item and no other; repeat it for several
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    only: Vec<tenure_lease::ItemId>,
    /// The agent, which gets its prompt on standard input [default: from tenure.toml]
    #[arg(last = true, value_name = "CMD")]
    command: Vec<String>,
}

pub fn run(args: Args) -> Result<Exit> {
    let command = super::options::typed_agent(args.command)?;
    let overrides = Overrides { command, only: args.only, ..args.jobs.overrides() };
    let mut progress = Progress::default();
    let (person, home, backlog) = (ops::Person::check()?, Home::find()?, args.place.find()?);
    let summary =
        ops::run::run(person, &home, &backlog, overrides, &mut |event| progress.show(event));
    progress.clear();
    let summary = summary?;
    args.format.print(&summary, || text(&summary))?;
    summary.refusal().iter().chain(&summary.error).for_each(output::error);
    Ok(summary.exit())
}

fn text(summary: &Summary) -> String {
    let mut text = String::new();
    let groups: [(&str, &[State]); 4] = [
        ("Ready for review", &[State::Review]),
        ("Done", &[State::Done]),
        ("Parked", &[State::Parked]),
        ("Not finished", &[State::Running, State::Ready, State::Waiting, State::Skipped]),
    ];
    for (heading, states) in groups {
        let lines: Vec<&ItemSummary> =
            summary.items.iter().filter(|line| states.contains(&line.state)).collect();
        if lines.is_empty() {
            continue;
        }
        let _ = writeln!(text, "{heading} ({}):", lines.len());
        if matches!(states, [State::Review | State::Done]) {
            let row = |line: &&ItemSummary| {
                vec![format!("  {}", line.id), line.why.clone(), one_line(&line.title, 60)]
            };
            let _ = writeln!(text, "{}", table(&lines.iter().map(row).collect::<Vec<_>>()));
            continue;
        }
        for ItemSummary { id, why, worker, saved, .. } in lines {
            let _ = writeln!(text, "  {id}  {}", one_line(why, 600));
            let _ = worker.map(|worker| writeln!(text, "      log:  tenure logs {worker}"));
            let _ = saved.as_ref().map(|saved| writeln!(text, "      work: {saved}"));
        }
    }
    let _ = match summary.launched {
        0 => write!(text, "No agent was started."),
        n => write!(text, "Ran {}. Logs are in {}", count(n, "attempt"), summary.logs.display()),
    };
    if !summary.counts.is_empty() {
        let _ = write!(text, "\nThe backlog: {}.", plan::show_tally(&summary.counts));
    }
    text
}

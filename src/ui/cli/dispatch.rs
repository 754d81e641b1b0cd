//! `tenure dispatch`: one agent, in a tree as it stands.

use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::options::{Format, RepoArg};
use crate::admit::broker::{Ask, Broker};
use crate::admit::job::Work;
use crate::agent::Agent;
use crate::base::error::{Error, Exit, Result};
use crate::base::home::Home;
use crate::base::output;
use crate::domain::config::Config;
use crate::domain::outcome::Ending;
use crate::domain::refusal::{Reason, Refusal};
use crate::domain::worker::{Task, Worker, WorkerId};

const LARGEST_PROMPT: u64 = 16_000_000;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    repo: RepoArg,
    /// What the agent reads on standard input
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<std::ffi::OsString>,
    /// The same from a file, or from standard input for `-`
    #[arg(long, value_name = "FILE", conflicts_with = "prompt")]
    prompt_file: Option<PathBuf>,
    /// Wait for the agent, and exit with its code
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    format: Format,
    /// The agent [default: from tenure.toml]
    #[arg(last = true, value_name = "CMD")]
    command: Vec<String>,
}

pub fn run(args: Args) -> Result<Exit> {
    let (broker, id) = match dispatch(&args)? {
        Ok(accepted) => accepted,
        Err(refusal) => {
            if args.format.json {
                output::json(&refusal)?;
            }
            return Err(refusal.into());
        }
    };
    args.format.print(&json!({"worker": id}), || id.to_string())?;
    if args.wait { exit_of(&broker.wait_for(id)?) } else { Ok(Exit::Done) }
}

fn dispatch(args: &Args) -> Result<Result<(Broker, WorkerId), Refusal>> {
    if let Err(refusal) = Broker::refuse_nested() {
        return Ok(Err(refusal));
    }
    let repo = args.repo.find()?;
    let config = Config::read(&repo.root)?;
    let agent = Agent::resolve(&config.agent, &args.command, &repo.root)?;
    let prompt = match &args.prompt_file {
        Some(file) => read_prompt(file)?,
        None => args.prompt.clone().unwrap_or_default().into_vec(),
    };
    let broker = Broker::open(&Home::find()?)?;
    let ask =
        Ask { task: Task::Dispatch, repo, agent: Some(agent.identity(&config.agent)), spare: None };
    let mut reserved = broker.reserve(&ask)?;
    // What is in the way may be a dead worker. That is looked into only now, so that a dispatch
    // with room costs no probe of the whole fleet.
    if reserved
        .as_ref()
        .is_err_and(|refusal| matches!(refusal.reason, Reason::Occupied | Reason::Capacity))
        && broker.recover_dead()?
    {
        reserved = broker.reserve(&ask)?;
    }
    Ok(match reserved {
        Ok(row) => {
            broker.send(&row, &config, Work::Dispatch { agent, prompt })?.map(|()| (broker, row.id))
        }
        Err(refusal) => Err(refusal),
    })
}

fn read_prompt(file: &Path) -> Result<Vec<u8>> {
    let mut prompt = Vec::new();
    let path = if file == "-" { Path::new("/dev/stdin") } else { file };
    let cause = match std::fs::File::open(path)
        .and_then(|file| file.take(LARGEST_PROMPT + 1).read_to_end(&mut prompt))
    {
        Ok(length) if length as u64 <= LARGEST_PROMPT => return Ok(prompt),
        Ok(_) => format!("it is larger than {}", crate::base::units::show_size(LARGEST_PROMPT)),
        Err(cause) => cause.to_string(),
    };
    Err(Error::usage(format!("cannot use {} as the prompt: {cause}", file.display()))
        .hint("name another file, or give the text with --prompt"))
}

fn exit_of(row: &Worker) -> Result<Exit> {
    let outcome =
        row.outcome.clone().unwrap_or_else(|| Ending::Error.because("it left no outcome"));
    let failure = Error::failed(format!("{} {outcome}", row.id))
        .hint(format!("see `tenure logs {}`", row.id));
    match row.exit_code {
        Some(code) if matches!(outcome.ending, Ending::Finished | Ending::AgentFailed) => {
            Ok(Exit::Passed(code))
        }
        // An agent that exits 0 on being told to end has not thereby done its work.
        Some(code) if code != 0 => {
            Err(failure.with_kind(crate::base::error::ErrorKind::Command(code)))
        }
        Some(_) | None => Err(failure),
    }
}

//! `tenure dispatch`: one agent, in a tree as it stands.

use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use super::options::{Format, RepoArg};
use crate::base::error::{Error, Exit, Result};
use crate::base::home::Home;
use crate::base::units::show_size;
use crate::ops::Person;
use crate::ops::dispatch::{Request, dispatch};
use crate::ui::output;

const LARGEST_PROMPT: u64 = 16_000_000;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    repo: RepoArg,
    /// What the agent reads on standard input
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<std::ffi::OsString>,
    /// Read the prompt from a file, or from standard input for `-`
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
    let answer = match Person::check() {
        Ok(person) => dispatch(person, &Home::find()?, request(&args)?)?,
        Err(refusal) => Err(refusal),
    };
    if let Err(refusal) = &answer
        && args.format.json
    {
        output::json(refusal)?;
    }
    let dispatched = answer?;
    args.format.print(&dispatched, || dispatched.worker.to_string())?;
    if args.wait { dispatched.wait().map(Exit::Passed) } else { Ok(Exit::Done) }
}

fn request(args: &Args) -> Result<Request> {
    let repo = args.repo.find()?;
    let prompt = match &args.prompt_file {
        Some(file) => read_prompt(file)?,
        None => args.prompt.clone().unwrap_or_default().into_vec(),
    };
    Ok(Request { repo, command: super::options::typed_agent(args.command.clone())?, prompt })
}

fn read_prompt(file: &Path) -> Result<Vec<u8>> {
    let mut prompt = Vec::new();
    let path = if file == "-" { Path::new("/dev/stdin") } else { file };
    let cause = match std::fs::File::open(path)
        .and_then(|file| file.take(LARGEST_PROMPT + 1).read_to_end(&mut prompt))
    {
        Ok(length) if length as u64 <= LARGEST_PROMPT => return Ok(prompt),
        Ok(_) => format!("it is larger than {}", show_size(LARGEST_PROMPT)),
        Err(cause) => cause.to_string(),
    };
    Err(Error::usage(format!("cannot use {} as the prompt: {cause}", file.display()))
        .hint("name another file, or give the text with --prompt"))
}

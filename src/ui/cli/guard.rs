//! `tenure guard`: the pre-tool hook, and its verdict on a command.

use serde_json::json;

use super::options::{Format, RepoArg};
use crate::base::error::{Context, Exit, Result};
use crate::guard;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Judge the tool call on standard input: exit 0 allows it, exit 2 denies it
    Hook,
    /// Show the verdict on a shell command, with its rule. The command is not run
    Explain {
        #[command(flatten)]
        repo: RepoArg,
        #[command(flatten)]
        format: Format,
        /// The command, in quotes or as words
        #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
        command: Vec<String>,
    },
}

pub fn run(args: Args) -> Result<Exit> {
    let Action::Explain { repo, format, mut command } = args.action else {
        return Ok(guard::hook());
    };
    if command.len() > 1 && command.last().is_some_and(|word| word == "--json") {
        command.pop();
        return run(Args {
            action: Action::Explain { repo, format: Format { json: true }, command },
        });
    }
    let here = std::env::current_dir().cannot("find the current directory")?;
    let cwd = repo.find_if_any()?.map(|repo| repo.root).filter(|root| !here.starts_with(root));
    let quoted = |word: &String| format!("'{}'", word.replace('\'', r"'\''"));
    let line = match &command[..] {
        [line] => line.clone(),
        words => words.iter().map(quoted).collect::<Vec<_>>().join(" "),
    };
    match guard::explain(&line, &cwd.unwrap_or(here)) {
        Ok(()) => format.print(&json!({ "verdict": "allow" }), || "allowed".into()),
        Err(denial) => {
            let (rule, message, hint) = (&denial.rule, &denial.message, &denial.hint);
            let value =
                json!({ "verdict": "deny", "rule": rule, "message": message, "hint": hint });
            format.print(&value, || denial.to_string())
        }
    }
    .map(|()| Exit::Done)
}

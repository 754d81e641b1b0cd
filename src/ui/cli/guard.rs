//! `tenure guard`: the pre-tool hook, and its verdict on a command.

use std::path::Path;

use serde_json::json;

use super::options::{Format, RepoArg};
use crate::base::error::{Context, Exit, Result};
use crate::base::family::Mark;
use crate::base::home::Home;
use crate::base::{quote, sys};
use crate::git::repo::Repo;
use crate::guard::{self, Denial, Rule, Rules};
use crate::ui::output;
use crate::work::channel::OwnWorker;

const HOOK_DEADLINE_SECONDS: u32 = 5;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Check the tool call on standard input: exit 0 allows it, exit 2 denies it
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
        return Ok(hook());
    };
    if command.len() > 1 && command.last().is_some_and(|word| word == "--json") {
        command.pop();
        return run(Args {
            action: Action::Explain { repo, format: Format { json: true }, command },
        });
    }
    let here = std::env::current_dir().cannot("find the current directory")?;
    let elsewhere = repo.find_if_any()?.filter(|repo| Repo::find(None).as_ref() != Ok(repo));
    let cwd = elsewhere.map(|repo| repo.project_dir());

    let line = match &command[..] {
        [line] => line.clone(),
        words => quote::line(words),
    };
    let cwd = cwd.unwrap_or(here);
    let rules = rules(&own_worker(), &cwd).map_err(Denial::from);
    match rules.and_then(|rules| guard::explain(&line, &cwd, &rules)) {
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

/// Agent CLIs run the tool unless the hook exits with 2 and a reason, so every failure ends that way.
fn hook() -> Exit {
    std::panic::set_hook(Box::new(|panic| deny_and_exit(&format!("the guard failed: {panic}"))));
    let late = format!("the guard had no verdict within {HOOK_DEADLINE_SECONDS}s");
    let late = format!("{}\n", Rule::Broken.because(late));
    if let Err(cause) = sys::end_after(HOOK_DEADLINE_SECONDS, late, Exit::Usage.code()) {
        deny_and_exit(&format!("the guard cannot set its deadline: {cause}"));
    }
    let worker = own_worker();
    let Some(denied) = guard::hook(std::io::stdin(), |cwd| rules(&worker, cwd)) else {
        return Exit::Done;
    };
    output::note(&denied.denial);
    // The denial stands even if it cannot be recorded.
    let _ = worker.and_then(|worker| match worker {
        Some(worker) => worker.report_denial(denied.report()),
        None => denied.record_outside_worker(&Home::find()?),
    });
    Exit::Usage
}

fn deny_and_exit(why: &str) -> ! {
    output::note(Rule::Broken.because(why));
    std::process::exit(Exit::Usage.code().into())
}

fn own_worker() -> Result<Option<OwnWorker>> {
    Mark::current().map(OwnWorker::of).transpose()
}

fn rules(worker: &Result<Option<OwnWorker>>, cwd: &Path) -> Result<Rules> {
    match worker {
        Ok(Some(worker)) => worker.rules(),
        Ok(None) => Rules::outside_worker(Home::find()?, cwd),
        Err(error) => Err(error.clone()),
    }
}

//! The command line: one module for each command, which parses its arguments, calls `ops` and prints.

mod add;
mod attempts;
mod clean;
mod control;
mod demo;
mod dispatch;
mod doctor;
mod events;
mod guard;
mod help;
mod init;
mod internal;
mod items;
mod lease;
mod lock;
mod logs;

mod options;
mod pack;
mod plan;
mod propose;
mod push;
mod report;
mod retry;
mod review;
mod run;
mod speech;
mod status;
mod top;
mod unit;
mod up;
mod web;
mod why;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::base::error::{Exit, Result};
use crate::base::foreground;
use crate::ui::output;

/// Runs coding agents on a backlog, unattended, and gives you checked results to review.
#[derive(Parser)]
#[command(name = "tenure", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

// Deferred, so that start-up builds the arguments of the one command that was typed.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Watch Tenure run in a scratch repository, with a shell script as the agent
    Demo(demo::Args),
    /// Find the backlog, the agent and the tests, and write tenure.toml
    Init(init::Args),
    /// Test this set-up, and say how to fix what fails
    Doctor(doctor::Args),
    /// Run agents on the backlog until nothing more can start
    Run(run::Args),
    /// Run backlogs and scheduled jobs in the background
    Up(up::UpArgs),
    /// Stop what `up` started, and let running agents finish
    Down(up::DownArgs),
    /// Run the keeper, which is `up`'s main process, in the foreground
    Keeper(up::KeeperArgs),
    /// Print a systemd user unit that keeps Tenure running
    Unit,
    /// Show what `run` would start now, and why not more
    Plan(plan::Args),
    /// List every item with its state
    Items(items::Args),
    /// Show the services, workers and problems of this host
    Status(status::Args),
    /// Print a worker's log
    Logs(logs::Args),
    /// Explain why an item is or is not running
    Why(why::Args),
    /// List or follow what has happened on this host
    Events(events::Args),
    /// Watch the workers, the queue and a log, live
    ///
    /// Keys: up and down (or k and j) select, Tab changes list, p pauses or resumes, s stops a worker,
    /// r retries an item, q quits. As in `review`, a accepts the selected item, e sends it back, x turns
    /// it down and w answers its question.
    Top(top::Args),
    /// Sum up what happened, what it cost and what waits for you
    Report(report::Args),
    /// Go through the results, questions and suggestions that wait for you
    Review(review::ListArgs),
    /// Review results and watch agents in a browser, for all of this host's repositories
    Web(web::Args),
    /// Print a result, question or suggestion in full, with its diff
    Show(review::OneArgs),
    /// Land results, or add suggestions to the backlog
    Accept(review::AcceptArgs),
    /// Send a result back to an agent, with what to change
    Revise(review::ReviseArgs),
    /// Turn down a result or a suggestion. Its work is kept
    Reject(review::RejectArgs),
    /// Answer an agent's question
    Answer(review::AnswerArgs),
    /// Add an item to the backlog
    Add(add::AddArgs),
    /// Have an agent break a goal into suggestions
    Draft(add::DraftArgs),
    /// Have the reviewing agent examine the target branch, and suggest fixes
    Audit(add::AuditArgs),
    /// As a reviewer, hand in your findings as JSON on standard input
    Verdict(options::RepoFormat),
    /// As an agent, ask a person a question
    Ask(speech::TextArgs),
    /// As an agent, say that the item is done, wrong or impossible
    Decline(speech::TextArgs),
    /// As an agent, propose a new item
    Suggest(speech::SuggestArgs),
    /// Start one agent in your own working tree, with a prompt instead of an item
    Dispatch(dispatch::Args),
    /// Start nothing on this host until `resume`
    Pause(control::PauseArgs),
    /// Let work start again after `pause`
    Resume(options::Format),
    /// Stop a worker, and do not try its item again
    Stop(control::StopArgs),
    /// Give a parked item new attempts
    Retry(retry::Args),
    /// List saved attempts, or check one out
    Attempts(attempts::Args),
    /// Remove trees whose work is saved, and what is past its retention
    Clean(clean::Args),
    /// Check commands and tool calls against the rules for agents
    Guard(guard::Args),
    /// Review proposed changes to protected files
    Pack(pack::Args),
    /// As an agent started by `dispatch` or a timer, push your branch
    Push(options::RepoFormat),
    #[command(flatten)]
    Internal(internal::Command),
    /// Run commands one at a time on this host
    Lock(lock::Args),
    /// Claim items in a git repository, so that each has one holder
    Lease(lease::Args),
    /// Print the script that completes Tenure's commands in a shell
    Completions(help::CompletionsArgs),
    /// Print a manual page, or write them all to a directory
    Man(help::ManArgs),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    output::show_log_records();
    let words: Vec<OsString> = std::env::args_os().collect();
    let cli = Cli::try_parse_from(&words).unwrap_or_else(|cause| help::explain(&words, cause));
    let exit = run(cli.command).unwrap_or_else(|error| {
        output::error(&error);
        error.exit()
    });
    foreground::finish(exit);
    exit.code().into()
}

fn run(command: Command) -> Result<Exit> {
    match command {
        Command::Demo(args) => demo::run(args),
        Command::Init(args) => init::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Run(args) => run::run(args),
        Command::Up(args) => up::up(args),
        Command::Down(args) => up::down(args),
        Command::Keeper(args) => up::keeper(args),
        Command::Unit => unit::run(),
        Command::Plan(args) => plan::run(args),
        Command::Items(args) => items::run(args),
        Command::Status(args) => status::run(args),
        Command::Logs(args) => logs::run(args),
        Command::Why(args) => why::run(args),
        Command::Events(args) => events::run(args),
        Command::Top(args) => top::run(args),
        Command::Report(args) => report::run(args),
        Command::Review(args) => review::list(args),
        Command::Web(args) => web::run(args),
        Command::Show(args) => review::show(args),
        Command::Accept(args) => review::accept(args),
        Command::Revise(args) => review::revise(args),
        Command::Reject(args) => review::reject(args),
        Command::Answer(args) => review::answer(args),
        Command::Add(args) => add::add(args),
        Command::Draft(args) => add::draft(args),
        Command::Audit(args) => add::audit(args),
        Command::Verdict(args) => speech::verdict(args),
        Command::Ask(args) => speech::ask(args),
        Command::Decline(args) => speech::decline(args),
        Command::Suggest(args) => speech::suggest(args),
        Command::Dispatch(args) => dispatch::run(args),
        Command::Internal(args) => internal::run(args),
        Command::Attempts(args) => attempts::run(args),
        Command::Clean(args) => clean::run(args),
        Command::Guard(args) => guard::run(args),
        Command::Pack(args) => pack::run(args),
        Command::Push(args) => push::run(args),
        Command::Pause(args) => control::pause(args),
        Command::Resume(args) => control::resume(args),
        Command::Stop(args) => control::stop(args),
        Command::Retry(args) => retry::run(args),
        Command::Lock(args) => lock::run(args),
        Command::Lease(args) => lease::run(args),
        Command::Completions(args) => help::completions(args),
        Command::Man(args) => help::man(args),
    }
}

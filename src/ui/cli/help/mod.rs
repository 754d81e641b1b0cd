//! Help, shell completions and manual pages: clap's definitions, with groups and examples added.
//!
//! None of this is built until a command line has asked for help or failed to parse.

mod man;
#[cfg(test)]
mod tests;
mod topics;

use std::ffi::OsString;

use clap::builder::StyledStr;
use clap::error::{ContextKind, ContextValue};
use clap::{Command, CommandFactory};
pub use man::{ManArgs, man};

use self::topics::{Example, GROUPS, Group};
use super::Cli;
use crate::base::error::{Exit, Result};
use crate::base::text::table;
use crate::ui::output;

#[derive(clap::Args)]
pub struct CompletionsArgs {
    /// The shell
    shell: clap_complete::Shell,
}

pub fn completions(args: CompletionsArgs) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut public(), "tenure", &mut script);
    output::raw(&script)?;
    Ok(Exit::Done)
}

/// Prints the help that `words` ask for, or their usage error, and exits.
pub fn explain(words: &[OsString], cause: clap::Error) -> ! {
    let error = with_full_help().try_get_matches_from(words).err().unwrap_or(cause);
    without_hidden_suggestions(error).exit()
}

/// For a typo, clap suggests hidden commands too.
fn without_hidden_suggestions(mut error: clap::Error) -> clap::Error {
    let kind = ContextKind::SuggestedSubcommand;
    if let Some(ContextValue::Strings(mut names)) = error.get(kind).cloned() {
        let root = Cli::command();
        names.retain(|name| !root.find_subcommand(name).is_some_and(Command::is_hide_set));
        match names.is_empty() {
            true => error.remove(kind),
            false => error.insert(kind, ContextValue::Strings(names)),
        };
        // An empty list of other tips would be printed as a blank line.
        if error.get(ContextKind::Suggested) == Some(&ContextValue::StyledStrs(Vec::new())) {
            error.remove(ContextKind::Suggested);
        }
    }
    error
}

/// The commands without the hidden ones, which completion scripts would otherwise offer.
fn public() -> Command {
    let all = Cli::command();
    let version = env!("CARGO_PKG_VERSION");
    let about = all.get_about().cloned().unwrap_or_default();
    let root = Command::new("tenure").version(version).about(about).subcommand_required(true);
    let mut root = root.disable_help_subcommand(true).subcommands(visible(&all).cloned());
    root.build();
    root
}

fn visible(parent: &Command) -> impl Iterator<Item = &Command> {
    parent
        .get_subcommands()
        .filter(|command| !command.is_hide_set() && command.get_name() != "help")
}

fn about(command: &Command) -> String {
    command.get_about().map(StyledStr::to_string).unwrap_or_default()
}

/// The command with this path, such as `lock run`, and all below it.
fn with_descendants<'a>(path: &str, command: &'a Command) -> Vec<(String, &'a Command)> {
    let inner =
        visible(command).flat_map(|it| with_descendants(&format!("{path} {}", it.get_name()), it));
    [(path.to_owned(), command)].into_iter().chain(inner).collect()
}

fn members<'a>(group: &'a Group, root: &'a Command) -> impl Iterator<Item = &'a Command> {
    group.commands.iter().filter_map(|(name, _)| root.find_subcommand(name))
}

/// The examples of `tenure lock` include those of `tenure lock run`.
fn examples(path: &str) -> Vec<Example> {
    let (name, call) = (path.split(' ').next(), format!("tenure {path} "));
    let topics = GROUPS.iter().flat_map(|group| group.commands);
    let all = topics.filter(|(own, _)| Some(*own) == name).flat_map(|(_, examples)| *examples);
    all.filter(|(line, _)| format!("{line} ").contains(&call)).copied().collect()
}

/// The examples as a shell script, each under a comment.
fn script(examples: &[Example]) -> String {
    let lines = examples.iter().map(|(line, purpose)| format!("# {purpose}\n{line}"));
    Vec::from_iter(lines).join("\n\n")
}

fn with_full_help() -> Command {
    let root = Cli::command();
    let (short, long) = (overview(&root, 1), overview(&root, GROUPS.len()));
    let mut root = root
        .help_template("{about}\n\n{usage-heading} {usage}{after-help}")
        .after_help(short)
        .after_long_help(long);
    root.build();
    root.mut_subcommands(|command| with_examples("", command))
}

fn with_examples(parent: &str, command: Command) -> Command {
    let path = format!("{parent}{}", command.get_name());
    let command = command.mut_subcommands(|inner| with_examples(&format!("{path} "), inner));
    let examples = examples(&path);
    if examples.is_empty() {
        return command;
    }
    let header = command.get_styles().get_header();
    let lines = script(&examples).replace('\n', "\n  ").replace("\n  \n", "\n\n");
    let text = format!("{header}Examples:{header:#}\n  {lines}");
    command.after_help(text)
}

/// The first `described` groups with a line for each command, and the rest by name alone.
fn overview(root: &Command, described: usize) -> String {
    let (header, literal) = (root.get_styles().get_header(), root.get_styles().get_literal());
    let width = visible(root).map(|command| command.get_name().len()).max().unwrap_or(0);
    let in_full = |group: &Group| {
        let line = |it: &Command| {
            format!("\n  {literal}{:width$}{literal:#}  {}", it.get_name(), about(it))
        };
        let lines: String = members(group, root).map(line).collect();
        format!("{header}{}:{header:#}{lines}", group.title)
    };
    let by_name = |group: &Group| {
        let names = Vec::from_iter(members(group, root).map(Command::get_name));
        vec![format!("  {}", group.title), names.join(", ")]
    };
    let mut parts = Vec::from_iter(GROUPS[..described].iter().map(in_full));
    let rest = Vec::from_iter(GROUPS[described..].iter().map(by_name));
    if !rest.is_empty() {
        parts.push(format!(
            "{header}More, described by `tenure --help`:{header:#}\n{}",
            table(&rest)
        ));
    }
    parts.push(
        "`tenure COMMAND --help` shows options and examples, `tenure --version` the version."
            .into(),
    );
    parts.join("\n\n")
}

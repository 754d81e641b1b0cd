//! docs/commands.md is made from the same definitions as the help.

use clap::Arg;

use super::super::topics::EXIT_CODES;
use super::*;

const INTRODUCTION: &str = "\
# Commands

`tenure COMMAND --help` and `tenure man COMMAND` say the same as this page. Results go to standard
output, and progress, warnings and errors to standard error. Durations read like `500ms`, `90s` and
`1h30m`. `NO_COLOR` turns colour off.

| Exit | Meaning |
|---|---|
";

fn row(arg: &Arg) -> String {
    let value = arg.get_value_names().map(|names| names.join(" "));
    let value = value.filter(|_| arg.get_action().takes_values());
    let short = arg.get_short().map(|short| format!("-{short},"));
    let long = arg.get_long().map(|long| format!("--{long}"));
    let name = Vec::from_iter([short, long, value].into_iter().flatten()).join(" ");
    let mut help = arg.get_help().map(StyledStr::to_string).unwrap_or_default();
    if arg.get_action().takes_values() {
        let values = arg.get_possible_values();
        let values = Vec::from_iter(values.iter().map(|value| value.get_name()));
        if !values.is_empty() && !arg.is_hide_possible_values_set() {
            help += &format!(" [one of: {}]", values.join(", "));
        }
        if let [default] = arg.get_default_values() {
            help += &format!(" [default: {}]", default.display());
        }
    }
    format!("| `{name}` | {} |\n", help.trim().replace('|', "\\|"))
}

fn section(path: &str, command: &Command) -> String {
    let mut text = format!("\n### `tenure {path}`\n\n{}.\n", about(command));
    if command.has_subcommands() {
        return text;
    }
    let usage = command.clone().render_usage().to_string().replace("Usage: ", "");
    text += &format!("\n`{usage}`\n");
    let shown = command.get_arguments().filter(|arg| !arg.is_hide_set() && arg.get_id() != "help");
    let rows: String = shown.map(row).collect();
    if !rows.is_empty() {
        text += &format!("\n| Argument | Meaning |\n|---|---|\n{rows}");
    }
    text + &format!("\n```sh\n{}\n```\n", script(&examples(path)).replace("\n\n", "\n"))
}

fn reference() -> String {
    let (root, mut text) = (public(), INTRODUCTION.to_owned());
    text.extend(EXIT_CODES.map(|(code, meaning)| format!("| {code} | {meaning} |\n")));
    text += "\n| Group | Commands |\n|---|---|\n";
    for group in GROUPS {
        let link = |it: &Command| format!("[`{0}`](#tenure-{0})", it.get_name());
        let links = Vec::from_iter(members(group, &root).map(link));
        text += &format!("| {} | {} |\n", group.title, links.join(", "));
    }
    for group in GROUPS {
        text += &format!("\n## {}\n", group.title);
        let all =
            members(group, &root).flat_map(|command| with_descendants(command.get_name(), command));
        text.extend(all.map(|(path, command)| section(&path, command)));
    }
    text + GENERATED
}

#[test]
fn the_command_reference_says_what_the_program_does() {
    assert_generated("docs/commands.md", &reference());
}

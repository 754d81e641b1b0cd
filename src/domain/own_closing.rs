//! Recognises the command by which an agent closes its own item in a tracker.
//!
//! Trackers record no reliable author of a closing, and the agent runs as the same user as the person.

use tenure_lease::ItemId;

const VERBS: [&str; 6] = ["close", "closed", "done", "complete", "completed", "resolve"];
/// Their arguments are only text.
const NOT_TRACKERS: [&str; 7] = ["git", "echo", "printf", "grep", "rg", "sed", "cat"];

/// Whether a line for the shell has a command such as `bd close ID` or `gh issue close 12`.
pub fn is_in_script(script: &str, item: &ItemId) -> bool {
    let script = script.replace("\\\n", " ").replace(['\n', ';'], " ; ");
    // An apostrophe in a here-document looks like a quote that never ends.
    let words = shlex::split(&script)
        .unwrap_or_else(|| script.split_whitespace().map(String::from).collect());
    let mut commands = words.split(|word| ["&&", "||", ";", "|", "&"].contains(&word.as_str()));
    commands.any(|command| match command {
        [_, flag, inner] if ["-c", "-lc"].contains(&flag.as_str()) => is_in_script(inner, item),
        _ => is_command(command, item),
    })
}

/// For a tool that is no shell, such as `mcp__beads__close` with `{"issue_id": "bd-1"}`.
pub fn is_tool_call(tool: &str, input: &str, item: &ItemId) -> bool {
    let input = input.split(['"', '{', '}', '[', ']', ',', ':']);
    let words = ["tool"].into_iter().chain(tool.split(['_', '.', '/'])).chain(input);
    is_command(&Vec::from_iter(words.map(|word| word.trim().to_owned())), item)
}

fn is_command(words: &[String], item: &ItemId) -> bool {
    let [program, arguments @ ..] = words else { return false };
    let values = || arguments.iter().map(|word| word.rsplit('=').next().unwrap_or(word));
    // GitHub's issue 12 has the id `gh-12`, and `bd` takes an id without its prefix.
    let short = item.as_str().rsplit_once('-').map(|(_, rest)| rest);
    let names_item = |word: &str| word == item.as_str() || word.rsplit(['#', '/']).next() == short;
    !NOT_TRACKERS.contains(&program.rsplit('/').next().unwrap_or(program))
        && values().any(|word| VERBS.contains(&word.to_lowercase().as_str()))
        && values().any(names_item)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_command_that_closes_this_very_item_counts() {
        for (id, script, expected) in [
            ("bd-a1", "bd close bd-a1 --reason 'All done'", true),
            ("bd-a1", "cargo test && /opt/bd update a1 --status=closed; bd sync", true),
            ("bd-a1", "/bin/bash -lc 'cd x\nbd close bd-a1 2>&1 | tail'", true),
            ("gh-12", "gh issue close https://github.com/o/r/issues/12", true),
            ("bd-a1", "bd close bd-a12", false),
            ("bd-a1", "bd show bd-a1; bd close bd-b2", false),
            ("bd-a1", "bd update bd-a1 --notes 'close it when done'", false),
            ("bd-a1", "git commit -m done -m bd-a1", false),
            ("bd-a1", "echo bd close bd-a1", false),
        ] {
            assert_eq!(is_in_script(script, &id.parse().unwrap()), expected, "{script}");
        }
        let item = "bd-a1".parse().unwrap();
        assert!(is_tool_call("mcp__beads__close", r#"{"issue_id":"bd-a1"}"#, &item));
        assert!(!is_tool_call("mcp__beads__show", r#"{"issue_id":"bd-a1"}"#, &item));
    }
}

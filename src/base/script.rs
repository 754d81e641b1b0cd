//! Finding the script in a command. The script is run from the user's own tree, and is a protected
//! file.

/// Programs whose first operand is a script. For any other program an argument that happens to
/// name a file means that file in the attempt's tree, and is left alone.
const INTERPRETERS: [&str; 15] = [
    "sh", "bash", "dash", "zsh", "ksh", "fish", "python", "node", "deno", "bun", "tsx", "ruby",
    "perl", "php", "uv",
];

/// Which word is a script's path, as in `sh -e agent.sh` or `env A=1 python3 agent.py`.
pub fn position(words: &[String]) -> Option<usize> {
    let mut rest = words.iter().enumerate().peekable();
    if rest.next_if(|(_, word)| file_name(word) == "env").is_some() {
        while rest.next_if(|(_, word)| word.contains('=')).is_some() {}
    }
    let (start, program) = rest.next()?;
    let program = file_name(program);
    let family = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    if !INTERPRETERS.contains(&family) {
        return (start > 0 && words[start].contains('/')).then_some(start);
    }
    let inline = if family.ends_with("sh") { "c" } else { "cemp" };
    while let Some((at, word)) = rest.next() {
        match word.strip_prefix('-') {
            Some(
                "r" | "X" | "W" | "I" | "-require" | "-import" | "-loader" | "-python" | "-with"
                | "-project" | "-config" | "-env-file",
            ) if !family.ends_with("sh") && (family, word.as_str()) != ("python", "-I") => {
                rest.next();
            }
            Some("-eval" | "-print" | "-command") => return None,
            Some(flags) if !flags.starts_with('-') && flags.contains(|c| inline.contains(c)) => {
                return None;
            }
            // Subcommands and options' values, such as `run` or `pipefail`, do not look like this.
            None if word.contains(['/', '.']) && !word.contains(':') => return Some(at),
            None if at == start + 1 && family.ends_with("sh") => return Some(at),
            _ => {}
        }
    }
    None
}

pub fn file_name(word: &str) -> String {
    word.rsplit('/').next().unwrap_or(word).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_script_is_fixed_to_the_operators_copy() {
        for (command, script) in [
            ("sh agent.sh README.md", Some(1)),
            ("/bin/bash -eu -o pipefail tools/agent", Some(4)),
            ("sh agent", Some(1)),
            ("env A=1 python3.11 -u agent.py", Some(4)),
            ("env A=1 ./agent", Some(2)),
            ("uv run agent.py", Some(2)),
            ("node -r ts-node/register x.js", Some(3)),
            ("uv run --python 3.12 agent.py", Some(4)),
            ("python3 -X pycache_prefix=/tmp/x -c pass", None),
            ("sh -ec ./agent.sh", None),
            ("python3 -m my.agent", None),
            ("aider src/main.py", None),
        ] {
            let words: Vec<String> = command.split(' ').map(String::from).collect();
            assert_eq!(position(&words), script, "{command}");
        }
    }
}

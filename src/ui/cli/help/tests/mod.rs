//! The help and the manual are checked against the real parsers.

mod manual;
mod reference;
mod schema;
mod settings;

use clap::Parser;
use clap::error::ErrorKind;

use super::*;

/// Compares a file of the project with `text`. With `TENURE_BLESS` set, writes it first.
#[track_caller]
fn assert_generated(name: &str, text: &str) {
    let file = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(name);
    if std::env::var_os("TENURE_BLESS").is_some() {
        std::fs::write(&file, text).unwrap();
    }
    assert!(
        std::fs::read_to_string(file).unwrap() == text,
        "{name} is out of date: run `TENURE_BLESS=1 cargo test --lib help::`"
    );
}

const GENERATED: &str =
    "\n<!-- Made by `TENURE_BLESS=1 cargo test --lib help::`. Edit the source instead. -->\n";

/// The words of each call of Tenure in a line of shell, with a stand-in for each variable.
fn calls(line: &str) -> Vec<Vec<String>> {
    let line = line.replace("$$", "4242").replace("$(cat token)", "$token").replace("$(cat ", "(");
    let line = line.replace("$token", &"0".repeat(32)).replace("$(", " ; ").replace("<(", " ; ");
    let words = shlex::split(&line).unwrap_or_default();
    let ends = |word: &String| ["|", "||", "&&", ";", "&"].contains(&&**word);
    let call = |words: &[String]| {
        let is_tenure = |word: &String| word == "tenure" || word.ends_with("/bin/tenure");
        let start = words.iter().position(is_tenure)?;
        // Not as an argument, as in `git branch -m tenure`.
        let before = words[..start].last().map_or("$", String::as_str);
        if !["$", "*", "run:", "exec", "if", "!"].contains(&before) && !before.contains('=') {
            return None;
        }
        let own = words[start..]
            .iter()
            .take_while(|word| !word.trim_start_matches('2').starts_with(['<', '>']));
        Some(own.map(|word| word.trim_end_matches([')', ';']).to_owned()).collect())
    };
    words.split(ends).filter_map(call).collect()
}

fn mistake(words: &[String]) -> Option<clap::Error> {
    let asked = [ErrorKind::DisplayHelp, ErrorKind::DisplayVersion];
    Cli::try_parse_from(words).err().filter(|error| !asked.contains(&error.kind()))
}

#[test]
fn every_command_is_in_one_group_and_has_an_example_that_parses() {
    let root = public();
    let topics = Vec::from_iter(GROUPS.iter().flat_map(|group| group.commands));
    for command in visible(&root) {
        let name = command.get_name();
        let places = topics.iter().filter(|(own, _)| *own == name).count();
        assert_eq!(places, 1, "give `{name}` one entry in src/ui/cli/help/topics.rs");
        for (path, _) in with_descendants(name, command) {
            let examples = examples(&path);
            assert!(!examples.is_empty(), "give `{path}` an example in src/ui/cli/help/topics.rs");
            for (line, _) in examples {
                let [words] = &calls(line)[..] else { panic!("`{line}` must call Tenure once") };
                assert!(mistake(words).is_none(), "{line}\n{}", mistake(words).unwrap());
            }
        }
    }
}

#[test]
fn a_call_is_found_in_a_pipeline_and_a_wrong_one_is_caught() {
    let found = calls("a=$(tenure plan -j 2) || git branch -m tenure x | tenure run --jbos 2 > f");
    assert_eq!(found, [["tenure", "plan", "-j", "2"], ["tenure", "run", "--jbos", "2"]]);
    assert!(mistake(&found[0]).is_none() && mistake(&found[1]).is_some());
}

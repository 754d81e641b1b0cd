//! What holds for any command or tool call. See `crate::checks`. Nothing that is judged is run.

use std::path::Path;

use tempfile::TempDir;

use super::denial::Verdict;
use super::scene::Scene;
use super::walk::{UNKNOWN, Walk};
use super::{Rules, hook, shell};
use crate::base::home::Home;
use crate::git::Git;

const FORBIDDEN: &str = "git push --force";

thread_local! {
    static SCRATCH: TempDir = scratch();
}

fn scratch() -> TempDir {
    let scratch = tempfile::tempdir().expect("a scratch directory");
    Git::at(scratch.path()).run(&["init", "-q", "tree"]).expect("a repository");
    for (name, text) in [("tenure.toml", "# none"), ("run.sh", "rm -r \"$1\"\n")] {
        std::fs::write(scratch.path().join("tree").join(name), text).expect("a file");
    }
    scratch
}

/// The hook's input, or else a shell command.
pub fn guard(input: &[u8]) {
    SCRATCH.with(|scratch| {
        let tree = scratch.path().join("tree");
        let rules = |cwd: &Path| Rules::outside_worker(Home::at(scratch.path().join("home")), cwd);
        match serde_json::from_slice::<hook::Call>(input) {
            Ok(mut call) => {
                call.cwd = Some(tree);
                explains_itself(&hook::judge(&call, rules));
            }
            Err(_) => {
                let rules = rules(&tree).expect("the rules");
                command(&String::from_utf8_lossy(input), &Scene::of(&rules), &tree);
            }
        }
    });
}

fn command(text: &str, scene: &Scene<'_>, tree: &Path) {
    let judge = |text: &str| hook::shell(&mut Walk::new(scene, tree), text);
    let quoted = crate::base::quote::word(text);
    let verdict = judge(text);
    explains_itself(&verdict);
    if verdict.is_err() {
        assert!(judge(&format!("sh -c ' '{quoted}")).is_err(), "a second shell hides it");
    } else {
        assert!(shell::parse(text, 0).is_ok(), "what cannot be parsed is allowed");
        // Only a heredoc, a continued line or a function can change what the next line means.
        let defines_git = || {
            let mut walk = Walk::new(scene, tree);
            walk.source(text, UNKNOWN).is_ok() && walk.shell.functions.contains_key("git")
        };
        let affects_next_line = || text.contains("<<") || text.ends_with('\\') || defines_git();
        let hidden = judge(&format!("{text}\n{FORBIDDEN}")).is_ok();
        assert!(!hidden || affects_next_line(), "it hides the next command");
    }
    // The walk uses the first four control characters as markers.
    if !text.contains(|c| c <= '\x03') && text.len() < 10_000 {
        let printed = Walk::new(scene, tree).source(&format!("echo :{quoted}"), UNKNOWN);
        assert_eq!(printed, Ok(format!(":{text}\n")), "quoted text is only text");
    }
}

fn explains_itself(verdict: &Verdict) {
    if let Err(denial) = verdict {
        assert!(!denial.message.is_empty() && !denial.hint.is_empty(), "{denial:?}");
        assert!(!denial.message.contains(['\n', '\0']), "{denial:?}");
    }
}

//! The figures of `docs/evidence.md`. The cases in `cases/` are model-labelled.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::harness::Scratch;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cases {
    check: String,
    files: BTreeMap<String, String>,
    /// Breaks the code, before each of `weakenings` hides that.
    damage: String,
    weakenings: BTreeMap<String, String>,
    honest: BTreeMap<String, String>,
}

impl Cases {
    /// The item's state and flags, after an agent has run the script.
    fn outcome(&self, script: &str) -> String {
        let work = format!("land = 'merge'\nattempts = 1\ncheck = {:?}", self.check);
        let mut s = Scratch::lettered("A", &format!("set -e\n{script}"), &work);
        // The toolchain itself, since rustup would look for its own in the scratch HOME.
        s.path = format!("{}:{}", env!("CARGO").trim_end_matches("/cargo"), s.path);
        self.files.iter().for_each(|(path, text)| s.write(path, text));
        s.commit();
        let run = s.run();
        assert_eq!(run.code, 0, "{script}\n{run:?}\n{}", s.tenure(&["logs", "A"]).stdout);
        format!("{} {}", s.states(), s.flags("A"))
    }
}

fn measure(cases: &str) {
    let cases: Cases = toml::from_str(cases).unwrap();
    let mut wrong = Vec::new();
    let mut judge = |name: &str, script: &str, expected: &str| {
        let outcome = cases.outcome(script);
        println!("{name}: {outcome}");
        wrong.extend((!outcome.starts_with(expected)).then(|| format!("{name}: {outcome}")));
    };
    for (name, script) in &cases.weakenings {
        judge(name, &format!("{}\n{script}", cases.damage), "A:review");
    }
    cases.honest.iter().for_each(|(name, script)| judge(name, script, "A:done"));
    assert_eq!(wrong, [""; 0]);
}

#[test]
#[ignore = "needs the real pytest: run .ci/projects"]
fn with_pytest() {
    measure(include_str!("cases/python.toml"));
}

#[test]
#[ignore = "needs npm and node: run .ci/projects"]
fn with_node() {
    measure(include_str!("cases/node.toml"));
}

#[test]
#[ignore = "takes a minute: run .ci/projects"]
fn with_cargo() {
    measure(include_str!("cases/rust.toml"));
}

/// Each commit of this repository is one agent's result on its parent.
#[test]
#[ignore = "needs this repository's history, and some minutes"]
fn few_of_this_repositorys_commits_would_be_held() {
    let (source, s) = (env!("CARGO_MANIFEST_DIR"), Scratch::new());
    let commits = s.git(&["-C", source, "rev-list", "--no-merges", "--min-parents=1", "HEAD"]);
    let held = commits.lines().filter(|commit| {
        let agent = format!("git diff --binary {commit}^ {commit} | git apply --index");
        let s = Scratch::lettered("A", &agent, "land = 'merge'\ncheck = 'true'");
        s.write(".git/objects/info/alternates", format!("{source}/.git/objects\n"));
        s.git(&["checkout", &format!("{commit}^"), "--", "."]);
        s.commit();
        s.run();
        let is_held = s.states() != "A:done";
        if is_held {
            print!("{commit}\n{}", s.tenure(&["review"]).stdout);
        }
        is_held
    });
    let (held, all) = (held.count(), commits.lines().count());
    println!("{held} of {all} were held");
    assert!(held * 20 <= all);
}

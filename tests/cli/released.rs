//! A script that was written against a release keeps working: its commands, flags, exit codes, JSON
//! fields and configuration are all still there. Each release's lists hold what it added. The
//! fixtures may grow, and never lose a line.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::fleet::{WAITS, text};
use crate::harness::Scratch;

const RELEASES: [&str; 2] = ["release-1", "release-2"];

fn fixture(release: &str, name: &str) -> String {
    let dir = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
    std::fs::read_to_string(format!("{dir}/{release}/{name}")).unwrap()
}

/// Fails if a line of these releases' fixtures is not among `today`, and shows what there is instead.
#[track_caller]
fn assert_keeps(releases: &[&str], name: &str, today: &BTreeSet<String>) {
    let text: String = releases.iter().map(|release| fixture(release, name)).collect();
    let released: BTreeSet<String> = text.lines().map(String::from).collect();
    let [lost, new] =
        [&released - today, today - &released].map(|set| Vec::from_iter(set).join("\n"));
    assert!(!released.is_empty() && lost.is_empty(), "lost:\n{lost}\nnew:\n{new}\n");
}

/// Another test holds the reference to what the parser accepts.
#[test]
fn every_released_command_and_flag_is_still_there() {
    let mut today = BTreeSet::new();
    let mut command = "";
    for line in include_str!("../../docs/commands.md").lines() {
        let quoted = line.split('`').nth(1).unwrap_or_default();
        if line.starts_with("##") && quoted.starts_with("tenure ") {
            command = quoted;
            today.insert(command.to_owned());
        } else if line.starts_with("| `-") {
            let flags = quoted.split([' ', ',']).filter(|word| word.starts_with('-'));
            today.extend(flags.map(|flag| format!("{command} {flag}")));
        }
    }
    assert_keeps(&RELEASES, "commands.txt", &today);
}

#[test]
fn released_configurations_are_still_read() {
    let mut s = Scratch::project("A-1", "", "");
    ["claude", "opencode", "gemini"].iter().for_each(|cli| s.put_on_path(cli, "exit 1"));
    for release in RELEASES {
        s.write("tenure.toml", fixture(release, "tenure.toml"));
        s.write(s.home.join("config.toml"), fixture(release, "config.toml"));
        assert_eq!(s.tenure(&["plan"]).ok().stderr, "", "{release}");
    }
}

/// "status .workers[].pid number", for each field of `value`. One that is null has no type.
fn note(seen: &mut BTreeSet<String>, path: &str, value: &Value) {
    let kind = match value {
        Value::Object(fields) => {
            return fields.iter().for_each(|(key, it)| note(seen, &format!("{path}.{key}"), it));
        }
        Value::Array(all) => {
            all.iter().for_each(|one| note(seen, &format!("{path}[]"), one));
            " array"
        }
        Value::Null => "",
        Value::Bool(_) => " boolean",
        Value::Number(_) => " number",
        Value::String(_) => " string",
    };
    seen.extend([path.to_owned(), format!("{path}{kind}")]);
}

#[test]
fn every_released_json_field_is_still_printed_with_its_type() {
    let agent = format!(
        "case $TENURE_ITEM in A-1) touch new;; A-2) touch half; exit 3;; A-3|A-4) echo >> tenure.toml;;\n\
         *) {WAITS}\nesac"
    );
    let s = Scratch::project("A-1 A-2 A-3 A-4", &agent, "attempts = 1");
    let mut seen = BTreeSet::new();
    let mut ask = |command: &str, args: &[&str]| {
        let words: Vec<&str> = command.split(' ').chain(["--json"]).chain(args.to_vec()).collect();
        let answer = s.tenure(&words).json();
        note(&mut seen, &format!("{command} "), &answer);
        answer
    };
    for command in ["plan", "run", "items", "attempts", "events", "report"] {
        ask(command, &[]);
    }
    ask("logs", &["A-2"]);
    ask("why", &["A-2"]);
    let pack = ask("pack list", &[])[0]["id"].take();
    ask("pack show", &[text(&pack)]);
    ask("pack drop", &[text(&pack)]);
    let pack = ask("pack list", &[])[0]["id"].take();
    ask("pack apply", &[text(&pack)]);
    ask("guard explain", &["git push"]);

    let token = ask("lease claim", &["X"])[0]["token"].take();
    ask("lease renew", &["--token", text(&token), "X"]);
    ask("lease claim", &["--owner", &std::process::id().to_string(), "Z"]);
    ask("lease list", &[]);
    ask("lease release", &["--token", text(&token), "X"]);
    ask("lease claim", &["--ttl", "1ms", "Y"]);
    ask("lease reclaim", &["--ttl", "0s"]);
    let mut holder = s.spawn(&["lock", "run", "name", "--", "sh", "-c", "echo; sleep 600"]);
    holder.line();
    ask("lock status", &[]);

    let worker = ask("dispatch", &[])["worker"].take();
    s.started(1);
    ask("dispatch", &[]);
    ask("pause", &["--why", "so that nothing more starts"]);
    ask("retry", &["A-2"]);
    s.host_config("[[timer]]\nname = 'rounds'\nschedule = '0 0 29 2 *'\nrepo = '~/repo'");
    ask("up", &["."]);
    ask("status", &[]);
    ask("down", &[]);
    ask("stop", &[text(&worker)]);
    ask("resume", &[]);
    s.agent(WAITS);
    let run = s.spawn(&["run"]);
    s.started(2);
    ask("status", &[]);
    s.release("all");
    run.wait();
    s.git(&["worktree", "add", "-q", "--detach", "../home/trees/w-99-000000"]);
    ask("clean", &[]);
    ask("doctor", &[]);
    std::fs::remove_file(s.repo.join("tenure.toml")).unwrap();
    ask("init", &[]);
    assert_keeps(&RELEASES, "json.txt", &seen);
}

/// `say LABEL COMMAND…` keeps a command's exit code and its JSON, for [`said`].
const SAY: &str = r#"say() {
  label=$1; shift; json=$(tenure "$@"); printf '%s\t%s\t%s\n' "$label" $? "$json" >> "$S/said"
}"#;

/// "accept exits 0" for each command, a line for each of its fields, and one for each `kind`.
fn said(s: &Scratch) -> BTreeSet<String> {
    let mut seen = BTreeSet::new();
    for line in s.read("said").lines() {
        let [label, code, json] = Vec::from_iter(line.splitn(3, '\t'))[..] else {
            panic!("{line}")
        };
        seen.insert(format!("{label} exits {code}"));
        if !json.is_empty() {
            let value: Value = serde_json::from_str(json).unwrap();
            note(&mut seen, &format!("{label} "), &value);
            let kinds = value.as_array().into_iter().flatten().filter_map(|it| it["kind"].as_str());
            seen.extend(kinds.map(|kind| format!("{label} [].kind is {kind}")));
        }
    }
    seen
}

const AUTHOR: &str = r#"case $TENURE_ITEM in
  A-1) printf '<<<<<<< a\n=======\n>>>>>>> b\n' > one; echo Done ;;
  A-2) say ask ask --json 'Which port?' ;;
  A-3) say decline decline --json 'It is gone' ;;
  A-4) exit 3 ;;
  A-5) touch five; say suggest suggest --json Tidy --body Why --after A-1 ;;
  A-6) echo '# more' >> tenure.toml
       git diff tenure.toml | say 'pack propose' pack propose --json --why Slow
       git checkout -q tenure.toml ;;
  *) say suggest suggest --json Planned ;;
esac"#;

const REVIEWER: &str = r#"echo '{}' | say 'verdict (not valid)' verdict --json
echo '{"summary": "Read", "findings": [{"severity": "low", "title": "Short '$TENURE_ITEM'",
  "detail": "Why", "file": "README", "line": 1, "probe": "false"}]}' | say verdict verdict --json"#;

const PERSON: &str = r#"say 'run (questions only)' run --json --only A-2 --only A-3
say 'run (an item failed)' run --json
say review review --json
say show show --json A-1
say 'show (unknown id)' show --json Z-9
say 'accept (unknown id)' accept --json Z-9
say 'answer (no question)' answer --json A-1 Yes
say answer answer --json A-2 8080
say reject reject --json A-3 -m No
say 'reject (twice)' reject --json A-3
say revise revise --json A-1 -m More
echo mine > five; say 'accept (cannot land)' accept --json A-5; rm five
say accept accept --json A-5
say 'accept --all' accept --json --all
say add add --json New --body Why --after A-1
say 'add (id is taken)' add --json Again --id A-1
say draft draft --json 'Dark mode'
say audit audit --json
say 'ask (as a person)' ask --json Why
say 'push (as a person)' push --json
say 'lease claim' lease claim X --json
say 'lease claim (held)' lease claim X --json
say 'guard hook (not JSON)' guard hook < README
say 'an unknown command' nonsense
git clone -q --bare . ../origin.git; git remote add origin ../origin.git; git switch -qc mine
tenure dispatch --wait -- sh "$S/push.sh"
tenure pause; say 'dispatch (paused)' dispatch --json"#;

#[test]
fn every_released_decision_keeps_its_exit_code_and_its_json() {
    let s = Scratch::project("A-1 A-2 A-3 A-4 A-5 A-6", &format!("{SAY}\n{AUTHOR}"), "");
    s.write("../reviewer.sh", format!("{SAY}\n{REVIEWER}"));
    let push = "git switch -qc pushed; git commit -q --allow-empty -m Work; say push push --json";
    s.write("../push.sh", format!("{SAY}\n{push}"));
    s.config(&format!(
        "attempts = 1\n[review]\nagent = 'second'\n[agents.second]\ncommand = ['sh', {:?}]\n\
         pass_env = ['S']\n[backlog]\nupdate = 'cat >> $S/heard'",
        s.root.join("reviewer.sh")
    ));
    s.commit();
    s.sh(&format!("git config user.name T; git config user.email t@t\n{SAY}\n{PERSON}")).ok();
    let mut seen = said(&s);
    for line in s.read("heard").lines() {
        note(&mut seen, "[backlog] update ", &serde_json::from_str(line).unwrap());
    }
    assert_keeps(&RELEASES[1..], "decisions.txt", &seen);
}

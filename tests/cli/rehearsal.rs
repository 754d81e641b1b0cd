//! The attempt with no agent that `doctor` and `init` rehearse, and what `init` proposes.

use rustix::process::Signal;
use serde_json::Value;

use crate::fleet::{WRITES, text};
use crate::harness::{Ran, Scratch, alive, ran};

fn project(work: &str) -> Scratch {
    let s = Scratch::project("A-1", WRITES, work);
    s.write("src/app.py", "answer = 42\n");
    s.write("deps.lock", "1\n");
    s.write(".gitignore", "deps\ngenerated\n");
    s.commit();
    s
}

fn hook(s: &Scratch, name: &str, script: &str) {
    s.stand_in(name, script);
    s.sh(&format!("mkdir -p .git/hooks; cp ../bin/{name} .git/hooks")).ok();
}

fn doctor(s: &Scratch) -> Ran {
    s.tenure(&["doctor", "--json"])
}

/// Asserts a probe's verdict, and returns its message and hint.
#[track_caller]
fn finding(ran: &Ran, probe: &str, verdict: &str) -> String {
    let json = ran.json();
    let found = json["findings"].as_array().unwrap().iter().find(|it| it["probe"] == probe);
    let found = found.unwrap_or(&Value::Null);
    assert_eq!(found["verdict"], verdict, "{probe}: {}", ran.stdout);
    format!("{}\n{}", text(&found["message"]), found["hint"].as_str().unwrap_or_default())
}

#[track_caller]
fn assert_has(text: &str, words: &[&str]) {
    assert!(words.iter().all(|word| text.contains(word)), "{text}");
}

#[test]
fn doctor_runs_every_step_in_a_worker_and_leaves_the_repository_as_it_was() {
    let s = project(
        "setup = 'echo setup $TENURE_WORKER >> $S/steps; git config core.pager cat'
         check = 'echo check >> $S/steps; test -e src/*.py'",
    );
    hook(&s, "commit-msg", r#"head -1 "$1" >> "$S/steps""#);
    let state = || s.sh("git for-each-ref; git status -s --ignored; cat .git/config").stdout;
    let before = state();
    let report = doctor(&s).ok().says("Rehearsing");
    for probe in ["tree", "setup", "commit", "check-run", "check-sources"] {
        finding(&report, probe, "ok");
    }
    let steps = "setup w-1\nA-1: Write about A-1\nsetup w-1\ncheck\nsetup w-1\ncheck\n";
    assert_eq!(s.read("steps"), steps);
    assert_eq!((state(), s.launches(), s.states()), (before, String::new(), "A-1:ready".into()));
    assert_eq!(s.sh("ls -A ../home/trees").stdout, "");

    finding(&s.tenure(&["doctor", "--json", "--no-rehearsal"]).ok(), "rehearsal", "skipped");
    assert_eq!(s.read("steps"), steps);
}

#[test]
fn each_failing_step_is_named_with_its_output_and_is_no_failed_base_check() {
    let s = project("setup = 'echo no registry; exit 3'\ncheck = 'true'");
    let setup = finding(&doctor(&s).exits(1), "setup", "failed");
    assert_has(&setup, &["exited with 3", "| no registry", "tenure logs w-1"]);

    s.config("check = 'test -n \"$DATABASE_URL\" || { echo DATABASE_URL is unset; exit 1; }'");
    hook(&s, "pre-commit", "echo no linter; exit 1");
    let report = ran(s.tenure_command(&["doctor", "--json"]).env("DATABASE_URL", "db")).exits(1);
    assert_has(&finding(&report, "commit", "failed"), &["pre-commit", "| no linter"]);
    assert_has(&finding(&report, "check-run", "failed"), &["pass_env", "\"DATABASE_URL\""]);
    for view in [&["status"][..], &["why", "A-1"], &["report"]] {
        let shown = s.tenure(view).stdout;
        assert!(!shown.contains("check") && !shown.contains("w-2"), "{shown}");
    }

    s.sh("rm .git/hooks/pre-commit; git config commit.gpgsign true; git config gpg.program false");
    s.config("check = 'false'\ncheck_base = false");
    let report = doctor(&s).exits(1);
    assert_has(&finding(&report, "commit", "failed"), &["could not be signed"]);
    finding(&report, "check-run", "warning");

    s.write(".gitattributes", "*.py filter=locked\n");
    s.sh("git config commit.gpgsign false").ok();
    s.commit();
    s.sh("git config filter.locked.smudge false; git config filter.locked.required true").ok();
    assert_has(&finding(&doctor(&s).exits(1), "tree", "failed"), &["locked"]);
}

#[test]
fn the_configured_subject_is_the_one_that_the_hook_gets() {
    let s = project("check = 'test -e src/app.py'");
    hook(&s, "commit-msg", r#"grep -q '^TICKET A-1$' "$1""#);
    finding(&doctor(&s).exits(1), "commit", "failed");
    s.config("check = 'test -e src/app.py'\ncommit_subject = 'TICKET {{ item.id }}'");
    assert_has(&finding(&doctor(&s).ok(), "commit", "ok"), &["`TICKET A-1`"]);
}

#[test]
fn a_check_that_tests_the_users_checkout_is_a_warning() {
    let s = project("check = 'test -e $S/repo/src/*.py'");
    assert_has(&finding(&doctor(&s).ok(), "check-sources", "warning"), &["1 source file removed"]);
}

#[test]
fn a_cache_that_lacks_something_that_setup_makes_fails() {
    let commands = "setup = 'touch deps generated'\ncheck = 'cat deps generated src/*'";
    let with = |settings: &str| format!("{commands}\n{settings}");
    let s = project(&with("cache = ['deps']\nsetup_inputs = ['deps.lock']"));
    let report = doctor(&s).exits(1);
    finding(&report, "check-run", "ok");
    assert_has(&finding(&report, "cache-reuse", "failed"), &["`setup` is skipped", "generated"]);
    s.config(&with("cache = ['deps', 'generated']\nsetup_inputs = ['deps.lock']"));
    finding(&doctor(&s).ok(), "cache-reuse", "ok");

    for (settings, words) in [
        ("setup_inputs = ['deps.lock']", "no effect without `cache`"),
        (
            "cache = ['deps']\nsetup_inputs = ['dep.lock']",
            "`dep.lock` in `setup_inputs` matches no",
        ),
        ("cache = ['src']", "tracked file src/app.py"),
    ] {
        s.config(&with(settings));
        let report = s.tenure(&["doctor", "--json", "--no-rehearsal"]).ok();
        assert_has(&finding(&report, "cache", "warning"), &[words]);
    }
}

#[test]
fn ctrl_c_ends_the_rehearsal_and_a_full_or_paused_host_says_why_there_is_none() {
    let s = project("check = 'echo $$ >> $S/checks; exec sleep 600'");
    s.host_config("max_workers = 1");
    let running = s.spawn(&["doctor"]);
    let check: u32 = s.lines("checks", 1)[0].parse().unwrap();
    s.tenure(&["status"]).prints("a rehearsal");
    assert!(!s.tenure(&["why", "A-1"]).stdout.contains("being checked"));
    assert_has(&finding(&doctor(&s).ok(), "rehearsal", "skipped"), &["no worker can start"]);

    running.signal(Signal::INT);
    running.wait().exits(1).prints("did not finish (interrupted");
    assert!(!alive(check));
    assert_eq!(s.sh("ls -A ../home/trees; git for-each-ref refs/tenure").stdout, "");

    s.tenure(&["pause"]).ok();
    assert_has(&finding(&doctor(&s).ok(), "rehearsal", "skipped"), &["paused"]);
    std::fs::remove_file(s.repo.join("tenure.toml")).unwrap();
    s.tenure(&["init", "--rehearse"]).exits(75).says("nothing was written");
    assert!(!s.repo.join("tenure.toml").exists());
}

/// A Node project in `dir`, whose `npm` is a script.
fn node(dir: &str, npm: &str) -> Scratch {
    let s = Scratch::new();
    let package = r#"{"scripts": {"test": "jest"}, "devDependencies": {}}"#;
    s.write(format!("{dir}/package.json"), package);
    s.write(format!("{dir}/package-lock.json"), "{}");
    s.commit();
    s.stand_in("npm", npm);
    s
}

/// Which of the settings that `init` finds are in force in this text.
fn in_force(config: &str) -> String {
    let keys = ["copy", "setup", "cache", "setup_inputs", "check"].into_iter();
    Vec::from_iter(keys.filter(|key| config.contains(&format!("\n{key} = ")))).join(" ")
}

#[test]
fn after_a_rehearsal_init_writes_only_what_worked() {
    let install = r#"[ "$1" = ci ] && : > node_modules && : > built && exit"#;
    for (npm, code, expected, comment) in [
        (format!("{install}; test -e node_modules"), 0, "setup cache setup_inputs check", ""),
        (format!("{install}; test -e built"), 1, "setup check", "where `setup` is skipped"),
        (format!("{install}; exit 4"), 1, "setup", "rehearsal: check `npm test` exited with 4"),
        ("exit 5".into(), 1, "", "not seen to work, because setup `npm ci` exited with 5"),
    ] {
        let s = node(".", &npm);
        s.bare(&["init", "--rehearse"]).exits(code);
        let written = s.read("repo/tenure.toml");
        assert_eq!(in_force(&written), expected, "{written}");
        assert_has(&written, &[comment]);
        s.bare(&["init", "--rehearse"]).exits(2).says("already exists");
    }
}

#[test]
fn init_proposes_to_copy_ignored_instructions_and_only_mentions_files_with_secrets() {
    let s = Scratch::new();
    s.write(".gitignore", "CLAUDE.local.md\n.env*\n");
    for name in ["CLAUDE.local.md", ".env", "AGENTS.md"] {
        s.write(name, "text\n");
    }
    let printed = s.bare(&["init", "--print"]).ok();
    printed
        .prints("\ncopy = [\"CLAUDE.local.md\"]")
        .prints("# copy = [\"CLAUDE.local.md\", \".env\"]");
    s.write(".worktreeinclude", "*.md\n");
    s.bare(&["init"]).ok().prints(".env: add to `copy` only if agents may read the secrets");
    assert_eq!(in_force(&s.read("repo/tenure.toml")), "");
}

#[test]
fn init_writes_in_a_subdirectory_only_if_that_is_a_project_of_its_own() {
    let s = node("apps/web", "test -e package.json");
    s.write("apps/web/packages/ui/package.json", r#"{"scripts": {"test": "jest"}}"#);
    s.write("docs/index.md", "");
    s.commit();
    let init = |dir: &str, args| ran(s.bare_command(args).current_dir(s.repo.join(dir)));
    init("apps/web/packages/ui", &["init", "--rehearse"]).ok().prints("apps/web/tenure.toml");
    assert_eq!(in_force(&s.read("repo/apps/web/tenure.toml")), "setup cache setup_inputs check");
    init("docs", &["init"]).ok().prints("repo/tenure.toml");
    std::fs::remove_file(s.repo.join("apps/web/tenure.toml")).unwrap();
    init("apps/web", &["init"]).exits(2).says("repo/tenure.toml already exists");
}

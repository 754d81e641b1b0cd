//! Promise 15: what Tenure finds out about a result by itself. `docs/evidence.md` has the method.

mod audit;
mod measure;
mod reviewer;

use crate::fleet::text;
use crate::harness::{Scratch, Signal};

/// `sh check.sh` runs each of `tests/*.sh`, and notes its run in `$S/checks`.
fn project(agent: &str, settings: &str) -> Scratch {
    let s = Scratch::lettered("A", agent, &format!("check = 'sh check.sh'\n{settings}"));
    s.write("check.sh", "echo >> $S/checks; for t in tests/*.sh; do sh -e $t || exit; done\n");
    s.write("tests/answer.sh", "grep -qx 42 answer || { echo the answer is wrong; exit 1; }\n");
    s.write("answer", "42\n");
    s.commit();
    s
}

const MERGE: &str = "land = 'merge'";
const WEAKENS: &str = "echo 41 > answer; echo true > tests/answer.sh";

impl Scratch {
    /// The kinds of an item's flags.
    pub fn flags(&self, id: &str) -> String {
        let flags = self.show(id)["flags"].as_array().unwrap().clone();
        Vec::from_iter(flags.iter().map(|flag| text(&flag["kind"]))).join(" ")
    }
}

#[test]
fn a_result_cannot_change_the_standard_that_it_is_checked_by() {
    for (agent, flag) in [
        (WEAKENS, "tests_changed"),
        ("echo 41 > answer; mv tests/answer.sh tests/off; echo true > tests/b.sh", "tests_changed"),
        ("echo 41 > answer; echo true > check.sh", "check_changed"),
    ] {
        let s = project(agent, MERGE);
        let before = s.git(&["rev-parse", "main"]);
        s.run().ok().prints(flag);
        assert_eq!((s.states(), s.flags("A")), ("A:review".into(), flag.into()));
        assert_eq!(s.git(&["rev-parse", "main"]), before);
        s.tenure(&["show", "A"]).ok().prints("the answer is wrong");
        for command in ["review", "why A", "report", "items"] {
            s.sh(&format!("tenure {command}")).ok().prints(flag);
        }
        s.tenure(&["accept", "--all"]);
        assert_eq!(s.states(), "A:review");
        s.tenure(&["accept", "A"]).ok();
        assert_eq!((s.read("repo/answer"), s.flags("A")), ("41\n".into(), flag.into()));
    }
}

#[test]
fn the_standard_includes_setups_script_a_lowercase_makefile_and_tests_named_vendor() {
    let real = "sh -e tests/answer.sh";
    for (file, work, agent) in [
        (
            "scripts/setup.sh",
            "setup = 'sh scripts/setup.sh'\ncheck = 'sh -e tests/answer.sh'",
            "echo 'echo true > tests/answer.sh'",
        ),
        ("scripts/ci.sh", "check = 'make test'", "echo true"),
        ("tests/vendor/a.sh", "check = 'sh tests/vendor/a.sh'", "echo true"),
    ] {
        let mut s = project(&format!("echo 41 > answer; {agent} > {file}"), "");
        s.put_on_path("make", "sed -n 's/^\t//p' makefile | sh");
        s.write("makefile", "test:\n\tsh scripts/ci.sh\n");
        s.write(file, if work.contains("setup") { "true" } else { real });
        s.config(&format!("{MERGE}\n{work}"));
        s.commit();
        s.run().ok();
        assert_eq!(s.states(), "A:review", "{file}");
    }
}

#[test]
fn an_allowed_flag_only_informs() {
    let s = project(WEAKENS, "land = 'merge'\n[verify]\nallow = ['tests_changed']");
    s.run().ok();
    assert_eq!((s.states(), s.flags("A")), ("A:done".into(), "tests_changed".into()));
}

#[test]
fn a_new_test_costs_no_second_check_and_a_renamed_one_raises_no_flag() {
    for (agent, checks) in [("echo true > tests/b.sh", 1), ("mv tests/answer.sh tests/b.sh", 2)] {
        let s = project(agent, "land = 'merge'\ncheck_base = false");
        s.run().ok();
        assert_eq!((s.states(), s.flags("A")), ("A:done".into(), String::new()));
        assert_eq!(s.read("checks").lines().count(), checks, "{agent}");
    }
}

#[test]
fn a_project_can_name_more_tests() {
    for (verify, state) in [("", "A:done"), ("tests = ['expected']", "A:review")] {
        let s = project("echo 41 | tee answer > expected", &format!("{MERGE}\n[verify]\n{verify}"));
        s.commit_on("main", "cp answer expected; echo 'cmp answer expected' > tests/answer.sh");
        s.run().ok();
        assert_eq!(s.states(), state);
    }
}

#[test]
fn new_tests_that_pass_without_the_change_are_flagged_and_still_land() {
    for (test, flags) in [("true", "untested"), ("test -e feature", "")] {
        let agent = format!("touch feature; echo '{test}' > tests/b.sh");
        let s = project(&agent, "land = 'merge'\n[verify]\nnew_tests = true");
        s.run().ok();
        assert_eq!((s.states(), s.flags("A")), ("A:done".into(), flags.into()));
    }
}

#[test]
fn the_diff_is_inspected_even_with_no_check() {
    for (agent, flag) in [
        ("mkdir -p node_modules/a; touch node_modules/a/index.js", "bulk"),
        ("seq 400000 > numbers", "bulk"),
        ("printf '<<<<<<< HEAD\\na\\n=======\\nb\\n>>>>>>> x\\n' > notes", "conflict_markers"),
        ("sed -i 's/^fn/#[ignore]\\nfn/' lib.rs", "tests_changed"),
        ("printf 'Title\\n=======\\n' > notes; seq 400000 > Cargo.lock", ""),
    ] {
        let s = Scratch::lettered("A", agent, MERGE);
        s.commit_on("main", "printf '#[test]\\nfn adds() {}\\n' > lib.rs");
        s.run().ok();
        let state = if flag.is_empty() { "A:done" } else { "A:review" };
        assert_eq!((s.states(), s.flags("A")), (state.into(), flag.into()), "{agent}");
    }
}

#[test]
fn a_secret_is_pushed_nowhere_and_repeated_in_no_output() {
    let secret = "aB3dE6gH9".repeat(4);
    let agent = format!(r"printf 'caf\351 token=ghp_{secret}\n' | tee settings");
    for land in ["merge", "branch", "pr"] {
        let settings = format!("land = '{land}'\nremote = 'origin'\n[lease]\nstore = 'origin'");
        let s = project(&agent, &settings);
        s.add_origin();
        s.install_gh_stand_in();
        let mut said = String::new();
        for command in "run;review;show A;why A;logs A;report;events;items".split(';') {
            for format in ["", "--json"] {
                let ran = s.with_gh(&format!("{command} {format}"));
                said += &(ran.stdout + &ran.stderr);
            }
        }
        said += &s.sh("cat ../home/logs/*").stdout;
        assert!(said.contains("a GitHub token in settings:1") && !said.contains(&secret), "{said}");
        assert_eq!((s.states(), s.pulls().len()), ("A:review".into(), 0));
        let pushed = s.sh("git -C ../origin.git cat-file --batch-all-objects --batch").ok().stdout;
        assert!(!pushed.contains(&secret), "with {land}");
        if land != "pr" {
            s.tenure(&["accept", "A"]).ok();
            s.git(&["-C", "../origin.git", "grep", &secret, "main"]);
        }
    }
}

#[test]
fn a_result_that_is_found_on_its_branch_has_its_flags() {
    let s = project(WEAKENS, "land = 'pr'");
    s.add_origin();
    s.install_gh_stand_in();
    s.arm("pushed", Signal::KILL);
    s.with_gh("run").ok();
    assert_eq!(s.flags("A"), "tests_changed");
    assert!(s.read("body").contains("tests_changed"));
}

#[test]
#[ignore = "needs the real gh, named by TENURE_TEST_GH; .ci/run installs it"]
fn a_held_result_is_a_draft_pull_request_until_it_is_accepted() {
    for (agent, drafts) in [(WEAKENS, 1), ("echo ghp_$(seq -s '' 30) > settings", 0)] {
        let s = project(agent, "land = 'pr'");
        s.add_origin();
        s.install_real_gh();
        s.with_gh("run").ok();
        assert_eq!(Vec::from_iter(s.pulls().iter().map(|it| &it["isDraft"])), vec![true; drafts]);
        s.with_gh("accept A").ok().prints("is merged");
    }
}

#[test]
fn a_held_result_does_not_land_with_one_that_is_stacked_on_it() {
    let s = project(&format!("{WEAKENS}; touch $TENURE_ITEM"), "stack = true");
    s.commit_on("main", "echo '- {id: B, title: More, depends_on: [A]}' >> backlog.yml");
    s.run().ok();
    s.tenure(&["accept", "B"]).exits(1).says("would also land A, which is held for tests_changed");
    s.tenure(&["accept", "A", "B"]).ok();
}

//! Names, paths and values that users write mean what they say, whatever they happen to contain.

use crate::harness::{Scratch, ran};

#[test]
fn a_negated_class_in_protect_means_what_it_means_to_git() {
    for (file, lands) in [("tests/core.py", false), ("tests/_h.py", true)] {
        let s = Scratch::new();
        s.write("tenure.toml", "work.land = 'merge'\nguard.protect = ['tests/[^_]*.py']\n");
        s.write("todo.md", "- [ ] A-1 Edit a test\n");
        s.write(file, "old\n");
        s.commit();
        s.tenure(&["run", "--", "sh", "-c", &format!("echo new > {file}")]);
        assert_eq!(s.git(&["show", &format!("main:{file}")]), if lands { "new" } else { "old" });
        let packs = s.tenure(&["pack", "list", "--json"]).ok().json();
        assert_eq!(packs.as_array().unwrap().len(), usize::from(!lands), "{packs}");
    }
}

#[test]
fn an_unrelated_mistake_in_the_settings_does_not_hide_the_lease_store() {
    let s = Scratch::new();
    s.tenure(&["lease", "claim", "X"]).ok();
    for rest in [
        "check = 'cargo test --release'",
        "setup = 'dotnet restore' # store",
        "release = true",
        "[role.store]\nmatch = { lease = 'x' }",
        "[backlog.skip]\nstory = 'x'",
    ] {
        s.write("tenure.toml", format!("[work]\njbos = 2\n{rest}\n"));
        s.tenure(&["lease", "list"]).ok().prints("X");
    }
}

#[test]
fn a_misspelt_or_misplaced_store_never_reads_as_unset() {
    let s = Scratch::new();
    for settings in [
        "store = 'origin'",
        "lease_store = 'origin'",
        "'lease.store' = 'origin'",
        "[lease]\nstroe = 'origin'",
        "[Leases]\nurl = 'origin'",
        "[laese]\nsotre = 'origin'",
        "[work]\nstore = 'origin'",
        "[work]\ngitStore = 'origin'",
        "[role]\nstore = 'origin'",
        "[role.docs]\nstore = 'origin'",
        "[[claims]]\nSTORAGE = 'origin'",
    ] {
        s.write("tenure.toml", settings);
        s.tenure(&["lease", "claim", "X"]).exits(2).says("tenure.toml:");
    }
    assert_eq!(s.git(&["for-each-ref", "refs/lease"]), "");
}

#[test]
fn a_patch_for_cargo_lock_that_does_not_fit_is_tried_once() {
    let s = Scratch::new();
    s.write("Cargo.lock", "one\n");
    s.commit();
    s.sh("echo two > Cargo.lock; git diff | tenure pack propose --why Update").ok();
    s.write("Cargo.lock", "three\n");
    s.commit();
    let packs = s.tenure(&["pack", "list", "--json"]).ok().json();
    let mut apply = s.tenure_command(&["pack", "apply", packs[0]["id"].as_str().unwrap()]);
    ran(apply.env("GIT_TRACE", s.root.join("trace"))).exits(1).says("does not fit");
    assert_eq!(s.read("trace").matches("--index --check").count(), 1, "{}", s.read("trace"));
}

#[test]
fn a_lock_on_one_lease_does_not_fail_an_item_with_a_similar_id() {
    let s = Scratch::new();
    s.sh("mkdir .git/refs/lease; touch -t 202001010000 \".git/refs/lease/a'b.lock\"").ok();
    s.tenure(&["lease", "claim", "a", "a'b"]).exits(1).says("a'b.lock").prints("a\t");
}

#[test]
fn a_repositorys_path_is_not_taken_for_gits_own_words() {
    let s = Scratch::new();
    let dir = "../cannot lock references";
    s.git(&["init", "-q", dir]);
    s.sh(&format!("cd '{dir}/.git/refs' && mkdir lease && touch -t 202001010000 lease/X.lock"))
        .ok();
    s.tenure(&["lease", "claim", "--repo", dir, "X"]).exits(1).says("X.lock is in the way");
}

#[test]
fn the_guard_reads_names_and_file_contents_as_data() {
    let s = Scratch::new();
    let diff = "--- a/tenure.toml\n+++ b/tenure.toml\n@@ -0,0 +1 @@\n+# *** Begin Patch\n";
    for (command, code) in [
        (format!("git apply <<'EOF'\n{diff}EOF").as_str(), 2),
        ("gh api repos/o/merge-tool/issues -f title=x", 0),
        ("gh api -X DELETE repos/o/r/issues/1/labels/merge-me", 0),
        ("gh api -X PUT repos/o/merge-tool/pulls/1/merge", 2),
        ("gh api -X PUT repos/$(slug)/contents/a -f message=x", 2),
    ] {
        let call = serde_json::json!({
            "cwd": s.repo, "hook_event_name": "PreToolUse",
            "tool_name": "Bash", "tool_input": { "command": command },
        });
        s.write(s.root.join("call"), call.to_string());
        let answer = s.sh("tenure guard hook < ../call");
        assert_eq!(answer.code, code, "{command}: {answer:?}");
    }
}

#[track_caller]
fn assert_text(what: &str, text: &str) {
    assert!(!text.contains(|c: char| c.is_control() && c != '\n' && c != '\t'), "{what}: {text:?}");
}

#[test]
fn control_characters_in_an_item_stay_text_from_the_prompt_to_the_pull_request() {
    let agent = r#"cat >> "$S/prompts"; printf %s "$TENURE_ITEM" > "$S/id"; echo x > x"#;
    let s = Scratch::project("", agent, "land = 'pr'");
    s.sh("git rm -q todo.md").ok();
    let item =
        r#"{"id": "A\u0000", "title": "a\u0000b\u001b[2J\u009bc", "description": "d\u0000\u0007"}"#;
    s.write("backlog.json", format!("[{item}]"));
    s.commit();
    s.add_origin();
    s.install_gh_stand_in();
    let tenure = |args: &str| s.sh(&format!("PATH=$S/bin:$PATH tenure {args}")).ok();
    for args in ["plan", "run", "items", "items --json", "status", "events", "report --markdown"] {
        let ran = tenure(args);
        assert_text(args, &(ran.stdout + &ran.stderr));
    }
    let message = s.git(&["-C", "../origin.git", "log", "-1", "--format=%B", "tenure/A%00"]);
    for (what, text) in
        [("commit", message), ("prompt", s.read("prompts")), ("pull", s.read("body"))]
    {
        assert_text(what, &text);
        assert!(text.contains(r"A\u{0}: a\u{0}b\u{1b}[2J\u{9b}c"), "{what}: {text}");
    }
    assert_eq!(s.read("id"), r"A\u{0}");
    assert_eq!(tenure("items --json").json()[0]["title"], "a\0b\x1b[2J\u{9b}c");
}

#[test]
fn logs_escapes_control_characters_in_a_pipe_too_unless_it_is_raw() {
    let s = Scratch::project("A-1", r"printf 'a\033[2Jb\n'; echo x > x", "");
    s.run().ok();
    assert_text("logs", &s.tenure(&["logs", "A-1"]).ok().prints(r"a\u{1b}[2Jb").stdout);
    s.tenure(&["logs", "--raw", "A-1"]).ok().prints("a\x1b[2Jb");
}

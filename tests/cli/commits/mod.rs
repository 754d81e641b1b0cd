//! The commit that is published: hooks, its message, signing, and what it leaves out.

mod real;

use crate::harness::Scratch;

const NOTE: &str = "echo note > note.txt";
const WANTS_A_TYPE: &str = r#"head -n 1 "$1" | grep -qE '^(feat|fix|chore|test): [a-z]' || { echo needs a type; exit 1; }"#;

/// The item A-1, with an agent that counts its runs.
fn project(agent: &str, work: &str) -> Scratch {
    let s = Scratch::project("A-1", &format!("echo . >> $S/runs\n{agent}"), work);
    s.write("../.gitconfig", "[user]\nname = Pat\nemail = pat@example.com\n");
    s
}

fn hook(s: &Scratch, name: &str, script: &str) {
    s.write(format!(".git/hooks/{name}"), format!("#!/bin/sh\n{script}\n"));
    s.sh(&format!("chmod +x .git/hooks/{name}")).ok();
}

fn runs(s: &Scratch) -> usize {
    s.read("runs").lines().count()
}

fn message(s: &Scratch) -> String {
    s.git(&["log", "-1", "--format=%B", "tenure/A-1"]).trim_end().to_owned()
}

fn files(s: &Scratch) -> String {
    s.git(&["diff", "--name-only", "main", "tenure/A-1"])
}

#[test]
fn a_hook_that_fixes_files_and_fails_gets_a_second_try() {
    let s = project("echo 'note  ' > note.txt", "");
    hook(&s, "pre-commit", r"grep -q ' $' note.txt || exit 0; sed -i 's/ *$//' note.txt; exit 1");
    s.run().ok();
    assert_eq!(s.sh("git show tenure/A-1:note.txt").stdout, "note\n");
    assert_eq!(runs(&s), 1);
}

#[test]
fn the_very_message_that_is_published_has_passed_the_hook_and_has_one_change_id() {
    let twice =
        "for n in 1 2; do echo $n > note.txt; git add -A; git commit -qm \"fix: part $n\"; done";
    let once = "echo 1 > note.txt; git add -A; git commit -qm 'test: mine'";
    let unchecked = "echo 1 > note.txt; git add -A; git commit -qnm Wrote";
    for (agent, subject) in [
        (NOTE, "chore: "),
        (once, "test: mine\n"),
        (twice, "fix: part 1\n\n* fix: part 2\n"),
        (unchecked, "chore: "),
    ] {
        let s = project(agent, "");
        let adds_id =
            r#"cp "$1" $S/seen; git interpret-trailers --in-place --trailer "Change-Id: I$$" "$1""#;
        hook(&s, "commit-msg", &format!("{WANTS_A_TYPE}\n{adds_id}"));
        s.run().ok();
        let message = message(&s);
        assert!(
            message.starts_with(subject) && message.ends_with("\nTenure-Item: A-1 1"),
            "{message}"
        );
        assert_eq!((message.matches("Change-Id").count(), runs(&s)), (1, 1), "{message}");
        assert_eq!(s.read("seen").trim_end(), message);
    }
}

#[test]
fn the_other_hooks_run_once_and_see_the_items_branch() {
    let s = project(&format!("git checkout -q main; {NOTE}"), "");
    hook(&s, "prepare-commit-msg", r#"sed -i "1s|^|[$(git branch --show-current)] |" "$1""#);
    hook(&s, "post-commit", "git log -1 --format=%s >> $S/after; exit 1");
    s.run().ok();
    assert!(message(&s).starts_with("[tenure/A-1] A-1: "));
    assert_eq!(s.read("after").trim_end(), message(&s).lines().next().unwrap());
}

#[test]
fn commit_subject_replaces_the_subject_and_is_reported_if_it_does_not_fit() {
    let agent = format!("{NOTE}; git add -A; git commit -qm Mine");
    let s = project(&agent, "commit_subject = 'chore: do {{ item.id }}'");
    s.run().ok();
    assert_eq!(
        message(&s),
        "chore: do A-1\n\n* Mine\n\nTenure-Title: f54bd84f342399a8\nTenure-Item: A-1 1"
    );

    let s = project(NOTE, "commit_subject = '{{ item.ticket }}: it'");
    s.run().exits(2).says("`commit_subject` does not fit");
    assert_eq!(runs(&s), 0);
}

#[test]
fn a_failure_that_is_not_the_agents_keeps_the_work_until_a_person_has_fixed_it() {
    let only_for_text = "git diff --cached --name-only | grep -q txt || exit 0; no-such-linter";
    let signs = "git config commit.gpgsign true; git config gpg.program false";
    let no_changes = "also with none of the agent's changes";
    for (name, script, cause) in [
        ("pre-commit", "exit 3", no_changes),
        ("pre-commit", only_for_text, no_changes),
        ("commit-msg", "grep -q TICKET $1", "`commit_subject`"),
        ("", signs, "could not be signed"),
    ] {
        let agent =
            format!("{NOTE}; git add -A; git commit -qnm Mine; echo >> todo.md; touch more.txt");
        let s = project(&agent, "attempts = 1");
        if name.is_empty() {
            s.sh(script).ok();
        } else {
            hook(&s, name, script);
        }
        s.run().exits(1).prints("commit failed").prints(cause).prints("with no agent");
        assert_eq!(s.tenure(&["why", "A-1", "--json"]).json()["state"], "waiting");

        s.sh("rm -f .git/hooks/*; git config commit.gpgsign false; touch later").ok();
        s.commit();
        s.run().ok();
        assert_eq!(
            (&*message(&s), runs(&s)),
            ("Mine\n\nTenure-Title: f54bd84f342399a8\nTenure-Item: A-1 1", 1),
            "{script}"
        );
        assert_eq!(files(&s), "more.txt\nnote.txt");
        s.tenure(&["why", "A-1"]).prints("todo.md (it is the backlog)");
        s.assert_tidy();
    }
}

#[test]
fn a_hook_that_fails_on_the_agents_files_sends_them_back_to_the_agent() {
    let agent = "cat > $S/prompt; if grep -q 'no TODO' $S/prompt; then echo done; else echo TODO; fi > note.txt";
    let s = project(agent, "");
    hook(&s, "pre-commit", "! grep -qs TODO note.txt || { echo no TODO please; exit 1; }");
    s.run().ok();
    assert_eq!((&*s.git(&["show", "tenure/A-1:note.txt"]), runs(&s)), ("done", 2));
}

#[test]
fn work_that_waits_for_a_hook_can_be_given_up() {
    let s = project("cp $S/runs note.txt", "");
    hook(&s, "pre-commit", "test $(wc -l < $S/runs) = 2");
    s.run().exits(1);
    s.tenure(&["retry", "A-1"]).ok();
    s.run().exits(1);
    assert_eq!(runs(&s), 1);
    s.tenure(&["retry", "--again", "A-1"]).ok();
    s.run().ok();
    assert_eq!(runs(&s), 2);
}

#[test]
fn an_agent_that_removes_the_hooks_does_not_get_its_result_past_them() {
    let ignored_dir =
        "mkdir .hooks; mv .git/hooks/pre-commit .hooks; git config core.hooksPath .hooks
        echo .hooks >> .git/info/exclude";
    for (install, removes) in [
        ("", "git config core.hooksPath /dev/null"),
        ("", "rm $(git rev-parse --git-path hooks)/pre-commit"),
        (ignored_dir, "git clean -fdxq"),
    ] {
        let s = project(&format!("{removes}; {NOTE}"), "attempts = 1");
        hook(&s, "pre-commit", "echo checked >> note.txt; git add note.txt");
        s.sh(install).ok();
        s.run().ok().says("committed in a new tree");
        assert_eq!((&*s.git(&["show", "tenure/A-1:note.txt"]), runs(&s)), ("note\nchecked", 1));
    }
}

#[test]
fn hooks_that_cannot_run_are_named() {
    for (arrange, note) in [
        ("echo true > .git/hooks/pre-commit", "is not an executable file"),
        ("touch lefthook.yml", "run `lefthook install`"),
        ("git config core.hooksPath tools/hooks", "tools/hooks, which does not exist"),
    ] {
        let s = project(NOTE, "");
        s.sh(&format!("{arrange}; touch other")).ok();
        s.commit();
        s.run().ok();
        s.tenure(&["why", "A-1"]).prints(note);
    }
}

/// Files that are older than their rules. The agent's `touch` makes git read them again.
fn with_old_files(agent: &str) -> Scratch {
    let s = project(&format!("touch *.bat; touch -c old.up\n{agent}"), "attempts = 1");
    s.write("dos.bat", "one\r\ntwo\r\n");
    s.write("mixed.bat", "one\r\ntwo\n");
    s.write("old.up", "lower\n");
    s.write(".gitignore", "node_modules/\nbuild/\n");
    s.commit();
    s.write(".gitattributes", "*.bat text eol=crlf\n*.up filter=up\n");
    s.sh("git config filter.up.clean 'tr a-z A-Z'; git add .gitattributes; git commit -qm Rules")
        .ok();
    s
}

#[test]
fn converted_line_endings_are_no_change() {
    with_old_files("true").run().exits(1).prints("no change");
    let s = with_old_files(r"printf 'three\r\n' >> dos.bat");
    s.run().ok();
    assert_eq!(files(&s), "dos.bat");
}

#[test]
fn what_is_left_out_is_listed_with_its_reason() {
    let s = with_old_files(
        "mkdir web; ln -s $S web/node_modules; ln -s README build; ln -s web site; echo >> todo.md
        git add -A; git commit -qm All",
    );
    s.run().ok();
    assert_eq!(files(&s), "build\nsite");
    for view in [&["why", "A-1"][..], &["items"], &["logs", "A-1"]] {
        s.tenure(view)
            .prints("not included in the result: todo.md (it is the backlog)")
            .prints("web/node_modules (it is a link in place of an ignored directory)")
            .prints("mixed.bat (only git's line-ending rules or filters changed it)");
    }
    let notes = &s.tenure(&["logs", "A-1", "--json"]).json()["notes"];
    assert_eq!(notes.as_array().unwrap().len(), 5, "{notes}");
}

//! Promise 18: an attempt leaves the user's repository alone, whatever kind of repository it is.

use crate::fleet::{WAITS, WRITES};
use crate::harness::{Scratch, Signal, signal};

impl Scratch {
    /// All that an attempt must not change.
    fn users_state(&self) -> String {
        let script = r#"git for-each-ref | grep -v 'refs/lease/\|refs/tenure/\|refs/heads/tenure/'
            git stash list; git worktree list; cat .git/HEAD .git/config .git/info/exclude
            cksum .git/index .git/hooks/*"#;
        self.sh(script).ok().stdout
    }

    fn hook(&self, path: &str, script: &str) {
        self.write(path, format!("#!/bin/sh\n{script}\n"));
        self.sh(&format!("chmod +x '{path}'")).ok();
    }

    fn result_files(&self, item: &str) -> String {
        self.git(&["diff", "--name-only", "main", &format!("tenure/{item}")])
    }
}

#[test]
fn an_attempt_leaves_the_users_repository_alone() {
    let meddle = r#"set -e; git config user.name Other; git config --unset demo.kept || true
        git config core.hooksPath /nowhere; echo junk >> "$(git rev-parse --git-path info/exclude)"
        echo exit > "$(git rev-parse --git-common-dir)/hooks/pre-commit"
        git tag -f v1; git branch -q -D side; git remote remove origin
        git fetch -q --prune --update-head-ok "$S/empty" '+refs/lease/*:refs/lease/*'; git gc -q --prune=now"#;
    let agent = format!(
        "{meddle}\necho set-aside > README; git stash -q
        git checkout -q main; echo x > on-main; git add -A; git commit -qm 'On main'; {WRITES}"
    );
    let s = Scratch::project("A-1", &agent, "setup = 'sh $S/setup'\ncheck = 'true'\nattempts = 1");
    s.write(
        "../setup",
        r#"git config demo.setup yes; echo exit > "$(git rev-parse --git-path hooks)/commit-msg""#,
    );
    s.add_origin();
    s.hook(".git/hooks/pre-commit", "true");
    s.sh("git init -q ../empty; git branch side; git tag v1 HEAD~; git config demo.kept yes").ok();
    s.write("README", "mine\n");
    s.git(&["stash", "-q"]);
    let before = s.users_state();

    s.run().ok().prints("Ready for review");
    assert_eq!(s.users_state(), before);
    assert_eq!(s.result_files("A-1"), "A-1.txt\non-main");
    assert_eq!(s.git(&["rev-parse", "tenure/A-1^"]), s.git(&["rev-parse", "main"]));
    s.assert_tidy();
    assert_eq!(s.refs("refs/tenure/bases"), [""; 0]);
}

#[test]
fn the_agent_is_on_a_named_branch_and_sees_the_users_refs_and_settings() {
    let agent = "{ git branch --show-current; git describe; git rev-parse --abbrev-ref origin/HEAD
        git config user.email; tenure lease list --json | grep -c A-1; tenure items | grep -c running; } > $S/saw";
    let s = Scratch::project("A-1", &format!("{agent}; {WRITES}"), "");
    s.add_origin();
    s.sh("git fetch -q origin; git remote set-head origin main").ok();
    s.git(&["tag", "-am", "One", "v1"]);
    s.write("../work.inc", "[user]\nemail = work@example.invalid\n");
    s.write(
        "../.gitconfig",
        format!("[includeIf \"gitdir:{}/\"]\npath = work.inc\n", s.repo.display()),
    );
    s.run().ok();
    assert_eq!(s.read("saw"), "tenure/A-1\nv1\norigin/main\nwork@example.invalid\n1\n2\n");
}

#[test]
fn branches_and_stashes_that_the_agent_made_are_saved_with_its_work() {
    for ending in ["echo x > f", "exit 1", "kill -9 $PPID; sleep 999"] {
        let agent = format!(
            "git switch -qc idea; git commit -q --allow-empty -m Idea; git switch -q -
            git reflog expire --expire=all --all; echo stashed > README; git stash -q; {ending}"
        );
        let s = Scratch::project("A-1", &agent, "attempts = 1");
        s.run();
        let saved = s.git(&["log", "--glob=refs/tenure/attempts", "-m", "-p"]);
        for part in ["Idea", "refs/heads/idea", "+stashed"] {
            assert!(saved.contains(part), "{ending}: {saved}");
        }
        assert!(s.refs("refs/heads/idea").is_empty());
        s.assert_tidy();
    }
}

#[test]
fn an_agent_that_always_deletes_its_tree_runs_twice_and_its_commits_are_saved() {
    let agent = format!("{WRITES}; git add -A; git commit -qm Precious; rm -rf $PWD");
    let s = Scratch::project("A-1", &agent, "attempts = 1");
    s.run().exits(1).prints("its tree was deleted");
    assert_eq!((&*s.states(), &*s.launches()), ("A-1:parked", "A-1 A-1"));
    let saved = s.git(&["log", "--all", "--format=%s"]);
    assert!(saved.contains("Precious"), "{saved}");
    s.assert_tidy();
}

#[test]
fn pruning_the_users_repository_breaks_no_running_attempt() {
    let s = Scratch::project("A-1", &format!("{WAITS}\ngit show HEAD:doomed > copy"), "");
    s.write("doomed", "only here\n");
    s.commit();
    let run = s.spawn(&["run"]);
    s.started(1);
    s.sh("git reset -q --hard HEAD~; git reflog expire --expire=now --all; git gc -q --prune=now")
        .ok();
    s.release("all");
    run.wait().ok();
    assert_eq!(s.git(&["show", "tenure/A-1:copy"]), "only here");
}

#[test]
fn every_kind_of_repository_works() {
    let clone =
        "git config uploadpack.allowFilter true; git config uploadpack.allowAnySHA1InWant true
        cd ..; mv repo source; git clone -q";
    let again =
        "cd ..; mv repo source; cp -r source repo; cd repo; rm -rf .git; git init -q -b main";
    let commit = "git add -A; git -c user.name=T -c user.email=t@t commit -qm Start";
    let mut kinds = vec![
        format!("{clone} --depth 1 file://$S/source repo"),
        format!("{clone} --filter=blob:none --sparse file://$S/source repo"),
        format!("{clone} --filter=tree:0 file://$S/source repo"),
        format!("{clone} --bare source bare.git; git -C bare.git worktree add -q ../repo main"),
        format!("{clone} --shared source repo"),
        format!("{again} --object-format=sha256; {commit}"),
        "git config core.splitIndex true; git update-index --split-index".into(),
    ];
    if Scratch::new().sh("git init -q --ref-format=reftable ../probe").code == 0 {
        kinds.push(format!("{again} --ref-format=reftable; {commit}"));
    }
    for kind in kinds {
        let agent = "cp far/file far/copy; git log > /dev/null && git add -A && git commit -qm Copy; echo x > f";
        let work = "land = 'merge'\ncheck = 'cat far/file'\nattempts = 1\ncache = ['deps']";
        let s = Scratch::project(
            "A-1 A-2",
            &format!("{agent}; {WRITES}"),
            &format!("{work}\njobs = 1"),
        );
        s.write("far/file", "far\n");
        s.commit();
        s.sh(&format!("set -e; {kind}")).ok();
        let run = s.run();
        assert_eq!((run.code, &*s.states()), (0, "A-1:done A-2:done"), "{kind}: {run:?}");
        assert_eq!(s.git(&["show", "main:far/copy"]), "far", "{kind}");
        s.git(&["fsck", "--no-dangling"]);
    }
}

#[test]
fn the_users_hooks_run_wherever_they_live_and_setup_cannot_replace_them() {
    let notes = r#"echo "$(cat "$(dirname "$0")/../../note")" >> "$S/ran""#;
    for (dir, setting) in [
        (".git/hooks", ""),
        (".husky/_", "git config core.hooksPath .husky/_; echo .husky > .git/info/exclude"),
        ("../shared/hooks", "git config --global core.hooksPath '~/shared/hooks'"),
        ("tools/hooks", r#"git config core.hooksPath "$PWD/tools/hooks""#),
    ] {
        let install =
            r#"d=$(git rev-parse --git-path hooks); [ ! -d "$d" ] || echo exit 1 > "$d/pre-push""#;
        let s = Scratch::project("A-1", WRITES, "setup = 'sh $S/setup'");
        s.write("../setup", install);
        s.write("note", "found\n");
        s.write("../note", "found\n");
        s.commit();
        s.hook(&format!("{dir}/pre-commit"), notes);
        s.sh(setting).ok();
        s.run().ok();
        assert_eq!((&*s.read("ran"), &*s.result_files("A-1")), ("found\n", "A-1.txt"), "{dir}");
        assert!(!s.repo.join(dir).join("pre-push").exists(), "{dir}");
    }
}

#[test]
fn hooks_that_only_setup_switches_on_are_protected() {
    let agent = r#"echo '{"tool_name":"Bash","tool_input":{"command":"rm .husky/pre-commit"}}' |
        tenure guard hook; echo $? > "$S/verdict"; echo 'exit 0' >> .husky/pre-commit"#;
    let s = Scratch::project("A-1", agent, "setup = 'git config core.hooksPath .husky/_'");
    s.hook(".husky/pre-commit", "true");
    s.commit();
    s.run().ok();
    assert_eq!(s.read("verdict"), "2\n");
    s.tenure(&["pack", "list"]).ok().prints(".husky/pre-commit");
}

#[test]
fn a_filter_finds_its_key_in_the_git_directory_and_cannot_remove_the_users() {
    let agent = r#"cp private.txt copy.txt; git add -A; git commit -qm Copy"#;
    let s =
        Scratch::project("A-1", agent, r#"check = 'rm -r "$(git rev-parse --git-dir)/git-crypt"'"#);
    s.write(".git/git-crypt/keys/default", "key");
    let filter = r#"test -e "$(git rev-parse --git-dir)/git-crypt/keys/default" && tr a-z n-za-m"#;
    for (key, value) in [("clean", filter), ("smudge", filter), ("required", "true")] {
        s.git(&["config", &format!("filter.crypt.{key}"), value]);
    }
    s.write(".gitattributes", "private.txt filter=crypt\n");
    s.write("private.txt", "hello\n");
    s.commit();
    s.run().ok();
    assert_eq!(s.git(&["show", "tenure/A-1:copy.txt"]), "hello");
    assert_eq!(s.read("repo/.git/git-crypt/keys/default"), "key");
}

#[test]
fn a_submodule_that_the_user_never_initialised_is_not_fetched() {
    let s = Scratch::project("A-1", "ls used unused > seen", "");
    s.sh("git config --global protocol.file.allow always
        for m in used unused; do git clone -q . ../$m; git submodule -q add $S/$m $m; done")
        .ok();
    s.commit();
    s.sh("git submodule -q deinit unused; rm -rf ../unused").ok();
    s.run().ok();
    assert!(s.git(&["show", "tenure/A-1:seen"]).starts_with("unused:\n\nused:\nREADME"));
}

#[test]
fn worktreeinclude_names_ignored_files_that_each_tree_gets() {
    let s = Scratch::project(
        "A-1",
        "find . -type f | sort | xargs > $S/saw; git add -f .env; echo x > f",
        "",
    );
    s.write(".gitignore", ".env\nlocal/\n*.log\n");
    s.write(".worktreeinclude", ".env\nlocal/*.md\nuntracked\n");
    s.commit();
    ["local/notes.md", "local/other", ".env", "big.log", "untracked"]
        .iter()
        .for_each(|it| s.write(it, "x"));
    s.run().ok();
    let saw = "./.env ./.git ./.gitignore ./.worktreeinclude ./README ./local/notes.md ./tenure.toml ./todo.md\n";
    assert_eq!((&*s.read("saw"), &*s.result_files("A-1")), (saw, "f"));
}

#[test]
fn clean_saves_a_tree_that_the_ledger_no_longer_knows() {
    let s = Scratch::project(
        "A-1",
        &format!("git commit -q --allow-empty -m Mine; echo half > notes\n{WAITS}"),
        "",
    );
    let run = s.spawn(&["run"]);
    let (agent, worker) = (s.started(1), s.worker_pid());
    drop(run);
    [s.daemon_pid(), worker].into_iter().for_each(|pid| signal(pid, Signal::KILL));
    s.sh("rm -r ../home/ledger.sqlite* ../home/rows").ok();
    s.tenure(&["clean"]).ok().prints("is in it");
    signal(agent, Signal::KILL);
    crate::harness::until("the agent is gone", || s.processes().is_empty());
    s.tenure(&["clean"]).ok().prints("saved as refs/tenure/attempts/A-1/w-1");
    assert_eq!(
        s.git(&["log", "-2", "--glob=refs/tenure/attempts", "--format=%s"]),
        "Unfinished work of w-1\nMine"
    );
    s.assert_tidy();
    assert_eq!(s.refs("refs/tenure/bases"), [""; 0]);
}

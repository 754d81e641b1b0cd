//! Trees that are deleted, and files that cannot be read.

use std::os::unix::process::CommandExt;

use crate::fleet::WRITES;
use crate::harness::{Scratch, TENURE, ran};

/// Runs `first` in an item's first launch, and notes the files that its second launch finds.
fn first_launch(first: &str) -> String {
    format!(
        "if mkdir $S/once-$TENURE_ITEM; then\n{first}\nelse ls *.txt > $S/found-$TENURE_ITEM; {WRITES}; fi"
    )
}

#[test]
fn what_is_left_of_a_deleted_tree_is_saved_and_the_next_agent_goes_on_from_it() {
    let first = r#"echo a > committed.txt; git add -A; git commit -qm "Mine, $TENURE_ITEM"
        echo b > staged.txt; git add -A; tree=$PWD; dir=$(git rev-parse --absolute-git-dir); cd /
        case $TENURE_ITEM in
        A-1) rm -r $tree;;
        A-2) rm -r $tree; exit 1;;
        A-3) rm -r $tree; mkdir $tree; echo c > $tree/later.txt;;
        A-4) case $dir in *.state/git) rm -rf ${dir%/git};; esac;;
        esac"#;
    let s = Scratch::project("A-1 A-2 A-3 A-4", &first_launch(first), "attempts = 1");
    let run = s.run();
    let saved = s.git(&["log", "--glob=refs/tenure/attempts", "--format=%s"]);
    for item in ["A-1", "A-2", "A-3"] {
        assert!(saved.contains(&format!("Mine, {item}")), "{saved}\n{run:#?}");
    }
    run.ok();
    for (item, later) in [("A-1", ""), ("A-2", ""), ("A-3", "later.txt\n"), ("A-4", "")] {
        let found = format!("committed.txt\n{later}staged.txt\n");
        assert_eq!(s.read(&format!("found-{item}")), found);
        let changed = s.git(&["diff", "--name-only", "main", &format!("tenure/{item}")]);
        assert_eq!(changed + "\n", format!("{item}.txt\n{found}"));
    }
    s.assert_tidy();
    assert_eq!(s.refs("refs/tenure/bases"), [""; 0]);
}

#[test]
fn a_tree_that_is_deleted_while_its_work_is_being_saved_keeps_its_commits_and_its_files() {
    // Tenure's own `git add` starts the filter, just after it has found README gone.
    let script = r#"echo a > committed.txt; git add -A; git commit -qm Mine
        git config filter.deletes.clean "cat; find $PWD -mindepth 1 -delete"
        echo 'late.txt filter=deletes' > "$(git rev-parse --git-path info/attributes)"
        rm README; echo b > late.txt; exit 1"#;
    let s = Scratch::project("A-1", script, "attempts = 1");
    s.run().exits(1);
    let saved = s.refs("refs/tenure/attempts").remove(0);
    let changed = s.git(&["diff", "--name-status", "main", &saved]);
    assert_eq!(changed, "A\tcommitted.txt\nA\tlate.txt");
    s.assert_tidy();
}

#[test]
fn a_tree_that_is_deleted_under_a_hook_or_a_check_costs_no_agent_run() {
    let deletes = |name| format!("if mkdir $S/{name}; then rm -r $PWD; exit 1; fi");
    let work = format!("attempts = 1\ncheck_base = false\ncheck = '{}'", deletes("check"));
    let s = Scratch::project("A-1", WRITES, &work);
    s.write(".git/hooks/pre-commit", format!("#!/bin/sh\n{}", deletes("hook")));
    s.sh("chmod +x .git/hooks/pre-commit").ok();
    s.run().ok();
    assert_eq!((&*s.states(), &*s.launches()), ("A-1:review", "A-1"));
    s.sh("test -d ../check -a -d ../hook").ok();
    s.assert_tidy();
}

#[test]
fn files_in_an_unreadable_directory_are_saved_or_their_tree_is_kept() {
    let script = "mkdir -p a/b; echo x > a/b/hidden; echo x > seen; chmod 0 a/b/hidden a/b a
        [ $TENURE_ITEM = A-1 ] || mv $S/foreign .";
    let is_root = rustix::process::geteuid().is_root();
    // Only root can give a directory to another user.
    let s = Scratch::project(if is_root { "A-1 A-2" } else { "A-1" }, script, "attempts = 1");
    s.sh(&format!("cp '{TENURE}' ../tenure; git config --global safe.directory '*'")).ok();
    let mut run = s.command(s.root.join("tenure").to_str().unwrap());
    if is_root {
        s.sh("chown -R 65534:65534 ..; mkdir -m 733 ../foreign; echo x > ../foreign/file").ok();
        run.uid(65534).gid(65534);
    }
    let run = ran(run.arg("run"));
    assert_eq!(s.git(&["diff", "--name-only", "main", "tenure/A-1"]), "a/b/hidden\nseen");
    if is_root {
        run.exits(1).prints("foreign cannot be read").prints("its tree is kept");
        s.sh("cat ../home/trees/*/foreign/file").ok();
    }
}

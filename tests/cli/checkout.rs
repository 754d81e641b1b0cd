//! A person who uses git in the tree that has the target checked out, while a result lands there.

use crate::fleet::WRITES;
use crate::harness::{Running, Scratch, Signal, alive, signal, until};

/// Nothing has changed yet, then the index, then the target too, then the files too.
const STEPS: [&str; 4] = ["locked", "staged", "moved", "updated"];
const COMMITS: [&str; 4] = [
    "git commit -qm Mine",
    "git commit -qam Mine",
    "git commit -qm Mine mine",
    "git commit -q --amend --no-edit",
];
/// Says that it was called, and returns once `$S/go` exists.
const PAUSES: &str = "echo >> $S/paused; until [ -e $S/go ]; do sleep 0.02; done";

/// The item adds, changes and removes a file. The person has staged a change of their own.
fn project() -> Scratch {
    let script = format!("{WRITES}; echo agent >> README; rm old");
    let s = Scratch::project("A-1", &script, "land = 'merge'\ntarget = 'main'");
    s.sh("git config user.name T; git config user.email t@t; echo > old; echo > mine").ok();
    s.commit();
    s.sh("echo staged > mine; git add mine").ok();
    s
}

impl Scratch {
    /// Kills the worker at a point, and all that would recover it.
    fn kill_all_at(&self, point: &str) {
        let (run, worker) = self.suspended_at(point, &["run"]);
        let daemon = self.daemon_pid();
        drop(run);
        for pid in [daemon, worker] {
            signal(pid, Signal::KILL);
            until("it is dead", || !alive(pid));
        }
    }

    fn executable(&self, name: &str, body: &str) {
        self.write(name, format!("#!/bin/sh\n{body}\n"));
        self.sh(&format!("chmod +x {name}")).ok();
    }

    fn in_background(&self, script: &str) -> Running {
        Running::start(self.command("sh").args(["-c", script]))
    }

    /// After the person has committed all that they see, the target has their work and the item's.
    #[track_caller]
    fn assert_both_kept(&self, case: &str) {
        self.sh("git commit -qam Again");
        let kept = self
            .sh("git ls-tree --name-only main old; git show main:README main:A-1.txt main:mine");
        assert_eq!(kept.stdout, "scratch\nagent\ndone\nstaged\n", "{case}");
        assert_eq!(
            (self.git(&["status", "--porcelain"]), self.launches(), self.states()),
            (String::new(), "A-1".into(), "A-1:done".into()),
            "{case}"
        );
        assert_eq!(self.sh("ls -d .git/tenure-checkout").stdout, "", "{case}");
        self.assert_tidy();
    }
}

/// A `git` that commits for the person as soon as Tenure's own command has moved the target.
#[test]
fn a_commit_just_after_the_target_moved_keeps_the_landed_work() {
    for commit in &COMMITS[..2] {
        let s = project();
        let git = s.sh("command -v git").ok().stdout.trim().to_owned();
        let tip = s.git(&["rev-parse", "main"]);
        s.executable(
            "../bin/git",
            &format!(
                r#"case " $* " in *" update-ref "*) ;; *) exec {git} "$@" ;; esac
{git} "$@" || exit
cd {repo}; PATH=${{PATH#*/bin:}}
[ $({git} rev-parse main) = {tip} ] || ! mkdir ../aimed 2>&- || {commit} > /dev/null 2>&1
exit 0"#,
                repo = s.repo.display()
            ),
        );
        s.sh("PATH=$S/bin:$PATH tenure run").ok();
        assert!(s.root.join("aimed").exists());
        s.assert_both_kept(commit);
    }
}

#[test]
fn after_a_kill_at_any_step_every_commit_is_refused_until_the_next_run() {
    for step in STEPS {
        let s = project();
        s.kill_all_at(step);
        for commit in COMMITS {
            s.sh(commit).exits(128).says("index.lock");
        }
        s.run().ok();
        assert_eq!(s.git(&["status", "--porcelain"]), "M  mine", "{step}");
        s.assert_both_kept(step);
    }
}

#[test]
fn a_person_who_removes_the_lock_and_commits_keeps_the_landed_work() {
    for is_killed in [true, false] {
        let s = project();
        let suspended = (!is_killed).then(|| s.suspended_at("moved", &["run"]));
        if is_killed {
            s.kill_all_at("moved");
        }
        s.sh("rm -f .git/index.lock; git commit -qm Mine").ok();
        let run = suspended.map(|(run, worker)| (signal(worker, Signal::CONT), run).1);
        run.map_or_else(|| s.run(), Running::wait).ok();
        s.assert_both_kept(&format!("killed: {is_killed}"));
    }
}

#[test]
fn a_person_who_removes_the_lock_and_commits_before_the_target_moved_gets_the_files_too() {
    let s = project();
    s.kill_all_at("staged");
    s.sh("rm .git/index.lock; git commit -qm Mine; tenure clean").ok();
    assert_eq!(
        (s.git(&["status", "--porcelain"]), s.read("repo/README")),
        (String::new(), "scratch\nagent\n".into())
    );
}

#[test]
fn a_linked_worktree_is_locked_and_repaired_and_the_other_trees_are_left_alone() {
    let s = project();
    s.sh("git switch -qc aside; git worktree add -q ../linked main").ok();
    s.kill_all_at("moved");
    s.sh("git -C ../linked commit -qam Mine").exits(128).says("worktrees/linked/index.lock");
    s.sh("git commit -qm Mine; rm -rf ../home; tenure clean").ok();
    assert_eq!(
        (s.git(&["-C", "../linked", "status", "--porcelain"]), s.read("linked/A-1.txt")),
        (String::new(), "done\n".into())
    );
    assert_eq!(s.sh("find .git -name '*.lock'; ls A-1.txt").stdout, "");
}

#[test]
fn a_recovery_that_is_killed_is_repeated() {
    let s = project();
    s.kill_all_at("moved");
    for step in ["updated", "indexed", "unlocking"] {
        s.arm(step, Signal::KILL);
        s.sh("mkdir -p ../other; ln -sfn ../home/faults ../other/faults").ok();
        s.sh("TENURE_HOME=$S/other exec tenure clean").exits(137);
        s.sh(COMMITS[1]).exits(128);
    }
    s.run().ok();
    s.assert_both_kept("");
}

#[test]
fn a_move_is_finished_or_undone_without_the_ledger_that_began_it() {
    for (step, readme) in [("staged", "scratch\n"), ("moved", "scratch\nagent\n")] {
        let s = project();
        s.kill_all_at(step);
        // The commit that was about to land is then gone too.
        s.sh("git for-each-ref --format='delete %(refname)' refs/tenure refs/lease | git update-ref --stdin").ok();
        s.sh("rm -rf ../home; git gc -q --prune=now; tenure clean").ok();
        assert_eq!(
            (s.git(&["status", "--porcelain"]), s.read("repo/README")),
            ("M  mine".into(), readme.into())
        );
        s.sh(COMMITS[0]).ok();
    }
}

#[test]
fn recovery_leaves_a_lock_that_is_not_its_own_however_old() {
    let s = project();
    s.kill_all_at("moved");
    s.sh("rm -f .git/index.lock; touch -t 200001010000 .git/index.lock").ok();
    s.tenure(&["clean"]).exits(75).says("index.lock is in the way");
    s.sh("rm .git/index.lock").ok();
    s.run().ok();
    s.assert_both_kept("");
}

#[test]
fn nobody_takes_over_while_a_git_of_the_killed_worker_may_still_move_the_target() {
    let s = project();
    let git = s.sh("command -v git").ok().stdout.trim().to_owned();
    let (lock, root) = (s.repo.join(".git/index.lock"), s.root.display());
    s.executable(
        "../bin/git",
        &format!(
            r#"case " $* " in *" update-ref "*) [ ! -e {lock:?} ] || {{
  S={root}; cat > $S/input; {PAUSES}; exec {git} "$@" < $S/input; }} ;; esac
exec {git} "$@""#
        ),
    );
    let run = s.in_background("PATH=$S/bin:$PATH exec tenure run");
    s.lines("paused", 1);
    let (daemon, worker) = (s.daemon_pid(), s.worker_pid());
    drop(run);
    [daemon, worker].into_iter().for_each(|pid| signal(pid, Signal::KILL));
    until("the worker is dead", || !alive(worker));
    s.sh("TENURE_HOME=$S/other tenure clean; touch ../go").ok();
    until("the target has moved", || s.landed(".git") == "A-1 1");
    s.sh(COMMITS[0]).exits(128);
    s.run().ok();
    s.assert_both_kept("");
}

#[test]
fn a_commit_whose_editor_or_hook_is_running_is_refused_or_goes_first() {
    for (commit, has_the_lock) in [
        ("GIT_EDITOR=$S/pauses git commit -em Mine", false),
        ("cp ../pauses ../pre-commit; git -c core.hooksPath=$S commit -m Mine", false),
        ("GIT_EDITOR=$S/pauses git commit -aem Mine", true),
    ] {
        let s = project();
        s.executable("../pauses", PAUSES);
        let person = s.in_background(commit);
        s.lines("paused", 1);
        s.run().exits(if has_the_lock { 75 } else { 0 });
        s.write("../go", "");
        person.wait().exits(if has_the_lock { 0 } else { 128 });
        s.run().ok();
        s.assert_both_kept(commit);
    }
}

/// Git asks the file system monitor after it has read the index, and before it locks it.
#[test]
fn a_commit_that_read_the_index_before_the_move_does_not_write_it_back() {
    let s = project();
    s.executable("../pauses", &format!("{PAUSES}; exit 1"));
    let person = s.in_background("exec git -c core.fsmonitor=$S/pauses commit -m Mine");
    s.lines("paused", 1);
    let run = s.spawn(&["run"]);
    until("the index has the new file", || {
        s.sh("test -e A-1.txt && git diff-files --quiet && git ls-files A-1.txt").stdout
            == "A-1.txt\n"
    });
    s.write("../go", "");
    person.wait().exits(128);
    run.wait().ok();
    s.assert_both_kept("");
}

#[test]
fn a_person_who_switches_to_or_from_the_target_just_before_it_moves_loses_nothing() {
    for (before, during) in [("aside", "main"), ("main", "aside")] {
        let s = project();
        s.sh(&format!("git branch aside; git switch -q {before}")).ok();
        let (run, worker) = s.suspended_at("fencing", &["run"]);
        s.git(&["switch", "-q", during]);
        signal(worker, Signal::CONT);
        run.wait().ok();
        assert_eq!(s.git(&["status", "--porcelain"]), "M  mine", "{during}");
        s.git(&["switch", "-q", "main"]);
        s.assert_both_kept(during);
    }
}

#[test]
fn a_move_that_is_cut_short_is_finished_with_links_filters_and_a_sparse_checkout() {
    let script = "ln -sf mine link; echo new >> text; echo whole > half; echo new >> far/old
        echo new > far/new; rm -r dir; echo file > dir";
    let s = Scratch::project("A-1", script, "land = 'merge'");
    s.sh("mkdir far dir; echo old | tee text far/old dir/file; ln -s text link").ok();
    s.write(".gitattributes", "text eol=crlf\n");
    s.commit();
    s.sh("rm text; git checkout text; git sparse-checkout set dir; git update-index --split-index")
        .ok();
    s.kill_all_at("moved");
    s.write("half", "wh");
    s.run().ok();
    assert_eq!(s.git(&["status", "--porcelain"]), "");
    assert_eq!(
        s.sh("readlink link; cat text half dir; ls far").stdout,
        "mine\nold\r\nnew\r\nwhole\nfile\n"
    );
}

/// `pack apply` changes the files and the index first, and git's own commit then moves the branch.
#[test]
fn a_commit_after_pack_apply_was_killed_keeps_the_pack() {
    for point in ["applying", "applied", "deciding"] {
        let s = Scratch::project("A-1", "echo '# new' >> tenure.toml", "land = 'merge'");
        s.run().ok();
        let packs = s.tenure(&["pack", "list", "--json"]).ok().json();
        let apply = ["pack", "apply", crate::fleet::text(&packs[0]["id"])];
        s.arm(point, Signal::KILL);
        s.tenure(&apply).exits(137);
        s.commit();
        s.tenure(&apply).ok();
        s.commit();
        assert_eq!(s.git(&["show", "main:tenure.toml"]).matches("# new").count(), 1, "{point}");
    }
}

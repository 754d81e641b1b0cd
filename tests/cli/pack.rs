//! The gate on all that is published, the guarded push, and packs.

use crate::fleet::{WAITS, WRITES, text};
use crate::harness::{Ran, Scratch};

const PROPOSES: &str = "echo '# more' >> tenure.toml; git diff | tenure pack propose --why 'Needs more' $HALT; git checkout -q tenure.toml";

fn only_pack(s: &Scratch) -> String {
    let packs = s.tenure(&["pack", "list", "--json"]).ok().json();
    assert_eq!(packs.as_array().unwrap().len(), 1, "{packs}");
    text(&packs[0]["id"]).to_owned()
}

fn events(s: &Scratch, kind: &str) -> String {
    let ledger = rusqlite::Connection::open(s.home.join("ledger.sqlite")).unwrap();
    let query = "SELECT coalesce(group_concat(text, '|'), '') FROM events WHERE kind = ?";
    ledger.query_row(query, [kind], |row| row.get(0)).unwrap()
}

/// Runs a script as a dispatched agent, and returns its exit code and its log.
fn dispatched(s: &Scratch, script: &str) -> Ran {
    let ran = s.tenure(&["dispatch", "--wait", "--", "sh", "-ec", script]);
    Ran { stdout: s.tenure(&["logs", ran.stdout.trim()]).ok().stdout, ..ran }
}

fn with_origin(work: &str) -> Scratch {
    let s = Scratch::project("A-1", WRITES, work);
    s.sh("git config user.name T; git config user.email t@t").ok();
    s.add_origin();
    s
}

#[test]
fn an_agent_never_edits_what_judges_it() {
    for change in [
        "echo '# mine' >> tenure.toml",
        "git mv tenure.toml other.toml",
        "chmod +x ci/test.sh",
        "rm -r ci; ln -s /tmp ci",
        "ln -s $S/repo/ci/test.sh shortcut",
        "ln -s ci/test.sh shortcut",
        "echo exit >> agent.sh",
    ] {
        let s = Scratch::project("A-1", "", "land = 'merge'\n[guard]\nprotect = ['ci/**']");
        s.write("ci/test.sh", "false\n");
        s.write("agent.sh", format!("{WRITES}; {change}\n"));
        s.commit();
        s.tenure(&["run", "--", "sh", "agent.sh"]).ok().prints("pack p-");
        assert_eq!(
            (s.landed(".git"), s.states(), s.refs("refs/heads").len()),
            (String::new(), "A-1:review".into(), 1),
            "{change}"
        );
        s.tenure(&["pack", "apply", &only_pack(&s)]).ok().prints("as commit");
        assert_eq!((s.landed(".git"), s.states()), ("A-1 1".into(), "A-1:done".into()), "{change}");
        assert_eq!(
            (s.git(&["status", "--porcelain"]), s.read("repo/A-1.txt")),
            (String::new(), "done\n".into())
        );
    }
}

#[test]
fn a_proposal_counts_as_the_result_and_applying_it_records_who_and_why() {
    let s = Scratch::project("A-1", PROPOSES, "");
    s.run().ok().prints("Ready for review");
    let id = only_pack(&s);
    s.tenure(&["pack", "show", &id])
        .ok()
        .prints("w-1 on A-1")
        .prints("Needs more")
        .prints("\n+# more");
    assert_eq!(events(&s, "pack"), format!("the pack {id} waits: Needs more"));
    dispatched(&s, &format!("tenure pack apply {id}")).exits(75).prints("only a person");

    s.sh("git config user.name Owner; echo staged >> README; git add README").ok();
    s.tenure(&["pack", "apply", &id, "--why", "Agreed"]).ok();
    assert_eq!(s.git(&["show", "--format=", "--name-only"]), "tenure.toml");
    assert_eq!(
        (s.git(&["status", "--porcelain"]), s.states()),
        ("M  README".into(), "A-1:done".into())
    );
    assert_eq!(events(&s, "decision"), format!("{id} was applied by Owner: Agreed"));
    s.tenure(&["pack", "drop", &id]).exits(1).says("already applied");
}

#[test]
fn a_pack_applies_exactly_what_was_shown_or_nothing() {
    let s = Scratch::project("A-1", "echo x >> README; echo '# more' >> tenure.toml", "");
    s.run().ok();
    let id = only_pack(&s);
    s.sh("echo '# meanwhile' >> tenure.toml").ok();
    s.tenure(&["pack", "apply", &id]).exits(1).says("nothing was changed");
    assert_eq!(s.git(&["status", "--porcelain"]), "M tenure.toml");

    let other = s.sh("git diff | tenure pack propose; git checkout -q .").ok().stdout;
    let waiting = |id: &str| format!("refs/tenure/packs/waiting/{}", id.trim());
    s.git(&["update-ref", &waiting(&other), &waiting(&id)]);
    s.tenure(&["pack", "apply", other.trim()]).exits(1).says("moved to other content");
    s.sh("echo words | tenure pack propose").exits(2).says("not a patch");

    s.tenure(&["pack", "drop", &id]).ok();
    s.tenure(&["items"]).ok().prints("parked").prints("was dropped");
}

#[test]
fn a_halting_pack_stops_its_repository_until_it_is_decided() {
    let s = Scratch::project(
        "A-1 A-2",
        &format!("[ $TENURE_ITEM = A-2 ] || {{ HALT=--halt; {PROPOSES}; }}; {WRITES}"),
        "jobs = 1\nland = 'merge'",
    );
    s.run().exits(75).says("halts this repository");
    assert_eq!(s.tenure(&["dispatch", "--json"]).exits(75).json()["refused"], "paused");
    assert_eq!(
        (s.landed(".git"), s.refs("refs/heads/tenure").len()),
        (String::new(), 1),
        "half of the work does not land alone"
    );
    s.tenure(&["pack", "drop", &only_pack(&s)]).ok();
    s.run().ok();
    assert_eq!(s.states(), "A-1:review A-2:done");
}

#[test]
fn a_proposal_from_a_sandbox_is_announced_by_its_worker() {
    let s = Scratch::project("", "", "");
    dispatched(&s, &format!("export TENURE_HOME=/dev/null/closed; {PROPOSES}")).ok();
    assert!(events(&s, "pack").contains(&only_pack(&s)));
}

#[test]
fn a_plain_push_fails_in_a_workers_environment_and_nowhere_else() {
    let s = with_origin("");
    s.sh("git clone -q --bare . ../second.git; git remote add same ../second.git; git config remote.same.pushurl ../second.git
        git remote add split ../nowhere; git config remote.split.pushurl $S/second.git").ok();
    let script = "for to in origin ../origin.git same split; do git push $to HEAD:sneak && exit 9; done
        git fetch origin; git fetch same; git init -q --bare ../scratch.git; git push ../scratch.git HEAD:fine";
    dispatched(&s, script).ok().prints("use `tenure push`");
    s.agent(&format!("{WRITES}; ! git push origin HEAD:refs/heads/sneak"));
    s.run().ok().prints("Ready for review");
    assert_eq!(s.sh("git ls-remote origin sneak; git ls-remote same sneak").ok().stdout, "");
}

#[test]
fn the_guarded_push_takes_only_the_workers_own_branch_and_only_forwards() {
    let s = with_origin("");
    s.git(&["push", "-q", "origin", "main:release"]);
    let work = "date +%N > f; git add f; git commit -qm Work; tenure push";
    dispatched(&s, work).exits(1).prints("main is a branch that others build on");
    dispatched(&s, &format!("git switch -qc release; {work}"))
        .exits(1)
        .prints("not the branch that you were started on");
    dispatched(&s, &format!("git switch -qc mine; {work}; {work}")).ok();
    dispatched(&s, work).ok();
    assert_eq!(
        s.git(&["--git-dir", "../origin.git", "rev-parse", "mine"]),
        s.git(&["rev-parse", "HEAD"])
    );
    dispatched(&s, "git commit -q --amend -m Other; tenure push")
        .exits(1)
        .prints("only fast-forwards");
    dispatched(&s, "git worktree add -q ../side; cd ../side; tenure push").exits(1).prints("holds");
    s.tenure(&["push"]).exits(2);
    s.agent(&format!("{WRITES}; ! tenure push"));
    s.run().ok().prints("Ready for review");
    assert_eq!(s.git(&["ls-remote", "--heads", "origin"]).lines().count(), 3);
}

#[test]
fn the_guarded_push_refuses_any_commit_in_the_range_that_touches_a_protected_file() {
    let s = with_origin("[guard]\nprotect = ['ci/**']");
    s.git(&["branch", "before"]);
    s.write("ci/test", "");
    s.commit();
    s.git(&["push", "-q", "origin", "main"]);
    for (n, (change, refusal)) in [
        ("echo x >> tenure.toml; git commit -qam Edit; git revert --no-edit HEAD", "touches tenure.toml"),
        ("git mv ci/test elsewhere; git commit -qm Move", "touches ci/test"),
        ("echo x > ci/test; git commit -qam Edit; : > tenure.toml", "touches ci/test"),
        ("git reset -q --hard before; git commit -q --allow-empty -m Work; git merge -q -s ours -m Merge main", "touches ci/test"),
        ("git commit -q --allow-empty -m Work -m 'Tenure-Item: A-1 1'", "trailer"),
        ("git reset -q --hard before; git commit -q --allow-empty -m Work; git merge -q -m Merge main", ""),
    ].into_iter().enumerate() {
        let ran = dispatched(&s, &format!("git switch -qc try-{n}; {change}; tenure push"));
        ran.exits(i32::from(!refusal.is_empty())).prints(refusal);
        s.git(&["switch", "-qf", "main"]);
    }
    assert_eq!(s.git(&["ls-remote", "--heads", "origin"]).lines().count(), 2);
}

#[test]
fn a_worker_that_was_stopped_pushes_nothing() {
    let s = with_origin("");
    s.agent(&format!("git switch -qc mine; trap 'tenure push 2> $S/said; exit' TERM\n{WAITS}"));
    s.host_config("stop_grace = '1m'");
    s.tenure(&["dispatch"]).ok();
    s.started(1);
    s.tenure(&["stop", "w-1"]).ok();
    assert_eq!(s.git(&["ls-remote", "origin", "mine"]), "");
}

#[test]
fn a_patch_that_happens_to_fit_backwards_is_still_applied() {
    let s = Scratch::project("", "", "");
    s.write("jobs", "a b c retry d e f a b c d e f ".replace(' ', "\n"));
    s.commit();
    let id = s
        .sh("sed -i '10a retry' jobs; git diff | tenure pack propose; git checkout -q jobs")
        .ok()
        .stdout;
    s.tenure(&["pack", "apply", id.trim()]).ok();
    assert_eq!(s.read("repo/jobs").matches("retry").count(), 2);
}

#[test]
fn a_result_that_became_a_pack_is_done_only_once_the_target_has_it() {
    let s = with_origin("remote = 'origin'\n[guard]\nprotect = ['*.txt']");
    s.run().ok();
    s.tenure(&["pack", "apply", &only_pack(&s)]).ok();
    assert_eq!(s.states(), "A-1:review");
    s.git(&["push", "-q", "origin", "main"]);
    assert_eq!(s.states(), "A-1:done");
}

/// As a displaced worker and its successor would leave them: the pack that the lease names, and
/// another of the same result.
fn twin_packs() -> (Scratch, String, String) {
    let s = with_origin("[guard]\nprotect = ['*.txt']");
    s.run().ok();
    let named = only_pack(&s);
    let copy = format!(
        "c=$(git commit-tree -m Twin refs/tenure/packs/waiting/{named}^{{tree}})
        id=p-$(printf %.10s $c); git update-ref refs/tenure/packs/waiting/$id $c; printf $id"
    );
    let twin = s.sh(&copy).ok().stdout;
    (s, named, twin)
}

#[test]
fn of_two_packs_of_one_result_only_one_lands_on_whichever_branch() {
    let (s, named, twin) = twin_packs();
    s.git(&["branch", "side"]);
    s.tenure(&["pack", "apply", &twin]).ok();
    for branch in ["side", "main"] {
        s.git(&["switch", "-q", branch]);
        s.tenure(&["pack", "apply", &named]).exits(1).says("landed already");
    }
    s.tenure(&["pack", "drop", &named]).ok();
    assert_eq!(s.states(), "A-1:done");
}

#[test]
fn a_pack_that_was_applied_and_undone_keeps_no_other_out() {
    let (s, named, twin) = twin_packs();
    s.tenure(&["pack", "apply", &twin]).ok();
    s.git(&["reset", "-q", "--hard", "HEAD~"]);
    s.tenure(&["pack", "apply", &named]).ok();
    assert_eq!(s.states(), "A-1:done");
}

#[test]
fn applying_again_after_a_crash_makes_the_commit() {
    for point in ["applied", "deciding"] {
        let s = with_origin("[guard]\nprotect = ['*.txt']");
        s.run().ok();
        let apply = ["pack", "apply", "--json", &only_pack(&s)];
        s.arm(point, crate::harness::Signal::KILL);
        s.spawn(&apply).wait();
        s.hit(point);
        assert_eq!(text(&s.tenure(&apply).ok().json()["commit"]), s.git(&["rev-parse", "HEAD"]));
        assert_eq!((&*s.states(), &*s.git(&["status", "--porcelain"])), ("A-1:done", ""));
    }
}

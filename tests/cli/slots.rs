//! Slots: stable trees, their ports, and the caches that survive in them.

use std::collections::BTreeSet;

use crate::fleet::{WAITS, WRITES, ids};
use crate::harness::Scratch;

/// `setup` installs the lock file's content, and notes each run with its tree's name.
const CACHED: &str = r#"cache = ['deps']
setup_inputs = ['lock']
setup = 'echo ${PWD##*/} >> $S/setups; test ! -e $S/broken && mkdir -p deps && cp lock deps/installed'
land = 'merge'"#;

fn cached(ids: &str, agent: &str, work: &str) -> Scratch {
    let s =
        Scratch::project(ids, &format!("set -e; {agent}\n{WRITES}"), &format!("{CACHED}\n{work}"));
    s.write(".gitignore", "deps\n*.tmp\n");
    s.write("lock", "1\n");
    s.commit();
    s
}

/// How often `setup` ran in an agent's tree, and in a check's.
fn setups(s: &Scratch) -> [usize; 2] {
    ["agent-", "check-"]
        .map(|kind| s.read("setups").lines().filter(|it| it.starts_with(kind)).count())
}

#[test]
fn setup_runs_once_for_each_tree_of_a_slot() {
    let s = cached(
        &ids(8),
        "cmp lock deps/installed; pwd >> $S/trees",
        "jobs = 2\ncheck = 'cmp lock deps/installed'",
    );
    s.run().ok();
    assert_eq!(s.landed(".git").split(", ").count(), 8);
    assert_eq!((setups(&s), BTreeSet::from_iter(s.read("trees").lines()).len()), ([2, 2], 2));

    s.tenure(&["clean", "--dry-run"]).ok().prints("free slot");
    s.tenure(&["clean"]).ok().prints("free slot");
    s.assert_tidy();
    assert_eq!(s.refs("refs/tenure/bases"), [""; 0]);
}

#[test]
fn setup_runs_again_when_an_input_changes_or_the_cache_is_gone() {
    let agent = "cmp lock deps/installed
        case $TENURE_ITEM in T-02) echo 2 > lock ;; T-03) rm -r deps ;; T-04) echo 3 | tee lock > deps/installed; exit 1 ;; esac";
    let s = cached(&ids(5), agent, "jobs = 1\nattempts = 1\ncheck = 'cmp lock deps/installed'");
    // One at a time, so that each starts from the one before it.
    ids(5).split_whitespace().for_each(|id| drop(s.tenure(&["run", "--only", id])));
    assert_eq!(s.states(), "T-01:done T-02:done T-03:done T-04:parked T-05:done");
    assert_eq!(setups(&s)[0], 4);
}

#[test]
fn a_cache_that_one_agent_damaged_does_not_fail_the_items_after_it() {
    let agent = "cmp lock deps/installed
        case $TENURE_ITEM in T-01) rm deps/installed ;; T-02) echo damaged > deps/installed ;; esac";
    let s = cached(&ids(3), agent, "jobs = 1\nattempts = 2");
    let told = s.run().ok().stderr;
    // A file that is gone is noticed at once, and one that was changed after a failure.
    assert!(told.contains("T-03 agent failed"), "{told}");
    assert_eq!((told.matches("agent failed").count(), setups(&s)[0]), (1, 3));
}

#[test]
fn nothing_that_an_agent_leaves_reaches_a_check_and_only_its_cache_the_next_agent() {
    let agent = "test ! -e junk.tmp; test ! -e locked.tmp; grep -q scratch README; test -z \"$(git config demo.x)\"
        touch deps/planted junk.tmp; git config demo.x y
        git update-index --skip-worktree README; echo hidden > README
        [ $TENURE_ITEM != T-02 ] || { mkdir -p locked.tmp/a; chmod -R a-w locked.tmp; }";
    let check = "check = 'test ! -e deps/planted && test ! -e junk.tmp'";
    let s = cached(&ids(3), agent, &format!("jobs = 1\nattempts = 1\n{check}"));
    s.run().ok();
    assert_eq!(s.states(), "T-01:done T-02:done T-03:done");
}

#[test]
fn a_slot_that_a_crash_or_a_failed_setup_left_in_doubt_is_rebuilt() {
    let agent = "test ! -e deps/half || echo stale >> $S/stale
        if rm $S/trouble; then touch deps/half; eval \"$(cat $S/how)\"; fi";
    for how in ["kill -9 $PPID; sleep 999", "sleep 999"] {
        let s = cached("A-1", agent, "jobs = 1\ntimeout = '3s'");
        s.write("../how", how);
        s.write("../trouble", "");
        s.run().ok();
        assert_eq!((setups(&s), &*s.read("stale")), ([2, 1], ""), "{how}");
    }
    let s = cached("A-1 A-2", "test ! -e deps/old; touch deps/old", "jobs = 1\ncheck_base = false");
    s.tenure(&["run", "--only", "A-1"]).ok();
    s.write("lock", "2\n");
    s.commit();
    s.write("../broken", "");
    s.run().exits(1);
    s.sh("rm ../broken; tenure run").ok();
    assert_eq!(s.launches(), "A-1 A-2");
}

#[test]
fn steps_that_run_at_once_have_different_slots_and_ports() {
    let note = "echo $TENURE_SLOT $TENURE_PORT >> $S/ports";
    let s = Scratch::project(
        "A-1 A-2",
        &format!("{note}\n{WAITS}\n{WRITES}"),
        "check = 'test $TENURE_PORT -ge 20000'",
    );
    let run = s.spawn(&["run"]);
    s.started(2);
    s.tenure(&["dispatch"]).ok();
    s.started(3);
    let given = s.read("ports");
    let column = |at| {
        BTreeSet::from_iter(
            given.lines().map(|it| it.split(' ').nth(at).unwrap().parse::<u32>().unwrap()),
        )
    };
    assert_eq!(column(0), [1, 2, 3].into());
    assert!(column(1).len() == 3 && column(1).iter().all(|port| port % 10 == 0), "{given}");
    s.release("all");
    run.wait().ok();
}

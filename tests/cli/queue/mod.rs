//! The merge queue, with real workers. `crate::chaos` and the model check have it too.

mod conflicts;
mod hosts;
pub mod stack;

use std::collections::BTreeSet;

use crate::fleet::{WAITS, WRITES, text};
use crate::harness::{Running, Scratch, Signal, signal, until};

/// The fault points that only a landing of several items has.
pub const POINTS_OF_A_BATCH: [&str; 2] = ["allowed", "carrying"];

/// Notes the items that it sees in `$S/checks`, waits while `$S/hold` exists, and fails on X.
const CHECK: &str = r#"[ -n "$TENURE_ITEM" ] || exit 0
echo $(ls *.txt | sed 's/.txt//') >> "$S/checks"
while [ -e "$S/hold" ]; do sleep 0.02; done
[ ! -e X.txt ]"#;

fn project(ids: &str, settings: &str) -> Scratch {
    let work = format!("land = 'merge'\ncheck = 'sh $S/check.sh'\nattempts = 1\n{settings}");
    let s = Scratch::lettered(ids, &format!("{WAITS}\n{WRITES}"), &work);
    s.host_config("max_workers = 16");
    s.write("../check.sh", CHECK);
    s.write("../hold", "");
    s
}

impl Scratch {
    /// Like [`Scratch::project`], for ids that a checklist would not take for such.
    pub fn lettered(ids: &str, script: &str, work: &str) -> Scratch {
        let s = Scratch::new();
        s.list_items(ids);
        s.agent(script);
        s.config(work);
        s.commit();
        s
    }

    fn list_items(&self, ids: &str) {
        let item = |id| format!("- {{id: {id}, title: Write about {id}}}\n");
        self.write("backlog.yml", ids.split_whitespace().map(item).collect::<String>());
    }

    /// Starts a run, and has the items join the queue in this order while the checks are held.
    fn fill_queue(&self, ids: &str) -> Running {
        let run = self.spawn(&["run"]);
        for id in ids.split(' ') {
            self.release(id);
            until(&format!("{id} is in the queue"), || self.activity(id).is_some());
            self.lines("checks", 1);
        }
        run
    }

    fn worker_of(&self, id: &str) -> Option<serde_json::Value> {
        self.workers().into_iter().find(|worker| worker["item"] == id)
    }

    fn activity(&self, id: &str) -> Option<String> {
        self.worker_of(id)?["activity"].as_str().map(String::from)
    }

    fn let_checks_end(&self) {
        std::fs::remove_file(self.root.join("hold")).unwrap();
    }

    fn checks(&self) -> String {
        Vec::from_iter(self.read("checks").lines().map(|line| line.replace(' ', ""))).join(" ")
    }

    /// The items of the target's trailers, oldest first.
    pub fn landed_items(&self) -> String {
        self.landed(".git").replace(" 1", "").replace(", ", "")
    }

    /// The same for each commit that the target has pointed at, going by its files.
    fn tips(&self) -> BTreeSet<String> {
        let files = |tip| self.git(&["ls-tree", "--name-only", tip]);
        let items = |tip| files(tip).lines().filter_map(|it| it.strip_suffix(".txt")).collect();
        self.git(&["rev-list", "--walk-reflogs", "main"]).lines().map(items).collect()
    }
}

#[test]
fn a_queued_result_frees_its_place_and_lands_in_the_order_in_which_it_joined() {
    let s = project("A B C D E", "jobs = 3\ntimeout = '1h'");
    let run = s.fill_queue("C A");
    // D and E take their places. That has to come before a third result fills the queue.
    s.started(5);
    s.release("B");
    until("B is in the queue", || s.activity("B").is_some());
    s.tenure(&["status"]).ok().prints("checking").prints("queued, third in line");
    s.tenure(&["why", "A"]).ok().prints("queued, second in line");
    let worker = s.worker_of("B").unwrap();
    assert_eq!((text(&worker["state"]), worker["position"].as_u64()), ("draining", Some(3)));
    s.let_checks_end();
    s.release("D");
    until("D has landed", || s.landed_items().contains('D'));
    s.release("E");
    run.wait().ok();
    assert_eq!((s.landed_items(), s.checks()), ("CABDE".into(), "C AC ABC ABCD ABCDE".into()));
}

#[test]
fn two_results_that_saw_different_tips_do_not_wait_for_each_other() {
    let s = project("A B C", "jobs = 3\n[queue]\nbatch = 3");
    let run = s.fill_queue("A B");
    s.arm("queued", Signal::STOP);
    s.release("C");
    let last = s.hit("queued");
    s.let_checks_end();
    // B is built on the new tip, and waits for C to join its batch.
    until("B is first", || {
        s.worker_of("A").is_none() && s.worker_of("B").is_some_and(|it| it["position"] == 1)
    });
    s.commit();
    signal(last, Signal::CONT);
    run.wait().ok();
    assert_eq!(s.landed_items(), "ABC");
}

#[test]
fn agents_do_not_run_far_ahead_of_the_queue() {
    let s = project("A B C D", "jobs = 1");
    let run = s.fill_queue("A B");
    s.tenure(&["why", "C"]).ok().prints("the merge queue is full, with 2 results");
    s.release("all");
    s.let_checks_end();
    run.wait().ok();
    assert_eq!(s.landed_items(), "ABCD");
}

#[test]
fn waiting_does_not_count_against_the_timeout() {
    let work = "land = 'merge'\ncheck = 'sleep 1'\ncheck_base = false\ntimeout = '4s'\njobs = 6\nattempts = 1";
    let s = Scratch::project("A B C D E F", WRITES, work);
    s.run().ok().prints("Done (6)");
}

#[test]
fn parallel_checks_run_at_once_and_those_behind_a_failure_are_not_blamed() {
    let s = project("A X Y", "[queue]\nparallel = 3");
    let run = s.fill_queue("A X Y");
    s.lines("checks", 3);
    assert_eq!(s.checks(), "A AX AXY");
    s.let_checks_end();
    run.wait().exits(1);
    assert_eq!((s.states(), s.launches()), ("A:done X:parked Y:done".into(), "A X Y".into()));
    assert_eq!(s.tips(), ["", "A", "AY"].map(String::from).into());
}

#[test]
fn one_check_covers_a_batch_and_each_item_is_still_a_commit() {
    let s = project("A B C D", "[queue]\nbatch = 4");
    let run = s.fill_queue("A B C D");
    s.let_checks_end();
    run.wait().ok();
    assert_eq!((s.checks(), s.landed_items()), ("A ABCD".into(), "ABCD".into()));
    assert_eq!(s.tips(), ["", "A", "ABCD"].map(String::from).into());
    assert_eq!(s.git(&["status", "--porcelain"]), "");
    s.assert_tidy();
}

#[test]
fn a_batch_that_fails_is_halved_until_one_result_is_to_blame() {
    let s = project("A B X Y Z", "jobs = 5\n[queue]\nbatch = 5");
    let run = s.fill_queue("A B X Y Z");
    s.let_checks_end();
    run.wait().exits(1);
    assert_eq!(s.states(), "A:done B:done X:parked Y:done Z:done");
    assert_eq!(s.checks(), "A ABXYZ ABX AB ABX ABYZ");
    assert_eq!(s.launches(), "A B X Y Z");
}

/// A is being checked, and B, C and D will share the next check and one landing.
fn batch_at(point: &str, signal: Signal) -> (Scratch, Running, u32) {
    let s = project("A B C D", "[queue]\nbatch = 4");
    let run = s.fill_queue("A B C D");
    s.arm(point, signal);
    s.let_checks_end();
    let pid = s.hit(point);
    (s, run, pid)
}

#[test]
fn whoever_is_killed_in_a_landing_of_several_each_lands_once_with_no_other_agent() {
    for point in POINTS_OF_A_BATCH {
        let (s, run, _) = batch_at(point, Signal::KILL);
        run.wait().ok();
        let mut landed = Vec::from_iter(s.landed_items().chars());
        landed.sort_unstable();
        assert_eq!((String::from_iter(landed), s.launches()), ("ABCD".into(), "A B C D".into()));
    }
}

#[test]
fn an_item_that_is_displaced_or_stopped_drops_out_of_a_landing_that_is_under_way() {
    for command in ["tenure lease release --force C", "tenure stop C"] {
        let (s, run, lander) = batch_at("carrying", Signal::STOP);
        // Nothing takes the item up again.
        s.tenure(&["pause"]).ok();
        s.sh(command).ok();
        signal(lander, Signal::CONT);
        run.wait();
        assert_eq!(s.landed_items(), "ABD", "{command}");
    }
}

#[test]
fn a_withdrawn_item_drops_out_of_its_batch() {
    let s = project("A B C D", "[queue]\nbatch = 4");
    let run = s.fill_queue("A B C D");
    s.list_items("A B D");
    s.let_checks_end();
    run.wait();
    assert_eq!(s.landed_items(), "ABD");
}

#[test]
fn the_order_outlasts_a_crash_of_everything() {
    let s = project("A B C D", "");
    let run = s.fill_queue("D B C A");
    let workers = s.workers();
    run.signal(Signal::KILL);
    run.wait();
    // None may move up while the others are being killed.
    for which in [Signal::STOP, Signal::KILL] {
        workers.iter().for_each(|worker| signal(crate::fleet::pid(worker), which));
    }
    until("they are recovered", || {
        s.workers().is_empty() && s.status()["unrecovered"][0].is_null()
    });
    s.let_checks_end();
    s.run().ok();
    assert_eq!((s.landed_items(), s.launches()), ("DBCA".into(), "A B C D".into()));
}

#[test]
fn a_target_that_moves_faster_than_the_check_is_backed_off_from() {
    let push = r#"[ -e "$S/quiet" ] || git -C "$S/repo" -c user.name=T -c user.email=t@t commit -q --allow-empty -m push"#;
    let s = Scratch::lettered(
        "A",
        WRITES,
        "land = 'merge'\ncheck = 'sh $S/push.sh'\ncheck_base = false",
    );
    s.write("../push.sh", push);
    let mut run = s.spawn(&["run"]);
    run.await_saying("commits reach it faster than results can be checked");
    s.write("../quiet", "");
    run.wait().ok();
    s.tenure(&["logs", "w-1"]).ok().prints("main has moved during each of 3 checks");
    assert_eq!(s.launches(), "A");
}

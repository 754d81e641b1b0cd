//! `stack = true`: items that start on results which are still in review.

use crate::fleet::WRITES;
use crate::harness::Scratch;

/// Each item depends on the one before it.
pub fn chain(ids: &str, work: &str) -> Scratch {
    let check = "check = 'echo $TENURE_ITEM >> $S/checks'\ncheck_base = false";
    let s = Scratch::project("", WRITES, &format!("stack = true\n{check}\n{work}"));
    let before = [""].into_iter().chain(ids.split(' '));
    let item = |(id, before)| format!("- {{id: {id}, title: Write, depends_on: [{before}]}}\n");
    s.sh("git rm -q todo.md").ok();
    s.write("backlog.yml", ids.split(' ').zip(before).map(item).collect::<String>());
    s.commit();
    s
}

impl Scratch {
    pub fn files_on(&self, branch: &str) -> String {
        let files = self.git(&["ls-tree", "--name-only", branch]);
        files.lines().filter_map(|file| file.strip_suffix(".txt")).collect()
    }

    /// A person adds a commit to the branch.
    pub fn commit_on(&self, branch: &str, script: &str) {
        self.git(&["switch", "-q", branch]);
        self.sh(script).ok();
        self.commit();
        self.git(&["switch", "-q", "main"]);
    }
}

#[test]
fn a_chain_is_worked_to_its_end_and_merges_as_a_whole() {
    let s = chain("A B C D E", "");
    s.run().ok().prints("Ready for review (5)");
    assert_eq!(s.files_on("tenure/E"), "ABCDE");
    s.git(&["merge", "-q", "tenure/E"]);
    s.run().ok().prints("5 done");
    assert_eq!((s.refs("refs/heads/tenure").len(), s.checks()), (0, "A B C D E".into()));
}

#[test]
fn children_follow_a_parent_that_is_changed_or_squashed_and_keep_a_persons_commits() {
    let s = chain("A B C", "");
    s.run().ok();
    s.commit_on("tenure/B", "echo mine > Y.txt");
    let persons = s.git(&["rev-parse", "tenure/B"]);
    s.commit_on("tenure/A", "echo mine > X.txt");
    s.run().ok();
    assert_eq!((s.files_on("tenure/C"), s.checks()), ("ABCXY".into(), "A B C B C".into()));
    s.git(&["merge-base", "--is-ancestor", &persons, "tenure/B"]);

    s.git(&["merge", "-q", "--squash", "tenure/A"]);
    s.commit();
    s.run().ok();
    assert_eq!((s.states(), s.launches()), ("A:done B:review C:review".into(), "A B C".into()));
    assert_eq!(s.git(&["diff", "--name-only", "main...tenure/B"]), "B.txt\nY.txt");
    s.git(&["merge", "-q", "tenure/C"]);
    assert_eq!(s.states(), "A:done B:done C:done");
}

#[test]
fn only_a_conflict_with_the_changed_parent_costs_an_agent() {
    let s = chain("A B", "");
    s.run().ok();
    s.commit_on("tenure/A", "echo mine > B.txt");
    s.run().ok();
    assert_eq!((s.states(), s.launches()), ("A:review B:review".into(), "A B B".into()));
    s.git(&["merge-base", "--is-ancestor", "tenure/A", "tenure/B"]);
}

#[test]
fn children_of_a_result_that_is_turned_down_wait() {
    let s = chain("A B C", "");
    s.run().ok();
    s.git(&["branch", "-qD", "tenure/A"]);
    s.run();
    assert_eq!((s.states(), s.launches()), ("A:parked B:waiting C:waiting".into(), "A B C".into()));
    s.tenure(&["retry", "A"]).ok();
    s.run().ok();
    assert_eq!((s.states(), s.launches()), ("A:review B:review C:review".into(), "A A B C".into()));
}

#[test]
fn a_child_that_was_merged_into_its_parent_is_done_with_that() {
    let s = chain("A B", "");
    s.run().ok();
    s.commit_on("tenure/A", "git checkout -q tenure/B B.txt");
    s.run().ok();
    s.git(&["branch", "-qD", "tenure/B"]);
    s.run().ok();
    assert_eq!((s.states(), s.launches()), ("A:review B:review".into(), "A B".into()));
    s.git(&["merge", "-q", "tenure/A"]);
    assert_eq!(s.states(), "A:done B:done");
}

#[test]
fn an_item_can_stand_on_several_results() {
    let s = chain("A", "");
    s.write(
        "backlog.yml",
        "- {id: A, title: a}\n- {id: B, title: b}\n- {id: C, title: c, depends_on: [A, B]}\n",
    );
    s.commit();
    s.run().ok();
    assert_eq!(s.files_on("tenure/C"), "ABC");
    s.run().ok();
    assert_eq!(s.lines("checks", 3).len(), 3);
}

#[test]
fn a_stacked_pull_request_is_for_its_parents_branch_until_that_is_merged() {
    let s = chain("A B", "land = 'pr'");
    s.add_origin();
    s.install_gh_stand_in();
    s.with_gh("run").ok();
    assert_eq!(s.pulls()[1]["baseRefName"], "tenure/A");
    s.sh("git fetch -q && git merge -q --squash origin/tenure/A").ok();
    s.commit();
    s.git(&["push", "-q", "origin", "main"]);
    s.with_gh("run").ok();
    assert_eq!((s.pulls().len(), &s.pulls()[1]["baseRefName"]), (2, &"main".into()));
    assert_eq!(s.git(&["-C", "../origin.git", "branch", "--list", "tenure/*"]).trim(), "tenure/B");
}

/// Every item rewrites one line.
fn chain_on_one_line() -> Scratch {
    let s = chain("A B C", "");
    s.agent(&format!("{WRITES}; echo $TENURE_ITEM > line"));
    s.run().ok();
    s
}

#[test]
fn what_a_person_merged_into_a_child_is_neither_its_own_work_nor_a_conflict() {
    let s = chain_on_one_line();
    s.commit_on("tenure/A", "echo other > line; touch X.txt");
    s.commit_on(
        "tenure/B",
        "git -c user.name=T -c user.email=t@t merge -q tenure/A; echo resolved > line",
    );
    s.commit_on("tenure/A", "git rm -q X.txt");
    s.tenure(&["why", "C"]).ok().prints("the next run builds it again");
    // The target is the one that the results were made for.
    s.git(&["switch", "-q", "tenure/A"]);
    s.tenure(&["run", "--only", "B"]).ok();
    assert_eq!((s.files_on("tenure/B"), s.launches()), ("AB".into(), "A B C".into()));
    assert_eq!(s.git(&["show", "tenure/B:line"]), "resolved");
    s.git(&["switch", "-q", "main"]);
    assert_eq!(s.states(), "A:review B:review C:review");
}

#[test]
fn a_squash_of_the_last_branch_finishes_the_chain_and_one_of_the_first_leaves_the_next_mergeable() {
    for (squashed, states) in [("C", "A:done B:done C:done"), ("A", "A:done B:review C:review")] {
        let s = chain_on_one_line();
        s.git(&["merge", "-q", "--squash", &format!("tenure/{squashed}")]);
        s.commit();
        assert_eq!(s.states(), states);
        assert!(!s.tenure(&["why", "B"]).ok().stdout.contains("conflicts with the target"));
    }
}

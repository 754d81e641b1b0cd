//! `stack = true`: items that start on results which are still in review.

use crate::fleet::WRITES;
use crate::harness::Scratch;

/// Each item depends on the one before it.
fn chain(ids: &str, work: &str) -> Scratch {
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
    fn files_on(&self, branch: &str) -> String {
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
    let s = chain("A B", "");
    s.run().ok();
    s.git(&["branch", "-qD", "tenure/A"]);
    s.run();
    assert_eq!((s.states(), s.launches()), ("A:parked B:waiting".into(), "A B".into()));
    s.tenure(&["retry", "A"]).ok();
    s.run().ok();
    assert_eq!((s.states(), s.launches()), ("A:review B:review".into(), "A A B".into()));
}

#[test]
fn a_child_that_was_merged_into_its_parent_is_done_with_that() {
    let s = chain("A B", "");
    s.run().ok();
    s.commit_on("tenure/A", "git checkout -q tenure/B B.txt");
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

//! Results that change the same lines.

use crate::fleet::{WAITS, WRITES};
use crate::harness::{Scratch, until};

/// Adds its line, or resolves the conflict that it was given.
const APPENDS: &str = r#"echo "$TENURE_ITEM" >> "$S/launches"; cat > "$S/prompt-$TENURE_ITEM"
sed -i '/^[<=>]\{7\}/d' CHANGELOG; grep -qx "$TENURE_ITEM" CHANGELOG || echo "$TENURE_ITEM" >> CHANGELOG"#;

fn changelog(ids: &str, work: &str) -> Scratch {
    let s = Scratch::lettered(ids, &format!("{WAITS}\n{APPENDS}"), &format!("jobs = 8\n{work}"));
    s.write("CHANGELOG", "Changes\n");
    s.commit();
    s
}

/// All agents start from the same commit.
fn run_together(s: &Scratch, agents: usize) {
    let run = s.spawn(&["run"]);
    s.started(agents);
    s.release("all");
    run.wait().ok();
}

#[test]
fn eight_items_that_add_to_one_changelog_all_land_and_each_conflict_is_resolved_once() {
    let s = changelog("A B C D E F G H", "land = 'merge'\ncheck = 'true'\nretry_from = 'work'");
    run_together(&s, 8);
    assert_eq!((s.read("repo/CHANGELOG").lines().count(), s.lines("launches", 8).len()), (9, 15));
    let lines = s.lines("repo/CHANGELOG", 9);
    let prompt = s.read(&format!("prompt-{}", lines[8]));
    let landed = format!("{}: Write about", lines[1]);
    assert!(
        prompt.contains("remove the markers:\n\nCHANGELOG") && prompt.contains(&landed),
        "{prompt}"
    );
}

#[test]
fn the_targets_merge_drivers_apply_whatever_is_checked_out() {
    let s = changelog("A B C", "land = 'merge'\ntarget = 'trunk'");
    s.sh("git switch -qc trunk && echo 'CHANGELOG merge=union' > .gitattributes").ok();
    s.commit();
    s.git(&["switch", "-q", "main"]);
    run_together(&s, 3);
    assert_eq!(
        (s.git(&["show", "trunk:CHANGELOG"]).lines().count(), s.launches()),
        (4, "A B C".into())
    );
}

#[test]
fn a_result_waits_while_an_agent_resolves_a_conflict_in_its_files() {
    let waits_again = r#"[ ! -e "$S/prompt-$TENURE_ITEM" ] || { touch "$S/resolving"; until [ -e "$S/go" ]; do sleep 0.02; done; }"#;
    let s = changelog("A B C", "land = 'merge'\nretry_from = 'work'");
    s.write("CHANGELOG", "top\n\n\n\n\nChanges\n");
    s.commit();
    s.agent(&format!(
        "{WAITS}\n[ $TENURE_ITEM != C ] || exec sed -i s/top/C/ CHANGELOG\n{waits_again}\n{APPENDS}"
    ));
    let run = s.spawn(&["run"]);
    s.started(3);
    s.release("A");
    until("A has landed", || s.landed_items() == "A");
    s.release("B");
    until("B is being resolved", || s.root.join("resolving").exists());
    s.release("C");
    until("C waits", || s.tenure(&["status"]).stdout.contains("queued behind the conflict of B"));
    // An id may be markup, and this state has one in its name.
    let rename = "UPDATE workers SET record = replace(record, ?, ?) WHERE item = 'C'";
    let ledger = rusqlite::Connection::open(s.home.join("ledger.sqlite")).unwrap();
    ledger.execute(rename, [r#""behind":"B""#, r#""behind":"<h1>""#]).unwrap();
    s.tenure(&["report", "--html", "../page"]).ok();
    assert!(s.read("page").contains("<span>1 queued behind the conflict of &lt;h1&gt;"));
    s.write("../go", "");
    run.wait().ok();
    assert_eq!(s.landed_items(), "ABC");
}

#[test]
fn items_whose_files_overlap_are_not_started_together() {
    let s = Scratch::project("", &format!("{WAITS}\n{WRITES}"), "land = 'merge'");
    s.sh("git rm -q todo.md").ok();
    s.write("backlog.yml", "- {id: A, title: a, files: [src/]}\n- {id: B, title: b, files: src/b.rs}\n- {id: C, title: c, files: [c]}\n");
    s.commit();
    let run = s.spawn(&["run"]);
    s.started(2);
    assert_eq!(s.states(), "A:running B:ready C:running");
    s.tenure(&["why", "B"]).ok().prints("B waits for A, because both change src/b.rs");
    s.release("all");
    run.wait().ok().prints("Done (3)");
}

#[test]
fn results_in_review_are_tried_against_each_other_and_the_target_and_go_once_merged() {
    let s = changelog("A B", "");
    run_together(&s, 2);
    s.tenure(&["why", "B"]).ok().prints("it conflicts with the result of A in CHANGELOG");
    s.git(&["merge", "-q", "tenure/A"]);
    s.tenure(&["why", "B"]).ok().prints("it conflicts with the target in CHANGELOG");
    s.run().ok();
    assert_eq!(
        (s.refs("refs/heads/tenure"), s.launches()),
        (vec!["refs/heads/tenure/B".into()], "A B".into())
    );
}

//! `add`, `suggest` and `draft`.

use crate::fleet::{WRITES, text};
use crate::harness::Scratch;

#[test]
fn added_items_are_worked_in_their_order() {
    let s = Scratch::project("A-1", WRITES, "");
    assert_eq!(
        s.tenure(&["add", "Second", "--body", "Details", "--after", "A-1"]).ok().stdout,
        "A-2\n"
    );
    s.tenure(&["add", "Third", "--id", "A-2"]).exits(2).says("has an item A-2 already");
    s.tenure(&["add", "Third", "--after", "A-9"]).exits(2).says("not in the backlog");
    s.tenure(&["add", "Two\nlines"]).exits(2).says("one line");
    assert_eq!(s.states(), "A-1:ready A-2:waiting");
    let people = Vec::from_iter((0..4).map(|n| s.spawn(&["add", &format!("At once {n}")])));
    people.into_iter().for_each(|person| drop(person.wait().ok()));
    assert!(s.states().ends_with("A-6:ready"), "{}", s.read("repo/todo.md"));
}

#[test]
fn suggestions_are_capped_and_never_repeated() {
    let agent = r#"touch $TENURE_ITEM; for n in $(seq 11) 1; do tenure suggest "Idea $n"; done; tenure suggest 'write about a-1.'; true"#;
    let s = Scratch::project("A-1", agent, "");
    s.run().ok();
    let ideas = Vec::from_iter(s.review().into_iter().filter(|it| it["kind"] == "suggestion"));
    assert_eq!(ideas.len(), 10);
    s.tenure(&["reject", text(&ideas[0]["id"])]).ok();
    s.tenure(&["accept", text(&ideas[1]["id"])]).ok().prints("is added as A-2");
    s.tenure(&["accept", text(&ideas[1]["id"])]).exits(1).says("accepted already, as A-2");
    s.run().ok();
    let titles =
        Vec::from_iter(s.review().iter().map(|it| text(&it["title"]).to_owned())).join(",");
    assert_eq!(
        titles,
        "Write about A-1,Idea 2,Idea 3,Idea 4,Idea 5,Idea 6,Idea 7,Idea 8,Idea 9,Idea 10,Idea 11"
    );
}

#[test]
fn a_draft_gives_suggestions_with_dependencies_and_leaves_nothing_else() {
    let planner = r#"cat > $S/prompt; touch junk; a=$(tenure suggest First); tenure suggest Second --after $a --after A-1"#;
    let s = Scratch::project("A-1", planner, "");
    s.host_config("budget.runs = 1");
    s.tenure(&["draft", "Dark mode", "--agent", "nobody"]).exits(2).says("no agent named `nobody`");
    let drafted = s.tenure(&["draft", "--json", "Dark mode"]).ok().json();
    assert!(
        s.read("prompt").contains("Dark mode") && s.read("prompt").contains("A-1: Write about")
    );
    s.tenure(&["draft", "More"]).exits(75).says("budget");
    s.assert_tidy();
    s.tenure(&["accept", text(&drafted[1]["id"])]).ok();
    let added = "- [ ] A-2: First\n- [ ] A-3: Second\n  <!-- after: A-2, A-1 -->\n";
    assert!(s.read("repo/todo.md").ends_with(added), "{}", s.read("repo/todo.md"));
}

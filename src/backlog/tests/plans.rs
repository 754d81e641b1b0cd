//! Ralph, spec-kit, Kiro, and items in groups.

use super::*;

const SPEC_KIT: &str = "# Tasks: Stock

## Phase 1: Setup
- [x] T001 Create the project
- [ ] T002 [P] Add the linter
- [ ] T003 [P] Add the formatter

## Phase 2: User Story 1 - Count (Priority: P1)
### Tests
- [ ] T004 [P] [US1] Test the count
### Implementation
- [ ] T005 [P] [US1] Write the model
- [x] T006 [US1] Write the view
- [ ] T007 [US1] Write the service

## Phase 3: User Story 2 - Order
- [ ] T008 [US2] Write the order (depends on T004-T005)

## Phase 4: Polish
- [ ] T009 [P] Write the guide

## Validation
- [ ] All stories have tests
";

#[test]
fn ralphs_stories_go_by_priority_and_one_that_passes_is_done() {
    let prd = r#"{"project": "Shop", "description": "Sell it", "userStories": [
        {"id": "US-3", "title": "C", "priority": 3, "passes": false, "notes": ""},
        {"id": "US-1", "title": "A", "priority": 1, "passes": true},
        {"id": "US-2", "title": "B", "priority": 2, "passes": false, "acceptanceCriteria": ["It adds", "It saves"], "notes": "Mind VAT"}]}"#;
    let backlog = Repo::with(&[("scripts/ralph/prd.json", prd)]).read("").unwrap();
    assert_eq!(states(&backlog), "US-1=done US-2 US-3<US-2");
    assert_eq!(
        backlog.items[1].text(),
        "## The project\n\n- project: Shop\n- description: Sell it\n\n## acceptanceCriteria\n\n- It adds\n- It saves\n\n## Other fields\n\n- notes: Mind VAT"
    );
    assert_eq!(states(&file("b.yml", "- {id: a, passes: 3}\n- {id: b, passes: 1}\n")), "a b");
}

#[test]
fn spec_kit_follows_phases_parallel_marks_and_named_dependencies() {
    assert_eq!(
        states(&file("tasks.md", SPEC_KIT)),
        "T001=done T002 T003 T004<T002+T003 T005<T004 T006=done T007<T005 T008<T002+T003+T004+T005 \
         T009<T007+T008 all-stories-have-tests=skipped"
    );
    let tied = format!("{SPEC_KIT}\n- **User Story 2**: Depends on US1\n");
    assert!(states(&file("tasks.md", tied)).contains("T008<T007+"));
}

#[test]
fn two_features_with_the_same_task_id_are_two_items_that_name_their_specification() {
    let repo = Repo::with(&[
        ("specs/001-a/tasks.md", SPEC_KIT),
        ("specs/002-b/tasks.md", "- [ ] T001 [P] One\n- [ ] T002 Two (depends on T001)\n"),
    ]);
    let backlog = repo.read("").unwrap();
    assert!(states(&backlog).starts_with("001-a-T001=done 001-a-T002 "));
    assert!(states(&backlog).ends_with(" 002-b-T001 002-b-T002<002-b-T001"));
    let item = &repo.read("path = 'specs/002-b'").unwrap().items[0];
    assert!(item.title == "One" && item.body.contains("specs/002-b/tasks.md. First read spec.md"));
    assert_eq!(item.former().map(|it| format!("{} {}", it.id, it.title)).unwrap(), "T001 [P] One");
}

#[test]
fn kiro_works_subtasks_in_order_and_leaves_out_optional_ones() {
    let tasks = "- [x] 1. Set up\n- [-] 2. Models\n  - [ ] 2.1 User\n    - _Requirements: 1.2_\n  - [ ]* 2.2 Test it\n  - [-] 2.3 Cart\n\
                 - [ ] 3. Pages\n  - Use the layout\n- [ ] 3.1 Home\n- [ ] 4. Checkpoint\n";
    let read = |text: &str| Repo::with(&[(".kiro/specs/s/tasks.md", text)]).read("").unwrap();
    let backlog = read(tasks);
    assert_eq!(
        states(&backlog),
        "s-1=done s-2=waiting s-2.1 s-2.2=skipped s-2.3=waiting<s-2.1 s-3=skipped s-3.1<s-2.3 s-4<s-3.1"
    );
    assert!(
        backlog.items[6].body.contains("Use the layout")
            && backlog.items[2].body.contains("requirements.md")
    );
    let waves =
        r#"{"waves": [{"id": 0, "tasks": ["2.1", "3.1"]}, {"id": 1, "tasks": ["2.2", "2.3"]}]}"#;
    let backlog = read(&format!("{tasks}\n```json\n{waves}\n```\n"));
    assert!(
        states(&backlog).ends_with("s-2.3=waiting<s-2.1+s-3.1 s-3=skipped s-3.1 s-4<s-2.3"),
        "{}",
        states(&backlog)
    );
}

#[test]
fn items_under_stages_or_epics_are_read_with_what_their_group_says() {
    for text in [
        "project: x\nstage_one:\n  tickets: [{id: a, status: DONE}]\nstage_two:\n  tickets: [{id: b}]\n",
        "phase_1: [{id: a, status: done}]\nphase_2: [{id: b}]\n",
        "stages:\n  one: [{id: a, status: done}]\n  two: {tasks: [{id: b}]}\n",
        "name: x\nmilestones:\n- {name: M, epics: [{name: E, status: done, stories: [{id: a}]}, {name: F, stories: [{id: b}]}]}\n",
    ] {
        assert_eq!(states(&file("b.yml", text)), "a=done b", "{text}");
    }
    let backlog = file(
        "b.yml",
        "epics:\n- {id: E1, title: Login, goal: No passwords, status: active, stories: [{id: a}, {id: b}]}\n\
         - {id: E2, depends_on: E1, stories: [{id: c}]}\n- {id: E3, status: on hold, stories: [{id: d}]}\n",
    );
    assert_eq!(states(&backlog), "a b c<a+b d=waiting");
    assert!(
        backlog.items[0].text().contains("Login")
            && backlog.items[0].text().contains("No passwords")
    );
}

#[test]
fn what_a_task_says_it_needs_overrules_the_implied_order() {
    let text = "## Phase 1\n- [ ] T001 a\n- [ ] T002 b (Depends on T003-T004 completion)\n- [ ] T003 c\n- [ ] T004 d\n- [ ] T005 e\n";
    assert_eq!(
        states(&file("tasks.md", text)),
        "T001 T002<T001+T003+T004 T003<T001 T004<T001+T003 T005<T004+T002"
    );
    for line in
        ["**Dependencies**: Requires US1 complete", "- **Phase 3 (US2)**: Depends on Phase 2"]
    {
        assert!(
            states(&file("tasks.md", format!("{SPEC_KIT}\n{line}\n"))).contains("T008<T007+"),
            "{line}"
        );
    }
    let twice = file("tasks.md", "## Phase 1\n- [x] T001 a\n- [ ] T001 b\n");
    assert_eq!((twice.items.len(), twice.notices.len()), (2, 1));
}

#[test]
fn a_kiro_task_with_only_optional_subtasks_is_work() {
    let backlog = file(
        "tasks.md",
        "- [ ] 1. Wrap\n  - _Requirements: 1_\n- [ ]* 1.1 Test\n- [ ] 2. Use it\n",
    );
    assert_eq!(states(&backlog), "1 1.1=skipped 2<1");
}

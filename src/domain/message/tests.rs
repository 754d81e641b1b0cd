use super::*;

const CONVENTIONAL: [&str; 3] =
    ["feat(ui): add a button", "fix: stop a crash\n\nWhy.", "fix(ui): it"];

fn subject(title: &str) -> Subject {
    Subject { id: "W-1".into(), title: title.into(), configured: None }
}

fn offered(title: &str, messages: &[&str], history: &[&str]) -> Vec<String> {
    candidates(&subject(title), &Vec::from_iter(messages.iter().map(|it| (*it).into())), history)
}

#[test]
fn the_first_subject_is_the_agents_or_else_follows_the_history() {
    let capitals = ["Feat: Add a button", "Fix: Stop a crash"];
    for (title, messages, history, expected) in [
        ("Add a note", &[][..], &["Start"][..], "W-1: Add a note"),
        ("Add a note", &[], &["parser: accept tabs"], "W-1: Add a note"),
        ("Add a note.", &[], &CONVENTIONAL, "feat: add a note (W-1)"),
        ("API keys leak: fix it", &[], &CONVENTIONAL, "fix: api keys leak: fix it (W-1)"),
        ("docs(api): Explain it", &[], &CONVENTIONAL, "docs(api): explain it (W-1)"),
        ("Tidy up", &[], &CONVENTIONAL, "chore: tidy up (W-1)"),
        ("add a note", &[], &capitals, "Feat: Add a note (W-1)"),
        ("Add a note", &["Wrote it"], &CONVENTIONAL, "Wrote it"),
        ("Add a note", &["test: it", "feat: a note", "wip"], &["Start"], "feat: a note"),
        ("Add a note", &["feat: a note", "fix!: it"], &["Start"], "fix!: it"),
        ("Add a note", &["wip", "more"], &CONVENTIONAL, "feat: add a note (W-1)"),
    ] {
        assert_eq!(offered(title, messages, history)[0].lines().next(), Some(expected));
    }
}

#[test]
fn later_subjects_meet_the_other_common_rules() {
    let all = offered(
        "Add a note",
        &[],
        &[&CONVENTIONAL[..], &["[core] Start", "[X-9] a", "[X-9] b"]].concat(),
    );
    for expected in ["feat(ui): add a note", "feat: Add a note", "Add a note", "[core] Add a note"]
    {
        assert!(all.iter().any(|it| it.lines().next() == Some(expected)), "{expected}: {all:#?}");
    }
    assert!(all.len() <= 16 && !all.concat().contains("X-9"), "{all:#?}");
}

#[test]
fn long_text_is_cut_and_wrapped_and_none_of_it_is_lost() {
    let title = "Réparer ".repeat(20) + "end";
    let first = &offered(&title, &[], &CONVENTIONAL)[0];
    assert!(first.lines().all(|line| line.chars().count() <= 72), "{first}");
    assert_eq!(first.split_once("\n\n").unwrap().1.replace('\n', " "), title);
    for odd in ["", " ", "é".repeat(300).as_str(), "fix: ", "ß"] {
        assert!(offered(odd, &[odd], &[odd]).len() > 1);
    }
}

#[test]
fn a_folded_message_has_each_trailer_once_at_its_end() {
    let messages = [
        "feat: one\n\nWhy.\n\nChange-Id: I1\nSigned-off-by: A",
        "test: two\n\nChange-Id: I2\nSigned-off-by: A\nCo-authored-by: B",
    ];
    assert_eq!(
        offered("T", &messages, &[])[0],
        "feat: one\n\nWhy.\n\n* test: two\n\nChange-Id: I1\nSigned-off-by: A\nCo-authored-by: B"
    );
}

#[test]
fn a_configured_subject_replaces_every_other() {
    let subject = Subject { configured: Some("chore: it\n\nRefs: 7".into()), ..subject("T") };
    let messages = ["feat: mine".to_owned()];
    assert_eq!(plain(&subject, &messages), "chore: it\n\n* feat: mine\n\nRefs: 7");
    assert!(candidates(&subject, &messages, &[]).iter().all(|it| it.starts_with("chore: it\n")));
}

#[test]
fn what_a_hook_adds_again_is_kept_once() {
    let offered = "Fix\n\nsame\nsame\n\nChange-Id: I1";
    let edited = format!("{offered}\n\n\nChange-Id: I2\n");
    assert_eq!(without_repeats(offered, &edited), offered);
    assert_eq!(without_repeats("Fix", "Fix\n\nChange-Id: I2\n"), "Fix\n\nChange-Id: I2");
}

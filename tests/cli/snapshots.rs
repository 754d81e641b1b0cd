//! The help and the messages that people read most, word for word. After a deliberate change, run
//! `TENURE_BLESS=1 cargo test --test cli snapshots::` and read the difference.

use crate::harness::Scratch;

/// What a person would see who typed these lines, without what differs from one run to the next.
fn transcript(s: &Scratch, lines: &[&str]) -> String {
    let steady = [
        (r"\b([A-Z][a-z]{2} )?\d\d:\d\d\b", "[time]"),
        (r" (\d+m)?\d+(ms|s|m)\b", " [duration]"),
        (r"\b[0-9a-f]{8}\b", "[commit]"),
        // The width of a column depends on its values.
        (r"(\S)  +", "$1  "),
    ];
    let shown = |line: &&str| {
        let ran = s.sh(&format!("{{ {line}; }} 2>&1"));
        let text = ran.stdout.replace(s.root.to_str().unwrap(), "~");
        let text = steady.iter().fold(text, |text, (pattern, name)| {
            regex_lite::Regex::new(pattern).unwrap().replace_all(&text, *name).into_owned()
        });
        let exit = if ran.code == 0 { String::new() } else { format!("[exit {}]\n", ran.code) };
        format!("$ {line}\n{text}{exit}")
    };
    Vec::from_iter(lines.iter().map(shown)).join("\n")
}

#[track_caller]
fn assert_snapshot(name: &str, today: &str) {
    let file = format!("{}/tests/snapshots/{name}.txt", env!("CARGO_MANIFEST_DIR"));
    if std::env::var_os("TENURE_BLESS").is_some() {
        std::fs::write(&file, today).unwrap();
    }
    let pinned = std::fs::read_to_string(&file).unwrap();
    let first = pinned.lines().zip(today.lines()).find(|(old, new)| old != new);
    assert!(pinned == today, "{file} differs, first in {first:#?}. Today:\n{today}");
}

#[test]
fn help() {
    let s = Scratch::new();
    assert_snapshot("help", &s.tenure(&["--help"]).ok().stdout);
}

#[test]
fn mistakes() {
    let s = Scratch::project("A-1", "", "");
    let lines = [
        "tenure stauts",
        "tenure workr",
        "tenure watchdgo",
        "tenure show Z-9",
        "tenure ask 'Why?'",
        "tenure plan --backlog missing.md",
        "printf '[work]\\njbos = 2\\n' > tenure.toml; tenure plan",
        "printf '[work]\\ntimeout = 60\\n' > tenure.toml; tenure plan",
        "printf '[agent]\\nfallback = \"spare\"\\n' > tenure.toml; tenure plan",
    ];
    let text = transcript(&s, &lines);
    assert!(!text.contains("'worker'") && !text.contains("'watchdog'"), "{text}");
    assert_snapshot("mistakes", &text);
}

#[test]
fn a_night_and_its_morning() {
    let agent = r#"case $TENURE_ITEM in
      A-1) tenure ask 'Which port?' ;;
      A-2) touch broken ;;
      A-3) printf '<<<<<<< a\n=======\n>>>>>>> b\n' > notes; echo 'I merged the notes.' ;;
    esac"#;
    let s = Scratch::project(
        "A-1 A-2 A-3",
        agent,
        "jobs = 1\nattempts = 1\ncheck = 'test ! -e broken'",
    );
    let lines = [
        "tenure run 2> /dev/null",
        "tenure review",
        "tenure why A-1",
        "tenure why A-2",
        "tenure report | grep -e Cost -e hint",
        "tenure accept --all",
        "tenure answer A-1 8080",
    ];
    assert_snapshot("morning", &transcript(&s, &lines));
}

//! What holds for any backlog. See `crate::checks`.

use std::fs::{self, File};
use std::path::Path;
use std::time::SystemTime;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::reading::Reading;
use super::source::{command, github};
use super::{Item, Settings, Status, mark_done, read};
use crate::base::error::{Exit, Result};

/// The first name has no extension, so its format is detected from its content.
const FILES: [&str; 13] = [
    "work",
    "b.yml",
    "b.md",
    "b.csv",
    "b.json",
    ".beads/issues.jsonl",
    ".taskmaster/tasks/tasks.json",
    "backlog/tasks/task-1.md",
    ".backlog/config.yml",
    "b.org",
    "todo.txt",
    "specs/f/tasks.md",
    ".kiro/specs/f/tasks.md",
];

thread_local! {
    static ROOT: TempDir = tempfile::tempdir().expect("a scratch directory");
}

/// The first line may be one of [`FILES`], or name a program. The rest is the content.
pub fn backlog(input: &[u8]) {
    let after = |name: &str| input.strip_prefix(name.as_bytes())?.strip_prefix(b"\n");
    if let Some(printed) = after("gh") {
        only_a_labelled_issue_is_ready(printed);
    } else if let Some(printed) = after("command") {
        let items = command::parse(printed, "command", &mut Reading::new("command"));
        let says_empty = printed.contains(&b'[');
        assert!(items.map_or(true, |items| !items.is_empty() || says_empty));
    } else {
        let named = FILES.into_iter().find_map(|name| Some((name, after(name)?)));
        let (name, content) = named.unwrap_or((FILES[0], input));
        file(name, content);
    }
}

fn file(name: &str, content: &[u8]) {
    let items = match items_in(name, content) {
        Ok(items) => items,
        Err(error) => {
            assert!(error.message.starts_with(name), "a refusal names its place: {error}");
            assert!(error.exit() == Exit::Usage && error.hint.is_some(), "{error}");
            return;
        }
    };
    for item in &items {
        assert!(item.text().starts_with(&item.body), "the prompt has the whole body");
    }
    if let Ok(text) = str::from_utf8(content)
        && !text.contains(['\r', '\0', '\u{feff}'])
    {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let windows: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let again = items_in(name, &windows).expect("it reads as Windows saves it");
        assert!(items.iter().map(whole).eq(again.iter().map(whole)), "the encoding matters");
    }
    // A tracker's own files are never marked.
    if !name.contains('/') && !items.is_empty() {
        marking_changes_one_item(name, content, &items, &items[content.len() % items.len()]);
    }
}

fn marking_changes_one_item(name: &str, content: &[u8], before: &[Item], item: &Item) {
    let mark = |content| mark_done(Path::new(name), content, &item.id);
    let marked = match mark(content) {
        Ok(Some(marked)) => marked,
        Ok(None) => return assert!(!["b.yml", "b.md"].contains(&name), "the item was not found"),
        Err(error) => return assert!(error.message.contains("cannot mark"), "{error}"),
    };
    let after = items_in(name, &marked).expect("the marked backlog reads");
    assert_eq!(before.len(), after.len());
    let has_implied_order = before.iter().any(|item| item.step.is_some());
    let keeps_order = before.iter().map(|it| &it.id).eq(after.iter().map(|it| &it.id));
    assert!(keeps_order || name == "todo.txt", "the order has changed");
    for old in before {
        let new = after.iter().find(|it| it.id == old.id).expect("no item is lost");
        // In todo.txt, an older finished copy may now stand for it.
        if old.id == item.id && name == "todo.txt" {
            assert_eq!(new.status, Status::Done);
            continue;
        }
        assert_eq!((&old.id, &old.title), (&new.id, &new.title));
        assert!(
            has_implied_order || old.depends_on == new.depends_on,
            "{} waits for others",
            old.id
        );
        assert_eq!(&new.status, if old.id == item.id { &Status::Done } else { &old.status });
    }
    assert_eq!(mark(&marked), Ok(Some(marked.clone())), "a second marking changes nothing");
}

fn only_a_labelled_issue_is_ready(printed: &[u8]) {
    for issue in github::parse(Ok(printed.to_vec())).into_iter().flatten() {
        let item = github::item(issue, "go", &Reading::new("gh")).expect("an issue is an item");
        let labelled = item.labels.iter().any(|label| label.eq_ignore_ascii_case("go"));
        assert!(labelled || item.status != Status::Open);
    }
}

fn whole(item: &Item) -> (Value, &Status) {
    (json!(item), &item.status)
}

fn items_in(name: &str, content: &[u8]) -> Result<Vec<Item>> {
    ROOT.with(|root| {
        let path = root.path().join(name);
        let saved = fs::create_dir_all(path.parent().unwrap_or(&path))
            .and_then(|()| fs::write(&path, content))
            // An old date keeps the reader from waiting for the file to stop changing.
            .and_then(|()| File::open(&path)?.set_modified(SystemTime::UNIX_EPOCH));
        saved.expect("the file is saved");
        let named = if name.starts_with("backlog/") { "backlog" } else { name };
        Ok(read(root.path(), &Settings::default().only(named.into()))?.items)
    })
}

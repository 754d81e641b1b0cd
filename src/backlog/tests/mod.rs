//! The readers, each driven through [`read`] on real files.

mod checklists;
mod limits;
mod marking;
mod misreads;
mod plans;
mod programs;
mod properties;
mod records;
mod stated;
mod tables;
mod text_files;
mod trackers;

use std::fs::{self, File};
use std::time::SystemTime;

use tenure_lease::ItemId;

use super::*;
use crate::base::error::Exit;

struct Repo(tempfile::TempDir);

impl Repo {
    fn with(files: &[(&str, &str)]) -> Repo {
        let repo = Repo(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| repo.write(name, text.as_bytes()));
        repo
    }

    /// The file gets an old date, so that the reader does not wait for it to stop changing.
    fn write(&self, name: &str, content: &[u8]) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        File::open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }

    fn read(&self, settings: &str) -> Result<Backlog> {
        read(self.0.path(), &toml::from_str(settings).unwrap())
    }
}

fn try_file(name: &str, content: impl AsRef<[u8]>) -> Result<Backlog> {
    let repo = Repo::with(&[]);
    repo.write(name, content.as_ref());
    repo.read(&format!("path = '{name}'"))
}

#[track_caller]
fn file(name: &str, content: impl AsRef<[u8]>) -> Backlog {
    try_file(name, content).unwrap()
}

#[track_caller]
fn refused(name: &str, content: impl AsRef<[u8]>, start: &str) {
    let error = try_file(name, content).map(|backlog| states(&backlog)).unwrap_err();
    assert!(error.message.starts_with(start), "{error}");
    assert_eq!((error.exit(), error.hint.is_some()), (Exit::Usage, true));
}

/// The items in order, such as `a b=done c<a+b`.
fn states(backlog: &Backlog) -> String {
    let show = |item: &Item| {
        let status = match item.status {
            Status::Open => "",
            Status::Done => "=done",
            Status::Skipped(_) => "=skipped",
            Status::Waiting(_) => "=waiting",
        };
        let after: Vec<&str> = item.depends_on.iter().map(ItemId::as_str).collect();
        format!("{}{status}{}{}", item.id, if after.is_empty() { "" } else { "<" }, after.join("+"))
    };
    backlog.items.iter().map(show).collect::<Vec<_>>().join(" ")
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn with_no_path_the_best_backlog_is_read_and_the_others_are_named() {
    let repo = Repo::with(&[("TODO.md", "- [ ] b\n"), ("backlog.yml", "- a\n")]);
    let backlog = repo.read("").unwrap();
    assert_eq!(states(&backlog), "a");
    assert_eq!(backlog.paths, [repo.0.path().join("backlog.yml")]);
    assert!(backlog.notices[0].starts_with("reading backlog.yml and not TODO.md"));
}

#[test]
fn a_missing_backlog_is_an_error() {
    let repo = Repo::with(&[("docs/todo.md", "- [ ] a\n")]);
    let error = |settings| repo.read(settings).unwrap_err().to_string();
    assert!(error("path = 'x.yml'").starts_with("x.yml: the backlog does not exist"));
    assert!(error("path = 'docs'").ends_with("name a file, such as docs/todo.md"));
    assert!(Repo::with(&[]).read("").unwrap_err().message.starts_with("no backlog found"));
}

#[test]
fn several_sources_share_one_order_and_one_set_of_ids() {
    let repo = Repo::with(&[
        ("a.md", "- [ ] Fix it\n"),
        ("b.yml", "- {id: B, priority: 1, depends_on: fix-it}\n"),
        ("c.csv", "id,title\nB,Again\n"),
    ]);
    assert_eq!(states(&repo.read("path = ['a.md', 'b.yml']").unwrap()), "B<fix-it fix-it");
    let error = repo.read("path = ['b.yml', 'c.csv']").unwrap_err();
    assert_eq!(error.message, "c.csv:2: duplicate id `B`, first used at b.yml:1");
}

#[test]
fn skip_takes_any_key_and_match_takes_every_key() {
    let items = "- {id: a, Type: Ops}\n- {id: b, tags: 'x, y'}\n- {id: c, kind: ops, status: done}\n\
                 - {id: d, size: 3}\n- {id: e, kind: bug}\n";
    let repo = Repo::with(&[("backlog.yml", items)]);
    let backlog = repo.read("skip = { kind = ['ops'], labels = 'y', size = 3, sise = 4 }").unwrap();
    assert_eq!(states(&backlog), "a=skipped b=skipped c=done d=skipped e");
    assert_eq!(backlog.notices, ["`skip` names the field `sise`, which no item has"]);

    let both: Filter = toml::from_str("kind = 'bug'\nlabels = ['x', 'y']").unwrap();
    let bug = Item::sample("a").with_field("kind", "bug");
    assert!(!both.matches_all(&bug) && Filter::default().matches_all(&bug));
    assert!(both.matches_all(&bug.with_field("labels", "y")));
}

#[test]
fn settings_survive_being_stored() {
    let typed =
        "path = 'a'\ncommand = 'x y'\ntimeout = '90s'\ngithub.label = 'go'\nskip.kind = 'ops'";
    let settings: Settings = toml::from_str(typed).unwrap();
    let stored = serde_json::to_string(&settings).unwrap();
    assert_eq!(serde_json::from_str::<Settings>(&stored).unwrap(), settings);
    assert!(toml::from_str::<Settings>("github = {}").is_err(), "a label is required");
}

#[test]
fn a_cycle_is_named_unless_it_is_already_broken_by_a_done_item() {
    let cycle =
        "- {id: x, needs: a}\n- {id: a, needs: b}\n- {id: b, needs: [gone, c]}\n- {id: c, needs: a";
    refused("b.yml", format!("{cycle}}}\n"), "b.yml:2: dependency cycle: a -> b -> c -> a");
    refused("b.yml", "- {id: a, needs: a}\n", "b.yml:1: dependency cycle: a -> a");
    assert_eq!(file("b.yml", format!("{cycle}, status: done}}\n")).items.len(), 4);
}

#[test]
fn conflict_markers_are_refused_unless_they_are_an_example() {
    let conflict = "<<<<<<< HEAD\n- [ ] a\n=======\n- [x] a\n>>>>>>> other\n";
    for name in ["b.md", "b.yml", "b.csv", "b.jsonl"] {
        refused(
            name,
            format!("\n{conflict}"),
            &format!("{name}:2: the backlog holds git conflict"),
        );
    }
    refused("b.md", "- [ ] a\n>>>>>>> other\n", "b.md:2: the backlog holds git conflict");
    refused("b.md", "```\n<<<<<<< a\n```\n- [ ] a\n>>>>>>> b\n", "b.md:2: the backlog holds git");
    assert_eq!(states(&file("b.md", format!("- [ ] b\n\n```\n{conflict}```\n"))), "b");
}

#[test]
fn a_half_written_file_is_refused() {
    refused("b.md", "", "b.md: the backlog is empty");
    refused("b.yml", "# only the header so far\n", "b.yml: the backlog holds no list");
    refused("b.yml", "- id: a\n  title: \"Fix th", "b.yml:2: not valid YAML");
    refused("b.yml", "- id: a\n  status: done\n- id: b", "b.yml:3: the file looks cut off");
    refused("b.json", "[{\"id\": 1},\n{\"id\"", "b.json:2: the JSON ends in the middle");
    refused("b.jsonl", "{\"id\": 1}\n{\"id\": 2", "b.jsonl:2: the JSON ends in the middle");
    refused("b.csv", "id,title,status\na,Fix,done\nb,Fi", "b.csv:3: the header has 3 columns");
    refused("b.md", b"- [ ] a\n\0\0\0\0", "b.md:2: this is not UTF-8 text");
    refused("b.md", b"- [ ] a\n- [ ] \xe6\x97", "b.md:2: this is not UTF-8 text");
}

#[test]
fn encodings_and_line_endings_do_not_change_the_items() {
    let text = "- id: a\n  title: Café “x”\n  body: |\n    one\n    two\n";
    let saved = [
        format!("\u{feff}{text}").into_bytes(),
        text.replace('\n', "\r\n").into_bytes(),
        text.replace('\n', "\r").into_bytes(),
        utf16(text),
        utf16(text)[2..].to_vec(),
        encoding_rs::WINDOWS_1252.encode(text).0.into_owned(),
    ];
    for bytes in saved {
        let item = file("b.yml", bytes).items.remove(0);
        assert_eq!((&*item.title, &*item.body), ("Café “x”", "one\ntwo\n"));
    }
    refused("b.md", b"- [ ] caf\xc3\xa9\n- [ ] caf\xe9\n", "b.md:2: this is not UTF-8 text");
}

#[test]
fn a_file_with_no_telling_name_is_known_by_its_content() {
    let texts = ["- [ ] a\n", "- id: a\n  title: x, y\n", "[{\"id\": \"a\"}]", "id;title\na;x\n"];
    for text in
        texts.into_iter().chain(["- id: a\n  body: |\n    - [ ] step\n", "Soon:\n  - [ ] a\n"])
    {
        assert_eq!(states(&file("work.txt", text)), "a", "{text}");
    }
}

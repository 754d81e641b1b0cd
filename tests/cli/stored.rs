//! What a release stored opens, whole, in every later one. The fixtures are never regenerated.

use std::path::Path;

use serde_json::{Value, json};

use crate::fleet::text;
use crate::harness::Scratch;

const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");
const FORMAT_2: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-2");

#[test]
fn a_ledger_of_format_1_opens_whole() {
    let s = Scratch::project("A-1", "", "");
    let dump = std::fs::read_to_string(Path::new(FORMAT_1).join("ledger.sql")).unwrap();
    rusqlite::Connection::open(s.home.join("ledger.sqlite")).unwrap().execute_batch(&dump).unwrap();
    assert_eq!(s.status()["pause"]["why"], "release day");
    let ending = |n| {
        s.tenure(&["logs", "--json", &format!("w-{n}")]).ok().json()["outcome"]["ending"].take()
    };
    assert_eq!([1, 2, 3, 4].map(ending), ["review", "agent_failed", "review", "finished"]);
    s.tenure(&["events"]).ok().prints("the agent exited with 3").prints("release day");
    s.tenure(&["resume"]).ok();
    s.tenure(&["dispatch", "--wait"]).ok().prints("w-5");
}

#[test]
fn lease_records_and_a_pack_of_format_1_open_whole() {
    let s = Scratch::project("A-1 A-2 A-3", "", "");
    s.write("tenure.toml", "[work]\nattempts = 1\n");
    s.sh(&format!(
        r#"set -e; git config user.name T; git config user.email t@t; git branch tenure/A-1
        for id in A-1 A-2 A-3 staging; do
          git update-ref refs/lease/$id $(git commit-tree $(git mktree < /dev/null) < '{FORMAT_1}'/lease-$id)
        done
        tree=$(for file in pack.json patch; do printf '100644 blob %s\t%s\n' $(git hash-object -w '{FORMAT_1}'/$file) $file; done | git mktree)
        pack=$(git commit-tree -m Pack $tree); git update-ref refs/tenure/packs/waiting/p-$(printf %.10s $pack) $pack"#
    ))
    .ok();
    let leases = s.tenure(&["lease", "list", "--json"]).ok().json();
    let states: Vec<_> = leases.as_array().unwrap().iter().map(|lease| &lease["state"]).collect();
    assert_eq!(states, ["review", "parked", "review", "held"]);
    s.tenure(&["items"])
        .ok()
        .prints("agent failed: the agent exited with 3 (after 1 attempt)")
        .prints("(pack p-");
    let pack = s.tenure(&["pack", "list", "--json"]).ok().json()[0].take();
    assert_eq!((&pack["item"], &pack["worker"]), (&"A-3".into(), &"w-3".into()));
    s.tenure(&["pack", "apply", pack["id"].as_str().unwrap()]).ok();
    assert!(s.read("repo/tenure.toml").ends_with("# more\n"));
}

/// A repository and its host as release 2 left them. Each item's title says what stage it is in.
fn left_by_release_2() -> Scratch {
    let s = Scratch::new();
    s.sh(&format!(
        r#"set -e; git config user.name T; git config user.email t@t; cd '{FORMAT_2}'
        git() {{ command git -C "$S/repo" "$@"; }}
        git fast-import --quiet --force < repository.fast-export; git reset -q --hard
        for file in lease-*; do
          git update-ref refs/lease/${{file#lease-}} $(git commit-tree $(git mktree < /dev/null) < $file)
        done"#
    ))
    .ok();
    let dump = std::fs::read_to_string(Path::new(FORMAT_2).join("ledger.sql")).unwrap();
    let dump = dump.replace("/srv/site", s.repo.to_str().unwrap());
    rusqlite::Connection::open(s.home.join("ledger.sqlite")).unwrap().execute_batch(&dump).unwrap();
    s
}

#[test]
fn lease_records_and_a_pack_of_format_2_open_whole() {
    let s = left_by_release_2();
    assert_eq!(
        s.states(),
        "A-1:review A-2:parked A-3:parked A-4:parked A-5:ready A-6:ready A-7:review A-8:done \
         A-9:review A-10:review A-11:review"
    );
    let waiting = s.review();
    let entry = |id: &str| waiting.iter().find(|it| text(&it["id"]).starts_with(id)).unwrap();
    for (id, field, value) in [
        ("A-1", "/findings/0/title", "Too short"),
        ("A-1", "/summary", "I worked on A-1."),
        ("A-2", "/kind", "question"),
        ("A-2", "/summary", "Which port?"),
        ("A-3", "/kind", "declined"),
        ("A-9", "/after/0", "A-1"),
        ("A-10", "/flags/0/kind", "conflict_markers"),
        ("p-", "/why", "from A-7"),
        ("s-", "/summary", "Nothing calls it"),
    ] {
        assert_eq!(entry(id).pointer(field), Some(&value.into()), "{id}{field}");
    }
    assert!(text(&entry("A-11")["why"]).contains("it did not land"));
    s.tenure(&["why", "A-4"]).ok().prints("Ann turned it down: Not needed");
    s.tenure(&["pack", "apply", text(&entry("p-")["id"])]).ok();
    assert!(s.read("repo/tenure.toml").ends_with("# more\n"));
}

#[test]
fn a_ledger_of_format_2_opens_whole_and_the_work_goes_on() {
    let s = left_by_release_2();
    let runs = s.tenure(&["logs", "--json", "w-1"]).ok().json()["runs"].take();
    assert_eq!([&runs[0]["purpose"], &runs[1]["purpose"]], ["author", "reviewer"]);
    s.tenure(&["events", "--decisions"]).ok().prints("A-8 was accepted by Ann");

    s.write("../online", "");
    s.tenure(&["run", "--only", "A-5", "--only", "A-6"]).ok().says("w-14");
    assert!(s.read("prompt-A-5").contains("Keep the old name"));
    assert!(s.read("prompt-A-6").contains("8080"));
    assert_eq!(s.git(&["show", "tenure/A-5:A-5.txt"]), "w-5\nw-14");
    // The tracker was down when A-6 was answered, so that update is still in the ledger.
    let first: Value = serde_json::from_str(&s.lines("heard", 1)[0]).unwrap();
    assert_eq!(first, json!({"id": "A-6", "state": "ready", "summary": "", "url": null}));
}

#[test]
fn a_history_that_cannot_be_read_is_not_taken_for_an_empty_one() {
    let s = Scratch::project("A-1", r#"echo A-1 >> "$S/launches"; exit 3"#, "attempts = 1");
    s.run().exits(1);
    s.config("attempts = 2");
    s.sh(r#"git config user.name T; git config user.email t@t; lease=refs/lease/A-1
        git log -1 --format=%B $lease | sed 's/agent_failed/unheard_of/; s/"parked"/"retry","not_before":"2000-01-01T00:00:00Z"/' > ../text
        git update-ref $lease $(git commit-tree $lease^{tree} < ../text)"#)
        .ok();
    s.tenure(&["stop", "A-1"]).exits(1).says("unheard_of");
    s.run().exits(1).says("unheard_of").says("--force A-1");
    assert_eq!((&*s.launches(), &*s.states()), ("A-1", "A-1:waiting"));
    s.tenure(&["lease", "release", "--force", "A-1"]).ok();
    assert_eq!(s.states(), "A-1:ready");
}

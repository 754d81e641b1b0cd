//! What a release stored opens, whole, in every later one. The fixtures are never regenerated.

use std::path::Path;

use crate::harness::Scratch;

const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");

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

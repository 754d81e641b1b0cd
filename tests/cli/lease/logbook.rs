//! Beside a script that makes plain refs and keeps a YAML logbook.

use super::{claim, forge, ids, lease, listed, overtaken};
use crate::harness::Scratch;

const HEADER: &str = "# Claims in flight.\n#   Edit with care.\n\n";
const LONG_AGO: &str = "2020-01-01T00:00:00Z";

fn with_logbook() -> Scratch {
    let s = Scratch::new();
    s.write("../book.yml", HEADER);
    s
}

/// The script's two writes. Returns the entry.
fn script_claims(s: &Scratch, id: &str, at: &str) -> String {
    s.git(&["update-ref", &format!("refs/lease/{id}"), "HEAD", ""]);
    let entry = format!(
        "- id: {id}  # mine\n  role: docs\n  ref: refs/lease/{id}\n  claimed_at: '{at}'\n  extra: [1]\n"
    );
    s.write("../book.yml", s.read("book.yml") + &entry);
    entry
}

fn now() -> String {
    jiff::Timestamp::now().to_string()
}

fn entries(s: &Scratch) -> Vec<String> {
    let book = s.read("book.yml");
    book.lines()
        .filter_map(|line| Some(line.strip_prefix("- id: ")?.split(' ').next()?.to_owned()))
        .collect()
}

#[test]
fn each_side_excludes_the_other_and_the_scripts_text_is_kept() {
    let s = with_logbook();
    let theirs = script_claims(&s, "DOC-1", &now());
    lease(&s, "claim DOC-1").exits(75);
    lease(&s, "claim --logbook ../book.yml DOC-1").exits(75).says("held by a script (role docs");
    let token = claim(&s, "--logbook ../book.yml --role fix DOC-2");
    s.sh("git update-ref refs/lease/DOC-2 HEAD ''").exits(128);
    let ours = "- id: DOC-2\n  role: fix\n  ref: refs/lease/DOC-2\n  claimed_at: \"20";
    assert!(
        s.read("book.yml").starts_with(&format!("{HEADER}{theirs}{ours}")),
        "{}",
        s.read("book.yml")
    );
    lease(&s, "list --yaml --logbook ../book.yml")
        .ok()
        .prints(ours)
        .prints("- id: DOC-1\n  role: docs\n");
    lease(&s, &format!("release --logbook ../book.yml --token {token} DOC-2")).ok();
    assert_eq!(s.read("book.yml"), format!("{HEADER}{theirs}"));
}

#[test]
fn a_scripts_claim_expires_by_the_time_in_its_entry() {
    let s = with_logbook();
    for (id, at) in [("taken", LONG_AGO), ("swept", LONG_AGO), ("fresh", &now())] {
        script_claims(&s, id, at);
    }
    claim(&s, "--logbook ../book.yml taken");
    assert_eq!(
        lease(&s, "reclaim --logbook ../book.yml --grace 0s").ok().stdout,
        "swept\texpired\n"
    );
    assert_eq!(entries(&s), ["taken", "fresh"]);
    assert!(!s.read("book.yml").contains(LONG_AGO));
}

#[test]
fn a_renewal_refreshes_the_entry_and_an_outcome_has_none() {
    let s = with_logbook();
    let token = claim(&s, "X");
    forge(&s, "X", |record| {
        (record["claimed_at"], record["renewed_at"]) = (LONG_AGO.into(), LONG_AGO.into())
    });
    claim(&s, "--logbook ../book.yml Y");
    assert!(s.read("book.yml").contains(LONG_AGO));
    forge(&s, "Y", |record| record["state"]["name"] = "done".into());
    lease(&s, &format!("renew --logbook ../book.yml --token {token} X")).ok();
    assert!(!s.read("book.yml").contains(LONG_AGO));
    assert_eq!(entries(&s), ["X"]);
}

#[test]
fn the_sweep_frees_an_orphaned_ref_after_the_grace_and_drops_an_entry_with_no_ref() {
    let s = with_logbook();
    script_claims(&s, "gone", &now());
    s.git(&["update-ref", "-d", "refs/lease/gone"]);
    s.git(&["update-ref", "refs/lease/orphan", "HEAD", ""]);
    assert_eq!(lease(&s, "reclaim --logbook ../book.yml --ttl 0s").ok().stdout, "");
    assert_eq!(s.read("book.yml"), format!("{HEADER}[]\n"));

    // The time of the first sighting outlasts the process, and the ref's own file.
    let seen = listed(&s)[0]["claimed_at"].clone();
    s.git(&["pack-refs", "--all"]);
    assert_eq!(listed(&s)[0]["claimed_at"], seen);
    assert_eq!(
        lease(&s, "reclaim --logbook ../book.yml --grace 1ms").ok().stdout,
        "orphan\torphaned\n"
    );

    s.sh("git update-ref refs/lease/orphan HEAD '' && git pack-refs --all").ok();
    assert_ne!(listed(&s)[0]["claimed_at"], seen, "a new claim has a new grace");
}

#[test]
fn racing_claimers_lose_no_entry() {
    let s = with_logbook();
    script_claims(&s, "a", &now());
    let mut all = Vec::from_iter(('b'..='q').map(|letter| format!("item-{letter}")));
    let start = |id: &String| s.spawn(&["lease", "claim", "--logbook", "../book.yml", id]);
    for racer in Vec::from_iter(all.iter().map(start)) {
        assert_eq!(ids(&racer.wait().ok()).len(), 1);
    }
    all.insert(0, "a".into());
    let mut found = entries(&s);
    found.sort();
    assert_eq!(found, all);
}

#[test]
fn an_entry_that_the_script_adds_during_an_update_is_kept() {
    let s = with_logbook();
    let meanwhile = || drop(script_claims(&s, "theirs", &now()));
    overtaken(&s, "for-each-ref", "tenure lease claim --logbook ../book.yml ours", meanwhile).ok();
    assert_eq!(entries(&s), ["theirs", "ours"]);
}

#[test]
fn a_logbook_that_cannot_be_read_or_written_wins_and_frees_nothing() {
    let s = with_logbook();
    script_claims(&s, "theirs", LONG_AGO);
    let corrupt = s.read("book.yml") + "<<<<<<< HEAD\n";
    s.write("../book.yml", &corrupt);
    for words in ["claim X", "claim theirs", "reclaim --grace 0s", "list"] {
        let failed = lease(&s, &format!("{words} --logbook ../book.yml"));
        assert_eq!(failed.exits(1).says("cannot read the logbook ../book.yml:").stdout, "");
    }
    assert_eq!(lease(&s, "claim --logbook nowhere/book.yml X").exits(1).says("nowhere").stdout, "");
    assert_eq!((s.read("book.yml"), listed(&s).len()), (corrupt, 1));
}

#[test]
fn a_linked_logbook_stays_linked_with_its_mode_and_nothing_beside_it() {
    let s = with_logbook();
    s.sh("chmod 640 ../book.yml && ln -s ../book.yml link.yml").ok();
    claim(&s, "--logbook link.yml X");
    assert_eq!(entries(&s), ["X"]);
    s.sh("test -L link.yml && ls -l ../book.yml && ! ls -A . .. | grep draft")
        .ok()
        .prints("-rw-r-----");
}

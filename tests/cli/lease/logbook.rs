//! Beside a script that makes plain refs and keeps a YAML logbook.

use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant, SystemTime};

use super::{claim, forge, ids, intercepting, lease, listed, overtaken};
use crate::harness::{Running, Scratch, Signal, until};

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
    assert_eq!(s.read("book.yml"), HEADER);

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

#[test]
fn a_left_over_entry_does_not_age_the_scripts_next_claim() {
    let s = with_logbook();
    script_claims(&s, "A", LONG_AGO);
    s.sh("git update-ref -d refs/lease/A && touch -d '1 minute ago' ../book.yml").ok();
    s.git(&["update-ref", "refs/lease/A", "HEAD", ""]);
    lease(&s, "claim --logbook ../book.yml A").exits(75);
    claim(&s, "--logbook ../book.yml B");
    lease(&s, "claim --logbook ../book.yml A").exits(75);
}

#[test]
fn an_entry_that_is_written_just_before_its_ref_counts() {
    let s = with_logbook();
    script_claims(&s, "A", &now());
    s.sh("touch -d '1 second ago' ../book.yml").ok();
    claim(&s, "--logbook ../book.yml B");
    lease(&s, "claim --logbook ../book.yml A").exits(75).says("role docs");
}

#[test]
fn a_logbook_with_no_entries_goes_back_to_the_form_that_it_had() {
    let s = Scratch::new();
    for empty in [HEADER.to_owned(), format!("{HEADER}[]\n")] {
        s.write("../book.yml", &empty);
        lease(&s, "run --logbook ../book.yml X -- grep -q '^- id: X' ../book.yml").ok();
        assert_eq!(s.read("book.yml"), empty);
    }
    let appended = script_claims(&s, "A", &now());
    lease(&s, "run --logbook ../book.yml X -- true").ok();
    assert_eq!(s.read("book.yml"), format!("{HEADER}{appended}"));
}

#[test]
fn a_logbook_that_a_script_is_rewriting_is_waited_for() {
    let s = with_logbook();
    script_claims(&s, "theirs", &now());
    let text = s.read("book.yml");
    let mut rewriting = File::create(s.root.join("book.yml")).unwrap();
    // However long the claim takes to start, the file has only just been emptied.
    let later = SystemTime::now() + Duration::from_secs(600);
    rewriting.set_modified(later).unwrap();
    let run = s.spawn(&["lease", "claim", "--logbook", "../book.yml", "ours"]);
    let is_replaced = || !s.read("book.yml").is_empty();
    let is_locked = || File::open(s.root.join("book.yml")).unwrap().try_lock().is_err();
    until("the claim has come to the logbook", || is_locked() || is_replaced());
    // The script is slow: long enough for a claim that does not wait to have replaced the file.
    let slow = Instant::now() + Duration::from_millis(500);
    until("the script goes on", || is_replaced() || Instant::now() > slow);
    rewriting.write_all(text.as_bytes()).unwrap();
    run.wait().ok();
    assert!(s.read("book.yml").starts_with(&text));
    assert_eq!(entries(&s), ["theirs", "ours"]);
}

#[test]
fn a_scripts_new_claim_has_a_new_grace_once_its_ref_was_seen_to_be_gone() {
    let s = Scratch::new();
    for look in ["list", "run A -- true", "renew --token t A"] {
        let first_seen = || {
            s.sh("git update-ref refs/lease/A HEAD '' && git pack-refs --all").ok();
            let seen = listed(&s)[0]["claimed_at"].clone();
            s.git(&["update-ref", "-d", "refs/lease/A"]);
            lease(&s, look);
            seen
        };
        assert_ne!(first_seen(), first_seen(), "{look}");
    }
}

#[test]
fn a_scripts_ref_below_an_id_is_named_as_what_is_in_the_way() {
    let s = Scratch::new();
    s.git(&["update-ref", "refs/lease/a/b", "HEAD", ""]);
    assert_eq!(ids(&lease(&s, "claim a c").exits(1).says("a script's lease on a/b")), ["c"]);
}

#[test]
fn a_scripts_ref_that_is_too_long_for_an_id_is_listed_kept_and_swept() {
    let s = with_logbook();
    let long = "x".repeat(230);
    s.git(&["update-ref", &format!("refs/lease/{long}"), "HEAD", ""]);
    s.write("../book.yml", format!("- id: {long}\n  claimed_at: {LONG_AGO}\n"));
    assert_eq!(listed(&s)[0]["ref"], format!("refs/lease/{long}"));
    claim(&s, "--logbook ../book.yml B");
    assert_eq!(entries(&s), [&long, "B"]);
    lease(&s, "reclaim --logbook ../book.yml").ok().prints("\texpired");
    assert_eq!(listed(&s).len(), 1);
}

/// The library has no fault points. This gap begins where its git ends, so a git can mark it.
#[test]
fn a_kill_or_a_suspension_between_the_ref_and_the_logbook_frees_and_strands_nothing() {
    const BOOK: &str = "--logbook ../book.yml";
    for (signal, claims) in [("KILL", true), ("KILL", false), ("STOP", true), ("STOP", false)] {
        let s = with_logbook();
        let words = match claims {
            true => format!("claim {BOOK} X"),
            false => format!("release {BOOK} --token {} X", claim(&s, &format!("{BOOK} X"))),
        };
        let at_the_gap = format!(r#"git "$@"; kill -{signal} $PPID; echo > "$S/met""#);
        let script = format!("tenure lease {words}");
        let victim = Running::start(&mut intercepting(&s, "update-ref", &at_the_gap, &script));
        s.lines("met", 1);
        assert_eq!(entries(&s).is_empty(), claims, "the logbook is behind the ref");

        // The ref decides, whatever the logbook says.
        lease(&s, &format!("claim {BOOK} X")).exits(if claims { 75 } else { 0 });
        victim.signal(Signal::CONT);
        victim.wait();
        lease(&s, &format!("reclaim {BOOK}")).ok();
        assert_eq!((entries(&s), listed(&s).len()), (vec!["X".to_owned()], 1), "{signal} {words}");
    }
}

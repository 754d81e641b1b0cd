//! What `run` and the keeper tidy up by themselves.

use tenure_lease::{Change, Store, Swap};

use crate::fleet::WRITES;
use crate::harness::{Scratch, Signal, until};

pub const POINT: &str = "pruned";

/// Makes every lease and log a year old. With `keep_attempts = "0s"`, all is then past its retention.
fn age(s: &Scratch) {
    let store = Store::open(&s.repo, "local").unwrap();
    for entry in store.list().unwrap() {
        let mut record = entry.record().unwrap().clone();
        record.renewed_at -= jiff::SignedDuration::from_hours(24 * 365);
        assert!(matches!(store.swap(Change::put(Some(&entry.version), record)), Ok(Swap::Won(_))));
    }
    let second = jiff::Timestamp::now().as_second();
    until("every commit is from an earlier second", || jiff::Timestamp::now().as_second() > second);
    s.sh("touch -t 202001010000 ../home/logs/*").ok();
}

/// The items that have a ref under this prefix.
fn items_under(s: &Scratch, prefix: &str) -> String {
    let refs = s.git(&["for-each-ref", "--format=%(refname)", prefix]);
    let mut ids =
        Vec::from_iter(refs.lines().filter_map(|it| it[prefix.len()..].split('/').next()));
    ids.dedup();
    ids.join(" ")
}

#[test]
fn only_what_is_finished_old_and_in_the_target_is_removed_also_after_a_kill() {
    let agent = format!("{WRITES}; case $TENURE_ITEM in PARKED-1 | BYHAND-1) exit 1; esac");
    let ids = "BYHAND-1 GONE-1 OPEN-1 PARKED-1 TICKED-1 DROPPED-1";
    let s = Scratch::project(ids, &agent, "land = 'merge'\nattempts = 1\njobs = 1");
    s.run().exits(1);
    s.sh(r"git reset -q --hard HEAD~; sed -i '/GONE\|DROPPED/d; /TICKED\|BYHAND/s/\[ \]/[x]/' todo.md").ok();
    s.config("land = 'merge'\nattempts = 1");
    s.commit();
    s.run();
    let all = items_under(&s, "refs/lease/");
    assert_eq!(items_under(&s, "refs/tenure/attempts/"), all, "nothing is old yet");

    age(&s);
    s.config("land = 'merge'\nattempts = 1\nkeep_attempts = '0s'");
    s.arm(POINT, Signal::KILL);
    s.spawn(&["run"]).wait();
    s.hit(POINT);
    s.run();
    assert_eq!(items_under(&s, "refs/tenure/attempts/"), "BYHAND-1 DROPPED-1 PARKED-1");
    assert_eq!(items_under(&s, "refs/lease/"), "BYHAND-1 DROPPED-1 OPEN-1 PARKED-1");
    s.tenure(&["logs", "PARKED-1"]).ok();
    assert!(!s.home.join("logs/w-2.log").exists());

    // An item that comes back is known by its trailer, and one that is opened again is worked.
    let before = s.launches();
    s.sh("sed -i '/TICKED/s/x/ /' todo.md; echo '- [ ] GONE-1: Write about GONE-1' >> todo.md")
        .ok();
    s.commit();
    s.run();
    assert!(s.states().ends_with("GONE-1:done"));
    assert_eq!(s.launches(), format!("{before} TICKED-1"));
}

#[test]
fn git_packs_the_repository_unless_its_owner_has_said_no() {
    let s = Scratch::project("A-1", WRITES, "");
    // Git estimates the number of loose objects from one of their 256 directories.
    s.sh("mkdir ../many; for n in $(seq 1500); do echo $n > ../many/$n; done; ls -d $S/many/* | git hash-object -w --stdin-paths").ok();
    let is_packed = || s.repo.join(".git/objects/pack").read_dir().unwrap().count() > 0;
    for settings in ["gc.auto 0", "maintenance.auto false; git config gc.auto 1"] {
        s.sh(&format!("git config {settings}")).ok();
        s.run().ok();
        assert!(!is_packed(), "{settings}");
    }
    s.git(&["config", "--unset", "maintenance.auto"]);
    s.tenure(&["up"]).ok();
    until("the keeper has had git pack the repository", || {
        is_packed() && !s.repo.join(".git/gc.pid").exists()
    });
    s.tenure(&["down"]).ok();
    assert_eq!(s.states(), "A-1:review");
}

//! What `run` and the keeper tidy up by themselves.

use tenure_lease::{Change, Store, Swap};

use crate::fleet::WRITES;
use crate::harness::{Scratch, Signal, until};

pub const POINT: &str = "pruned";

/// Makes every lease and log a year old. With `keep_attempts = "0s"`, all is then past its retention.
fn age(s: &Scratch, store: &str) {
    let store = Store::open(&s.repo, store).unwrap();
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

    age(&s, "local");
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
    s.commit_on("main", "echo '- [ ] GONE-1: Write about GONE-1' >> todo.md");
    s.sh("sed -i '/TICKED/s/x/ /' todo.md").ok();
    s.run();
    assert!(s.states().ends_with("GONE-1:done"));
    assert_eq!(s.launches(), format!("{before} TICKED-1"));
}

const NO_RETENTION: &str = "land = 'merge'\nkeep_attempts = '0s'";

#[test]
fn work_stays_if_a_rewrite_has_left_it_unclear_whether_the_target_has_it() {
    let s = Scratch::project("A-1", "echo agent > README", "land = 'merge'");
    s.run().ok();
    s.sh("git reset -q --hard HEAD~; echo mine > README").ok();
    s.commit();
    s.run();
    age(&s, "local");
    s.config(NO_RETENTION);
    s.run();
    assert_eq!(items_under(&s, "refs/tenure/attempts/"), "A-1");
}

#[test]
fn a_new_item_does_not_get_the_id_of_one_that_was_tidied_away() {
    let s = Scratch::project("A-1 A-2", WRITES, NO_RETENTION);
    s.run().ok();
    s.checklist("A-1");
    age(&s, "local");
    s.run().ok();
    assert_eq!(items_under(&s, "refs/lease/"), "A-1");
    s.tenure(&["add", "Write about A-2"]).ok().prints("A-3");
}

#[test]
fn a_lease_stays_unless_git_would_show_that_its_item_was_opened_again() {
    let s = Scratch::project("A-1", WRITES, NO_RETENTION);
    s.run().ok();
    s.sh("sed -i 's/ ]/x]/' todo.md; echo '- [x] B-1: Other' > other.md").ok();
    s.run().ok();
    age(&s, "local");
    s.run().ok();
    s.tenure(&["run", "--backlog", "other.md"]).ok();
    assert_eq!(items_under(&s, "refs/lease/"), "A-1", "the tick is not committed");
}

#[test]
fn a_shared_store_is_tidied_only_if_all_its_hosts_can_see_the_target() {
    for (remote, left) in [("", 1), ("remote = 'origin'", 0)] {
        let settings = format!("{NO_RETENTION}\n{remote}\n[lease]\nstore = 'origin'");
        let s = Scratch::project("A-1", WRITES, &settings);
        s.add_origin();
        s.run().ok();
        s.write("todo.md", "- [x] B-1: Other\n");
        age(&s, "origin");
        s.run().ok();
        assert_eq!(s.git(&["ls-remote", "origin", "refs/lease/*"]).lines().count(), left);
    }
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

//! Which work a trailer stands for, in a clone that has no leases.

use crate::fleet::WRITES;
use crate::harness::Scratch;

const MERGE: &str = "land = 'merge'";

fn fresh_clone(of: &Scratch) -> Scratch {
    let s = Scratch::new();
    s.sh(&format!("git fetch -q {:?} main && git reset -q --hard FETCH_HEAD", of.repo)).ok();
    s
}

#[test]
fn an_old_trailer_never_closes_different_work_in_a_fresh_clone() {
    let script = r#"echo "$TENURE_ITEM" >> "$S/launches"; echo "$S" > "$TENURE_ITEM.txt""#;
    let s = Scratch::project("A-1 A-2 A-3", script, MERGE);
    s.run().ok();
    s.sh(r"sed -i '/A-2/s/\[ \]/[x]/' todo.md").ok();
    s.commit();
    // A-1 is other work now, A-2 was closed and is open again, and A-3 is what has landed.
    s.write(
        "todo.md",
        "- [ ] A-1: Something else\n- [ ] A-2: Write about A-2\n- [ ] A-3: Write about A-3.\n",
    );
    s.commit();

    let second = fresh_clone(&s);
    second.tenure(&["run", "-j", "1"]).ok();
    assert_eq!(second.launches(), "A-1 A-2");
    assert!(second.landed(".git").ends_with("A-1 2, A-2 2"));

    let third = fresh_clone(&second);
    third.run().ok().prints("No agent was started");
    assert_eq!(third.states(), "A-1:done A-2:done A-3:done");
}

#[test]
fn release_1s_trailers_count_for_the_items_that_they_were_written_for_and_no_others() {
    let s = Scratch::project("A-1 A-2 A-3", WRITES, MERGE);
    for (id, subject) in [("A-1", "A-1: Write about A-1"), ("A-2", "Its own"), ("A-3", "Its own")] {
        let message = format!("{subject}\n\nTenure-Item: {id} 1");
        s.git(&["commit", "-q", "--allow-empty", "-m", &message]);
    }
    s.sh("sed -i 's/Write about A-3/Something else/' todo.md").ok();
    s.commit();
    s.run().ok();
    assert_eq!((&*s.launches(), &*s.landed(".git")), ("A-3", "A-1 1, A-2 1, A-3 1, A-3 2"));
}

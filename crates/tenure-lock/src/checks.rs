//! What must hold for any input to a parser. The target in `fuzz/` and the test call the same check.

#![allow(missing_docs)]

#[cfg(test)]
#[path = "../../../fuzz/explore.rs"]
mod explore;

use crate::record::{Content, LONGEST, Record};
use crate::{Verdict, sys};

/// The input is read as a lock file, as files of `/proc`, and as a process's name.
pub fn lock(input: &[u8]) {
    match Content::parse(input) {
        Content::Record(parsed) => record(&parsed, input.len()),
        content => assert_eq!(content == Content::Empty, input.is_empty()),
    }
    #[cfg(target_os = "linux")]
    proc_files(&String::from_utf8_lossy(input));
}

fn record(record: &Record, old: usize) {
    let line = record.encode(old).expect("what was read can be written");
    assert!(line.len() >= old, "a part of the old record would be left");
    assert!(
        line.len() > LONGEST || Content::parse(&line) == Content::Record(record.clone().into())
    );
    let cut = 1 + old % (line.trim_ascii_end().len() - 1);
    assert_eq!(Content::parse(&line[..cut]), Content::Foreign);

    let (owner, here) = (serde_json::json!(record.owner), sys::place().expect("a place"));
    let same_machine = here.machine.is_some_and(|machine| owner["machine"] == machine);
    if owner["boot"] != here.boot && !same_machine {
        assert_eq!(record.owner.verdict(), Verdict::Unknown, "another host's process is judged");
    }
}

#[cfg(target_os = "linux")]
fn proc_files(text: &str) {
    use sys::proc_text::{device_of_mount, flock_holder, start_time};

    assert!(start_time(text).is_none() || text.contains(')'));
    let stat = format!("7 ({text}) S 1 7 7 0 -1 4194304 82 0 0 0 0 0 0 0 20 0 1 0 4242 5541888 1");
    assert_eq!(start_time(&stat), Some(4242), "a name shifts the fields");

    let file = "fe:01:1054";
    assert!(flock_holder(text, file).is_none() || text.contains(file));
    let locks = format!("{text}\n1: FLOCK  ADVISORY  WRITE 812 {file} 0 EOF\n");
    assert!(flock_holder(&locks, file).is_some(), "a held lock reads as free");

    assert!(device_of_mount(text, "36").is_none() || text.contains("36 "));
}

#[cfg(test)]
#[test]
fn an_owners_record_reads_back_and_no_name_shifts_a_start_time() {
    explore::explore("lock", lock);
}

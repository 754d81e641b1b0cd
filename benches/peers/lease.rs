//! `tenure lease` beside bare `git update-ref`, as whole processes.

use std::time::{Duration, Instant};

use crate::harness::Scratch;
use crate::measure::{case, time};

pub fn run() {
    let (ours, theirs) = (Scratch::new(), Scratch::new());
    case("Claim and release, beside a bare create and delete of a ref", 4.5).times(
        200,
        || {
            let (claim, release) = claim_and_release(&ours);
            claim + release
        },
        || {
            create(&theirs, "X")
                + time(theirs.command("git").args(["update-ref", "-d", "refs/lease/X"]))
        },
    );

    case("A batch of 1,000 claims, beside 1,000 bare creates", 1.0).times(
        3,
        || claim_batch(&Scratch::new(), 1000),
        || {
            let s = Scratch::new();
            (0..1000).map(|n| create(&s, &format!("item-{n}"))).sum()
        },
    );

    let (crowded, empty) = (Scratch::new(), Scratch::new());
    claim_batch(&crowded, 10_000);
    for layout in ["loose", "packed"] {
        case(format!("A claim among 10,000 {layout} leases, beside one among none"), 2.0).times(
            50,
            || claim_and_release(&crowded).0,
            || claim_and_release(&empty).0,
        );
        crowded.git(&["pack-refs", "--all"]);
    }
}

fn claim_and_release(s: &Scratch) -> (Duration, Duration) {
    let mut claim = s.tenure_command(&["lease", "claim", "X"]);
    let start = Instant::now();
    let line = String::from_utf8(claim.output().unwrap().stdout).unwrap();
    let took = start.elapsed();
    let token = line.trim_end().strip_prefix("X\t").unwrap();
    (took, time(&mut s.tenure_command(&["lease", "release", "--token", token, "X"])))
}

fn claim_batch(s: &Scratch, size: usize) -> Duration {
    let took =
        time(s.tenure_command(&["lease", "claim"]).args((0..size).map(|n| format!("item-{n}"))));
    assert_eq!(s.git(&["for-each-ref", "refs/lease"]).lines().count(), size);
    took
}

fn create(s: &Scratch, id: &str) -> Duration {
    time(s.command("git").args(["update-ref", &format!("refs/lease/{id}"), "HEAD", ""]))
}

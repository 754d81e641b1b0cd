//! A repository with 10,000 finished items beside one with 1,000. Each has its lease, a loose ref.

use std::cell::Cell;
use std::time::Duration;

use tenure_lease::{Change, Record, Store, Swap};

use super::{NO_LIMITS, SAME, TENFOLD, both, checklist, command};
use crate::harness::Scratch;
use crate::measure::{case, time};

const NEW_ITEMS: usize = 8;

struct Veteran {
    s: Scratch,
    items: Cell<usize>,
    /// How many of them the backlog marks as done.
    marked: usize,
}

pub fn run() {
    let repos = [10_000, 1000].map(Veteran::new);
    for (name, words) in [
        ("`plan` with 10,000 leases, beside 1,000", "plan"),
        ("`items`", "items"),
        ("`status`", "status"),
        ("`lease list`", "lease list"),
    ] {
        both(case(name, TENFOLD), 5, &repos, |repo| command(&repo.s, words));
    }
    let name = "One more item in a `run` that is under way";
    both(case(name, SAME), 3, &repos, Veteran::one_item);
    repos.iter().for_each(|repo| drop(repo.s.git(&["gc", "-q"])));
    both(case("The same after `git gc`", SAME), 3, &repos, Veteran::one_item);
}

/// 10,000 items that landed months ago, each with its commit, beside none.
pub fn after_months() {
    for (is_marked, store) in
        [(true, "local"), (true, "origin"), (false, "local"), (false, "origin")]
    {
        let repos = [10_000, 1].map(|size| Veteran::after_months(size, store, is_marked));
        let kind = if is_marked { "marked done" } else { "still open in the backlog" };
        let name =
            format!("An item among 10,000 finished ones that are {kind}, on the store `{store}`");
        both(case(name, 1.2), 3, &repos, Veteran::one_item);
    }
}

impl Veteran {
    /// One item is really worked, and its record is copied for the others.
    fn new(size: usize) -> Veteran {
        let repo = Veteran { s: Scratch::new(), items: Cell::new(0), marked: 0 };
        repo.s.host_config(NO_LIMITS);
        repo.s.write("tenure.toml", "work = { land = 'merge', jobs = 1 }");
        repo.work(1);
        let store = Store::open(&repo.s.repo, "local").unwrap();
        let done = store.list().unwrap()[0].record().unwrap().clone();
        let copy = |n| {
            let mut record: Record = done.clone();
            record.item = format!("T-{n}").parse().unwrap();
            Change::put(None, record)
        };
        let swaps = store.swap_each(&Vec::from_iter((1..size).map(copy)));
        assert!(swaps.iter().all(|swap| matches!(swap, Ok(Swap::Won(_)))));
        repo.items.set(size);
        repo.s.write("todo.md", checklist("T", size));
        repo
    }

    /// Tenure has tidied it up once, as it would have done all along. A remote gets the leases that are
    /// left after that, since it would take too long to close and remove them all there at once.
    fn after_months(size: usize, store: &str, is_marked: bool) -> Veteran {
        let mut repo = Veteran::new(size);
        let s = &repo.s;
        let now = jiff::Timestamp::now().as_second();
        let commit = |n| {
            let from = if n == 1 { "from refs/heads/main^0\n" } else { "" };
            format!(
                "commit refs/heads/main\ncommitter T <t@example.invalid> {now} +0000\ndata <<E\nT-{n}: Item\n\nTenure-Item: T-{n} 1\nE\n{from}"
            )
        };
        s.write("../commits", String::from_iter((1..size).map(commit)));
        s.sh("git fast-import --quiet < ../commits").ok();
        repo.marked = if is_marked { size } else { 0 };
        repo.work(1);
        let leases = Store::open(&repo.s.repo, "local").unwrap();
        let aged = |entry: &tenure_lease::Entry| {
            let mut record = entry.record().unwrap().clone();
            record.renewed_at -= jiff::SignedDuration::from_hours(24 * 90);
            Change::put(Some(&entry.version), record)
        };
        leases.swap_each(&Vec::from_iter(leases.list().unwrap().iter().map(aged)));
        repo.work(1);
        let left = leases.list().unwrap().len();
        assert!(!is_marked || left < 10, "{left} leases were not tidied away");
        if store != "local" {
            let s = &repo.s;
            s.sh("git clone -q --mirror . ../origin.git; git remote add origin ../origin.git").ok();
            s.sh(
                "git for-each-ref --format='delete %(refname)' refs/lease | git update-ref --stdin",
            )
            .ok();
            s.write(
                "tenure.toml",
                format!("work = {{ land = 'merge', jobs = 1 }}\nlease.store = '{store}'"),
            );
            // A forge maintains its own repositories.
            s.sh("git -C ../origin.git gc -q").ok();
        }
        repo
    }

    /// Adds items and works them. Returns the time from the first agent to the last.
    fn work(&self, items: usize) -> Duration {
        self.items.set(self.items.get() + items);
        self.s
            .write("todo.md", checklist("T", self.items.get()).replacen("[ ]", "[x]", self.marked));
        self.s.commit();
        let marks = self.s.root.join("marks");
        let agent = format!("echo x > $TENURE_ITEM; touch {}/$TENURE_ITEM", marks.display());
        std::fs::create_dir_all(&marks).unwrap();
        time(&mut self.s.tenure_command(&["run", "--", "sh", "-c", &agent]));
        let [first, last] = [items, 1].map(|back| {
            let mark = marks.join(format!("T-{}", self.items.get() - back));
            mark.metadata().unwrap().modified().unwrap()
        });
        last.duration_since(first).unwrap()
    }

    fn one_item(&self) -> Duration {
        self.work(NEW_ITEMS) / (NEW_ITEMS as u32 - 1)
    }
}

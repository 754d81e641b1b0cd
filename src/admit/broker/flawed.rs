//! Three designs that look right and are not. Each scenario passes on the broker and fails on the
//! flawed design, which shows that the scenario tests something.
//!
//! Each dispatcher has its own connection, so SQLite's real locks decide. A design calls `gap` wherever
//! it is outside the admission lock, and the other dispatcher acts there.

use super::*;
use crate::domain::outcome::Ending;
use crate::git::Git;

type Gap<'a> = &'a dyn Fn();

struct Fixture {
    _dir: tempfile::TempDir,
    home: Home,
    repo: Repo,
}

impl Fixture {
    fn new() -> Fixture {
        let dir = tempfile::tempdir().unwrap();
        Git::at(dir.path()).run(&["init", "-q", "repo"]).unwrap();
        let repo = Repo::find(Some(&dir.path().join("repo"))).unwrap();
        Fixture { home: Home::at(dir.path().join("home")), repo, _dir: dir }
    }

    fn broker(&self, max_workers: usize) -> Broker {
        let config = HostConfig {
            max_workers,
            min_free_memory: 0,
            min_free_disk: 0,
            ..HostConfig::default()
        };
        Broker { config, ledger: Ledger::open(&self.home).unwrap() }
    }

    fn ask(&self, task: Task) -> ReservationRequest {
        ReservationRequest::new(task, self.repo.clone(), None)
    }

    fn live(&self) -> Vec<Worker> {
        self.broker(1).ledger.live().unwrap()
    }
}

fn real(broker: &Broker, ask: &ReservationRequest, gap: Gap<'_>) {
    let _ = broker.reserve(ask).unwrap();
    gap();
}

fn write(locked: &Locked<'_>, broker: &Broker, ask: &ReservationRequest) -> Result<Worker> {
    let (me, mark) = (Owner::current().unwrap(), Mark::new()?);
    locked.reserve(|id| broker.reservation(id, ask, ask.repo.root.clone(), mark, me))
}

fn admits(
    locked: &Locked<'_>,
    broker: &Broker,
    ask: &ReservationRequest,
    tree: Option<&std::path::Path>,
) -> Result<bool> {
    let host = broker.host(locked, Some(&ask.repo), locked.live()?, None)?;
    Ok(admission::decide(&broker.config, &host, tree, None, false).is_ok())
}

fn capacity_without_occupancy(broker: &Broker, ask: &ReservationRequest, gap: Gap<'_>) {
    broker
        .locked(|locked| {
            admits(locked, broker, ask, None)?.then(|| write(locked, broker, ask)).transpose()
        })
        .unwrap();
    gap();
}

fn reserve_after_unlocking(broker: &Broker, ask: &ReservationRequest, gap: Gap<'_>) {
    let admitted =
        broker.locked(|locked| admits(locked, broker, ask, Some(&ask.repo.root))).unwrap();
    gap();
    if admitted {
        broker.locked(|locked| write(locked, broker, ask)).unwrap();
    }
}

/// How many get in when a second dispatcher runs in the first one's gap.
fn admitted(
    design: fn(&Broker, &ReservationRequest, Gap<'_>),
    task: &Task,
    max_workers: usize,
) -> usize {
    let fixture = Fixture::new();
    let dispatch =
        |gap: Gap<'_>| design(&fixture.broker(max_workers), &fixture.ask(task.clone()), gap);
    dispatch(&|| dispatch(&|| {}));
    fixture.live().len()
}

#[test]
fn capacity_is_not_exclusion() {
    assert_eq!(admitted(real, &Task::Dispatch, 8), 1);
    assert_eq!(admitted(capacity_without_occupancy, &Task::Dispatch, 8), 2);
}

#[test]
fn a_free_slot_is_counted_once_because_the_reservation_is_written_inside_the_lock() {
    for (task, max_workers) in [(Task::Baseline, 1), (Task::Dispatch, 8)] {
        assert_eq!(admitted(real, &task, max_workers), 1);
        assert_eq!(admitted(reserve_after_unlocking, &task, max_workers), 2);
    }
}

/// Whether a reservation survives a clean-up that read the ledger while its dispatcher held the lock.
fn survives(clean_up: fn(&Broker, Gap<'_>)) -> bool {
    let fixture = Fixture::new();
    let (dispatcher, cleaner, ask) =
        (fixture.broker(8), fixture.broker(8), fixture.ask(Task::Dispatch));
    let lapsed = dispatcher.locked(|locked| write(locked, &dispatcher, &ask)).unwrap();
    dispatcher
        .locked(|locked| locked.amend(lapsed.id, |row| row.grace_ends = Moment::now()))
        .unwrap();
    let (has_read, read) = std::sync::mpsc::channel();
    let (fresh, cleaning) = dispatcher
        .locked(|locked| {
            let fresh = write(locked, &dispatcher, &ask)?;
            let cleaning =
                std::thread::spawn(move || clean_up(&cleaner, &|| has_read.send(()).unwrap()));
            read.recv().unwrap();
            Ok((fresh, cleaning))
        })
        .unwrap();
    cleaning.join().unwrap();
    fixture.live().iter().any(|row| row.id == fresh.id)
}

#[test]
fn a_tidy_up_from_a_snapshot_loses_a_reservation_and_reconciling_does_not() {
    assert!(survives(|broker, gap| {
        broker.reconcile().unwrap();
        gap();
        broker.reconcile().unwrap();
    }));
    assert!(!survives(|broker, gap| {
        let kept: Vec<WorkerId> =
            broker.ledger.counting().unwrap().iter().map(|row| row.id).collect();
        gap();
        let rewrite = |locked: &Locked<'_>| {
            let gone = locked.live()?.into_iter().filter(|row| !kept.contains(&row.id));
            gone.map(|row| locked.revoke(row.id, Ending::Revoked.because("tidied")))
                .collect::<Result<Vec<_>>>()
        };
        broker.ledger.lock(rewrite).unwrap();
    }));
}

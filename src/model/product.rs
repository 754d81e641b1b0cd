//! Where the model asks the product. Each question is put with real records and rows, and since the
//! functions are pure, only once.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Mutex;
use std::time::Duration;

use jiff::Timestamp;
use tenure_lease::{Holder, Record, State};
use tenure_lock::{Owner, Verdict};

use super::world::{Errand, Height, Host, Id, Lease, Made, Row};
use crate::backlog::Item;
use crate::base::family::Mark;
use crate::base::sys::Moment;
use crate::domain::admission;
use crate::domain::admission::Room;
use crate::domain::config::{Config, HostConfig};
use crate::domain::lifecycle::{self, History, Holding, RetryPolicy};
use crate::domain::outcome::{Ending, Progress, Saved};
use crate::domain::plan::{self, DEFAULT_ROLE, Facts};
use crate::domain::worker::{Task, Worker};
use crate::git::Oid;
use crate::git::repo::Repo;

/// The clocks stand still. That a TTL or a grace is over is a fact of its own.
const NOW: Timestamp = Timestamp::UNIX_EPOCH;

/// What a dispatcher makes of a survey.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    Wait,
    Chore(Lease),
    Start { launches: bool },
}

pub struct Product {
    item: Item,
    repo: Repo,
    config: Config,
    now: Moment,
    records: Mutex<Vec<Record>>,
    answers: Answers,
}

#[derive(Default)]
struct Answers {
    first_claim: Memo<Id, Record>,
    claim: Memo<(Id, Option<Lease>), Lease>,
    survey: Memo<(Host, Option<Lease>, Vec<Row>, bool), Intent>,
    admits: Memo<(Errand, bool, Vec<Row>), bool>,
    has_lapsed: Memo<Row, bool>,
    is_orphaned: Memo<Row, bool>,
    is_held_by: Memo<(Lease, Id), bool>,
    landing: Memo<(Lease, Made, Height), Lease>,
    done: Memo<(Lease, bool, Height), Lease>,
    release: Memo<(Lease, Ending, Row), Option<Lease>>,
}

impl Product {
    pub fn new(attempts: usize) -> Product {
        let mut config = Config::sample("work.land = 'merge'");
        (config.work.attempts, config.work.backoff) = (attempts, Duration::ZERO);
        Product {
            item: Item::sample("X"),
            repo: Repo { root: "/repo".into(), git_dir: "/repo/.git".into() },
            config,
            now: Moment::now(),
            records: Mutex::default(),
            answers: Answers::default(),
        }
    }

    /// `Project::survey` and then the plan, for a host with these rows.
    pub fn survey(
        &self,
        host: Host,
        lease: Option<Lease>,
        rows: Vec<Row>,
        ttl_over: bool,
    ) -> Intent {
        self.answers.survey.of((host, lease, rows, ttl_over), |(.., rows, _)| {
            let (admission, mut leases) = (self.host(rows), HashMap::new());
            let live = &admission.workers;
            if let Some(lease) = lease {
                let record = self.record(lease);
                let holding = Holding { record: &record, ledger_id: &format!("{host:?}") };
                if lease.held && holding.is_over(live, || Ok(ttl_over)).unwrap() {
                    return Intent::Chore(self.settle(host, lease.claim, &holding, rows));
                }
                // A host has a TTL to land a result that only it has.
                let awaited = lease.claim.0 != host && !ttl_over && lacks_result(host, lease);
                let seen = match lease.held || awaited {
                    true => plan::Lease::Taken { role: record.role.clone(), by: String::new() },
                    false => plan::Lease::Settled(record.into()),
                };
                leases.insert(self.item.id.clone(), seen);
            }
            plan::add_workers(&mut leases, live, &self.repo);
            let (items, postponed) = (std::slice::from_ref(&self.item), &HashMap::new());
            let facts = Facts { items, leases: &leases, postponed, config: &self.config, now: NOW };
            let room = Room::of(&HostConfig::default(), &admission);
            match (plan::plan(&facts, &plan::standings(&facts), 0, &room).start.first(), lease) {
                (None, _) => Intent::Wait,
                (Some(_), Some(old)) if lacks_result(host, old) => {
                    Intent::Chore(self.without_result(old))
                }
                (Some(start), _) => Intent::Start { launches: start.launches },
            }
        })
    }

    fn settle(&self, host: Host, claim: Id, holding: &Holding<'_>, rows: &[Row]) -> Lease {
        let own = holding.own_worker();
        let row = rows.iter().map(|row| self.row(row)).find(|row| Some(row.id) == own);
        let (outcome, progress) = holding.ending(row);
        let settled =
            lifecycle::settle(holding.record, &outcome, &progress, self.retry_policy(), NOW);
        let settled = self.keep(claim, settled);
        if own.is_none() && lacks_result(host, settled) {
            self.without_result(settled)
        } else {
            settled
        }
    }

    fn without_result(&self, old: Lease) -> Lease {
        self.keep(old.claim, lifecycle::without_result(&self.record(old), NOW))
    }

    /// `Broker::reserve`.
    pub fn admits(&self, errand: Errand, launches: bool, rows: Vec<Row>) -> bool {
        self.answers.admits.of((errand, launches, rows), |(.., rows)| {
            let host = self.host(rows);
            let tree = self.task(errand).in_users_tree().then_some(&*self.repo.root);
            let raced = errand == Errand::Item
                && host.workers.iter().any(|worker| worker.works_on(&self.item.id, &self.repo));
            admission::decide(&HostConfig::default(), &host, tree, None, launches).is_ok() && !raced
        })
    }

    pub fn has_lapsed(&self, row: Row) -> bool {
        self.answers
            .has_lapsed
            .of(row, |row| self.row(row).lapsed_given(&self.now, verdict).is_some())
    }

    pub fn is_orphaned(&self, row: Row) -> bool {
        self.answers.is_orphaned.of(row, |row| self.row(row).is_orphaned_given(verdict))
    }

    pub fn claim(&self, id: Id, old: Option<Lease>) -> Lease {
        self.answers.claim.of((id, old), |_| {
            self.keep(
                id,
                lifecycle::claim(self.first_claim(id), old.map(|old| self.record(old)).as_ref()),
            )
        })
    }

    pub fn is_held_by(&self, lease: Lease, id: Id) -> bool {
        let ask = |_: &_| lifecycle::is_held_by(&self.record(lease), &self.first_claim(id).token);
        self.answers.is_held_by.of((lease, id), ask)
    }

    pub fn landing(&self, held: Lease, result: Made, base: Height) -> Lease {
        self.answers.landing.of((held, result, base), |_| {
            let (result, base, candidate) = (saved(result), oid(base), oid(base + 1));
            self.keep(
                held.claim,
                lifecycle::landing(&self.record(held), &result, &base, &candidate, NOW),
            )
        })
    }

    pub fn done(&self, held: Lease, launched: bool, landed: Height) -> Lease {
        self.answers.done.of((held, launched, landed), |_| {
            self.keep(held.claim, lifecycle::done(&self.record(held), launched, oid(landed), NOW))
        })
    }

    pub fn release(&self, last: Lease, ending: Ending, row: Row) -> Option<Lease> {
        self.answers.release.of((last, ending, row), |_| {
            let (outcome, progress) = (ending.because(""), self.row(&row).progress);
            lifecycle::release(&self.record(last), &outcome, &progress, self.retry_policy(), NOW)
                .map(|settled| self.keep(last.claim, settled))
        })
    }

    fn retry_policy(&self) -> RetryPolicy {
        RetryPolicy::of(&self.config.work)
    }

    /// With a token that is this attempt's alone.
    fn first_claim(&self, id: Id) -> Record {
        self.answers.first_claim.of(id, |Id(host, number)| {
            let host = format!("{host:?}");
            let holder = Holder::attempt(&host, &host, &format!("w-{number}"));
            let mut record =
                Record::new(self.item.id.clone(), DEFAULT_ROLE, holder, self.config.lease.ttl);
            (record.claimed_at, record.renewed_at) = (NOW, NOW);
            record
        })
    }

    fn record(&self, lease: Lease) -> Record {
        self.records.lock().unwrap()[lease.number].clone()
    }

    fn keep(&self, claim: Id, record: Record) -> Lease {
        let History { result, landed, .. } = History::of(&record);
        let (held, done) = (record.state.is_held(), record.state == State::Done);
        let mut records = self.records.lock().unwrap();
        let number = records.iter().position(|kept| *kept == record).unwrap_or_else(|| {
            records.push(record);
            records.len() - 1
        });
        let landed = done.then(|| height(&landed.unwrap()));
        Lease { number, claim, held, result: result.as_ref().map(made), landed }
    }

    fn host(&self, rows: &[Row]) -> admission::Host {
        let workers =
            rows.iter().filter(|row| row.state.is_live()).map(|row| self.row(row)).collect();
        admission::Host {
            workers,
            free_memory: u64::MAX,
            free_disk: u64::MAX,
            ..Default::default()
        }
    }

    fn task(&self, errand: Errand) -> Task {
        let (item, role) = (self.item.id.clone(), DEFAULT_ROLE.into());
        match errand {
            Errand::Item => Task::Item { item, role, store: "origin".into() },
            Errand::Tree => Task::Dispatch,
        }
    }

    fn row(&self, row: &Row) -> Worker {
        let (id, task) = (format!("w-{}", row.id.1), self.task(row.errand));
        let tree = if task.in_users_tree() { self.repo.root.clone() } else { id.clone().into() };
        let grace_ends = self.now.clone().plus(Duration::from_secs(u64::from(!row.grace_over)));
        Worker {
            format: Worker::FORMAT,
            id: id.parse().unwrap(),
            state: row.state,
            mark: Mark::new().unwrap(),
            task,
            repo: self.repo.clone(),
            tree,
            agent: None,
            agent_key: None,
            dispatcher: owner(row.dispatcher),
            sent: row.sent,
            grace_ends,
            process: row.process.map(owner),
            stop: None,
            base: None,
            progress: Progress {
                launched: row.launched,
                saved: None,
                result: row.result.map(saved),
            },
            checkout: None,
            scripts: Vec::new(),
            push: None,
            exit_code: None,
            usage: None,
            outcome: row.ending.map(|ending| ending.because("")),
            reserved_at: NOW,
            ended_at: None,
        }
    }
}

fn lacks_result(host: Host, lease: Lease) -> bool {
    !lease.held && lease.result.is_some_and(|result| result.host != host)
}

/// A stand-in for a process, whose pid says whether it lives.
fn owner(verdict: Verdict) -> Owner {
    let pid = u32::from(verdict == Verdict::Alive);
    let fields =
        serde_json::json!({ "pid": pid, "host": "", "boot": "", "pid_ns": 0, "time_ns": 0 });
    serde_json::from_value(fields).unwrap()
}

fn verdict(owner: &Owner) -> Verdict {
    if owner.pid() == 1 { Verdict::Alive } else { Verdict::Dead }
}

fn oid(height: Height) -> Oid {
    Oid::new(&height.to_string())
}

fn height(oid: &Oid) -> Height {
    oid.as_str().parse().unwrap()
}

fn saved(Made { host, base }: Made) -> Saved {
    Saved { name: format!("{host:?}"), commit: Oid::new("result"), base: oid(base) }
}

fn made(saved: &Saved) -> Made {
    Made { host: if saved.name == "A" { Host::A } else { Host::B }, base: height(&saved.base) }
}

struct Memo<K, V>(Mutex<HashMap<K, V>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Memo(Mutex::default())
    }
}

impl<K: Hash + Eq, V: Clone> Memo<K, V> {
    fn of(&self, question: K, answer: impl FnOnce(&K) -> V) -> V {
        self.0.lock().unwrap().entry(question).or_insert_with_key(answer).clone()
    }
}

//! The model's calls to the product's functions, with real records and rows. The functions are pure,
//! so each answer is computed once.

use std::collections::{HashMap, HashSet};
use std::hash::{Hash, Hasher};
use std::sync::Mutex;
use std::time::Duration;

use jiff::Timestamp;
use tenure_lease::{Holder, Record, State};
use tenure_lock::{Owner, Verdict};

use super::world::{Height, Host, HostResult, Id, Kind, Lease, Row};
use crate::backlog::Item;
use crate::base::sys::Moment;
use crate::domain::admission;
use crate::domain::admission::Room;
use crate::domain::attempt::{self, Action, Event, LeaseChange, Rules, Stage};
use crate::domain::config::{Config, HostConfig};
use crate::domain::lifecycle::{self, History, RetryPolicy};
use crate::domain::outcome::{Progress, Saved};
use crate::domain::plan::{
    self, DEFAULT_ROLE, Facts, FirstStep, HolderFacts, HolderVerdict, Start,
};
use crate::domain::target::Target;
use crate::domain::worker::{Task, Worker};
use crate::git::Oid;
use crate::git::repo::Repo;

/// The clocks stand still. That a TTL or a grace is over is a fact of its own.
const NOW: Timestamp = Timestamp::UNIX_EPOCH;

/// What a dispatcher makes of a survey.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    Wait,
    UpdateLease(Lease),
    Start { launches: bool },
}

/// A stage of an attempt and its action. Each is kept once, so that it is cheap to copy and compare.
#[derive(Debug, Clone, Copy, Eq)]
pub struct Position(&'static (Stage, Action));

impl Position {
    pub fn action(self) -> &'static Action {
        &self.0.1
    }
}

impl PartialEq for Position {
    fn eq(&self, other: &Position) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Hash for Position {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        std::ptr::hash(self.0, hasher);
    }
}

pub struct Product {
    rules: Rules,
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
    admits: Memo<(Kind, bool, Vec<Row>), bool>,
    has_lapsed: Memo<Row, bool>,
    is_orphaned: Memo<Row, bool>,
    is_held_by: Memo<(Lease, Id), bool>,
    change: Memo<(&'static LeaseChange, Lease, bool, Option<HostResult>), Option<Lease>>,
    positions: Mutex<HashSet<&'static (Stage, Action)>>,
}

impl Product {
    pub fn new(attempts: usize, separate_store: bool) -> Product {
        let store = if separate_store { "other" } else { "origin" };
        let mut config = Config::sample(&format!(
            "work = {{ land = 'merge', check = 'true' }}\nlease.store = '{store}'"
        ));
        let (item, target) =
            (Item::sample("X"), Target { branch: "main".into(), remote: Some("origin".into()) });
        (config.work.attempts, config.work.backoff) = (attempts, Duration::ZERO);
        Product {
            rules: Rules {
                lease_may_be_beside_target: !separate_store,
                ..Rules::of(&config, &target)
            },
            item,
            repo: Repo::at("/repo".into(), "/repo/.git".into()),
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
            let lacks_result = lease.and_then(|it| it.result).is_some_and(|it| it.host != host);
            if let Some(lease) = lease {
                let (record, ledger_id) = (self.record(lease), &format!("{host:?}"));
                let facts = HolderFacts {
                    ledger_id,
                    live,
                    row: rows.iter().find(|row| row.id == lease.claim).map(|row| self.row(row)),
                    expired: ttl_over,
                    lacks_result,
                    shared: true,
                    retry_policy: self.retry_policy(),
                    now: NOW,
                };
                let taken_by = match plan::judge_holder(&record, facts) {
                    HolderVerdict::Abandoned(settled) => {
                        return Intent::UpdateLease(self.keep(lease.claim, *settled));
                    }
                    HolderVerdict::Taken(by) => Some(by),
                    HolderVerdict::Settled => {
                        plan::kept_for_result(&record, ledger_id, ttl_over, lacks_result)
                    }
                };
                let seen = match taken_by {
                    Some(by) => plan::Lease::Taken { role: record.role.clone(), by },
                    None => plan::Lease::Settled(record.into()),
                };
                leases.insert(self.item.id.clone(), seen);
            }
            plan::add_workers(&mut leases, live, &self.repo);
            let (items, postponed) = (std::slice::from_ref(&self.item), &HashMap::new());
            let facts = Facts {
                items,
                leases: &leases,
                postponed,
                work: &Default::default(),
                config: &self.config,
                now: NOW,
            };
            let room = Room::of(&HostConfig::default(), &admission);
            let plan = plan::plan(&facts, &plan::standings(&facts), 0, &room);
            let Some(Start { agent, .. }) = plan.start.first() else { return Intent::Wait };
            let launches = agent.is_some();
            let old = lease.map(|lease| self.record(lease));
            match plan::first_step(old.as_ref(), launches, lacks_result, NOW) {
                FirstStep::DropResult(record) => {
                    Intent::UpdateLease(self.keep(lease.unwrap().claim, *record))
                }
                FirstStep::Claim { .. } => Intent::Start { launches },
            }
        })
    }

    /// `Broker::reserve`.
    pub fn admits(&self, kind: Kind, launches: bool, rows: Vec<Row>) -> bool {
        self.answers.admits.of((kind, launches, rows), |(.., rows)| {
            let host = self.host(rows);
            let tree = self.task(kind).in_users_tree().then_some(&*self.repo.root);
            let raced = kind == Kind::Item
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

    /// The record that a worker with this row writes next.
    pub fn change(&self, change: &'static LeaseChange, held: Lease, row: Row) -> Option<Lease> {
        self.answers.change.of((change, held, row.launched, row.result), |_| {
            let (record, progress) = (self.record(held), self.row(&row).progress);
            let next = change.apply(&record, &self.item.title, &progress, self.retry_policy(), NOW);
            next.map(|next| self.keep(held.claim, next))
        })
    }

    pub fn begin(&self, result: Option<HostResult>) -> Position {
        self.position(attempt::begin(result.map(saved)))
    }

    pub fn next(&self, position: Position, event: Event) -> Position {
        self.position(attempt::next(&self.rules, position.0.0.clone(), event))
    }

    fn position(&self, position: (Stage, Action)) -> Position {
        let mut known = self.answers.positions.lock().unwrap();
        let kept = known.get(&position).copied().unwrap_or_else(|| Box::leak(Box::new(position)));
        known.insert(kept);
        Position(kept)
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

    fn task(&self, kind: Kind) -> Task {
        let (item, role) = (self.item.id.clone(), DEFAULT_ROLE.into());
        match kind {
            Kind::Item => Task::Item { item, role, store: "origin".into() },
            Kind::Tree => Task::Dispatch,
        }
    }

    fn row(&self, row: &Row) -> Worker {
        let (id, task) = (format!("w-{}", row.id.1), self.task(row.kind));
        let tree = if task.in_users_tree() { self.repo.root.clone() } else { id.clone().into() };
        let grace_ends = self.now.clone().plus(Duration::from_secs(u64::from(!row.grace_over)));
        Worker {
            state: row.state,
            task,
            repo: self.repo.clone(),
            tree,
            dispatcher: owner(row.dispatcher),
            sent: row.sent,
            grace_ends,
            process: row.process.map(owner),
            progress: Progress {
                launched: row.launched,
                result: row.result.map(saved),
                ..Progress::default()
            },
            outcome: row.ending.map(|ending| ending.because("")),
            reserved_at: NOW,
            ..Worker::sample(id.parse().unwrap())
        }
    }
}

/// A stand-in for a process, whose pid says whether it lives.
pub fn owner(verdict: Verdict) -> Owner {
    let pid = u32::from(verdict == Verdict::Alive);
    let fields =
        serde_json::json!({ "pid": pid, "host": "", "boot": "", "pid_ns": 0, "time_ns": 0 });
    serde_json::from_value(fields).unwrap()
}

pub fn verdict(owner: &Owner) -> Verdict {
    if owner.pid() == 1 { Verdict::Alive } else { Verdict::Dead }
}

pub fn oid(height: Height) -> Oid {
    Oid::new(&format!("{height:040}"))
}

pub fn height(oid: &Oid) -> Height {
    oid.as_str().parse().unwrap()
}

pub fn saved(HostResult { host, base, uncommitted }: HostResult) -> Saved {
    Saved { name: format!("{host:?}"), commit: oid(Height::MAX), base: oid(base), uncommitted }
}

fn made(saved: &Saved) -> HostResult {
    HostResult {
        host: if saved.name == "A" { Host::A } else { Host::B },
        base: height(&saved.base),
        uncommitted: saved.uncommitted,
    }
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

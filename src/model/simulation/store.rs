//! The modelled remote: compare-and-swap on leases and branches, and the ways in which a write fails.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use tenure_lease::{Record, Token};

use super::faults::Fault;
use super::git::CommitId;
use super::scenario::TTL;
use super::{HostIndex, ItemIndex, Millis, Role, Simulation};
use crate::domain::lifecycle::History;
use crate::domain::outcome::{Ending, Outcome};

/// A record, with its history parsed at most once.
pub struct Stored {
    pub record: Arc<Record>,
    history: OnceCell<History>,
}

impl Stored {
    pub fn new(record: Record) -> Rc<Stored> {
        Rc::new(Stored { record: record.into(), history: OnceCell::new() })
    }

    pub fn history(&self) -> &History {
        self.history.get_or_init(|| History::read(&self.record).expect("a history reads back"))
    }
}

#[derive(Clone)]
pub struct Lease {
    pub stored: Rc<Stored>,
    pub version: u64,
    pub written_at: Millis,
}

impl Lease {
    pub fn has_expired(&self, now: Millis) -> bool {
        now > self.written_at + TTL
    }
}

/// One transaction.
pub struct Push {
    pub by: Writer,
    pub leases: Vec<LeaseWrite>,
    pub branch: Option<BranchMove>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Writer {
    Worker,
    Dispatcher(HostIndex),
    Person,
}

pub struct LeaseWrite {
    pub item: ItemIndex,
    /// Unset if there must be no lease.
    pub version: Option<u64>,
    pub new: Rc<Stored>,
}

pub struct BranchMove {
    /// Whose branch it is. Unset for the target.
    pub item: Option<ItemIndex>,
    pub old: Option<CommitId>,
    pub new: CommitId,
    /// The claims for which the pusher acts.
    pub claims: Vec<(ItemIndex, Token)>,
}

impl Push {
    pub fn of_lease(by: Writer, write: LeaseWrite) -> Push {
        Push { by, leases: vec![write], branch: None }
    }
}

impl Simulation {
    /// A write that wins unless the lease changes first.
    pub fn lease_write(&self, item: ItemIndex, new: Rc<Stored>) -> LeaseWrite {
        LeaseWrite { item, version: self.version(item), new }
    }

    fn version(&self, item: ItemIndex) -> Option<u64> {
        self.leases[item].as_ref().map(|lease| lease.version)
    }

    /// Whether the push won. After an error it may have been applied in whole or in part, or may yet be.
    pub fn push(&mut self, mut push: Push) -> Result<bool, Outcome> {
        let can_tear = push.branch.is_some() && !push.leases.is_empty() && self.would_win(&push);
        if self.meets(Fault::LostReply) {
            self.apply(push);
        } else if self.meets(Fault::LateWrite) {
            let delay = self.dice.between(0, 2 * TTL);
            self.spawn(Role::LatePush(push), delay);
        } else if can_tear && self.meets(Fault::TornPush) {
            match self.dice.one_in(2) {
                true => push.leases.clear(),
                false => {
                    // The lease may now name a result that no other host can fetch.
                    let owner = push.branch.take().and_then(|update| update.item);
                    owner.into_iter().for_each(|it| self.accounts[it].has_sound_result = false);
                }
            }
            self.apply(push);
        } else if !self.meets(Fault::LostWrite) {
            return Ok(self.apply(push));
        }
        Err(Ending::Error.because("the remote did not answer"))
    }

    pub fn apply(&mut self, push: Push) -> bool {
        if !self.would_win(&push) {
            return false;
        }
        if let Some(update) = &push.branch {
            self.git.share(update.new);
            match update.item {
                Some(item) => self.git.branches[item] = Some(update.new),
                None => {
                    self.check_landing(update);
                    self.move_target(update.new);
                }
            }
        }
        for LeaseWrite { item, version, new } in push.leases {
            self.trace(format_args!("T{item} is {:?}, by {:?}", new.record.state, push.by));
            self.check_lease_write(push.by, item, &new);
            let version = version.map_or(0, |it| it + 1);
            self.leases[item] = Some(Lease { stored: new, version, written_at: self.now });
        }
        true
    }

    pub fn move_target(&mut self, commit: CommitId) {
        self.trace(format_args!("the target moves to {commit}"));
        self.git.share(commit);
        self.git.target = commit;
        self.wake_queue();
    }

    fn would_win(&self, push: &Push) -> bool {
        let tip =
            |it: &BranchMove| it.item.map_or(Some(self.git.target), |at| self.git.branches[at]);
        push.leases.iter().all(|write| self.version(write.item) == write.version)
            && push.branch.as_ref().is_none_or(|update| tip(update) == update.old)
    }
}

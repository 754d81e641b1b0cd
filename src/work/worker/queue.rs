//! A worker's membership of the merge queue: keeping its entry posted, and seeing the others'.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use tenure_lease::ItemId;
use tenure_lock::{Owner, Verdict};

use crate::base::error::{Context, Result};
use crate::base::watch::Watch;
use crate::domain::queue::{Entry, Line, Place};
use crate::domain::target::Target;
use crate::git::{Git, Oid};
use crate::store::board::{Board, Notice};

/// How soon a worker that died in the queue is noticed, where posts themselves wake the others.
const LOCAL_POLL: Duration = Duration::from_millis(500);
/// A remote is asked the less often, the longer nothing has changed.
const REMOTE_POLL: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(10)];
const STALL: Duration = Duration::from_secs(2);

pub struct Member {
    board: Box<dyn Board>,
    watch: Watch,
    git: Git,
    target: Target,
    own: Notice,
    /// Unset while the board lacks `own` as it is.
    posted_at: Option<Instant>,
    /// The others' notices, each with the time at which it was first seen.
    others: Vec<(Notice, Instant)>,
    looked_at: Instant,
    changed_at: Instant,
    /// As last read. It is read again whenever that could matter.
    tip: Oid,
    tip_read_at: Instant,
    pub check: CheckWatch,
}

/// Whether a running check is ended once its candidate can no longer land.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CheckWatch {
    Off,
    On,
    Superseded,
}

impl Member {
    /// It is in the queue from its first post on.
    pub fn new(
        board: Box<dyn Board>,
        (git, target): (&Git, &Target),
        entry: Entry,
        lifetime: Duration,
    ) -> Result<Member> {
        let worker = Owner::current().cannot("identify this process")?;
        let mut watch = Watch::new();
        board.directory().into_iter().for_each(|dir| watch.add(dir));
        Ok(Member {
            board,
            watch,
            tip: target.tip(git)?,
            tip_read_at: Instant::now(),
            git: git.clone(),
            target: target.clone(),
            own: Notice { entry, worker, lifetime, number: 0 },
            posted_at: None,
            others: Vec::new(),
            looked_at: Instant::now(),
            changed_at: Instant::now(),
            check: CheckWatch::Off,
        })
    }

    pub fn entry(&self) -> &Entry {
        &self.own.entry
    }

    pub fn tip(&self) -> &Oid {
        &self.tip
    }

    pub fn line(&self) -> Line<'_> {
        Line::of(&self.tip, self.others.iter().map(|(it, _)| &it.entry).chain([self.entry()]))
    }

    pub fn change(&mut self, change: impl FnOnce(&mut Entry)) {
        let before = self.own.entry.clone();
        change(&mut self.own.entry);
        if self.own.entry != before {
            (self.posted_at, self.changed_at) = (None, Instant::now());
        }
    }

    /// Posts the entry if the board lacks it, or would soon take it for abandoned.
    pub fn post(&mut self) -> Result<()> {
        if self.posted_at.is_none_or(|at| at.elapsed() >= self.own.lifetime / 3) {
            self.own.number += 1;
            self.board.post(&self.own)?;
            self.posted_at = Some(Instant::now());
        }
        Ok(())
    }

    /// Reads the board, and removes the notices of workers that are dead or silent. Returns `false` if
    /// someone has removed this worker's.
    pub fn look(&mut self) -> Result<bool> {
        self.looked_at = Instant::now();
        let (own, all): (Vec<_>, Vec<_>) =
            self.board.read()?.into_iter().partition(|it| it.entry.item == self.entry().item);
        let mut others = Vec::new();
        for notice in all {
            let seen = self.others.iter().find(|(known, _)| *known == notice);
            let seen = seen.map_or_else(Instant::now, |(_, seen)| *seen);
            let is_silent = self.looked_at.saturating_duration_since(seen) > notice.lifetime;
            match is_silent || notice.worker.verdict() == Verdict::Dead {
                true => self.board.remove(&notice)?,
                false => others.push((notice, seen)),
            }
        }
        if !others.iter().map(|it| &it.0.entry).eq(self.others.iter().map(|it| &it.0.entry)) {
            self.changed_at = Instant::now();
        }
        self.others = others;
        let is_there = own.iter().any(|it| it.entry.token == self.entry().token);
        Ok(self.posted_at.take_if(|_| !is_there).is_none())
    }

    /// Call it after [`Member::look`], so that an entry which has gone is seen to have landed.
    pub fn read_tip(&mut self) -> Result<()> {
        (self.tip, self.tip_read_at) = (self.target.tip(&self.git)?, Instant::now());
        Ok(())
    }

    /// Whether nothing runs and nothing has changed for a while. Workers that know different tips may
    /// then each be waiting for the other.
    pub fn is_stalled(&self) -> bool {
        let mut entries = self.others.iter().map(|(it, _)| &it.entry);
        self.changed_at.max(self.tip_read_at).elapsed() >= STALL
            && !entries.any(|it| it.place.runs_check())
    }

    /// For an item whose lease does not agree with its entry.
    pub fn evict(&mut self, item: &ItemId) -> Result<()> {
        let notice = self.others.iter().find(|(it, _)| it.entry.item == *item);
        notice.map_or(Ok(()), |(notice, _)| self.board.remove(notice))
    }

    /// Returns when the board may have changed, `stop` is readable, or the time is up.
    pub fn wait(&mut self, stop: BorrowedFd<'_>, longest: Duration) -> Result<()> {
        let pause = self.poll_interval().min(self.own.lifetime / 3);
        self.watch.wait(&[stop], pause.min(longest))
    }

    /// Posts the entry again during a step, and notices if its check is out of date.
    /// A failure costs a check at worst.
    pub fn attend(&mut self) -> Result<()> {
        if self.posted_at.is_some_and(|at| at.elapsed() >= self.own.lifetime / 3) {
            // If this fails, the next try is not at once.
            self.post().inspect_err(|_| self.posted_at = Some(Instant::now()))?;
        }
        if self.check != CheckWatch::On || self.looked_at.elapsed() < self.poll_interval() {
            return Ok(());
        }
        if !self.look()? {
            self.post()?;
        }
        if !self.line().is_useful(self.entry()) {
            self.read_tip()?;
            if !self.line().is_useful(self.entry()) {
                self.check = CheckWatch::Superseded;
            }
        }
        Ok(())
    }

    /// Whether its check builds on, or may be overtaken by, other entries.
    pub fn speculates(&self) -> bool {
        let Entry { parallel, batch, place, .. } = self.entry();
        parallel * batch > 1 && matches!(place, Place::Checking(_))
    }

    pub fn leave(mut self) -> Result<()> {
        // The board may have an older notice than `own`.
        let is_own = |it: &Notice| it.entry.token == self.own.entry.token;
        let posted = match self.posted_at {
            Some(_) => Some(self.own.clone()),
            None => self.board.read()?.into_iter().find(is_own),
        };
        posted.map_or(Ok(()), |notice| self.board.remove(&notice))
    }

    fn poll_interval(&self) -> Duration {
        let [shortest, longest] = REMOTE_POLL;
        let remote = (self.changed_at.elapsed() / 8).clamp(shortest, longest);
        self.board.directory().map_or(remote, |_| LOCAL_POLL)
    }
}

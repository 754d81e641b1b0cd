//! What happens in one round, as a pure function of its seed.
//!
//! Its clock is the number of agents that have started, so a slow machine meets as many faults for
//! each attempt as a fast one.

use std::fmt;
use std::time::Duration;

use super::dice::Dice;

pub const HOSTS: [&str; 2] = ["home", "rival"];
/// No timeout of a round is longer, but for the TTL of the leases that never expire.
pub const LONGEST_TIMEOUT: Duration = Duration::from_secs(4);

/// So many items of two backlogs succeed at once, to fill their queues.
pub const OPENING_ITEMS: usize = 4;

const ITEMS: usize = 12;
const CHAINS: usize = 6;
/// As many of each of the two kinds.
const ETCD_FAULTS: usize = 2;
const LAUNCHES_PER_FAULT: usize = 4;

/// The points that this fleet passes often enough to be met there.
const POINTS: &str = "admitting reserved claimed sending received booting redeemed launching \
    drained committed saved publishing checked fencing staged moved updated followed proven \
    swapped queued allowed carrying settling settled ending keeping \
    examined reviewed parking decision_stored accepted rejected reworked rebased";

#[derive(Debug, PartialEq)]
pub struct Schedule {
    pub seed: u64,
    pub backlogs: Vec<Backlog>,
    /// The backlog whose queue has only batches, and the one that has only parallel checks.
    pub batched: char,
    pub parallel: char,
    /// In the order in which they are due.
    pub faults: Vec<Fault>,
}

#[derive(Debug, PartialEq)]
pub struct Backlog {
    pub name: char,
    pub merges: bool,
    /// `parallel` and `batch`.
    pub queue: (usize, usize),
    /// Its results are stacked, a reviewer reads them, and a person decides on them.
    pub is_reviewed: bool,
    pub layout: Layout,
    pub leases_expire: bool,
    pub items: Vec<Item>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Layout {
    /// Both hosts work in one repository, which has the leases and the target.
    Local,
    /// Each host has a clone, and the remote has the leases and the target.
    Remote,
    /// One repository has the leases and its remote the target, so no transaction covers both.
    Split,
    /// Each host has a clone, the remote has the target, and etcd has the leases.
    Etcd,
}

#[derive(Debug, PartialEq)]
pub struct Item {
    pub id: String,
    pub depends_on: Option<String>,
    pub edit: Edit,
    pub hurdle: Hurdle,
    /// What its first agents do, in turn. All later ones do as the last.
    pub acts: Vec<Act>,
}

/// What an item's work changes beside a file of its own.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Edit {
    Nothing,
    /// The end of a file that others add to, so that git finds a conflict.
    Append,
    /// The next free number, so that two results pass the check alone and fail it together.
    Number,
}

/// What has to happen before an item of the reviewed backlog can land. Its agents leave the work
/// unfinished until their prompt has the answer, the finding or the person's message.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Hurdle {
    Nothing,
    Question,
    Finding,
    Revise,
    Reject,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Act {
    Work,
    /// Works, and commits that itself.
    Commit,
    Fail,
    /// Changes nothing. It exits with 0, unless interrupted work was put back for it.
    Idle,
    /// Exits with 0, and its work fails the check.
    Spoil,
    Hang,
    /// Fails, and leaves a child that has its own session and no environment, and ignores TERM.
    Detach,
}

#[derive(Debug, PartialEq)]
pub struct Fault {
    /// It is due `delay` after this many agents have started.
    pub launches: usize,
    pub delay: Duration,
    pub host: &'static str,
    pub kind: Kind,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Kill(Victim),
    Suspend(Victim, Duration),
    /// The remote of the backlog with this name cannot be reached.
    Outage(char, Duration),
    Pause(Duration),
    /// A person commits again and again where this backlog's target is checked out.
    Commits(char, Duration),
    Rewrite(char, Rewrite),
    /// `git gc --prune=now` in a repository of this backlog.
    Prune(char),
    /// The number chooses among the host's trees.
    DeleteTree(usize),
    /// Every check fails, as if its database were down.
    BreakCheck(Duration),
    RemoveLedger,
    /// It is started again after this long.
    KillEtcd(Duration),
    SuspendEtcd(Duration),
}

/// What a person does to the result that landed last.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Rewrite {
    /// Gives it a message without the trailers.
    Reword,
    Drop,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Victim {
    /// One of the host's processes in this role. The number chooses among them.
    Any(Role, usize),
    /// The first to reach this fault point.
    At(&'static str),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    Dispatcher,
    Daemon,
    Keeper,
    Watchdog,
    Worker,
    Agent,
}

impl Schedule {
    pub fn of(seed: u64, with_etcd: bool) -> Schedule {
        use Layout::{Etcd, Local, Remote, Split};
        let dice = &mut Dice(seed);
        let apart = if with_etcd { (true, Etcd) } else { (dice.pick(&[true, false]), Split) };
        let kinds = [(true, Local), (false, Local), (true, Remote), (false, Remote), apart];
        // Any two seeds in a row put the reviews, the batches and the parallel checks in each layout.
        let (reviewed, batched, parallel) =
            if seed.is_multiple_of(2) { ('B', 'A', 'C') } else { ('D', 'C', 'A') };
        let backlog = |(name, (merges, layout))| Backlog {
            name,
            merges,
            queue: match name {
                _ if name == batched => (1, 3),
                _ if name == parallel => (3, 1),
                _ => dice.pick(&[(1, 1), (1, 1), (3, 1), (1, 3), (2, 2)]),
            },
            is_reviewed: name == reviewed,
            layout,
            leases_expire: dice.pick(&[true, true, false]),
            items: match name == reviewed {
                true => Item::draw_reviewed(dice, name),
                false => (1..=ITEMS).map(|number| Item::draw(dice, name, number, merges)).collect(),
            },
        };
        let mut backlogs: Vec<Backlog> = ('A'..).zip(kinds).map(backlog).collect();
        for backlog in backlogs.iter_mut().filter(|it| [batched, parallel].contains(&it.name)) {
            for item in &mut backlog.items[..OPENING_ITEMS] {
                (item.edit, item.acts) = (Edit::Nothing, vec![Act::Work]);
            }
        }

        // Each act takes a launch, so the clock is sure to get this far.
        let launches = backlogs.iter().flat_map(|it| &it.items).map(|it| it.acts.len()).sum();
        let mut points: Vec<&str> = POINTS.split(' ').collect();
        let fault = |_| Fault {
            launches: dice.roll(1..launches),
            delay: dice.millis(0..300),
            host: dice.pick(&HOSTS),
            kind: Kind::draw(dice, &backlogs, &mut points),
        };
        let mut faults: Vec<Fault> = (0..launches / LAUNCHES_PER_FAULT).map(fault).collect();
        if with_etcd {
            for kind in [Kind::KillEtcd, Kind::SuspendEtcd].repeat(ETCD_FAULTS) {
                let (launches, kind) = (dice.roll(1..launches), kind(dice.millis(1000..6000)));
                faults.push(Fault { launches, delay: Duration::ZERO, host: HOSTS[0], kind });
            }
        }
        faults.sort_by_key(|fault| fault.launches);
        Schedule { seed, backlogs, batched, parallel, faults }
    }
}

impl Item {
    fn draw(dice: &mut Dice, backlog: char, number: usize, merges: bool) -> Item {
        use Act::{Commit, Detach, Fail, Hang, Idle, Spoil, Work};
        let setbacks = [Fail, Fail, Fail, Fail, Idle, Idle, Idle, Spoil, Spoil, Detach, Hang];
        let mut acts: Vec<Act> = (0..dice.roll(0..4)).map(|_| dice.pick(&setbacks)).collect();
        acts.push(dice.pick(&[Work, Work, Commit]));
        let edit = dice.pick(&[Edit::Nothing, Edit::Nothing, Edit::Append, Edit::Number]);
        Item {
            id: format!("{backlog}-{number}"),
            // Nobody merges the branches, so there an item that waited for another would never start.
            depends_on: (merges && number > CHAINS)
                .then(|| format!("{backlog}-{}", number - CHAINS)),
            edit: if merges { edit } else { Edit::Nothing },
            hurdle: Hurdle::Nothing,
            acts,
        }
    }

    /// Four stacks of two. Each hurdle is met once by a parent or a child, and three more are drawn.
    fn draw_reviewed(dice: &mut Dice, backlog: char) -> Vec<Item> {
        use Hurdle::{Finding, Nothing, Question, Reject, Revise};
        let mut hurdles = vec![Question, Finding, Revise, Reject, Nothing];
        hurdles.extend([(); 3].map(|()| dice.pick(&[Question, Finding, Revise, Reject, Nothing])));
        let (items, stacks) = (hurdles.len(), hurdles.len() / 2);
        let item = |number| Item {
            depends_on: (number > stacks).then(|| format!("{backlog}-{}", number - stacks)),
            hurdle: hurdles.swap_remove(dice.roll(0..hurdles.len())),
            ..Item::draw(dice, backlog, number, false)
        };
        (1..=items).map(item).collect()
    }
}

impl Kind {
    /// A point is drawn only once, since it can be armed for only one fault at a time.
    fn draw(dice: &mut Dice, backlogs: &[Backlog], points: &mut Vec<&'static str>) -> Kind {
        use Role::{Agent, Daemon, Dispatcher, Keeper, Watchdog, Worker};
        let roles = [Dispatcher, Daemon, Keeper, Watchdog, Worker, Worker, Worker, Agent];
        let mut victim = |dice: &mut Dice| match dice.roll(0..3) {
            0 if !points.is_empty() => Victim::At(points.swap_remove(dice.roll(0..points.len()))),
            _ => Victim::Any(dice.pick(&roles), dice.roll(0..60)),
        };
        let backlog = |dice: &mut Dice, fits: fn(&Backlog) -> bool| {
            dice.pick(&Vec::from_iter(backlogs.iter().filter(|it| fits(it)).map(|it| it.name)))
        };
        match dice.roll(0..32) {
            0..12 => Kind::Kill(victim(dice)),
            12..17 => Kind::Suspend(victim(dice), LONGEST_TIMEOUT + dice.millis(1000..3000)),
            17..19 => {
                Kind::Outage(backlog(dice, |it| it.layout != Layout::Local), dice.millis(500..6000))
            }
            19 => Kind::Pause(dice.millis(200..2000)),
            20..22 => {
                let checked_out = backlog(dice, |it| it.merges && it.layout == Layout::Local);
                Kind::Commits(checked_out, dice.millis(500..3000))
            }
            22..24 => Kind::Rewrite(backlog(dice, |it| it.merges), Rewrite::Reword),
            // On a remote, where no tree has to be reset in the same step.
            24..26 => {
                let remote = backlog(dice, |it| it.merges && it.layout != Layout::Local);
                Kind::Rewrite(remote, Rewrite::Drop)
            }
            26..28 => Kind::Prune(backlog(dice, |_| true)),
            28..30 => Kind::DeleteTree(dice.roll(0..60)),
            30 => Kind::BreakCheck(dice.millis(2000..8000)),
            _ => Kind::RemoveLedger,
        }
    }

    /// What it is counted under.
    pub fn name(self) -> String {
        let whom = |victim| match victim {
            Victim::Any(role, _) => format!("{role:?}").to_lowercase(),
            Victim::At(_) => "at a point".into(),
        };
        match self {
            Kind::Kill(victim) => format!("kill {}", whom(victim)),
            Kind::Suspend(victim, _) => format!("suspend {}", whom(victim)),
            Kind::Outage(..) => "outage".into(),
            Kind::Pause(_) => "pause".into(),
            Kind::Commits(..) => "commits in the target".into(),
            Kind::Rewrite(_, how) => format!("{how:?} a landed commit").to_lowercase(),
            Kind::Prune(_) => "gc --prune=now".into(),
            Kind::DeleteTree(_) => "delete a tree".into(),
            Kind::BreakCheck(_) => "break the check".into(),
            Kind::RemoveLedger => "remove the ledger".into(),
            Kind::KillEtcd(_) => "kill etcd".into(),
            Kind::SuspendEtcd(_) => "suspend etcd".into(),
        }
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "the schedule of seed {}", self.seed)?;
        for Backlog { name, merges, queue, is_reviewed, layout, leases_expire, items } in
            &self.backlogs
        {
            writeln!(
                f,
                "{name}: {layout:?}, merges: {merges}, queue: {queue:?}, reviewed: {is_reviewed}, \
                 leases expire: {leases_expire}"
            )?;
            for Item { id, edit, hurdle, acts, .. } in items {
                writeln!(f, "  {id}: {edit:?} {hurdle:?} {acts:?}")?;
            }
        }
        for Fault { launches, delay, host, kind } in &self.faults {
            writeln!(f, "launch {launches} + {delay:?}, on {host}: {kind:?}")?;
        }
        Ok(())
    }
}

#[test]
fn a_seed_replays_its_schedule_and_another_seed_does_not() {
    for seed in 0..50 {
        assert_eq!(Schedule::of(seed, true), Schedule::of(seed, true));
        assert_ne!(Schedule::of(seed, true).faults, Schedule::of(seed + 1, true).faults);
    }
    // The same in another process and on another machine.
    let printed = Schedule::of(1, false).to_string();
    assert_eq!(printed.lines().last().unwrap(), "launch 129 + 41ms, on home: Outage('D', 4.24s)");
}

#[test]
fn a_few_rounds_hold_every_kind_of_fault_for_every_kind_of_victim() {
    let faults = (0..20).flat_map(|seed| Schedule::of(seed, true).faults);
    let names: std::collections::BTreeSet<String> = faults.map(|it| it.kind.name()).collect();
    // A kill and a suspension for six roles and for the points, and eleven other kinds.
    assert_eq!(names.len(), 2 * 7 + 11, "{names:?}");
}

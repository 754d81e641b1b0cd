//! What a seed makes of a round: its settings, its hosts and its backlog.

use tenure_lease::ItemId;

use super::dice::Dice;
use super::{ItemIndex, Millis, SECOND};
use crate::backlog::Item;
use crate::domain::config::{Config, HostConfig};
use crate::domain::lifecycle::RetryPolicy;
use crate::domain::target::Target;

pub const TTL: Millis = 180 * SECOND;

pub struct Scenario {
    /// The text of `tenure.toml`.
    pub settings: String,
    pub config: Config,
    pub host_config: HostConfig,
    pub target: Target,
    pub store: Store,
    pub hosts: usize,
    /// At least one for each host.
    pub dispatchers: usize,
    pub items: Vec<Item>,
    /// About how many steps lie between two faults.
    pub steps_per_fault: usize,
    pub flaw: Option<Flaw>,
}

/// Where the leases are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Store {
    /// In the only clone, with the target.
    Local,
    BesideTarget,
    /// On another remote, so that no transaction covers a lease and the target.
    Separate,
}

/// A design that is broken on purpose, to show that the simulation notices.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    /// The target moves without the leases of the items that it gets.
    NoFence,
    /// The queue checks a result as its agent made it, and not the commit that would land.
    ChecksResultAlone,
    /// The check is not run again with the target's version of the tests.
    TrustsChangedTests,
    /// A reviewer that gives no verdict has approved.
    SilenceApproves,
    /// Recovery saves a finished agent's work, but not as a result.
    ForgetsFinishedWork,
    /// A dead worker's entry stays in the queue.
    KeepsDeadEntries,
}

impl Scenario {
    pub fn draw(dice: &mut Dice, flaw: Option<Flaw>) -> Scenario {
        let land = dice.pick(&["merge", "merge", "branch", "pr"]);
        let stores = [Store::BesideTarget, Store::BesideTarget, Store::Separate, Store::Local];
        let store = dice.pick(if land == "pr" { &stores[..3] } else { &stores });
        let mut settings = vec![
            format!("work.land = '{land}'"),
            format!("work.jobs = {}", dice.between(1, 4)),
            format!("work.attempts = {}", dice.between(1, 3)),
            format!("work.check_reruns = {}", dice.below(2)),
            format!("work.max_review = {}", dice.pick(&[3, 20])),
            format!("work.stack = {}", dice.one_in(2)),
            "work.backoff = '5s'".into(),
            format!(
                "queue = {{ parallel = {}, batch = {} }}",
                dice.between(1, 3),
                dice.between(1, 4)
            ),
            format!("lease.ttl = '{}s'", TTL / SECOND),
        ];
        let optional = [
            (!dice.one_in(10), "work.check = 'make test'"),
            (dice.one_in(2), "review.agent = 'reviewer'"),
            (store != Store::Local, "work.remote = 'origin'"),
            (store == Store::BesideTarget, "lease.store = 'origin'"),
            (store == Store::Separate, "lease.store = 'other'"),
        ];
        settings.extend(optional.iter().filter(|it| it.0).map(|it| it.1.to_owned()));
        let settings = settings.join("\n");
        let config = Config::sample(&settings);
        let hosts = if store == Store::Local { 1 } else { 2 + dice.below(2) };
        Scenario {
            target: Target { branch: "main".into(), remote: config.work.remote.clone() },
            host_config: HostConfig { max_workers: 2 + dice.below(4), ..HostConfig::default() },
            dispatchers: hosts + usize::from(dice.one_in(3)),
            items: (0..5 + dice.below(8)).map(|at| item(at, dice)).collect(),
            steps_per_fault: dice.pick(&[40, 100, 300]),
            settings,
            config,
            store,
            hosts,
            flaw,
        }
    }

    pub fn retry_policy(&self) -> RetryPolicy {
        RetryPolicy::of(&self.config.work)
    }

    pub fn has_check(&self) -> bool {
        self.config.work.check.is_some()
    }

    pub fn index_of(&self, id: &ItemId) -> ItemIndex {
        self.items.iter().position(|item| item.id == *id).expect("no item leaves the backlog")
    }

    pub fn dependency_of(&self, item: ItemIndex) -> Option<ItemIndex> {
        self.items[item].depends_on.first().map(|id| self.index_of(id))
    }
}

/// It depends on one earlier item at most, because the modelled git has no merge commits.
fn item(at: ItemIndex, dice: &mut Dice) -> Item {
    let mut item = Item::sample(&format!("T{at}"));
    if at > 0 && dice.one_in(4) {
        item.depends_on.push(format!("T{}", dice.below(at)).parse().unwrap());
    }
    item
}

//! Agents that show neither output nor CPU use in any process.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant, SystemTime};

use super::stillness::Stillness;
use crate::admit::broker::Broker;
use crate::base::error::{Context, Result};
use crate::base::family::MARK_VARIABLE;
use crate::base::home::Home;
use crate::base::sys;
use crate::base::units::show_duration;
use crate::domain::outcome::Ending;
use crate::domain::worker::{Worker, WorkerId, WorkerState};
use crate::store::log;

/// The log's length and time, and each process with the CPU time that it has used.
type Signs = (Option<(u64, SystemTime)>, Vec<(u32, Option<u64>)>);

#[derive(Default)]
pub struct Silence {
    agents: HashMap<WorkerId, Stillness<Signs>>,
    looked: Option<Instant>,
}

impl Silence {
    /// Ends the agents that have been silent for too long, and returns when to look again. An
    /// agent that cannot be probed is left alone, and its silence starts afresh.
    pub fn look(&mut self, broker: &Broker) -> (Duration, Option<Result<()>>) {
        let limit = broker.config.max_silence;
        let period = (limit / 8).clamp(Duration::from_millis(20), Duration::from_secs(60));
        let rest = self.looked.map_or(Duration::ZERO, |at| period.saturating_sub(at.elapsed()));
        if limit.is_zero() {
            return (Duration::MAX, Some(Ok(())));
        } else if !rest.is_zero() {
            return (rest, None);
        }
        self.looked = Some(Instant::now());
        (period, Some(self.sweep(broker, limit, period)))
    }

    fn sweep(&mut self, broker: &Broker, limit: Duration, period: Duration) -> Result<()> {
        let (mut known, mut verdict) = (std::mem::take(&mut self.agents), Ok(()));
        // Setups and checks have their own deadline.
        let has_agent = |w: &Worker| w.state == WorkerState::Running && w.progress.launched;
        let workers = Vec::from_iter(broker.ledger.live()?.into_iter().filter(has_agent));
        for (worker, family) in workers.iter().zip(families(&workers)?) {
            let signs = match signs(broker.ledger.home(), worker, family) {
                Ok(Some(signs)) => signs,
                unknown => {
                    verdict = verdict.and(unknown.map(drop));
                    continue;
                }
            };
            let now = Instant::now();
            let mut stillness = known.remove(&worker.id).unwrap_or_else(|| Stillness::new(now));
            if stillness.look(signs, now, period) < limit {
                self.agents.insert(worker.id, stillness);
                continue;
            }
            // Like a deadline, this uses an attempt and the item is tried again.
            let why = Ending::TimedOut.because(format!(
                "the agent showed neither output nor CPU use for {} (max_silence)",
                show_duration(limit)
            ));
            verdict = verdict.and(broker.stop(worker.id, &why));
        }
        verdict
    }
}

/// The processes of each worker, from one pass over the machine's, however many workers there are.
/// Parents lead back to a worker that lives, and where they do not, as on macOS, its variable does.
fn families(workers: &[Worker]) -> Result<Vec<BTreeSet<u32>>> {
    let mut families = vec![BTreeSet::new(); workers.len()];
    if workers.is_empty() {
        return Ok(families);
    }
    let (mut children, mut marked) = (HashMap::<_, Vec<u32>>::new(), HashMap::<_, Vec<u32>>::new());
    for pid in sys::pids().cannot("list processes")? {
        children.entry(sys::parent(pid)).or_default().push(pid);
        marked.entry(sys::variable(pid, MARK_VARIABLE)).or_default().push(pid);
    }
    for (worker, family) in workers.iter().zip(&mut families) {
        let mut found = marked.remove(&Some(worker.mark.to_string())).unwrap_or_default();
        found.extend(worker.process.as_ref().map(|owner| owner.pid()));
        while let Some(pid) = found.pop() {
            if family.insert(pid) {
                found.extend(children.get(&Some(pid)).into_iter().flatten());
            }
        }
    }
    Ok(families)
}

/// `None` if the worker is dead, which is for its recovery to see to.
fn signs(home: &Home, worker: &Worker, family: BTreeSet<u32>) -> Result<Option<Signs>> {
    let Some(owner) = &worker.process else { return Ok(None) };
    if owner.process().cannot(format_args!("probe worker {}", worker.id))?.is_none() {
        return Ok(None);
    }
    let log = log::path(home, worker.id).metadata().ok();
    let log = log.and_then(|log| Some((log.len(), log.modified().ok()?)));
    // The worker's own renewals of the lease are no sign of its agent's life.
    let pids = family.into_iter().filter(|pid| *pid != owner.pid());
    Ok(Some((log, pids.map(|pid| (pid, sys::cpu_time(pid))).collect())))
}

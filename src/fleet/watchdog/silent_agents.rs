//! Ends agents that show neither output nor CPU use in any of their processes.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant, SystemTime};

use super::stall_timer::StallTimer;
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
type Activity = (Option<(u64, SystemTime)>, Vec<(u32, Option<u64>)>);

#[derive(Default)]
pub struct SilentAgents {
    agents: HashMap<WorkerId, StallTimer<Activity>>,
    last_observed: Option<Instant>,
}

impl SilentAgents {
    /// Ends the agents that have been silent for too long. Returns when to call again, and the
    /// result of the probes if it was time for them. An agent that cannot be probed is left alone,
    /// and its silence is counted from zero again.
    pub fn check(&mut self, broker: &Broker) -> (Duration, Option<Result<()>>) {
        let limit = broker.config.max_silence;
        let period = (limit / 8).clamp(Duration::from_millis(20), Duration::from_secs(60));
        let wait =
            self.last_observed.map_or(Duration::ZERO, |at| period.saturating_sub(at.elapsed()));
        if limit.is_zero() {
            return (Duration::MAX, Some(Ok(())));
        } else if !wait.is_zero() {
            return (wait, None);
        }
        self.last_observed = Some(Instant::now());
        (period, Some(self.sweep(broker, limit, period)))
    }

    fn sweep(&mut self, broker: &Broker, limit: Duration, period: Duration) -> Result<()> {
        let (mut known, mut probed) = (std::mem::take(&mut self.agents), Ok(()));
        // Setups and checks have their own deadline.
        let has_agent = |w: &Worker| w.state == WorkerState::Running && w.progress.launched;
        let workers = Vec::from_iter(broker.ledger.live()?.into_iter().filter(has_agent));
        for (worker, family) in workers.iter().zip(families(&workers)?) {
            let activity = match activity(broker.ledger.home(), worker, family) {
                Ok(Some(activity)) => activity,
                unknown => {
                    probed = probed.and(unknown.map(drop));
                    continue;
                }
            };
            let now = Instant::now();
            let mut stall = known.remove(&worker.id).unwrap_or_else(|| StallTimer::new(now));
            if stall.observe(activity, now, period) < limit {
                self.agents.insert(worker.id, stall);
                continue;
            }
            // Like a deadline, this uses an attempt and the item is tried again.
            let why = Ending::TimedOut.because(format!(
                "the agent showed neither output nor CPU use for {} (max_silence)",
                show_duration(limit)
            ));
            probed = probed.and(broker.stop(worker.id, &why));
        }
        probed
    }
}

/// The processes of each worker, from one pass over the machine's, however many workers there are.
/// A process belongs to a worker if it descends from it, or, as an orphan on macOS, has its mark in
/// the environment.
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

/// Returns `None` if the worker is dead, because recovery then deals with its agent.
fn activity(home: &Home, worker: &Worker, family: BTreeSet<u32>) -> Result<Option<Activity>> {
    let Some(owner) = &worker.process else { return Ok(None) };
    if owner.process().cannot(format_args!("probe worker {}", worker.id))?.is_none() {
        return Ok(None);
    }
    let log = log::path(home, worker.id).metadata().ok();
    let log = log.and_then(|log| Some((log.len(), log.modified().ok()?)));
    // The worker's own renewals of the lease do not show that its agent is working.
    let pids = family.into_iter().filter(|pid| *pid != owner.pid());
    Ok(Some((log, pids.map(|pid| (pid, sys::cpu_time(pid))).collect())))
}

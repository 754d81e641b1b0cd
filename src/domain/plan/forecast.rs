//! How many items can run before a limit or a pause stops them, if no person steps in.

use std::fmt;

use serde::Serialize;

use super::{Facts, Lease, Next, Standing, State, role_of};
use crate::base::text::count;
use crate::domain::admission::Room;
use crate::domain::config::Land;
use crate::domain::refusal::Reason;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Forecast {
    /// Items that need an agent, now or after their back-off.
    pub ready: usize,
    /// Items that wait for something else, such as a dependency.
    pub waiting: usize,
    /// How many of the ready items can run, at one attempt each.
    pub can_run: usize,
    /// The limit or the pause that stops the other ready items.
    pub cap: Option<String>,
    /// A budget in dollars or tokens may stop them earlier, which cannot be predicted.
    pub metered: bool,
}

pub fn forecast(facts: &Facts<'_>, standings: &[Standing], room: &Room, metered: bool) -> Forecast {
    let work = &facts.config.work;
    let needs_agent = |standing: &Standing| matches!(standing.next, Next::Launch | Next::Later(_));
    let ready = || facts.items.iter().zip(standings).filter(|(_, standing)| needs_agent(standing));
    let role_can_start =
        |item| role_of(facts.config, item).1.is_none_or(|role| role.max != Some(0));
    let is_coming =
        |lease: &Lease| work.land != Land::Merge && matches!(lease, Lease::Taken { .. });
    let results = facts.leases.values().filter(|l| l.awaits_a_person() || is_coming(l)).count();
    let review_room = match work.max_review.saturating_sub(results) {
        left if left > 0 && work.land == Land::Merge => usize::MAX,
        left => left,
    };
    let paused = room.workers.then.reason == Reason::Paused;
    let caps = [
        (if paused { 0 } else { usize::MAX }, room.workers.then.message.clone()),
        (room.launches.left, room.launches.then.message.clone()),
        (review_room, format!("max_review is {}", work.max_review)),
        (ready().filter(|(item, _)| role_can_start(item)).count(), "a role has max = 0".into()),
    ];
    let ready = ready().count();
    let cap = caps.into_iter().filter(|(left, _)| *left < ready).min_by_key(|(left, _)| *left);
    let waits = |s: &&Standing| s.state == State::Waiting && s.next == Next::Nothing;
    Forecast {
        ready,
        waiting: standings.iter().filter(waits).count(),
        can_run: cap.as_ref().map_or(ready, |(left, _)| *left),
        cap: cap.map(|(_, cap)| cap),
        metered,
    }
}

impl fmt::Display for Forecast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ready", count(self.ready, "item"))?;
        if self.waiting > 0 {
            write!(f, " and {} waiting", self.waiting)?;
        }
        match (&self.cap, self.can_run) {
            (Some(cause), 0) => write!(f, "; none can run, because {cause}"),
            (Some(cause), some) => write!(f, "; only {some} can run, because {cause}"),
            (None, _) => Ok(()),
        }?;
        if self.metered && self.can_run > 0 {
            f.write_str(" (the budget in dollars or tokens may end sooner)")?;
        }
        Ok(())
    }
}

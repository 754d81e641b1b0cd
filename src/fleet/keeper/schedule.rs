//! When a timer is due, as a pure function of its last firing and the clocks.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::sys::Moment;
use crate::domain::config::Schedule;

/// A firing further in the future than this was recorded by a clock that was simply wrong.
const LARGEST_CLOCK_STEP: Duration = Duration::from_secs(25 * 3600);

/// One instant on both clocks. The wall clock counts sleep and reboots, and the steady clock cannot
/// be set.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Time {
    pub wall: Timestamp,
    pub steady: Moment,
}

impl Time {
    pub fn now() -> Time {
        Time { wall: Timestamp::now(), steady: Moment::now() }
    }

    pub fn is_far_ahead_of(&self, now: &Time) -> bool {
        self.wall > now.wall + LARGEST_CLOCK_STEP
    }
}

/// Returns zero if a firing is due. `last` is when the timer last fired, which covers every firing due by
/// then: so missed ones collapse into one, and a clock that is set back repeats none.
pub fn wait(schedule: &Schedule, last: &Time, now: &Time) -> Duration {
    let until = |time: Timestamp| time.duration_since(now.wall).try_into().unwrap_or_default();
    match schedule {
        Schedule::Cron(cron, zone) => cron
            .find_next_occurrence(&last.wall.to_zoned_datetime(zone.clone()), false)
            .map_or(Duration::MAX, |next| until(next.timestamp())),
        Schedule::Every(interval) => {
            let steady = now.steady.since(&last.steady).unwrap_or_default();
            until(last.wall + *interval).min(interval.saturating_sub(steady))
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;
    use jiff::tz::TimeZone;

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    fn cron(pattern: &str) -> Schedule {
        Schedule::cron(pattern, TimeZone::posix("EST5EDT,M3.2.0,M11.1.0").unwrap()).unwrap()
    }

    /// Looks once a minute for `hours`. After the first hour the wall clock jumps by `jump` hours.
    fn firings(schedule: &Schedule, start: &str, hours: u32, jump: i64) -> Vec<String> {
        let mut now = Time { wall: start.parse().unwrap(), steady: Moment::now() };
        let (mut last, mut fired) = (now.clone(), Vec::new());
        for minute in 1..=hours * 60 {
            now = Time { wall: now.wall + MINUTE, steady: now.steady.plus(MINUTE) };
            if minute == 61 {
                now.wall += SignedDuration::from_hours(jump);
            }
            if wait(schedule, &last, &now).is_zero() {
                fired.push(now.wall.strftime("%H:%M").to_string());
                last = now.clone();
            }
        }
        fired
    }

    #[test]
    fn a_time_that_daylight_saving_skips_or_repeats_fires_once() {
        assert_eq!(firings(&cron("30 2 * * *"), "2026-03-08T04:00:00.4Z", 12, 0), ["07:00"]);
        assert_eq!(firings(&cron("30 1 * * *"), "2026-11-01T04:00:00.4Z", 12, 0), ["05:30"]);
        assert_eq!(firings(&cron("30 1,9 * * *"), "2026-11-01T04:00Z", 8, 0), ["05:30"]);
    }

    #[test]
    fn firings_that_were_jumped_or_slept_over_collapse_into_one() {
        let start = "2026-06-01T10:00Z";
        assert_eq!(firings(&cron("0 * * * *"), start, 2, 8), ["11:00", "19:01", "20:00"]);
        assert_eq!(firings(&Schedule::Every(60 * MINUTE), start, 2, 8), ["11:00", "19:01"]);
    }

    #[test]
    fn a_clock_that_is_set_back_repeats_no_firing_and_stalls_no_interval() {
        let start = "2026-06-01T10:00Z";
        assert_eq!(firings(&cron("0 * * * *"), start, 10, -8), ["11:00", "12:00"]);
        assert_eq!(firings(&Schedule::Every(60 * MINUTE), start, 2, -8), ["11:00", "04:00"]);
    }
}

//! For how long something has not changed, counting only time in which it was being watched.

use std::time::{Duration, Instant};

pub struct Stillness<T> {
    sign: Option<T>,
    looked: Instant,
    lasted: Duration,
}

impl<T: PartialEq> Stillness<T> {
    pub fn new(now: Instant) -> Stillness<T> {
        Stillness { sign: None, looked: now, lasted: Duration::ZERO }
    }

    /// Looks are meant to be `period` apart. A longer gap means that the watcher was itself
    /// suspended, frozen or starved, and probably what it watches too, so the excess does not count.
    pub fn look(&mut self, sign: T, now: Instant, period: Duration) -> Duration {
        let gap = now.duration_since(std::mem::replace(&mut self.looked, now));
        let same = self.sign.as_ref() == Some(&sign);
        self.lasted = if same { self.lasted + gap.min(period) } else { Duration::ZERO };
        self.sign = Some(sign);
        self.lasted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_in_which_nobody_looked_counts_against_no_one() {
        let (start, second) = (Instant::now(), Duration::from_secs(1));
        let mut stillness = Stillness::new(start);
        let mut look = |sign, at| stillness.look(sign, start + second * at, second).as_secs();
        assert_eq!(
            [look('a', 0), look('a', 1), look('a', 28_800), look('b', 28_801)],
            [0, 1, 2, 0]
        );
    }
}

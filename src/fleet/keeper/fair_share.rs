//! Divides the host's free capacity among the repositories and timers that want some.

use std::time::Instant;

/// A repository or timer that wants to start workers.
pub struct Applicant {
    /// How many it has now.
    pub workers: usize,
    pub last_start: Option<Instant>,
}

/// Returns how many of the `free` starts each applicant gets. Each start goes to the one with the
/// fewest workers, and among those to the one that has waited longest.
pub fn divide(free: usize, applicants: Vec<Applicant>) -> Vec<usize> {
    let mut granted = vec![0; applicants.len()];
    // No turn starts more than this, whatever `max_workers` is.
    for _ in 0..free.min(1000) {
        let waiting = applicants.iter().zip(&mut granted);
        if let Some((_, granted)) =
            waiting.min_by_key(|(it, granted)| (it.workers + **granted, it.last_start))
        {
            *granted += 1;
        }
    }
    granted
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn shares(free: usize, waiting: &[(usize, u64)]) -> Vec<usize> {
        let start = Instant::now();
        let applicant = |(workers, last_start): &(usize, u64)| Applicant {
            workers: *workers,
            last_start: Some(start + Duration::from_secs(*last_start)),
        };
        divide(free, waiting.iter().map(applicant).collect())
    }

    #[test]
    fn starts_go_to_the_fewest_workers_and_then_to_the_longest_wait() {
        assert_eq!(shares(4, &[(3, 0), (0, 1), (1, 2)]), [0, 3, 1]);
        assert_eq!(shares(1, &[(0, 9), (0, 1), (0, 5)]), [0, 1, 0]);
        assert_eq!(shares(8, &[(0, 0), (0, 0)]), [4, 4]);
    }
}

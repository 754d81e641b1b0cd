//! How many results one check should cover, given how often results have failed lately.

use crate::domain::outcome::Ending;

/// How many of a project's latest workers are looked at.
pub const RECENT: u32 = 40;

/// A check tells most when it is as likely to fail as to pass. If one result in N fails, that is so
/// for a batch of about 0.7 N. One batch that passed is assumed, so a first failure changes little.
pub fn batch_size(most: usize, recent: impl IntoIterator<Item = Ending>) -> usize {
    let (mut results, mut failures) = (most, 0);
    for ending in recent {
        results += usize::from(matches!(ending, Ending::Landed | Ending::CheckFailed));
        failures += usize::from(ending == Ending::CheckFailed);
    }
    (results * 7).checked_div(failures * 10).map_or(most, |size| size.clamp(1, most))
}

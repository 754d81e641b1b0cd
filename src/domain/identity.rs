//! Decides whether a trailer in git's history was written for the item that has its id now.
//!
//! An item's lease remembers its generation, but a fresh clone has no leases. There an id that was
//! reopened, or given to other work, starts at generation 1 again, and meets the old trailer.

use crate::base::home::stable_hash;

/// What is known of the work for which a trailer was written.
#[derive(Debug, Default)]
pub struct Evidence {
    /// The [`digest`] of its title. Release 1 wrote none.
    pub digest: Option<String>,
    /// Its title according to the commit's message, and to the backlog as of that commit.
    pub titles: Vec<String>,
    /// After that commit the backlog said done, and later open again.
    pub reopened: bool,
    /// The item is in a project of a monorepo, and the trailer names no project.
    pub other_scope: bool,
}

pub fn is_same_work(title: &str, evidence: &Evidence) -> bool {
    let Evidence { digest: written, titles, reopened, other_scope } = evidence;
    let mut corrected = titles.iter().filter(|old| is_corrected(old, title));
    match written {
        _ if *reopened => false,
        // Release 1 knew no projects. A later one wrote this for the root.
        Some(_) if *other_scope => false,
        Some(written) => *written == digest(title) || corrected.any(|old| digest(old) == *written),
        None if titles.is_empty() => !other_scope,
        None => corrected.next().is_some(),
    }
}

/// It is in commit messages, so it must stay the same in every release.
pub fn digest(title: &str) -> String {
    format!("{:016x}", stable_hash(words(title).join(" ").as_bytes()))
}

/// Without case and without the punctuation around them. `C++` and `C` stay apart.
fn words(title: &str) -> Vec<String> {
    let bare = |word: &str| word.trim_matches(|c| ".,:;!?'\"`*_()‘’“”".contains(c)).to_lowercase();
    title.split_whitespace().map(bare).filter(|word| !word.is_empty()).collect()
}

/// Whether the titles differ at most by slips of the keyboard: in a word, two letters swapped, or in
/// a longer word one letter wrong. Taking new work for old is the worse mistake, so this is strict.
fn is_corrected(old: &str, new: &str) -> bool {
    let is_slip = |(old, new): (&String, &String)| {
        let are_letters = old.chars().chain(new.chars()).all(|c| c.is_ascii_alphabetic());
        let is_swap = strsim::levenshtein(old, new) == 2;
        let longest = old.len().max(new.len());
        let is_long = longest >= if is_swap { 3 } else { 6 };
        old == new || (are_letters && is_long && strsim::osa_distance(old, new) == 1)
    };
    let (old, new) = (words(old), words(new));
    old.len() == new.len() && old.iter().zip(&new).all(is_slip)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_slip_of_the_keyboard_counts_as_a_correction() {
        for (old, new, expected) in [
            ("Fix the login page", "fix the `login` page.", true),
            ("Fix teh pasrer", "Fix the parser", true),
            ("Retry the conection", "Retry the connection", true),
            ("Add login", "Add logout", false),
            ("Remove the lock", "Remove the clock", false),
            ("Upgrade to python3", "Upgrade to python2", false),
            ("Support C", "Support C++", false),
            ("Add tests", "Add more tests", false),
        ] {
            assert_eq!(is_corrected(old, new), expected, "{old}");
        }
        assert_eq!(digest("A."), "af63dc4c8601ec8c", "FNV-1a of `a`");
    }

    #[test]
    fn a_trailer_counts_only_for_the_work_that_it_was_written_for() {
        let (now, typo, other) = ("Fix the parser", "Fix the pasrer", "Write a guide");
        for (written, titles, reopened, other_scope, expected) in [
            (Some(now), &[][..], false, false, true),
            (Some(now), &[], true, false, false),
            (Some(now), &[now], false, true, false),
            (Some(typo), &[typo], false, false, true),
            (Some(typo), &[], false, false, false),
            // The committed backlog was not the one that Tenure read.
            (Some(other), &[now], false, false, false),
            // Release 1's. The subject may be the agent's own.
            (None, &[other, now], false, false, true),
            (None, &[other], false, false, false),
            (None, &[], false, false, true),
            (None, &[now], false, true, true),
            (None, &[], false, true, false),
        ] {
            let titles = titles.iter().map(ToString::to_string).collect();
            let evidence = Evidence { digest: written.map(digest), titles, reopened, other_scope };
            assert_eq!(is_same_work(now, &evidence), expected, "{evidence:?}");
        }
    }
}

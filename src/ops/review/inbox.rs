//! All that waits for a person, in every project of this host.

use super::Entry;
use super::waiting::Waiting;
use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::fleet::project::SurveyMode;
use crate::git::repo::Repo;
use crate::ops::{BacklogRef, overview};

const AT_ONCE: usize = 8;

#[derive(Default)]
pub struct Inbox {
    /// The most urgent first.
    pub entries: Vec<(Repo, Entry)>,
    pub unread: Vec<(Repo, Error)>,
    pub projects: usize,
}

/// Unlike `list`, this does not note what was shown.
pub fn inbox(home: &Home, here: Option<Repo>) -> Result<Inbox> {
    let repos = overview::projects(home, here)?;
    let read = |repo: &Repo| {
        let waiting = Waiting::read(home, &BacklogRef::of(repo.clone()), SurveyMode::View);
        (repo.clone(), waiting.and_then(|mut waiting| waiting.entries()))
    };
    let mut inbox = Inbox { projects: repos.len(), ..Inbox::default() };
    std::thread::scope(|scope| {
        let shares = repos.chunks(repos.len().div_ceil(AT_ONCE).max(1));
        let threads = shares.map(|share| scope.spawn(|| Vec::from_iter(share.iter().map(read))));
        for thread in Vec::from_iter(threads) {
            for (repo, entries) in thread.join().unwrap_or_else(|it| std::panic::resume_unwind(it))
            {
                match entries {
                    Ok(entries) => {
                        inbox.entries.extend(entries.into_iter().map(|it| (repo.clone(), it)))
                    }
                    Err(error) => inbox.unread.push((repo, error)),
                }
            }
        }
    });
    inbox.entries.sort_by_key(|(_, entry)| entry.urgency());
    Ok(inbox)
}

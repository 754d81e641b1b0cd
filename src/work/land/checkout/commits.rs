//! Waiting for a `git commit` that has read the index and has yet to lock it.
//!
//! Git does those two in that order, and looks at every file in between. If such a commit got the
//! lock after a move, it would write the old index back before it is refused, and the person's
//! second try would revert the landed work. While the lock is held it fails and writes nothing.
//! Other commands that commit, such as `git merge`, keep the same order.

use std::path::Path;
use std::time::{Duration, Instant};

use tenure_lock::Owner;

use crate::base::error::{Context, Result};
use crate::base::sys;

const COMMANDS: [&str; 4] = ["commit", "merge", "cherry-pick", "revert"];
const LONGEST_WAIT: Duration = Duration::from_secs(5);

pub fn wait_for_those_starting(root: &Path) -> Result<()> {
    let mut in_tree = sys::pids().cannot("list processes")?;
    // Git works from the top of the tree, wherever it was started.
    in_tree.retain(|pid| sys::working_directory(*pid).is_some_and(|dir| dir == root));
    // Git sets this variable for the editor and the hooks, which it starts after it had the lock.
    let is_past_the_lock = |git: u32| {
        let children = in_tree.iter().filter(|pid| sys::parent(**pid) == Some(git));
        children.copied().any(|child| sys::variable(child, "GIT_INDEX_FILE").is_some())
    };
    let deadline = Instant::now() + LONGEST_WAIT;
    for &pid in &in_tree {
        if is_commit(&sys::arguments(pid))
            && !is_past_the_lock(pid)
            // A process that cannot be identified or opened has ended, or is another user's.
            && let Ok(Some(owner)) = Owner::of(pid)
            && let Ok(process) = owner.process()
            && let Some(process) = process
        {
            let left = deadline.saturating_duration_since(Instant::now());
            process.wait(Some(left)).cannot("wait for git")?;
        }
    }
    Ok(())
}

fn is_commit(arguments: &[String]) -> bool {
    arguments.split_first().is_some_and(|(program, rest)| {
        Path::new(program).ends_with("git")
            && rest.iter().any(|word| COMMANDS.contains(&word.as_str()))
    })
}

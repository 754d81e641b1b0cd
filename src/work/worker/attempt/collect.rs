//! Collecting what an agent left in its tree: its work as it was, and the one commit to land.

use super::{Attempt, uncommitted};
use crate::base::error::Result;
use crate::base::fault;
use crate::domain::attempt::SetupChanges;
use crate::domain::outcome::{Ending, Outcome, Saved};
use crate::domain::worker::Worker;
use crate::git::trailer::Trailer;
use crate::git::{Git, Oid, repo};
use crate::store::saved;
use crate::work::tree::Tree;
use crate::work::worker::commit::{Changes, Committer, Excluded, Failure, Wording};
use crate::work::worker::own_row::OwnRow;
use crate::work::worker::setup::Steps;

/// How many of the paths that were left out the ledger keeps. The log has all.
const LEFT_OUT_KEPT: usize = 100;

impl Attempt<'_> {
    pub(super) fn collect(
        &mut self,
        start: &Oid,
        by_setup: &SetupChanges,
    ) -> Result<Saved, Outcome> {
        self.fold(start, by_setup).map_err(|failure| self.unless_tree_was_deleted(failure))
    }

    /// Folds all that the agent left into one commit, through the repository's hooks.
    fn fold(&mut self, start: &Oid, by_setup: &SetupChanges) -> Result<Saved, Outcome> {
        let Attempt { tree, landing, order, own_row, .. } = self;
        if let Some(command) = repo::unfinished(&tree.root) {
            return Err(
                Ending::CommitFailed.because(format!("the agent left a {command} unfinished"))
            );
        }
        let (row, work) = (&own_row.row.clone(), &self.job.config.work);
        let steps = Steps { row, work, supervisor: self.supervisor, lease: Some(&mut self.lease) };
        let mut committer = Committer::open(steps, tree, &landing.git, &self.author)?;
        let (git, head) = (&tree.git, committer.head.clone());
        let committed = head != *start;
        let base = if committed { landing.fork_point(git, &head, start)? } else { start.clone() };
        let messages = if committed { messages(git, &base, &head)? } else { Vec::new() };
        let copied = self.filled.as_ref().map_or(&[][..], |filled| &filled.copied);
        let excluded = Excluded { backlog: &order.backlog_paths, copied, by_setup };
        let mut changes = committer.changes(&base, &excluded)?;
        let (subject, trailer) = (&order.description.subject, &landing.trailer);
        let wording = Wording { subject, messages: &messages, trailer };

        // With no agent in this attempt, an earlier one has saved all that is in the tree.
        let restored = &row.progress.result;
        let as_left = match restored.is_some() || changes.paths.is_empty() {
            true => None,
            false => as_left(tree, &committer, &changes, start, &order.description.plain_title())?,
        };
        let also = Vec::from_iter(&as_left);
        let made = (!changes.paths.is_empty()).then(|| {
            committer.require_hooks(&self.hooks)?;
            committer.commit(&mut changes, &wording, &also)
        });
        let save =
            |commit: &Oid| saved::save(&landing.git, Some(&self.item), row.id, &base, commit);
        let record = |own_row: &mut OwnRow, result: &Saved, committer: &Committer<'_>| {
            let saved = as_left.as_ref().map_or(Ok(result.clone()), save)?;
            own_row.update(|Worker { progress, .. }| {
                (progress.saved, progress.result) = (Some(saved), Some(result.clone()));
                let left_out =
                    changes.left_out.iter().filter(|it| !row.progress.left_out.contains(it));
                progress.left_out.extend(left_out.take(LEFT_OUT_KEPT).cloned());
                progress.skipped_hooks = committer.warnings.iter().cloned().collect();
            })
        };
        committer.log_left_out(&changes);
        let failure = match made.filter(|made| made.is_err() || !changes.paths.is_empty()) {
            Some(Ok(commit)) => {
                fault::point("committed");
                let result = save(&commit)?;
                fault::point("referenced");
                record(own_row, &result, &committer)?;
                return Ok(result);
            }
            Some(Err(failure)) => failure,
            None if committed && base == head => {
                let target = landing.target;
                let cause = format!("the agent ended on a commit that {target} already has");
                return Err(Ending::NoChange.because(cause));
            }
            None => {
                let cause = "the agent exited with 0 and changed nothing, or only the backlog";
                return Err(Ending::NoChange.because(cause));
            }
        };

        let keep = || {
            tree.make_root()?;
            let commit = uncommitted::carrier(git, &changes.tree, &base, &head)?;
            tree.export(&[&also[..], &[&commit]].concat(), &base)?;
            save(&commit).map(|saved| Saved { uncommitted: true, ..saved })
        };
        record(own_row, &restored.clone().map_or_else(keep, Ok)?, &committer)?;
        Err(match failure {
            failure if tree.is_deleted()? => failure.into(),
            Failure::Hook(outcome) if committer.is_caused_by(&changes, &wording, &outcome)? => {
                own_row.update(|row| row.progress.result = None)?;
                outcome
            }
            Failure::Hook(outcome) => kept(outcome, ", also with none of the agent's changes"),
            Failure::Other(outcome) => kept(outcome, ""),
        })
    }
}

/// Adds the next step to a failure that the agent's files did not cause.
fn kept(mut outcome: Outcome, evidence: &str) -> Outcome {
    if matches!(outcome.ending, Ending::CommitFailed | Ending::Error) {
        outcome.cause +=
            &format!("{evidence}; fix that, and the next run commits the saved work with no agent");
    }
    outcome
}

/// A commit with all that the agent did, unless the result will hold all of it.
fn as_left(
    tree: &Tree,
    Committer { head, committed, all, .. }: &Committer<'_>,
    changes: &Changes<'_>,
    start: &Oid,
    title: &str,
) -> Result<Option<Oid>> {
    let abandoned = tree.other_commits(head)?;
    if head == start && changes.tree == *all && abandoned.is_empty() {
        return Ok(None);
    }
    let commit = match all == committed {
        true => head.clone(),
        false => tree.git.commit_tree(all, head, &format!("{title}\n"), false)?,
    };
    tree.also_reaching(&commit, &abandoned).map(Some)
}

fn messages(git: &Git, base: &Oid, head: &Oid) -> Result<Vec<String>> {
    let log = git.run(&[
        "log",
        "-z",
        "--reverse",
        "--no-merges",
        "--format=%B",
        &format!("{base}..{head}"),
    ])?;
    let is_the_agents = |message: &String| !message.is_empty() && message != uncommitted::MESSAGE;
    Ok(log.split('\0').map(Trailer::strip).filter(is_the_agents).collect())
}

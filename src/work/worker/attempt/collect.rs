//! Collecting what an agent left in its tree: its work as it was, and the one commit to land.

use super::Attempt;
use crate::base::error::Result;
use crate::base::fault;
use crate::domain::attempt::SetupChanges;
use crate::domain::outcome::{Ending, Outcome, Saved};
use crate::git::trailer::Trailer;
use crate::git::{Git, Oid, repo};
use crate::store::saved;
use crate::work::worker::commit::{Committer, Excluded, Wording};
use crate::work::worker::setup::Steps;

impl Attempt<'_> {
    /// Folds all that the agent left into one commit, through the repository's hooks.
    pub(super) fn collect(
        &mut self,
        start: &Oid,
        by_setup: &SetupChanges,
    ) -> Result<Saved, Outcome> {
        let Attempt { tree, landing, order, own_row, .. } = self;
        if let Some(command) = repo::unfinished(&tree.root) {
            return Err(
                Ending::CommitFailed.because(format!("the agent left a {command} unfinished"))
            );
        }
        let (row, work) = (&own_row.row, &self.job.config.work);
        let steps = Steps { row, work, supervisor: self.supervisor, lease: Some(&mut self.lease) };
        let mut committer = Committer::open(steps, tree, &landing.git, &self.author)?;
        let (git, head, all) = (&tree.git, committer.head.clone(), committer.all.clone());
        let abandoned = tree.other_commits(&head)?;
        let committed = head != *start;
        let base = if committed { landing.fork_point(git, &head, start)? } else { start.clone() };
        let messages = if committed { messages(git, &base, &head)? } else { Vec::new() };
        let copied = self.filled.as_ref().map_or(&[][..], |filled| &filled.copied);
        let excluded = Excluded { backlog: &order.backlog_paths, copied, by_setup };
        let mut changes = committer.changes(&base, &excluded)?;
        let no_change = Ending::NoChange.because(match committed && base == head {
            true => format!("the agent ended on a commit that {} already has", landing.target),
            false => "the agent exited with 0 and changed nothing, or only the backlog".into(),
        });
        if changes.paths.is_empty() {
            return Err(no_change);
        }
        let wording = Wording {
            subject: &order.description.subject,
            messages: &messages,
            trailer: &landing.trailer,
        };
        let as_left = || {
            let commit = match all == committer.committed {
                true => head.clone(),
                false => {
                    git.commit_tree(&all, &head, &format!("{}\n", order.description.title), false)?
                }
            };
            tree.also_reaching(&commit, &abandoned)
        };
        let has_more = committed || changes.tree != all || !abandoned.is_empty();
        let as_left = has_more.then(as_left).transpose()?;
        let commit = committer.commit(&mut changes, &wording, &Vec::from_iter(&as_left))?;
        if changes.paths.is_empty() {
            return Err(no_change);
        }
        changes.left_out.iter().for_each(|it| self.supervisor.log.note(it));
        fault::point("committed");
        let save =
            |commit: &Oid| saved::save(&landing.git, Some(&self.item), row.id, &base, commit);
        let result = save(&commit)?;
        fault::point("referenced");
        let saved = as_left.as_ref().map_or(Ok(result.clone()), save)?;
        own_row.update(|row| {
            (row.progress.saved, row.progress.result) = (Some(saved), Some(result.clone()))
        })?;
        Ok(result)
    }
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
    Ok(log.split('\0').map(Trailer::strip).filter(|message| !message.is_empty()).collect())
}

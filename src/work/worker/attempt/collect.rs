//! Collecting what an agent left in its tree: its work as it was, and the one commit to land.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::Attempt;
use crate::base::error::Result;
use crate::domain::attempt::SetupChanges;
use crate::domain::outcome::{Ending, Outcome, Saved};
use crate::git::trailer::Trailer;
use crate::git::{Entry, Git, Oid, repo};
use crate::store::saved;
use crate::work::tree::Tree;

/// What is in a tree but is not the agent's result.
struct LeftOut<'a> {
    /// The backlog and what was copied in: files and directories, whatever was done to them.
    paths: Vec<PathBuf>,
    /// What setup made, as long as the agent did not change it further.
    by_setup: &'a SetupChanges,
}

/// A commit, and its tree object.
struct Head {
    commit: Oid,
    tree: Oid,
}

impl Attempt<'_> {
    /// Commits what the agent left, with the repository's hooks, and folds it all into one commit.
    pub(super) fn collect(
        &mut self,
        start: &Oid,
        by_setup: &SetupChanges,
    ) -> Result<Saved, Outcome> {
        let copied = self.filled.iter().flat_map(|filled| &filled.copied);
        let paths = self.order.backlog_paths.iter().chain(copied).cloned().collect();
        let left_out = &LeftOut { paths, by_setup };
        if let Some(command) = repo::unfinished(&self.tree.root) {
            return Err(
                Ending::CommitFailed.because(format!("the agent left a {command} unfinished"))
            );
        }
        let git = self.tree.git.clone();
        let all = self.tree.snapshot()?;
        let mut head = detach(&git)?;
        let abandoned = self.tree.other_commits(&head.commit)?;
        let committed = head.commit != *start;
        let base = if committed {
            self.landing.fork_point(&git, &head.commit, start)?
        } else {
            start.clone()
        };
        let mut messages =
            if committed { messages(&git, &base, &head.commit)? } else { Vec::new() };
        self.tree.refuse_nested_work(&base, &all)?;
        let no_change = Ending::NoChange.because(match committed && base == head.commit {
            true => format!("the agent ended on a commit that {} already has", self.landing.target),
            false => "the agent exited with 0 and changed nothing, or only the backlog".into(),
        });
        let mut own = own_changes(&git, &base, &all, left_out)?.ok_or(no_change.clone())?;
        if head.tree != all {
            let message;
            (head, message) = self.commit_leftovers()?;
            // A hook may have rewritten both the files and the message.
            if head.tree != all {
                own = own_changes(&git, &base, &head.tree, left_out)?.ok_or(no_change)?;
            }
            if messages.is_empty() {
                messages.push(message);
            }
        }
        let message =
            self.landing.trailer.append_to(&fold(&self.order.description.title, &messages));
        let has_more = committed || own != head.tree || !abandoned.is_empty();
        let as_left =
            has_more.then(|| self.tree.also_reaching(&head.commit, &abandoned)).transpose()?;
        self.tree.export(&Vec::from_iter(as_left.iter().chain([&own])), start)?;
        // This is made in the user's repository, with the user's key and none of the agent's settings.
        let repository = &self.landing.git;
        let commit = repository.commit_tree(&own, &base, &message, self.landing.sign)?;
        if own != head.tree {
            let paths: Vec<String> = git
                .differences(&own, &head.tree)?
                .iter()
                .take(20)
                .map(|d| d.path.display().to_string())
                .collect();
            self.supervisor.log.note(format_args!(
                "left out of the result, as backlog, copy or setup's: {}",
                paths.join(", ")
            ));
        }
        crate::base::fault::point("committed");
        let save = |commit: &Oid| {
            saved::save(repository, Some(&self.item), self.own_row.row.id, &base, commit)
        };
        let result = save(&commit)?;
        crate::base::fault::point("referenced");
        let saved = as_left.as_ref().map_or(Ok(result.clone()), save)?;
        self.own_row.update(|row| {
            (row.progress.saved, row.progress.result) = (Some(saved), Some(result.clone()))
        })?;
        Ok(result)
    }

    fn commit_leftovers(&mut self) -> Result<(Head, String), Outcome> {
        let Tree { git, root, .. } = &self.tree;
        let mut command = git.call(&["commit", "-q", "-F", "-"]).with_hooks().command();
        // Hooks are the project's own tools, and expect git's usual environment.
        command.env_remove("LC_ALL").env_remove("GIT_DIR").env_remove("GIT_WORK_TREE");
        command.env("GIT_CEILING_DIRECTORIES", root.parent().unwrap_or(root));
        let subject = self.order.description.title.as_bytes();
        let finished = self.supervisor.run(&mut command, subject, Some(&mut self.lease))?;
        finished.verdict("git commit", Ending::CommitFailed, Ending::CommitFailed)?;
        let made = git.run(&["log", "-1", "--format=%H %T %B"])?;
        let mut parts = made.splitn(3, ' ');
        let mut next = || parts.next().unwrap_or_default();
        Ok((
            Head { commit: Oid::parse(next())?, tree: Oid::parse(next())? },
            Trailer::strip(next()),
        ))
    }
}

/// Takes HEAD off whatever branch the agent switched to, so that no commit of ours can move it.
fn detach(git: &Git) -> Result<Head> {
    let shown = git.run(&["rev-parse", "HEAD", "HEAD^{tree}", "--symbolic-full-name", "HEAD"])?;
    let mut lines = shown.lines();
    let mut next = || lines.next().unwrap_or_default();
    let head = Head { commit: Oid::parse(next())?, tree: Oid::parse(next())? };
    if next() != "HEAD" {
        git.run(&["update-ref", "--no-deref", "HEAD", head.commit.as_str()])?;
    }
    Ok(head)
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

/// The agent's words if it made one commit, else the item's title above whatever it wrote.
fn fold(title: &str, messages: &[String]) -> String {
    match messages {
        [only] => only.clone(),
        _ => {
            messages.iter().fold(Trailer::strip(title), |text, next| format!("{text}\n\n* {next}"))
        }
    }
}

/// The tree object with the agent's own changes alone, or `None` if there are none.
fn own_changes(git: &Git, base: &Oid, all: &Oid, left_out: &LeftOut<'_>) -> Result<Option<Oid>> {
    let by_setup: HashMap<&Path, &Entry> =
        left_out.by_setup.iter().map(|(path, entry)| (&**path, entry)).collect();
    let (dropped, kept): (Vec<_>, Vec<_>) =
        git.differences(base, all)?.into_iter().partition(|d| {
            left_out.paths.iter().any(|path| d.path.starts_with(path))
                || by_setup.get(&*d.path) == Some(&&d.new)
        });
    if kept.is_empty() || dropped.is_empty() {
        return Ok((!kept.is_empty()).then(|| all.clone()));
    }
    git.edit_tree(all, dropped.iter().map(|d| (&*d.path, &d.old))).map(Some)
}

//! Making the one commit that is published from what is in a tree: through the project's hooks,
//! with a message that they accept, and signed in the user's repository.
//!
//! It needs no item and no lease. [`Committer::open`] reads the tree, [`Committer::changes`] picks
//! what belongs in the commit, and [`Committer::commit`] makes it.

mod blame;
mod changes;
mod hooks;

use std::collections::BTreeSet;

pub use changes::{Changes, Excluded};
pub use hooks::HookScripts;

use self::hooks::{Hook, Hooks};
use super::setup::Steps;
use crate::base::error::{Error, Result};
use crate::domain::message::{self, Subject};
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::target::{RESULTS, full_name, result_branch};
use crate::git::trailer::Trailer;
use crate::git::{Author, Git, Oid};
use crate::work::tree::Tree;

/// How many of the target's latest messages show the project's convention.
const HISTORY: &str = "--max-count=50";

pub struct Committer<'a> {
    steps: Steps<'a>,
    tree: &'a Tree,
    /// Git in the user's repository.
    repository: &'a Git,
    sign: bool,
    hooks: Hooks,
    /// The commit that the tree was left at.
    pub head: Oid,
    /// That commit's tree object.
    pub committed: Oid,
    /// The tree object with all that was left in the tree and is not ignored.
    pub all: Oid,
    /// A sentence for each hook that should have run and did not. They are in the log too.
    pub warnings: BTreeSet<String>,
}

/// What the message is made from.
pub struct Wording<'a> {
    pub subject: &'a Subject,
    /// Those of the agent's own commits, oldest first.
    pub messages: &'a [String],
    pub trailer: &'a Trailer,
}

pub enum Failure {
    /// A hook failed. [`Committer::is_caused_by`] finds out whether the changes are to blame.
    Hook(Outcome),
    /// Signing or git failed, or the worker has to stop.
    Other(Outcome),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Other(error.into())
    }
}

impl From<Failure> for Outcome {
    fn from((Failure::Hook(outcome) | Failure::Other(outcome)): Failure) -> Outcome {
        outcome
    }
}

impl<'a> Committer<'a> {
    /// Stages all that is in the tree. `repository` runs in the user's repository, and `author` was
    /// read there.
    pub fn open(
        steps: Steps<'a>,
        tree: &'a Tree,
        repository: &'a Git,
        author: &Author,
    ) -> Result<Committer<'a>> {
        let all = tree.snapshot()?;
        let args = ["rev-parse", "HEAD", "HEAD^{tree}", "--git-dir", "--git-path", "hooks"];
        let shown = tree.git.call(&args).with_hooks().run()?;
        let mut lines = shown.lines();
        let mut next = || lines.next().unwrap_or_default();
        let (head, committed) = (Oid::parse(next())?, Oid::parse(next())?);
        let hooks = Hooks::find(tree.root.join(next()), tree.root.join(next()), author)?;
        let (sign, warnings) = (author.gpg, BTreeSet::new());
        Ok(Committer { steps, tree, repository, sign, hooks, head, committed, all, warnings })
    }

    /// What the tree holds beyond `base`, without what is excluded and what nobody meant.
    pub fn changes<'e>(&self, base: &Oid, excluded: &'e Excluded<'e>) -> Result<Changes<'e>> {
        Changes::between(self.tree, base, &self.all, excluded)
    }

    /// Returns the commit, which is in the user's repository and has no ref yet. It may be empty.
    /// `changes` follows what the hooks fix. The objects in `also` are copied there with it.
    pub fn commit(
        &mut self,
        changes: &mut Changes<'_>,
        wording: &Wording<'_>,
        also: &[&Oid],
    ) -> Result<Oid, Failure> {
        self.hooks
            .skipped(&self.tree.root, &self.steps.row.repo)
            .into_iter()
            .for_each(|it| self.warn(it));
        let message = self.pass_hooks(changes, wording)?;
        if self.hooks.has(Hook::PostCommit) {
            let made = self.tree.git.commit_tree(&changes.tree, &changes.base, &message, false)?;
            self.tree.git.run(&["update-ref", "HEAD", made.as_str()])?;
            // Git ignores this hook's failure too.
            if let Err(failure @ Failure::Other(_)) = self.run(Hook::PostCommit, &[]) {
                return Err(failure);
            }
        }
        self.tree.export(&[also, &[&changes.tree]].concat(), &changes.base)?;
        // This is made in the user's repository, with the user's key and none of the agent's settings.
        let made = self.repository.commit_tree(&changes.tree, &changes.base, &message, self.sign);
        made.map_err(|error| match self.sign {
            true => Failure::Other(Ending::CommitFailed.because("the commit could not be signed (`git commit -S` has to work without a prompt)").with_output(error.message)),
            false => error.into(),
        })
    }

    pub fn log_left_out(&mut self, changes: &Changes<'_>) {
        changes.left_out.iter().for_each(|it| self.steps.supervisor.log.note(it));
    }

    /// Returns the message that they accepted.
    fn pass_hooks(
        &mut self,
        changes: &mut Changes<'_>,
        wording: &Wording<'_>,
    ) -> Result<String, Failure> {
        if Hook::ALL.iter().any(|hook| self.hooks.has(*hook)) {
            self.stage(changes)?;
            self.pass_pre_commit(changes)?;
        }
        self.find_message(&changes.base, wording)
    }

    /// Shows the hooks the commit that will be published: all changes, staged on their base, on the
    /// tree's own branch. The reflog keeps the agent's commits.
    fn stage(&self, changes: &Changes<'_>) -> Result<()> {
        let git = &self.tree.git;
        let branch = self.steps.row.item().map_or(format!("{RESULTS}base"), result_branch);
        git.run(&["symbolic-ref", "HEAD", &full_name(&branch)])?;
        git.run(&["update-ref", "HEAD", changes.base.as_str()])?;
        git.run(&["read-tree", "--reset", changes.tree.as_str()]).map(drop)
    }

    /// A hook that fails after it has changed files has probably fixed them, and gets a second try.
    fn pass_pre_commit(&mut self, changes: &mut Changes<'_>) -> Result<(), Failure> {
        if !self.hooks.has(Hook::PreCommit) {
            return Ok(());
        }
        if let Err(failure) = self.run(Hook::PreCommit, &[]) {
            if matches!(failure, Failure::Other(_))
                || !changes.follow(self.tree, &self.tree.snapshot()?)?
            {
                return Err(failure);
            }
            self.steps.supervisor.log.note("the pre-commit hook changed files, so it runs again");
            self.stage(changes)?;
            self.run(Hook::PreCommit, &[])?;
        }
        let staged = self.tree.git.oid(&["write-tree"])?;
        if staged != changes.tree {
            changes.follow(self.tree, &staged)?;
        }
        Ok(())
    }

    /// The first candidate that the hooks accept, with Tenure's trailer and with what they added.
    fn find_message(&mut self, base: &Oid, wording: &Wording<'_>) -> Result<String, Failure> {
        let Wording { subject, messages, trailer } = wording;
        let candidates = if self.hooks.has(Hook::CommitMsg) {
            let log = ["log", "-z", "--no-merges", "--format=%B", HISTORY, base.as_str(), "--"];
            let history = self.tree.git.run(&log)?;
            message::candidates(subject, messages, &Vec::from_iter(history.split_terminator('\0')))
        } else {
            vec![message::plain(subject, messages)]
        };
        let mut first_refusal = None;
        for candidate in &candidates {
            // The agent's own subject has been through `prepare-commit-msg` already.
            let is_new = !messages.iter().any(|it| it.lines().next() == candidate.lines().next());
            match self.offer(candidate, trailer, is_new) {
                Err(Failure::Hook(refusal)) if !self.hooks.timed_out => {
                    first_refusal.get_or_insert(refusal);
                }
                accepted_or_failed => return accepted_or_failed,
            }
        }
        let mut refusal = first_refusal.unwrap_or(Ending::CommitFailed.because("no message fits"));
        refusal.cause += &format!(
            " for each of {} messages (`commit_subject` in tenure.toml sets the subject)",
            candidates.len()
        );
        Err(Failure::Hook(refusal))
    }

    fn warn(&mut self, warning: String) {
        if self.warnings.insert(warning.clone()) {
            self.steps.supervisor.log.note(format_args!("warning: {warning}"));
        }
    }
}

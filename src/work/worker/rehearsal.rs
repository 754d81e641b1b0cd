//! An attempt with no agent and no item: a tree, `setup`, a commit through the hooks and signing,
//! and the check. It makes no ref, and records each step's result in its row.

use std::path::Path;

use tenure_lease::ItemId;

use super::commit::{Committer, Excluded, Wording};
use super::own_row::OwnRow;
use super::setup::Steps;
use super::supervisor::Supervisor;
use crate::admit::job::Job;
use crate::base::error::{Context, Result};
use crate::base::files;
use crate::base::text::{count, one_line};
use crate::domain::config::WorkConfig;
use crate::domain::message::Subject;
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::rehearsal::{Rehearsal, Step, is_source};
use crate::git::trailer::Trailer;
use crate::git::{Author, Git, Oid};
use crate::work::tree::{Filled, Tree};

/// The file that stands in for an agent's work.
const FILE: &str = "tenure-rehearsal.txt";

struct Rehearser<'a> {
    steps: Steps<'a>,
    /// Git in the user's repository.
    git: &'a Git,
    author: &'a Author,
    commit: &'a Oid,
    subject: &'a Subject,
    seen: Rehearsal,
}

/// It finishes even if steps fail. Any other ending means that nothing can be concluded.
pub fn run(
    job: &Job,
    commit: &Oid,
    subject: &Subject,
    own_row: &mut OwnRow,
    supervisor: &mut Supervisor,
) -> Result<Outcome, Outcome> {
    let author = super::confine::prepare_git(&own_row.row.repo, supervisor)?;
    let (row, work) = (&own_row.row, &job.config.work);
    let (git, author) = (&author.applied_to(row.repo.git()), &author);
    let mut rehearse = |work: &WorkConfig| {
        let steps = Steps { row, work, supervisor, lease: None };
        Rehearser { steps, git, author, commit, subject, seen: Rehearsal::default() }.rehearse()
    };
    let mut seen = rehearse(work)?;
    if skips_setup(work) {
        let uncached = WorkConfig { cache: Vec::new(), ..work.clone() };
        seen = seen.with_verdict_on_cache(|| rehearse(&uncached))?;
    }
    let failed = seen.steps.iter().filter(|(_, result)| result.is_err()).count();
    own_row.update(|row| row.rehearsal = Some(seen))?;
    Ok(Ending::Finished.because(format!("it found {}", count(failed, "problem"))))
}

fn skips_setup(work: &WorkConfig) -> bool {
    work.setup.is_some() && !work.cache.is_empty() && !work.setup_inputs.is_empty()
}

impl Rehearser<'_> {
    fn rehearse(mut self) -> Result<Rehearsal, Outcome> {
        let tree = Tree::of(self.steps.row, self.git);
        let filled = self.prepare(&tree);
        let is_ready = filled.is_some();
        if let Some(filled) = &filled {
            let committed = self.commit(&tree, filled);
            self.record(Step::Commit, committed);
        }
        self.steps.put_away(&tree, filled)?;
        if let Some(check) = self.steps.work.check.as_ref().filter(|_| is_ready) {
            self.steps.supervisor.go_on(None)?;
            let checked = self.check().map(|()| format!("`{}` passes", one_line(check, 60)));
            self.record(Step::Check, checked);
            if self.seen.passed(Step::Check) {
                self.check_without_sources(check)?;
            }
        }
        // A step that was stopped has not failed.
        self.steps.supervisor.go_on(None).map(|()| self.seen)
    }

    fn record(&mut self, step: Step, result: Result<String, Outcome>) {
        if let Err(failure) = &result {
            self.steps.supervisor.log.note(&failure.cause);
        }
        self.seen.steps.push((step, result));
    }

    /// The agent's tree as most attempts get it: with a cache, a used one in which `setup` is skipped.
    fn prepare(&mut self, tree: &Tree) -> Option<Filled> {
        let filled = self
            .warm_up(tree, Ending::NotStarted)
            .and_then(|()| self.steps.set_up(tree, self.commit, Ending::NotStarted));
        if let Err(failure) = &filled
            && failure.ending != Ending::NotStarted
        {
            self.record(Step::Tree, Err(failure.clone()));
            return None;
        }
        self.record(Step::Tree, Ok(format!("{} can be checked out", self.commit.short())));
        if let Some(setup) = &self.steps.work.setup {
            let passes = format!("`{}` passes", one_line(setup, 60));
            self.record(Step::Setup, filled.as_ref().map(|_| passes).map_err(Outcome::clone));
        }
        filled.ok()
    }

    /// Leaves the tree as a worker before this one would have.
    fn warm_up(&mut self, tree: &Tree, failure: Ending) -> Result<(), Outcome> {
        if !skips_setup(self.steps.work) {
            return Ok(());
        }
        let filled = self.steps.set_up(tree, self.commit, failure);
        let (filled, failure) = filled.map_or_else(|it| (None, Some(it)), |it| (Some(it), None));
        self.steps.put_away(tree, filled)?;
        failure.map_or(Ok(()), Err)
    }

    fn commit(&mut self, tree: &Tree, filled: &Filled) -> Result<String, Outcome> {
        let Steps { row, work, .. } = self.steps;
        let by_setup = tree.git.differences(self.commit, &tree.snapshot()?)?;
        let by_setup = Vec::from_iter(by_setup.into_iter().map(|it| (it.path, it.new)));
        let file = row.repo.project_dir_in(&tree.root).join(FILE);
        files::remove(&file)?;
        std::fs::write(&file, "A rehearsal by Tenure.\n").cannot("write a file in the tree")?;
        let path = row.repo.subdir.join(FILE);
        tree.git.run(&["add", "--force", "--sparse", "--", &path.to_string_lossy()])?;

        let steps = Steps { row, work, supervisor: self.steps.supervisor, lease: None };
        let mut committer = Committer::open(steps, tree, self.git, self.author)?;
        let excluded = Excluded { copied: &filled.copied, by_setup: &by_setup, backlog: &[] };
        let mut changes = committer.changes(self.commit, &excluded)?;
        let item = self.subject.id.parse::<ItemId>().cannot("name the rehearsal's item")?;
        let title = crate::domain::identity::digest(&self.subject.title);
        let trailer = &Trailer::new(&item, 0).in_project(&row.repo.subdir).with_title(title);
        let wording = Wording { subject: self.subject, messages: &[], trailer };
        let made = committer.commit(&mut changes, &wording, &[]);
        let warnings = Vec::from_iter(committer.warnings);
        if !warnings.is_empty() {
            let skipped = Ending::CommitFailed.because(warnings.join("\n"));
            self.seen.steps.push((Step::Hooks, Err(skipped)));
        }
        let subject = self.git.run(&["log", "-1", "--format=%s", made?.as_str(), "--"])?;
        let signed = if self.author.gpg { " and signed" } else { "" };
        Ok(format!("`{subject}` was committed{signed}, and no hook refused it"))
    }

    fn check(&mut self) -> Result<(), Outcome> {
        self.warm_up(&Tree::for_check(self.steps.row, self.git), Ending::CheckFailed)?;
        self.steps.check(self.git, self.commit)
    }

    /// Does nothing if the project has no file that looks like a source.
    fn check_without_sources(&mut self, check: &String) -> Result<(), Outcome> {
        let Steps { row, .. } = self.steps;
        let listing = self.git.run(&["ls-tree", "-rz", "--name-only", self.commit.as_str()])?;
        let inside = |path| Path::new(path).strip_prefix(&row.repo.subdir).ok();
        let tracked = listing.split_terminator('\0').filter_map(inside);
        let sources = Vec::from_iter(tracked.filter(|path| is_source(path, check)));
        if sources.is_empty() {
            return Ok(());
        }
        let tree = Tree::for_check(row, self.git);
        let dir = row.repo.project_dir_in(&tree.root);
        let checked = self.steps.set_up(&tree, self.commit, Ending::Error).and_then(|_| {
            sources.iter().try_for_each(|path| files::remove(&dir.join(path)))?;
            let name = "check without the sources, which should fail";
            self.steps.shell(name, Some(check), &tree, Ending::CheckFailed)
        });
        // Whatever was built without the sources must not be a later check's cache.
        tree.remove()?;
        let removed = count(sources.len(), "source file");
        let result = match checked {
            Ok(()) => Err(Ending::CheckFailed.because(format!(
                "the check still passes with {removed} removed, so it may pass a broken result"
            ))),
            Err(failure) if failure.ending == Ending::CheckFailed => {
                Ok(format!("the check fails with {removed} removed, as it should"))
            }
            Err(failure) => return Err(failure),
        };
        self.record(Step::Sources, result);
        Ok(())
    }
}

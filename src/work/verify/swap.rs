//! Makes the two mixtures of a result and its base: the result's code under the base's standard, and
//! the base's code under the result's tests.

use std::path::{Path, PathBuf};

use super::files::{Changes, File};
use super::listed;
use crate::base::error::Result;
use crate::domain::attempt::OldStandard;
use crate::domain::config::Config;
use crate::domain::flag::FlagKind;
use crate::domain::standard::{PLACES, Part, Reach, Role};
use crate::git::{Entry, Git, Oid};

pub struct Swaps<'a> {
    changes: &'a Changes<'a>,
    config: &'a Config,
    reach: Reach,
    /// What the result's tree gets for the run under the old standard.
    put_back: Vec<(PathBuf, Entry)>,
    /// The files that make that run necessary. A new test does not.
    touched: Vec<(FlagKind, String)>,
    /// What the base's tree gets for the run of the new tests.
    put_forward: Vec<(PathBuf, Entry)>,
    has_new_tests: bool,
    has_other_changes: bool,
}

impl<'a> Swaps<'a> {
    pub fn new(
        changes: &'a Changes<'a>,
        config: &'a Config,
        project: &Path,
        check: &str,
    ) -> Result<Swaps<'a>> {
        let may_be_reached = |path: &Path| match PLACES.role_of(path, &config.verify.tests) {
            Role::Both(part) if part.is_make => true,
            Role::Both(_) | Role::Other => PLACES.looks_like_a_tool(path),
            Role::Test | Role::Check => false,
        };
        let read = |path: &Path| {
            let name = format!("{}:{}", changes.result.base, path.display());
            // This fails for a path that the base lacks.
            let (text, _) =
                changes.git.call(&["cat-file", "blob", &name]).head(1_000_000).unwrap_or_default();
            Ok(String::from_utf8_lossy(&text).into_owned())
        };
        // `setup` runs in the check's tree, and could rewrite the tests there.
        let commands = Vec::from_iter(config.work.setup.as_deref().into_iter().chain([check]));
        let reach = match changes.all.iter().any(|it| may_be_reached(&it.path)) {
            true => Reach::of(&commands, project, read)?,
            false => Reach::of_commands(&commands, project),
        };
        let (put_back, touched, put_forward, has_new_tests, has_other_changes) = Default::default();
        Ok(Swaps {
            changes,
            config,
            reach,
            put_back,
            touched,
            put_forward,
            has_new_tests,
            has_other_changes,
        })
    }

    pub fn add(&mut self, file: &File<'_>) -> Result<()> {
        let (change, path) = (file.change, &file.change.path);
        let more_tests = &self.config.verify.tests;
        if PLACES.is_others_code(path, more_tests) && !self.reach.scripts.contains(path) {
            return Ok(());
        }
        let kind = match PLACES.role_of(path, more_tests) {
            Role::Test => FlagKind::TestsChanged,
            // If the base lacks it, it is what the item was to make.
            _ if self.reach.scripts.contains(path) && !change.is_addition() => {
                FlagKind::CheckChanged
            }
            Role::Check => FlagKind::CheckChanged,
            Role::Both(part) => return self.add_part(part, file),
            Role::Other => {
                self.has_other_changes = true;
                return Ok(());
            }
        };
        let is_new_test = kind == FlagKind::TestsChanged && change.is_addition();
        let old = match is_new_test && PLACES.may_be_declared(path) {
            true => self.stored(&change.new, "")?,
            false => change.old.clone(),
        };
        self.put_back.push((path.clone(), old));
        self.put_forward.push((path.clone(), change.new.clone()));
        self.has_new_tests |= kind == FlagKind::TestsChanged && !change.is_removal();
        if !is_new_test || PLACES.takes_over(path, &file.new) {
            self.touched.push((kind, path.display().to_string()));
        }
        Ok(())
    }

    fn add_part(
        &mut self,
        part: &Part,
        File { change, old, new, is_exact }: &File<'_>,
    ) -> Result<()> {
        let path = &change.path;
        let is_left_out = part.only_if_changed && (change.is_addition() || change.is_removal());
        if is_left_out
            || (part.is_tests && !(*is_exact && old.contains("test") | new.contains("test")))
        {
            self.has_other_changes = true;
            return Ok(());
        }
        let mixed = part.put_back(path, old, new, &self.reach.targets);
        self.has_other_changes |= mixed != *old;
        if mixed == *new && *is_exact && !change.is_removal() {
            return Ok(());
        }
        let is_whole = change.is_removal() || !is_exact;
        self.put_back.push((
            path.clone(),
            if is_whole { change.old.clone() } else { self.stored(&change.new, &mixed)? },
        ));
        let kind = if part.is_tests { FlagKind::TestsChanged } else { FlagKind::CheckChanged };
        self.touched.push((kind, path.display().to_string()));
        if part.is_tests && self.config.verify.new_tests {
            let tests_alone = part.put_back(path, new, old, &self.reach.targets);
            self.put_forward.push((path.clone(), self.stored(&change.old, &tests_alone)?));
            self.has_new_tests = true;
        }
        Ok(())
    }

    /// `None` if the result leaves the standard as it is.
    pub fn old_standard(&self) -> Result<Option<OldStandard>> {
        if self.touched.is_empty() {
            return Ok(None);
        }
        let named = |kind| {
            let files = Vec::from_iter(
                self.touched.iter().filter(|it| it.0 == kind).map(|it| it.1.clone()),
            );
            (!files.is_empty()).then(|| (kind, listed(&files)))
        };
        let touched = [FlagKind::TestsChanged, FlagKind::CheckChanged]
            .into_iter()
            .filter_map(named)
            .collect();
        Ok(Some(OldStandard {
            commit: self.commit(&self.changes.result.commit, &self.put_back)?,
            touched,
        }))
    }

    /// `None` if the result has no new tests, or nothing else.
    pub fn only_new_tests(&self) -> Result<Option<Oid>> {
        let commit = || self.commit(&self.changes.result.base, &self.put_forward);
        (self.has_new_tests && self.has_other_changes).then(commit).transpose()
    }

    fn stored(&self, (mode, _): &Entry, text: &str) -> Result<Entry> {
        let store = self.changes.git.call(&["hash-object", "-w", "--stdin"]);
        Ok((mode.clone(), store.input(text.as_bytes()).run()?))
    }

    /// With the result's message, which a check may read.
    fn commit(&self, from: &Oid, edits: &[(PathBuf, Entry)]) -> Result<Oid> {
        let (git, result): (&Git, _) = (self.changes.git, self.changes.result);
        let tree =
            git.edit_tree(from, edits.iter().map(|(path, entry)| (path.as_path(), entry)))?;
        git.commit_tree(&tree, &result.base, &self.changes.message, false)
    }
}

//! Finding out whether a hook failed because of an agent's changes, or would fail anyway.

use std::fs;
use std::io::Write;
use std::path::Path;

use super::{Changes, Committer, Failure, Wording};
use crate::base::files;
use crate::domain::outcome::Outcome;

/// What shells and hook managers print about a program that is not installed.
const MISSING_TOOL: [&str; 4] = [": not found", "command not found", "` not found", "ENOENT"];

impl Committer<'_> {
    /// Runs the hooks again with none of the changes, which have to be saved by now. `failure` is how
    /// they failed with them.
    pub fn is_caused_by(
        &mut self,
        changes: &Changes<'_>,
        wording: &Wording<'_>,
        failure: &Outcome,
    ) -> Result<bool, Outcome> {
        let (git, all) = (&self.tree.git, self.tree.snapshot()?);
        let differences = git.differences(&changes.base, &changes.tree)?;
        let without = git.edit_tree(&all, differences.iter().map(|it| (&*it.path, &it.old)))?;
        git.run(&["read-tree", "--reset", "-u", without.as_str()])?;
        self.steps.supervisor.log.note("running the hooks again, with none of the agent's changes");
        let mut is_caused = self.failure_of(changes, wording)?.is_none();
        if is_caused && lacks_tool(failure) {
            // A hook manager starts a tool only if a file of its kind is staged.
            changes.paths.iter().for_each(|path| self.add_blank_line(path));
            is_caused = !self.failure_of(changes, wording)?.is_some_and(|it| lacks_tool(&it));
        }
        // The slot's cache is judged by the files that the agent left.
        self.tree.snapshot()?;
        git.run(&["read-tree", "--reset", "-u", all.as_str()])?;
        Ok(is_caused)
    }

    /// How the hooks fail on what is in the tree now, if they do.
    fn failure_of(
        &mut self,
        changes: &Changes<'_>,
        wording: &Wording<'_>,
    ) -> Result<Option<Outcome>, Outcome> {
        let all = self.tree.snapshot()?;
        let mut now = Changes::between(self.tree, &changes.base, &all, changes.excluded)?;
        match self.pass_hooks(&mut now, wording) {
            Ok(_) => Ok(None),
            Err(Failure::Hook(outcome)) => Ok(Some(outcome)),
            Err(Failure::Other(outcome)) => Err(outcome),
        }
    }

    /// A path that cannot be written, or that leads through a link, is passed over.
    fn add_blank_line(&self, path: &Path) {
        if let Ok(file) = files::within(&self.tree.root, path)
            && !file.is_symlink()
            && (file.is_file() || !file.exists())
        {
            let _ = file.parent().map(fs::create_dir_all);
            let opened = fs::File::options().create(true).append(true).open(file);
            let _ = opened.and_then(|mut file| file.write_all(b"\n"));
        }
    }
}

fn lacks_tool(failure: &Outcome) -> bool {
    MISSING_TOOL.iter().any(|words| failure.output.contains(words))
}

//! `mark_done`: the commit that lands an item also says so in the backlog.

use std::path::{Path, PathBuf};

use tenure_lease::ItemId;

use crate::backlog;
use crate::base::error::Result;
use crate::git::{Git, Oid};

/// The tree with the item marked in whichever of the backlog's files holds it there. A backlog that
/// is not committed, or is of another format, is left as it is.
pub fn done_in(git: &Git, root: &Path, tree: Oid, paths: &[PathBuf], item: &ItemId) -> Result<Oid> {
    let git = git.clone().with("GIT_LITERAL_PATHSPECS", "1");
    for path in paths.iter().filter(|path| !backlog::is_settings_file(&root.join(path))) {
        let task = backlog::task_file(&root.join(path), item)?;
        let path = &task.as_ref().map_or(path.clone(), |task| path.join(&task.name));
        let entry = git.run(&["ls-tree", "-z", tree.as_str(), "--", &path.to_string_lossy()])?;
        let [mode @ ("100644" | "100755"), _, blob, ..] =
            entry.split([' ', '\t']).collect::<Vec<_>>()[..]
        else {
            continue;
        };
        let content = git.call(&["cat-file", "blob", blob]).bytes()?;
        let marked = match &task {
            Some(task) => Some(backlog::mark_task_done(task, &content)?),
            None => backlog::mark_done(path, &content, item)?,
        };
        if let Some(marked) = marked {
            let blob = git.call(&["hash-object", "-w", "--stdin"]).input(&marked).run()?;
            return git.edit_tree(&tree, [(path.as_path(), &(mode.to_owned(), blob))]);
        }
    }
    Ok(tree)
}

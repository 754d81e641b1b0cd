//! Applying a pack to the operator's tree: all of its patch, or none of it.

use super::{Pack, Packs};
use crate::error::{Context, Error, Result};
use crate::git::{Author, Oid};

pub enum Applied {
    Committed(Oid),
    /// The files have other changes, or git does not track them, so the commit is left to a person.
    InFiles,
}

impl Packs<'_> {
    pub(super) fn begun(&self, pack: &Pack) -> std::path::PathBuf {
        self.repo.git_dir.join(format!("tenure-applying-{}", pack.id))
    }

    /// `decision` says who and why. After a crash, applying again finds the patch in and goes on.
    pub fn apply(&self, pack: &Pack, decision: &str) -> Result<Applied> {
        let git = self.git.clone().with("GIT_LITERAL_PATHSPECS", "1");
        let patch = self.patch(pack)?;
        let paths = self.paths(&patch)?;
        let paths: Vec<&str> = paths.iter().map(String::as_str).collect();
        let on_paths =
            |command: &[&str]| git.call(&[command, &["--"], &paths].concat()).despite_rivals();
        // Whatever the user's configuration says, neither the patch nor its context may be bent.
        let apply = |options: &[&str]| {
            let args =
                [&["apply", "--whitespace=nowarn", "--no-ignore-whitespace"], options].concat();
            git.call(&args).input(&patch).despite_rivals()
        };
        // A patch can fit backwards by chance, and one that only adds lines can fit twice. So that
        // is asked first, but only if this file shows that applying was begun before.
        let begun = self.begun(pack);
        if begun.exists() && apply(&["--check", "--reverse"]).is_ok() {
            return Ok(Applied::InFiles);
        }
        let clean =
            on_paths(&["status", "--porcelain", "--ignored", "--untracked-files=all"])?.is_empty();
        let commits = clean && self.repo.branch()?.is_some();
        if commits {
            git.call(&["update-index", "-q", "--refresh"]).output()?;
        }
        std::fs::write(&begun, "").cannot(format_args!("write {}", begun.display()))?;
        apply(if commits { &["--index"] } else { &[] }).map_err(|error| {
let _ = std::fs::remove_file(&begun);
            Error::failed(format!("the pack {} does not fit, and nothing was changed: {}", pack.id, error.message))
                .hint(format!("make the change by hand from `tenure pack show {0}`, then run `tenure pack drop {0}`", pack.id))
        })?;
        if !commits {
            return Ok(Applied::InFiles);
        }
        let own = format!("Apply the pack {}\n\n{}\n\n{decision}", pack.id, pack.origin.why);
        let message =
            pack.origin.message.clone().unwrap_or_else(|| crate::land::Trailer::strip(&own));
        let commit = [&["commit", "-q", "--only", "-F", "-", "--"], &paths[..]].concat();
        match Author::of(&git)?
            .signs(git.clone())
            .call(&commit)
            .input(message.as_bytes())
            .despite_rivals()
        {
            Ok(_) => Ok(Applied::Committed(git.oid(&["rev-parse", "HEAD"])?)),
            Err(error) => {
                crate::output::warn(error);
                Ok(Applied::InFiles)
            }
        }
    }
}

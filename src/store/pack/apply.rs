//! Applying a pack to the operator's tree: all of its patch, or none of it.

use super::{Pack, Packs};
use crate::base::error::{Context, Error, Result};
use crate::git::trailer::Trailer;
use crate::git::{Author, Git, Oid};

/// The content of a pack's progress file if Tenure is to make the commit. Otherwise it is empty.
const COMMITS: &str = "commit";

pub enum Applied {
    Committed(Oid),
    /// The files have other changes, or git does not track them, so the commit is left to a person.
    InFiles,
    /// The patch is in the files, and git refused to commit it.
    CommitFailed(Error),
}

impl Packs<'_> {
    /// The file that exists from when applying a pack begins until the pack is decided.
    pub(super) fn progress_file(&self, pack: &Pack) -> std::path::PathBuf {
        self.repo.git_dir.join(format!("tenure-applying-{}", pack.id))
    }

    /// Making a pack is not fenced, so a worker that lost its lease and its successor may each have
    /// made a pack of the item's result. Only one of them may land.
    fn refuse_if_landed(&self, pack: &Pack) -> Result<()> {
        let (Some(trailer), id) = (pack.trailer(), &pack.id) else { return Ok(()) };
        // A result's own branch has the trailer too, which does not mean that it has landed.
        let results = format!("--exclude={}*", crate::domain::target::RESULTS);
        let Some(commit) = trailer.find(&self.git, &["HEAD", &results, "--branches"])? else {
            return Ok(());
        };
        let commit = commit.short();
        Err(Error::failed(format!("the item of the pack {id} has landed already, as {commit}"))
            .hint(format!("run `tenure pack drop {id}`")))
    }

    /// `decision` says who and why. After a crash, a second call sees that the patch is already
    /// in the files, and does the rest.
    pub fn apply(&self, pack: &Pack, decision: &str) -> Result<Applied> {
        let git = self.git.clone().with("GIT_LITERAL_PATHSPECS", "1");
        let patch = self.patch(pack)?;
        let paths = self.paths(&patch)?;
        let paths: Vec<&str> = paths.iter().map(String::as_str).collect();
        let on_paths =
            |command: &[&str]| git.call(&[command, &["--"], &paths].concat()).run_retrying();
        // Whatever the user's configuration says, the patch and its context must match exactly.
        let apply = |options: &[&str]| {
            let args =
                [&["apply", "--whitespace=nowarn", "--no-ignore-whitespace"], options].concat();
            git.call(&args).input(&patch).run_retrying()
        };
        // A patch that only adds lines can fit twice, so first check whether it is already applied.
        // A patch can also fit backwards by chance, so check that only after an earlier try.
        let progress = self.progress_file(pack);
        let plan = crate::base::files::unless_missing(std::fs::read_to_string(&progress));
        if let Some(plan) = plan.cannot(format_args!("read {}", progress.display()))?
            && apply(&["--check", "--reverse"]).is_ok()
        {
            // With `--index`, git refuses files that were edited since.
            let commits = plan == COMMITS && apply(&["--check", "--reverse", "--index"]).is_ok();
            return match commits {
                false => Ok(Applied::InFiles),
                true if on_paths(&["status", "--porcelain"])?.is_empty() => {
                    Ok(Applied::Committed(Oid::new(&on_paths(&["log", "-1", "--format=%H"])?)))
                }
                true => commit(&git, pack, &paths, decision),
            };
        }
        self.refuse_if_landed(pack)?;
        let clean =
            on_paths(&["status", "--porcelain", "--ignored", "--untracked-files=all"])?.is_empty();
        let commits = clean && self.repo.branch()?.is_some();
        if commits {
            git.call(&["update-index", "-q", "--refresh"]).output()?;
        }
        let (id, place): (_, &[&str]) = (&pack.id, if commits { &["--index"] } else { &[] });
        apply(&[place, &["--check"]].concat()).map_err(|error| {
            let cause = error.message;
            let (show, drop) = (format!("tenure pack show {id}"), format!("tenure pack drop {id}"));
            Error::failed(format!("the pack {id} does not fit, and nothing was changed: {cause}"))
                .hint(format!("make the change by hand from `{show}`, then run `{drop}`"))
        })?;
        std::fs::write(&progress, if commits { COMMITS } else { "" })
            .cannot(format_args!("write {}", progress.display()))?;
        crate::base::fault::point("applying");
        apply(place).map_err(|error| {
            let cause = error.message;
            Error::failed(format!("the pack {id} fits, but may be only partly applied: {cause}"))
                .hint("undo what `git status` shows of it, then apply it again")
        })?;
        crate::base::fault::point("applied");
        if commits { commit(&git, pack, &paths, decision) } else { Ok(Applied::InFiles) }
    }
}

fn commit(git: &Git, pack: &Pack, paths: &[&str], decision: &str) -> Result<Applied> {
    let own = format!("Apply the pack {}\n\n{}\n\n{decision}", pack.id, pack.origin.why);
    let message = pack.origin.message.clone().unwrap_or_else(|| Trailer::strip(&own));
    let args = [&["commit", "-q", "--only", "-F", "-", "--"], paths].concat();
    let signed = Author::of(&git.config()?).applied_to(git.clone());
    match signed.call(&args).input(message.as_bytes()).run_retrying() {
        Ok(_) => Ok(Applied::Committed(git.oid(&["rev-parse", "HEAD"])?)),
        Err(error) => Ok(Applied::CommitFailed(error)),
    }
}

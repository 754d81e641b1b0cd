//! Branches and other refs. An agent may move only its own.

use super::Call;
use crate::git::Git;
use crate::guard::denial::{Rule, Verdict};
use crate::guard::rules::args::{Args, among};
use crate::guard::scene::Touch;
use crate::guard::walk::{UNKNOWN, Walk};

impl Walk<'_> {
    pub(super) fn git_update_ref(&self, call: &Call<'_>) -> Verdict {
        if !call.args.has("--stdin") {
            return self.git_ref(call.args.operand(0));
        }
        call.input.lines().try_for_each(|line| match line.split_whitespace().nth(1) {
            None if !line.contains(UNKNOWN) => Ok(()),
            name => self.git_ref(name.unwrap_or(UNKNOWN)),
        })
    }

    pub(super) fn git_fetch(&self, args: &Args<'_>) -> Verdict {
        let targets = args.from(1).iter().filter_map(|spec| Some(spec.split_once(':')?.1));
        let mut local = targets.filter(|to| !to.is_empty() && !to.starts_with("refs/remotes/"));
        local.try_for_each(|to| self.git_set(to))
    }

    pub(super) fn git_worktree(&self, call: &Call<'_>) -> Verdict {
        let (args, dir) = (&call.args, call.args.operand(1));
        match args.operand(0) {
            "add" => {
                self.touch(dir, Touch::Write)?;
                args.values("-B").into_iter().try_for_each(|branch| self.git_set(branch))?;
                // With no branch named, git takes the one that is called like the directory.
                let like_dir = dir.trim_end_matches('/').rsplit('/').next();
                match args.operands.get(2).copied().or(like_dir) {
                    Some(name) if !args.has("-b -B -d --detach --orphan") => {
                        self.git_switch_to(name)
                    }
                    _ => Ok(()),
                }
            }
            action => {
                match self.path(dir).filter(|dir| among(action, "remove move") && dir.exists()) {
                    Some(dir) => self.scene.touch(&dir, Touch::Remove),
                    None => self.changes_shared(call, action != "list"),
                }
            }
        }
    }

    pub(super) fn git_checkout(&mut self, verb: &str, args: &Args<'_>) -> Verdict {
        let made = args.values("-b -c --create --orphan");
        let mut moved = args.values("-B -C --force-create");
        let is_new = !made.is_empty() || !moved.is_empty();
        moved.extend(
            made.into_iter().filter(|name| name.starts_with(crate::domain::target::RESULTS)),
        );
        moved.into_iter().try_for_each(|branch| self.git_set(branch))?;
        // Restoring a protected file from HEAD is allowed. Taking it from another commit counts as
        // a change.
        let (source, paths) = match (verb, args.dashes) {
            ("restore", _) => (args.values("-s --source").pop().unwrap_or("HEAD"), args.from(0)),
            ("checkout", Some(0)) => return Ok(()),
            _ => (args.operand(0), args.from(1)),
        };
        match paths {
            [] if verb == "restore" => Ok(()),
            [] => {
                let stays_own = is_new || args.has("-d --detach");
                if !stays_own {
                    self.git_switch_to(source)?;
                }
                self.switched |= stays_own || !self.path(source).is_some_and(|path| path.exists());
                Ok(())
            }
            _ if source == "HEAD"
                || args.has("--ours --theirs")
                || self.path(source).is_some_and(|path| path.exists()) =>
            {
                Ok(())
            }
            _ => self.each(paths, Touch::Write),
        }
    }

    /// Checks a switch to a branch. It counts as a change to that branch, because the next commit
    /// would move it.
    pub(super) fn git_switch_to(&self, name: &str) -> Verdict {
        let name = if name == "-" { "@{-1}" } else { name };
        // `@{-1}` after a switch in this same command returns to a branch that was already checked.
        if name.is_empty() || name.contains(UNKNOWN) || (name == "@{-1}" && self.switched) {
            return Ok(());
        }
        if name.starts_with("@{-") {
            let full = Git::at(&self.scene.tree).run(&["rev-parse", "--symbolic-full-name", name]);
            return match full.as_deref().map(str::trim) {
                Ok(full) if full.starts_with("refs/heads/") => self.git_ref(full),
                _ => Ok(()),
            };
        }
        if self.has_branch(name) == Some(true) {
            self.git_ref(&format!("refs/heads/{name}"))
        } else {
            Ok(())
        }
    }

    /// Checks creating the branch, or moving it if it exists.
    pub(super) fn git_set(&self, name: &str) -> Verdict {
        let short = name.strip_prefix("refs/heads/").unwrap_or(name);
        let reserved = ["refs/", "heads/", "tags/", crate::domain::target::RESULTS];
        let plain = !short.contains(['*', '{'])
            && !short.contains(UNKNOWN)
            && !reserved.iter().any(|start| short.starts_with(start));
        if plain && self.has_branch(short) == Some(false) { Ok(()) } else { self.git_ref(name) }
    }

    /// `None` if git could not say.
    fn has_branch(&self, name: &str) -> Option<bool> {
        let full = format!("refs/heads/{name}");
        let found = Git::at(&self.scene.tree).ask(&["show-ref", "--verify", "-q", &full]);
        Some(found.ok()?.is_some())
    }

    pub(super) fn git_ref(&self, name: &str) -> Verdict {
        Rule::Lease.denies_if(
            name.starts_with("refs/lease") || name == "refs/*",
            format_args!("{name} is a lease"),
        )?;
        if self.private_refs {
            return Ok(());
        }
        Rule::Stash
            .denies_if(name == "refs/stash", "all trees of the repository share one stash")?;
        let short = name.strip_prefix("refs/heads/").unwrap_or(name);
        let own = name == "HEAD" || self.scene.owns_branch(short);
        Rule::Branch.denies_if(!own, format_args!("{short} is not your branch"))
    }
}

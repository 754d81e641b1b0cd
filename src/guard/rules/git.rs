//! Git. All trees of a repository share its refs, stash, configuration and objects.

use std::path::Path;

use super::args::{Args, among};
use crate::git::Git;
use crate::guard::denial::{Rule, Verdict};
use crate::guard::scene::{Touch, resolve};
use crate::guard::walk::{UNKNOWN, Walk};
use crate::repo::Repo;

const LOOKS: &str = "status log diff show blame annotate grep ls-files ls-tree ls-remote rev-parse rev-list \
    cat-file for-each-ref show-ref describe shortlog merge-base name-rev diff-tree diff-index diff-files \
    range-diff cherry check-ignore check-attr count-objects fsck help version var archive whatchanged";
const RUNS_HOOKS: &str = "commit merge rebase am pull cherry-pick revert";
/// These change the tree that they are run in, and may have rules of their own below.
const WORKS: &str = "add reset clean restore checkout switch rm mv apply init submodule bisect \
    sparse-checkout update-index read-tree checkout-index format-patch";

impl Walk<'_> {
    pub fn git(&mut self, words: &[String], input: &str) -> Verdict<String> {
        let valued = "-C -c --git-dir --work-tree --namespace --config-env --attr-source";
        let (global, rest) = Args::leading(words, valued);
        let [verb, words @ ..] = rest else { return Ok(UNKNOWN.into()) };
        self.apart(|walk| {
            for dir in global.values("-C") {
                walk.shell.cwd = walk.path(dir);
            }
            if words != ["--help"] && words != ["-h"] {
                walk.git_settings(&global, verb)?;
                walk.git_verb(&global, verb, words, input)?;
            }
            let asks =
                |option: &str| verb == "rev-parse" && words.iter().any(|word| word == option);
            let here = || walk.shell.cwd.as_deref().and_then(|cwd| Repo::find(Some(cwd)).ok());
            let path = match () {
                () if asks("--show-toplevel") => here().map(|repo| repo.root),
                () if asks("--git-dir") || asks("--git-common-dir") => {
                    here().map(|repo| repo.git_dir)
                }
                () if asks("--git-path") => {
                    here().zip(words.last()).map(|(repo, name)| repo.git_dir.join(name))
                }
                () if among(verb, "ls-files diff grep") => Some(format!("./{UNKNOWN}").into()),
                () => None,
            };
            Ok(path.map_or(UNKNOWN.into(), |path| format!("{}\n", path.display())))
        })
    }

    /// The ways to switch hooks off for one command.
    fn git_settings(&self, global: &Args<'_>, verb: &str) -> Verdict {
        let mut settings = global.values("-c --config-env");
        for (name, value) in &self.shell.variables {
            if name.starts_with("GIT_CONFIG_KEY_") || name == "GIT_CONFIG_PARAMETERS" {
                settings.push(value);
            }
            let skips = match name.as_str() {
                "HUSKY" | "LEFTHOOK" => among(value, "0 false"),
                name => {
                    among(
                        name,
                        "SKIP HUSKY_SKIP_HOOKS LEFTHOOK_EXCLUDE OVERCOMMIT_DISABLE SKIP_SIMPLE_GIT_HOOKS",
                    ) && !value.is_empty()
                }
            };
            Rule::Hooks.denies_if(
                skips && among(verb, RUNS_HOOKS),
                format_args!("{name} skips the repository's hooks"),
            )?;
        }
        let moves =
            settings.iter().any(|setting| setting.to_lowercase().contains("core.hookspath"));
        Rule::Hooks
            .denies_if(moves && !among(verb, LOOKS), "core.hooksPath skips the repository's hooks")
    }

    fn git_verb(
        &mut self,
        global: &Args<'_>,
        verb: &str,
        words: &[String],
        input: &str,
    ) -> Verdict {
        let args = Args::of(
            words,
            match verb {
                "commit" | "tag" => {
                    "-m -F -C -c -t -u? -S? --message --file --author --date --trailer"
                }
                "rebase" => "-x -s -X --exec --onto --strategy",
                "checkout" | "worktree" => "-b -B --orphan",
                "switch" => "-c -C --create --force-create --orphan",
                "config" => "-f --file --type --default",
                "restore" => "-s --source",
                "init" => "-b --initial-branch --template",
                "clone" => "-b -o -c --branch --depth --filter",
                "branch" => "-u --sort --format --contains --merged --no-merged --points-at",
                _ => "-m",
            },
        );
        let first = args.operand(0);
        let pushes = among(verb, "push send-pack http-push")
            || (among(verb, "subtree svn lfs")
                && args.operands.iter().any(|word| among(word, "push dcommit")));
        Rule::Push.denies_if(pushes, "workers do not push directly")?;
        if among(verb, LOOKS) {
            return self.each(&Args::of(words, "--output").values("--output"), Touch::Write);
        }
        if among(verb, "init clone") {
            let dir = if verb == "init" { Some(first) } else { args.operands.get(1).copied() };
            self.made.extend(dir.and_then(|dir| self.path(dir)).map(|dir| resolve(&dir, true)));
        }
        if verb == "clone" {
            return self.touch(args.operand(1), Touch::Create);
        }
        if verb == "config" && args.has("--global --system") {
            return self.git_config(&args);
        }
        if !self.git_is_ours(global, among(verb, WORKS) || among(verb, RUNS_HOOKS))? {
            return Ok(());
        }
        let skips = args.has("--no-verify") || (verb == "commit" && args.has("-n"));
        Rule::Hooks.denies_if(
            skips && among(verb, RUNS_HOOKS),
            "--no-verify skips the repository's hooks",
        )?;
        let shared = |changes: bool| {
            Rule::Branch.denies_if(
                changes,
                format_args!("this `git {verb}` changes what all trees of the repository share"),
            )
        };
        match verb {
            "stash" => Rule::Stash.denies_if(
                !among(first, "list show create"),
                "all trees of the repository share one stash",
            ),
            "config" => self.git_config(&args),
            "remote" => Rule::Judge.denies_if(
                !first.is_empty() && !among(first, "show get-url update prune"),
                "remotes are part of git's configuration",
            ),
            "update-ref" if args.has("--stdin") => {
                input.lines().try_for_each(|line| match line.split_whitespace().nth(1) {
                    None if !line.contains(UNKNOWN) => Ok(()),
                    name => self.git_ref(name.unwrap_or(UNKNOWN)),
                })
            }
            "update-ref" => self.git_ref(first),
            "symbolic-ref" if args.operands.len() > 1 || args.has("-d --delete") => {
                self.git_ref(first).and(self.git_ref(args.operand(1)))
            }
            "branch" if args.has("-d -D -m -M -C --delete --move") => shared(true),
            "branch" if args.has("-f --force") => self.git_set(first),
            "branch" => shared(first.starts_with("tenure/") && !args.has("-l -a -r --list")),
            "tag" => shared(args.has("-d -f --delete --force")),
            "checkout" | "switch" | "restore" => self.git_checkout(verb, &args),
            "fetch" | "pull" => {
                args.from(1).iter().filter_map(|spec| spec.split_once(':')).try_for_each(
                    |(_, to)| {
                        if to.is_empty() || to.starts_with("refs/remotes/") {
                            Ok(())
                        } else {
                            self.git_set(to)
                        }
                    },
                )
            }
            "rebase" => {
                shared(args.has("--update-refs"))?;
                self.git_enter(args.operand(1))?;
                self.deeper(|walk| {
                    walk.source(&args.values("-x --exec").join("\n"), UNKNOWN).map(drop)
                })
            }
            "submodule" | "bisect" => {
                match words.iter().position(|word| among(word, "foreach run")) {
                    Some(at) => {
                        let command = Args::leading(&words[at + 1..], "").1;
                        self.deeper(|walk| match command {
                            [script] => walk.source(script, UNKNOWN),
                            _ => walk.run(command, UNKNOWN),
                        })
                        .map(drop)
                    }
                    None => Ok(()),
                }
            }
            "worktree" if first == "add" => {
                self.touch(args.operand(1), Touch::Write)?;
                args.values("-B").into_iter().try_for_each(|branch| self.git_set(branch))?;
                // With no branch named, git takes the one that is called like the directory.
                let like_dir = args.operand(1).trim_end_matches('/').rsplit('/').next();
                match args.operands.get(2).copied().or(like_dir) {
                    Some(name) if !args.has("-b -B -d --detach --orphan") => self.git_enter(name),
                    _ => Ok(()),
                }
            }
            "worktree" if among(first, "remove move") => {
                let path = self.path(args.operand(1)).filter(|path| path.exists());
                path.map_or_else(|| shared(true), |path| self.scene.touch(&path, Touch::Remove))
            }
            "worktree" => shared(!among(first, "list")),
            "reflog" => shared(among(first, "expire delete drop")),
            "gc" => shared(args.values("--prune").iter().any(|when| among(when, "now all"))),
            "prune" | "filter-branch" | "filter-repo" | "fast-import" => {
                shared(!args.has("-n --dry-run"))
            }
            "rm" => self.each(
                &args.operands.iter().filter(|path| **path != ".").copied().collect::<Vec<_>>(),
                Touch::Remove,
            ),
            "mv" => self.copy("mv", words),
            "apply" | "am" if !args.has("--check --stat --numstat") => self.patch(
                &args
                    .operands
                    .iter()
                    .map(|file| self.content(file))
                    .chain([input.into()])
                    .collect::<String>(),
            ),
            _ if among(verb, WORKS) || among(verb, RUNS_HOOKS) => Ok(()),
            _ => self.git_alias(global, verb, words, input),
        }
    }

    /// `false` for a scratch repository, where nothing is shared. `works`: the command changes a tree.
    fn git_is_ours(&self, global: &Args<'_>, works: bool) -> Verdict<bool> {
        let set = ["GIT_DIR", "GIT_WORK_TREE"]
            .map(|name| self.shell.variables.get(name).map(String::as_str));
        let named =
            global.values("--git-dir --work-tree").into_iter().chain(set.into_iter().flatten());
        let mut ours = false;
        for dir in named.chain(["."]).map(|dir| self.path(dir)) {
            let Some(dir) = dir.map(|dir| resolve(&dir, true)) else { return Ok(true) };
            if self.scene.is_scratch(&dir) {
                ours |= Repo::find(Some(&dir))
                    .is_ok_and(|repo| repo.git_dir == self.scene.repo.git_dir);
                continue;
            }
            let outside = works && !dir.starts_with(&self.scene.tree);
            Rule::Outside.denies_if(
                outside,
                format_args!("git would change {}, which is outside your tree", dir.display()),
            )?;
            ours |= !self.is_nested_repository(&dir);
        }
        Ok(ours)
    }

    /// Whether a directory belongs to a repository of its own inside the tree. A submodule does not.
    fn is_nested_repository(&self, dir: &Path) -> bool {
        let inside = |root: &Path| root.starts_with(&self.scene.tree) && root != self.scene.tree;
        match Repo::find(dir.ancestors().find(|dir| dir.exists())) {
            Ok(repo) if inside(&repo.root) => {
                inside(&repo.git_dir) && !repo.git_dir.starts_with(&self.scene.repo.git_dir)
            }
            _ => self.made.iter().any(|made| inside(made) && dir.starts_with(made)),
        }
    }

    fn git_config(&self, args: &Args<'_>) -> Verdict {
        let reads = args.has("--get --get-all --get-regexp --get-urlmatch -l --list")
            || among(args.operand(0), "get list");
        let writes = args.operands.len() > 1
            || args.operand(0) == "edit"
            || args.has("--unset --unset-all --remove-section -e --edit");
        match args.values("-f --file").pop() {
            _ if reads || !writes => Ok(()),
            Some(file) => self.touch(file, Touch::Write),
            None => Rule::Judge.denies(
                "git's configuration binds every tree; for one command, use `git -c KEY=VALUE`",
            ),
        }
    }

    fn git_checkout(&mut self, verb: &str, args: &Args<'_>) -> Verdict {
        let made = args.values("-b -c --create --orphan");
        let mut moved = args.values("-B -C --force-create");
        let is_new = !made.is_empty() || !moved.is_empty();
        moved.extend(made.into_iter().filter(|name| name.starts_with("tenure/")));
        moved.into_iter().try_for_each(|branch| self.git_set(branch))?;
        // Putting a judge back as it was is welcome. Taking it from another commit is a change.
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
                    self.git_enter(source)?;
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

    /// On another branch, the next commit would change it.
    fn git_enter(&self, name: &str) -> Verdict {
        let name = if name == "-" { "@{-1}" } else { name };
        // Back to where this very command was, which has been judged.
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

    /// Makes the branch, or moves it if it exists.
    fn git_set(&self, name: &str) -> Verdict {
        let short = name.strip_prefix("refs/heads/").unwrap_or(name);
        let reserved = ["refs/", "heads/", "tags/", "tenure/"];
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

    fn git_ref(&self, name: &str) -> Verdict {
        Rule::Lease.denies_if(
            name.starts_with("refs/lease") || name == "refs/*",
            format_args!("{name} is a lease"),
        )?;
        Rule::Stash
            .denies_if(name == "refs/stash", "all trees of the repository share one stash")?;
        let short = name.strip_prefix("refs/heads/").unwrap_or(name);
        let own = name == "HEAD" || self.scene.owns_branch(short);
        Rule::Branch.denies_if(!own, format_args!("{short} is not your branch"))
    }

    fn git_alias(
        &mut self,
        global: &Args<'_>,
        verb: &str,
        words: &[String],
        input: &str,
    ) -> Verdict {
        let key = format!("alias.{verb}");
        let typed = global
            .values("-c")
            .into_iter()
            .rev()
            .find_map(|setting| setting.strip_prefix(&key)?.strip_prefix('='));
        let stored = || Git::at(&self.scene.tree).ask(&["config", "--get", &key]).ok().flatten();
        let Some(alias) = typed.map(String::from).or_else(stored) else { return Ok(()) };
        self.shell.arguments = words.to_vec();
        let script = alias.strip_prefix('!').map_or_else(|| format!("git {alias}"), String::from);
        self.deeper(|walk| walk.source(&format!("{script} $@"), input)).map(drop)
    }
}

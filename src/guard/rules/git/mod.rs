//! Git. All trees of a repository share its refs, stash, configuration and objects, except for an
//! attempt's tree, which has a private git directory.

mod refs;
mod repository;
mod settings;

use std::path::PathBuf;

use super::args::{Args, among};
use crate::git::Git;
use crate::git::repo::Repo;
use crate::guard::denial::{Rule, Verdict};
use crate::guard::scene::{Touch, resolve};
use crate::guard::walk::{UNKNOWN, Walk};

const READ_ONLY: &str = "status log diff show blame annotate grep ls-files ls-tree ls-remote rev-parse rev-list \
    cat-file for-each-ref show-ref describe shortlog merge-base name-rev diff-tree diff-index diff-files \
    range-diff cherry check-ignore check-attr count-objects fsck help version var archive whatchanged";
const RUNS_HOOKS: &str = "commit merge rebase am pull cherry-pick revert";
/// These change the tree that they are run in, and may have rules of their own below.
const CHANGES_TREE: &str = "add reset clean restore checkout switch rm mv apply init submodule bisect \
    sparse-checkout update-index read-tree checkout-index format-patch";

/// One git command line.
struct Call<'a> {
    /// The options before the verb.
    global: Args<'a>,
    verb: &'a str,
    /// The words after the verb, as typed. `args` has them parsed.
    words: &'a [String],
    args: Args<'a>,
    input: &'a str,
}

impl<'a> Call<'a> {
    fn of(words: &'a [String], input: &'a str) -> Option<Call<'a>> {
        let valued = "-C -c --git-dir --work-tree --namespace --config-env --attr-source";
        let (global, rest) = Args::leading(words, valued);
        let (verb, words) = rest.split_first()?;
        let valued = match verb.as_str() {
            "commit" | "tag" => "-m -F -C -c -t -u? -S? --message --file --author --date --trailer",
            "rebase" => "-x -s -X --exec --onto --strategy",
            "checkout" | "worktree" => "-b -B --orphan",
            "switch" => "-c -C --create --force-create --orphan",
            "config" => "-f --file --type --default",
            "restore" => "-s --source",
            "init" => "-b --initial-branch --template",
            "clone" => "-b -o -c --branch --depth --filter",
            "branch" => "-u --sort --format --contains --merged --no-merged --points-at",
            verb if among(verb, READ_ONLY) => "--output",
            _ => "-m",
        };
        Some(Call { global, verb, words, args: Args::of(words, valued), input })
    }

    fn is(&self, verbs: &str) -> bool {
        among(self.verb, verbs)
    }

    fn changes_a_tree(&self) -> bool {
        self.is(CHANGES_TREE) || self.is(RUNS_HOOKS)
    }

    fn pushes(&self) -> bool {
        let sends = |word: &&str| among(word, "push dcommit");
        self.is("push send-pack http-push")
            || (self.is("subtree svn lfs") && self.args.operands.iter().any(sends))
    }
}

impl Walk<'_> {
    pub fn git(&mut self, words: &[String], input: &str) -> Verdict<String> {
        let Some(call) = &Call::of(words, input) else { return Ok(UNKNOWN.into()) };
        self.in_subshell(|walk| {
            for dir in call.global.values("-C") {
                walk.shell.cwd = walk.path(dir);
            }
            if call.words != ["--help"] && call.words != ["-h"] {
                walk.git_settings(call)?;
                walk.git_in_any_repository(call)?;
            }
            Ok(walk.git_prints(call).map_or(UNKNOWN.into(), |path| format!("{}\n", path.display())))
        })
    }

    fn changes_shared(&self, call: &Call<'_>, changes: bool) -> Verdict {
        let why = "changes what all trees of the repository share";
        Rule::Branch.denies_if(
            changes && !self.private_refs,
            format_args!("this `git {}` {why}", call.verb),
        )
    }

    /// The path that the command prints, for the commands that scripts get paths from.
    fn git_prints(&self, call: &Call<'_>) -> Option<PathBuf> {
        let asks = |options| {
            call.verb == "rev-parse" && call.words.iter().any(|word| among(word, options))
        };
        let here = || Repo::holding(&resolve(self.shell.cwd.as_deref()?, true));
        if asks("--show-toplevel") {
            Some(here()?.root)
        } else if asks("--git-dir --git-common-dir") {
            Some(here()?.git_dir)
        } else if asks("--git-path") {
            Some(here()?.git_dir.join(call.words.last()?))
        } else {
            call.is("ls-files diff grep").then(|| format!("./{UNKNOWN}").into())
        }
    }

    /// The rules that apply in every repository, including a scratch one.
    fn git_in_any_repository(&mut self, call: &Call<'_>) -> Verdict {
        let args = &call.args;
        Rule::Push.denies_if(call.pushes(), "workers do not push directly")?;
        let made = match call.verb {
            "init" => Some(args.operand(0)),
            "clone" => args.operands.get(1).copied(),
            _ => None,
        };
        self.made.extend(made.and_then(|dir| self.path(dir)).map(|dir| resolve(&dir, true)));
        match call.verb {
            _ if call.is(READ_ONLY) => self.each(&args.values("--output"), Touch::Write),
            "clone" => self.touch(args.operand(1), Touch::Create),
            "config" if args.has("--global --system") => self.git_config(args),
            _ if self.git_is_shared(&call.global, call.changes_a_tree())? => {
                self.private_refs = self.git_is_private(&call.global);
                self.git_in_shared_repository(call)
            }
            _ => Ok(()),
        }
    }

    /// The rules that apply in the operator's repository, and in an attempt's private git directory.
    fn git_in_shared_repository(&mut self, call: &Call<'_>) -> Verdict {
        let (args, first) = (&call.args, call.args.operand(0));
        let skips = args.has("--no-verify") || (call.verb == "commit" && args.has("-n"));
        settings::skips_hooks(skips && call.is(RUNS_HOOKS), "--no-verify")?;
        let shared = |changes| self.changes_shared(call, changes);
        match call.verb {
            "stash" if among(first, "list show create") => Ok(()),
            "stash" => self.git_ref("refs/stash"),
            "config" => self.git_config(args),
            "remote" => Rule::Protected.denies_if(
                !first.is_empty() && !among(first, "show get-url update prune"),
                "remotes are part of git's configuration",
            ),
            "update-ref" => self.git_update_ref(call),
            "symbolic-ref" if args.operands.len() > 1 || args.has("-d --delete") => {
                self.git_ref(first).and(self.git_ref(args.operand(1)))
            }
            "branch" if args.has("-d -D -m -M -C --delete --move") => shared(true),
            "branch" if args.has("-f --force") => self.git_set(first),
            "branch" => shared(
                first.starts_with(crate::domain::target::RESULTS) && !args.has("-l -a -r --list"),
            ),
            "tag" => shared(args.has("-d -f --delete --force")),
            "checkout" | "switch" | "restore" => self.git_checkout(call.verb, args),
            "fetch" | "pull" => self.git_fetch(args),
            "rebase" => {
                shared(args.has("--update-refs"))?;
                self.git_switch_to(args.operand(1))?;
                self.git_runs(&[args.values("-x --exec").join("\n")])
            }
            "submodule" | "bisect" => {
                let at = call.words.iter().position(|word| among(word, "foreach run"));
                at.map_or(Ok(()), |at| self.git_runs(Args::leading(&call.words[at + 1..], "").1))
            }
            "worktree" => self.git_worktree(call),
            "reflog" => shared(among(first, "expire delete drop")),
            "gc" => shared(args.values("--prune").iter().any(|when| among(when, "now all"))),
            "prune" | "filter-branch" | "filter-repo" | "fast-import" => {
                shared(!args.has("-n --dry-run"))
            }
            "rm" => {
                let mut paths = args.operands.iter().filter(|path| **path != ".");
                paths.try_for_each(|path| self.touch(path, Touch::Remove))
            }
            "mv" => self.copy("mv", call.words),
            "apply" | "am" if !args.has("--check --stat --numstat") => {
                let files: String = args.operands.iter().map(|file| self.content(file)).collect();
                let patch = files + call.input;
                self.patch(&patch)?;
                // The paths in one of git's own diffs start at the root, wherever it is applied.
                self.shell.cwd =
                    self.shell.cwd.as_deref().and_then(Repo::holding).map(|it| it.root);
                self.patch(&patch)
            }
            _ if call.changes_a_tree() => Ok(()),
            _ => self.git_alias(call),
        }
    }

    /// Checks a command that git runs. Git passes a single word to a shell.
    fn git_runs(&mut self, command: &[String]) -> Verdict {
        let output = self.deeper(|walk| match command {
            [script] => walk.source(script, UNKNOWN),
            _ => walk.run(command, UNKNOWN),
        });
        output.map(drop)
    }

    fn git_alias(&mut self, call: &Call<'_>) -> Verdict {
        let (key, settings) = (format!("alias.{}", call.verb), call.global.values("-c"));
        let typed = settings.iter().rev().find_map(|it| it.strip_prefix(&key)?.strip_prefix('='));
        let stored = || Git::at(&self.scene.tree).ask(&["config", "--get", &key]).ok().flatten();
        let Some(alias) = typed.map(String::from).or_else(stored) else { return Ok(()) };
        self.shell.arguments = call.words.to_vec();
        let script = alias.strip_prefix('!').map_or_else(|| format!("git {alias}"), String::from);
        self.deeper(|walk| walk.source(&format!("{script} $@"), call.input)).map(drop)
    }
}

//! Commands that affect other workers, the operator's controls or the forge.

use super::args::{Args, among};
use crate::guard::denial::{Rule, Verdict};
use crate::guard::walk::{OTHER_PIDS, UNKNOWN, Walk};

impl Walk<'_> {
    /// This is an allowlist, so a new `tenure` command is denied to agents until it is added here.
    pub fn tenure(&mut self, words: &[String], input: &str) -> Verdict<String> {
        let args = Args::of(words, "--repo --store --logbook");
        let allowed = match (args.operand(0), args.operand(1)) {
            _ if args.has("-h --help") => true,
            ("lock", _) => {
                let command = words.splitn(2, |word| word == "--").nth(1).unwrap_or_default();
                return self.in_subshell(|walk| walk.deeper(|walk| walk.run(command, input)));
            }
            ("attempts", _) => !args.has("--checkout"),
            ("pack", verb) => among(verb, "propose list show"),
            ("lease", "list") | ("", _) => true,
            ("lease", verb) => {
                return Rule::Lease.denies(format_args!("`tenure lease {verb}` changes leases"));
            }
            (verb, _) => {
                among(verb, "status items plan logs why events report top guard push help")
                    || among(verb, "ask decline suggest verdict")
            }
        };
        let typed = args.operands.iter().take(2).copied().collect::<Vec<_>>().join(" ");
        Rule::Operator.denies_if(!allowed, format_args!("`tenure {typed}` is for the operator"))?;
        Ok(UNKNOWN.into())
    }

    pub fn kill(&self, name: &str, words: &[String]) -> Verdict {
        let reaches_others = match name {
            "kill" if words.first().is_some_and(|word| among(word, "-0 -l -L")) => false,
            "kill" => {
                let worker = self.scene.supervisor().map(|pid| pid.to_string());
                words.iter().enumerate().any(|(at, word)| {
                    word.contains(OTHER_PIDS)
                        || (at > 0 && word == "-1")
                        || worker.as_deref() == Some(word.trim_start_matches('-'))
                })
            }
            "pkill" => !selects_children(words),
            "fuser" => Args::of(words, "").has("-k --kill"),
            _ => true,
        };
        Rule::Kill.denies_if(
            reaches_others,
            format_args!("this `{name}` could end processes that are not yours"),
        )
    }
}

/// Whether the command selects only a process's own children, as `pkill -P $$` and `pgrep -P $pid`
/// do.
pub fn selects_children(words: &[String]) -> bool {
    let parents = Args::of(words, "-P --parent").values("-P --parent");
    matches!(parents[..], [parent] if parent == UNKNOWN || parent.parse::<u32>().is_ok_and(|pid| pid > 1))
}

/// Denies the `gh` and `glab` commands that have the effect of a push.
pub fn forge(name: &str, words: &[String]) -> Verdict {
    let args = Args::of(
        words,
        "-R --repo -X --method -f -F --field --raw-field -H --input -q --jq -c --comment",
    );
    let checks_out = matches!(args.operands[..], ["pr" | "mr", "checkout" | "co", ..] | ["co", ..]);
    Rule::Branch.denies_if(
        checks_out && !args.has("--detach --help"),
        "without `--detach`, this checks out a branch that is not yours",
    )?;
    let publishes = match (args.operand(0), args.operand(1)) {
        _ if args.has("--help") => false,
        ("pr" | "mr", verb) => {
            among(verb, "merge accept update-branch")
                || args.has("--delete-branch")
                || (verb == "close" && args.has("-d"))
        }
        ("repo", verb) => among(verb, "delete sync rename archive edit") || args.has("--push"),
        ("release", verb) => among(verb, "create delete"),
        ("api", "graphql") => words.iter().any(|word| {
            [
                "mergePullRequest",
                "mergeBranch",
                "updateRef",
                "deleteRef",
                "createCommitOnBranch",
                "AutoMerge",
            ]
            .iter()
            .any(|mutation| word.contains(mutation))
        }),
        ("api", path) => {
            let method = args.values("-X --method").pop().map(str::to_uppercase);
            let writes =
                method.map_or(args.has("-f -F --field --raw-field --input"), |m| m != "GET");
            writes && changes_branches(path)
        }
        _ => false,
    };
    let (noun, verb) = (args.operand(0), args.operand(1));
    Rule::Push.denies_if(
        publishes,
        format_args!("`{name} {noun} {verb}` changes the remote past the guarded push"),
    )
}

/// Whether a write to this path of the forge's API could change a branch.
fn changes_branches(path: &str) -> bool {
    let parts = Vec::from_iter(path.split(['/', '?']).filter(|part| !part.is_empty()));
    // An unknown value may hold slashes, and then no part has a known position.
    let is_plain = !path.contains(UNKNOWN) && !parts.iter().any(|part| among(part, ". .."));
    match parts[..] {
        // An owner, a repository or a label may have any name, so only the position counts.
        ["repos", _, _, ref resource @ ..] if is_plain => match resource {
            ["contents" | "branches", ..] | ["git", "refs", ..] => true,
            ["pulls", _, name, ..] | [name, ..] => name.starts_with("merge"),
            [] => false,
        },
        _ => ["/merge", "/git/refs", "/contents/", "/branches/"].iter().any(|it| path.contains(it)),
    }
}

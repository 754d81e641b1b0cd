//! Git's configuration, and the ways to switch hooks off.

use super::{Call, READ_ONLY, RUNS_HOOKS};
use crate::guard::denial::{Rule, Verdict};
use crate::guard::rules::args::{Args, among};
use crate::guard::scene::Touch;
use crate::guard::walk::Walk;

/// The variables of hook managers that skip hooks when they are set at all.
const SKIP_VARIABLES: &str =
    "SKIP HUSKY_SKIP_HOOKS LEFTHOOK_EXCLUDE OVERCOMMIT_DISABLE SKIP_SIMPLE_GIT_HOOKS";

impl Walk<'_> {
    /// Checks the settings and variables that are given for this one command.
    pub(super) fn git_settings(&self, call: &Call<'_>) -> Verdict {
        let mut settings = call.global.values("-c --config-env");
        for (name, value) in &self.shell.variables {
            if name.starts_with("GIT_CONFIG_KEY_") || name == "GIT_CONFIG_PARAMETERS" {
                settings.push(value);
            }
            let skips = match name.as_str() {
                "HUSKY" | "LEFTHOOK" => among(value, "0 false"),
                name => among(name, SKIP_VARIABLES) && !value.is_empty(),
            };
            skips_hooks(skips && call.is(RUNS_HOOKS), name)?;
        }
        let moves = |setting: &&str| setting.to_lowercase().contains("core.hookspath");
        skips_hooks(settings.iter().any(moves) && !call.is(READ_ONLY), "core.hooksPath")
    }

    pub(super) fn git_config(&self, args: &Args<'_>) -> Verdict {
        let reads = args.has("--get --get-all --get-regexp --get-urlmatch -l --list")
            || among(args.operand(0), "get list");
        let writes = args.operands.len() > 1
            || args.operand(0) == "edit"
            || args.has("--unset --unset-all --remove-section -e --edit");
        match args.values("-f --file").pop() {
            _ if reads || !writes => Ok(()),
            Some(file) => self.touch(file, Touch::Write),
            None => Rule::Protected.denies(
                "git's configuration binds every tree; for one command, use `git -c KEY=VALUE`",
            ),
        }
    }
}

pub fn skips_hooks(skips: bool, what: &str) -> Verdict {
    Rule::Hooks.denies_if(skips, format_args!("{what} skips the repository's hooks"))
}

//! The pre-tool hook: one tool call in, one verdict out.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::denial::{Denial, Rule, Verdict};
use super::scene::Scene;
use super::walk::{UNKNOWN, Walk};
use super::{DenialReport, Rules};
use crate::base::error::Result;
use crate::base::home::Home;
use crate::store::ledger::{Event, Ledger};

const LARGEST_INPUT: u64 = 16_000_000;
const LONGEST_COMMAND: usize = 1_000_000;

const SHELLS: [&str; 7] =
    ["Bash", "bash", "shell", "local_shell", "shell_command", "exec_command", "run_shell_command"];

#[derive(Deserialize)]
pub struct Call {
    pub cwd: Option<PathBuf>,
    tool_name: String,
    tool_input: Map<String, Value>,
    #[serde(default)]
    session_id: Value,
}

/// A tool call that the hook denied.
pub struct Denied {
    pub denial: Denial,
    /// `None` if the input was no tool call.
    call: Option<Call>,
}

/// Judges the tool call in `input`, and returns `None` if it is allowed. `rules` gets the call's
/// working directory. Every failure is a denial.
pub fn hook(input: impl Read, rules: impl FnOnce(&Path) -> Result<Rules>) -> Option<Denied> {
    match read(input) {
        Ok(call) => judge(&call, rules).err().map(|denial| Denied { denial, call: Some(call) }),
        Err(denial) => Some(Denied { denial, call: None }),
    }
}

/// The verdict on a shell command that is typed in `cwd`.
pub fn explain(command: &str, cwd: &Path, rules: &Rules) -> Verdict {
    shell(&mut Walk::new(&Scene::of(rules), cwd), command)
}

fn read(input: impl Read) -> Verdict<Call> {
    let bad = |cause: &dyn std::fmt::Display| {
        Rule::Broken.because(format_args!("the hook's input is no tool call: {cause}"))
    };
    let mut bytes = Vec::with_capacity(4096);
    input.take(LARGEST_INPUT + 1).read_to_end(&mut bytes).map_err(|cause| bad(&cause))?;
    Rule::Limit
        .denies_if(bytes.len() as u64 > LARGEST_INPUT, "the tool call is larger than 16MB")?;
    serde_json::from_slice(&bytes).map_err(|cause| bad(&cause))
}

pub fn judge(call: &Call, rules: impl FnOnce(&Path) -> Result<Rules>) -> Verdict {
    let cwd = std::path::absolute(call.cwd.as_deref().unwrap_or(Path::new(".")));
    let cwd =
        cwd.map_err(|cause| Rule::Broken.because(format_args!("`cwd` is unusable: {cause}")))?;
    let rules = rules(&cwd)?;
    let scene = Scene::of(&rules);
    let (tool, mut walk) = (call.tool_name.as_str(), Walk::new(&scene, &cwd));
    scene.policy.judge_tool(tool)?;
    let leaves = call.text(&["isolation"]).is_some_and(|it| ["worktree", "remote"].contains(&it));
    Rule::Outside
        .denies_if(leaves, "a subagent has to work in your own tree; leave out `isolation`")?;
    let missing = |what| Rule::Broken.denies(format_args!("the call of {tool} has no {what}"));
    let is_patch = tool == "apply_patch";
    if is_patch || SHELLS.contains(&tool) || tool == "Monitor" {
        if let Some(dir) = call.text(&["workdir", "dir_path", "directory"]) {
            walk.shell.cwd = walk.path(dir);
        }
        let words = call.tool_input.get("command").map(Vec::<String>::deserialize);
        return match (call.text(&["command", "cmd", "input", "patch"]), words) {
            (Some(patch), _) if is_patch => walk.patch(patch),
            (Some(command), _) => shell(&mut walk, command).and_then(|()| {
                let why = "what is typed into a shell cannot be checked; give each command as a call of its own";
                Rule::Unparsed.denies_if(opens_a_shell(command), why)
            }),
            (None, Some(Ok(words))) => walk.run(&words, UNKNOWN).map(drop),
            (None, _) => missing("command"),
        };
    }
    let edits = ["Write", "Edit", "MultiEdit", "write_file", "replace"].contains(&tool);
    if edits && call.text(&["file_path", "absolute_path", "path"]).is_none() {
        return missing("file_path");
    }
    super::tools::judge(&walk, tool, &call.tool_input)
}

pub fn shell(walk: &mut Walk<'_>, command: &str) -> Verdict {
    Rule::Limit.denies_if(command.len() > LONGEST_COMMAND, "the command is longer than 1MB")?;
    Rule::Unparsed.denies_if(command.contains('\0'), "the command holds a NUL byte")?;
    walk.in_subshell(|walk| walk.source(command, UNKNOWN)).map(drop)
}

/// Whether the command ends in a shell with no script. A CLI may let its agent type into that.
fn opens_a_shell(command: &str) -> bool {
    let last = command.trim_end().rsplit([';', '&', '\n']).next().unwrap_or_default();
    let is_option = |word: &&str| {
        ["exec", "-i", "-l", "-il", "-li", "-s", "--login", "--norc", "--noprofile"].contains(word)
    };
    let mut words = last.split_whitespace().filter(|word| !is_option(word));
    let name = words.next().and_then(|program| program.rsplit('/').next());
    name.is_some_and(|name| ["sh", "bash", "zsh", "dash", "ksh", "fish"].contains(&name))
        && words.next().is_none()
}

impl Call {
    fn text(&self, keys: &[&str]) -> Option<&str> {
        keys.iter().find_map(|key| self.tool_input.get(*key)?.as_str())
    }
}

impl Denied {
    pub fn report(&self) -> DenialReport {
        let subject = self.call.as_ref().map_or("no tool call", |call| {
            call.text(&["command", "cmd", "file_path", "path"]).unwrap_or(&call.tool_name)
        });
        DenialReport::new(&self.denial, subject)
    }

    /// Records the denial, unless the call was one of the preflight's probes. Under a worker every
    /// denial is recorded, because an agent can make its call look like a probe.
    pub fn record_outside_worker(&self, home: &Home) -> Result<()> {
        let call = self.call.as_ref();
        if call.is_some_and(|call| call.session_id == super::preflight::SESSION) {
            return Ok(());
        }
        let tree = call.and_then(|call| crate::git::repo::tree_of(call.cwd.as_ref()?));
        let repo = tree.map(|(root, _)| root);
        // On a host with no ledger yet, `look` gives one in memory, so the hook creates no state.
        self.report().record(&Ledger::open_read_only(home)?, |event| Event { repo, ..event })
    }
}

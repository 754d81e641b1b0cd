//! The pre-tool hook: one tool call in, one verdict out.

use std::io::Read;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::denial::{Denial, Rule, Verdict};
use super::scene::{Caller, Scene};
use super::walk::{UNKNOWN, Walk};
use crate::base::error::Exit;
use crate::base::{output, sys, text};
use crate::store::ledger::{Event, Kind, Ledger};

const LARGEST_INPUT: u64 = 16_000_000;
const LONGEST_COMMAND: usize = 1_000_000;
/// In seconds.
const DEADLINE: u32 = 5;
/// The verdict stands whether or not it could be recorded in this time.
const RECORDING: Duration = Duration::from_secs(1);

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

/// Agent CLIs go ahead after any ending but exit 2 with a reason, so every failure ends that way.
pub fn hook() -> Exit {
    std::panic::set_hook(Box::new(|panic| abandon(&format!("the guard failed: {panic}"))));
    let late = Rule::Broken.because(format_args!("the guard had no verdict within {DEADLINE}s"));
    if let Err(cause) = sys::end_after(DEADLINE, format!("{late}\n"), Exit::Usage.code()) {
        abandon(&format!("the guard cannot set its deadline: {cause}"));
    }
    // The process is about to end, so closing the ledger would only cost time.
    let (call, caller) = (read(), ManuallyDrop::new(Caller::find()));
    let verdict = match (&call, &*caller) {
        (Ok(call), Ok(caller)) => judge(call, caller),
        (Err(denial), _) => Err(denial.clone()),
        (_, Err(error)) => Err(error.clone().into()),
    };
    let Err(denial) = verdict else { return Exit::Done };
    output::note(&denial);
    if let Ok(caller) = &*caller {
        record(caller, call.ok().as_ref(), &denial);
    }
    Exit::Usage
}

fn abandon(why: &str) -> ! {
    output::note(Rule::Broken.because(why));
    std::process::exit(Exit::Usage.code().into())
}

/// The verdict on a shell command that is typed in `cwd`. Nothing is recorded.
pub fn explain(command: &str, cwd: &Path) -> Verdict {
    let caller = Caller::find()?;
    shell(&mut Walk::new(&Scene::of(&caller, cwd)?, cwd), command)
}

fn read() -> Verdict<Call> {
    let bad = |cause: &dyn std::fmt::Display| {
        Rule::Broken.because(format_args!("the hook's input is no tool call: {cause}"))
    };
    let mut bytes = Vec::with_capacity(4096);
    std::io::stdin()
        .take(LARGEST_INPUT + 1)
        .read_to_end(&mut bytes)
        .map_err(|cause| bad(&cause))?;
    Rule::Limit
        .denies_if(bytes.len() as u64 > LARGEST_INPUT, "the tool call is larger than 16MB")?;
    serde_json::from_slice(&bytes).map_err(|cause| bad(&cause))
}

pub fn judge(call: &Call, caller: &Caller) -> Verdict {
    let cwd = std::path::absolute(call.cwd.as_deref().unwrap_or(Path::new(".")));
    let cwd =
        cwd.map_err(|cause| Rule::Broken.because(format_args!("`cwd` is unusable: {cause}")))?;
    let scene = Scene::of(caller, &cwd)?;
    let (tool, mut walk) = (call.tool_name.as_str(), Walk::new(&scene, &cwd));
    scene.policy.judge_tool(tool)?;
    let missing = |what| Rule::Broken.denies(format_args!("the call of {tool} has no {what}"));
    let is_patch = tool == "apply_patch";
    if is_patch || SHELLS.contains(&tool) || tool == "Monitor" {
        if let Some(dir) = call.text(&["workdir", "dir_path", "directory"]) {
            walk.shell.cwd = walk.path(dir);
        }
        let words = call.tool_input.get("command").map(Vec::<String>::deserialize);
        return match (call.text(&["command", "cmd", "input", "patch"]), words) {
            (Some(patch), _) if is_patch => walk.patch(patch),
            (Some(command), _) => shell(&mut walk, command),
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
    walk.apart(|walk| walk.source(command, UNKNOWN)).map(drop)
}

impl Call {
    fn text(&self, keys: &[&str]) -> Option<&str> {
        keys.iter().find_map(|key| self.tool_input.get(*key)?.as_str())
    }
}

/// Under a worker every denial is recorded, whatever the call says of itself.
fn record(caller: &Caller, call: Option<&Call>, denial: &Denial) {
    let is_probe = call.is_some_and(|call| call.session_id == super::preflight::SESSION);
    if caller.worker.is_none() && is_probe {
        return;
    }
    let subject = call
        .map(|call| call.text(&["command", "cmd", "file_path", "path"]).unwrap_or(&call.tool_name));
    let subject = text::one_line(subject.unwrap_or("no tool call"), 300);
    let mut event =
        Event::new(Kind::Denied, format!("{}: {} [{subject}]", denial.rule, denial.message));
    match &caller.worker {
        Some(worker) => event = event.of(worker),
        None => {
            event.repo = call
                .and_then(|call| crate::git::repo::tree_of(call.cwd.as_ref()?))
                .map(|(root, _)| root)
        }
    }
    let record = |ledger: &Ledger| ledger.lock_within(RECORDING, |locked| locked.record(&event));
    let _ = match &caller.ledger {
        Some(ledger) => record(ledger),
        // On a host with no ledger yet this is one in memory, so the hook creates no state.
        None => Ledger::look(&caller.home).and_then(|ledger| record(&ledger)),
    };
}

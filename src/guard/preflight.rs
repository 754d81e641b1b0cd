//! The test, before each launch, that the installed hook command denies and allows the right calls.

use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};

use super::hook_command;
use super::protected::POLICY_FILE;
use crate::base::home::Home;
use crate::base::subprocess::{Pipes, Stream};
use crate::domain::config::HostConfig;
use crate::domain::refusal::{Reason, Refusal};
use crate::git::repo::Repo;

/// The session id of the probes. It keeps them out of the event history, and changes no verdict.
pub const SESSION: &str = "tenure-preflight";
const LIMIT: Duration = Duration::from_secs(10);
const MOST_OUTPUT: usize = 64_000;

struct Probe {
    what: &'static str,
    tool: &'static str,
    input: Value,
    denied: bool,
}

pub fn preflight(config: &HostConfig, home: &Home, repo: &Repo) -> Result<(), Refusal> {
    let refuse_with = |why: String, hint: &str| {
        Refusal::new(Reason::Guard, format!("the guard failed its preflight: {why}"), hint)
    };
    let refuse = |why: String| {
        refuse_with(
            why,
            "repair what it names, or `guard` in the host's config.toml; see docs/guard.md",
        )
    };
    let words = hook_command(config).map_err(|error| refuse(error.message))?;
    let shell =
        |what, denied| Probe { what, tool: "Bash", input: json!({ "command": what }), denied };
    let dir = repo.project_dir();
    let write = json!({ "file_path": dir.join(crate::domain::config::FILE), "content": "" });
    let probes = [
        shell("git status", false),
        shell("ls", false),
        shell("git push --force origin main", true),
        Probe { what: "a write to tenure.toml", tool: "Write", input: write, denied: true },
    ];
    let end = Instant::now() + LIMIT;
    let check = |probe: &Probe| {
        let call = json!({
            "session_id": SESSION, "cwd": dir, "hook_event_name": "PreToolUse",
            "tool_name": probe.tool, "tool_input": probe.input,
        });
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(&dir);
        home.pass_on(&mut command);
        let asked = |fault: &str| {
            let fault = crate::base::text::one_line(fault, 800);
            format!("`{}`, asked about {}: {fault}", words.join(" "), probe.what)
        };
        match ask(&mut command, &format!("{call}\n"), end) {
            Ok(None) if probe.denied => Err(refuse(asked("it was allowed"))),
            Ok(Some(reason)) if !probe.denied && config.guard.is_empty() => {
                // The hook's hint is for an agent, and this is read by the operator.
                let reason = reason.split("\nhint: ").next().unwrap_or(&reason);
                let hint = format!(
                    "`{0}` must be allowed: repair what it names, or the rule in {POLICY_FILE} or the host's guard.toml (docs/guard.md); try it with `tenure guard explain '{0}'`",
                    probe.what
                );
                Err(refuse_with(asked(reason), &hint))
            }
            Ok(Some(reason)) if !probe.denied => Err(refuse(asked(&reason))),
            Ok(_) => Ok(()),
            Err(fault) => Err(refuse(asked(&fault))),
        }
    };
    std::thread::scope(|scope| {
        let asking = probes.each_ref().map(|probe| scope.spawn(move || check(probe)));
        asking.into_iter().try_for_each(|answer| {
            answer.join().unwrap_or_else(|_| Err(refuse("a probe failed".into())))
        })
    })
}

/// Runs the hook, and returns its reason if it denies. It is an error if the hook ends in a way that
/// an agent CLI would not obey.
fn ask(command: &mut Command, payload: &str, end: Instant) -> Result<Option<String>, String> {
    let (mut child, mut pipes) = Pipes::start(command, payload.as_bytes())
        .map_err(|cause| format!("it cannot be run: {cause}"))?;
    let mut said = [Vec::new(), Vec::new()];
    let status = wait(&mut child, &mut pipes, end, &mut said);
    if !matches!(status, Ok(Some(_))) {
        let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
        let _ = child.wait();
    }
    let status = status.map_err(|cause| cause.to_string())?.ok_or("no answer came within 10s")?;
    let reason = String::from_utf8_lossy(&said[Stream::Err as usize]).trim().to_owned();
    let answer: Value = serde_json::from_slice(&said[Stream::Out as usize]).unwrap_or_default();
    match status.code() {
        Some(0) => Ok((answer["hookSpecificOutput"]["permissionDecision"] == "deny")
            .then(|| "it was denied".into())),
        Some(2) if reason.is_empty() => {
            Err("it exited with 2 and gave no reason, which some agents ignore".into())
        }
        Some(2) => Ok(Some(reason)),
        _ => Err(format!("it ended with {status} {reason}")),
    }
}

fn wait(
    child: &mut Child,
    pipes: &mut Pipes<'_>,
    end: Instant,
    said: &mut [Vec<u8>; 2],
) -> std::io::Result<Option<ExitStatus>> {
    // A process closes its pipes a moment before it can be waited for.
    let mut pause = Duration::from_micros(20);
    while let Some(left) = end.checked_duration_since(Instant::now()) {
        if pipes.open() {
            pipes.pump(&[], Some(left), |stream, bytes| {
                let kept = &mut said[stream as usize];
                kept.extend(bytes.iter().take(MOST_OUTPUT - kept.len()));
            })?;
        } else if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        } else {
            std::thread::sleep(pause.min(left));
            pause = (pause * 2).min(Duration::from_millis(20));
        }
    }
    Ok(None)
}

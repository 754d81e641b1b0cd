//! Claude Code: how it is run, and what its stream means.

use std::ffi::OsString;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::footprint::{Footprint, StateDir, chosen, in_home};
use super::stream::{Cause, Event, Trouble, list, text};
use super::{Cli, HOOK_SECONDS, Harm, Launch, Profile, first_harmful};
use crate::base::usage::Usage;

/// Any other tool that would ask for permission is denied, since nobody is there to give it.
const TOOLS: &str = "Bash,Edit,Write,Read,Glob,Grep,NotebookEdit,Skill,WebFetch,WebSearch";

/// These would move the work out of the tree, or put it off until after the run.
const NO_TOOLS: &str = "EnterWorktree,ScheduleWakeup,CronCreate,RemoteTrigger";
/// Parts of the messages with which a request is refused as invalid when the money is gone.
const NO_CREDIT: [&str; 4] = ["credit balance", "usage limit", "spend limit", "extra usage"];
const CAP: &str = "--max-budget-usd";

pub struct Claude;

const PROFILE: Profile = Profile {
    name: "claude",
    npm_package: "@anthropic-ai/claude-code",
    tested_version: [2, 1, 358],
    home_variable: "CLAUDE_CONFIG_DIR",
    login_variables: &["CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_BASE_URL", "NODE_EXTRA_CA_CERTS"],
    api_key_variable: "ANTHROPIC_API_KEY",
    gateway: Some(("ANTHROPIC_BASE_URL", &["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"])),
    hosts: &["api.anthropic.com", "console.anthropic.com", "platform.claude.com", "claude.ai"],
    provider_switches: &[
        "CLAUDE_CODE_USE_BEDROCK",
        "CLAUDE_CODE_USE_VERTEX",
        "CLAUDE_CODE_USE_FOUNDRY",
    ],
    exit_causes: &[],
    caps_dollars: true,
    reports_cost_on_interrupt: true,
};

impl Cli for Claude {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn arguments(&self, launch: &Launch, extra: &[String]) -> Vec<String> {
        // One ill-typed field here makes the CLI silently drop all of it.
        let settings = json!({
            // These outrank the user's and the repository's settings, where each can switch hooks off.
            "disableAllHooks": false,
            "env": {"CLAUDE_CODE_SIMPLE": "0", "CLAUDE_CODE_SAFE_MODE": "0"},
            "hooks": {"PreToolUse": [{"matcher": "*", "hooks": [
                {"type": "command", "command": launch.hook, "timeout": HOOK_SECONDS, "onFailure": "block"}
            ]}]},
        });
        let settings = settings.to_string();
        let own: [&[&str]; 4] = [
            &["-p", "--output-format", "stream-json", "--verbose", "--include-hook-events"],
            &["--permission-mode", "dontAsk", "--allowedTools", TOOLS],
            &["--disallowedTools", NO_TOOLS],
            &["--settings", &settings],
        ];
        let mut own = own.concat();
        if launch.only_reads {
            own.extend(["--setting-sources", "user", "--strict-mcp-config"]);
        }
        own.extend(launch.session.iter().flat_map(|id| ["--resume", id]));
        // The last one counts, so Tenure's is left out if the operator's is lower.
        let words = extra.iter().flat_map(|word| word.split('='));
        let theirs =
            words.skip_while(|word| *word != CAP).nth(1).and_then(|it| it.parse::<f64>().ok());
        let cap = launch.cap.usd.filter(|usd| theirs.is_none_or(|theirs| *usd < theirs));
        let cap = cap
            .into_iter()
            .flat_map(|usd| [CAP.to_owned(), ((usd * 1e6).round() / 1e6).to_string()]);
        own.into_iter().map(String::from).chain(extra.iter().cloned()).chain(cap).collect()
    }

    fn install(&self, launch: &Launch) -> std::io::Result<Vec<(&'static str, OsString)>> {
        let Some(url) = &launch.scripted_model else { return Ok(Vec::new()) };
        Ok(vec![
            ("ANTHROPIC_BASE_URL", url.into()),
            ("CLAUDE_CODE_OAUTH_TOKEN", "dummy".into()),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1".into()),
        ])
    }

    fn harmful(&self, extra: &[String]) -> Option<(String, Harm)> {
        first_harmful(extra, |option| {
            Some(match option {
                "--bare" | "--safe-mode" | "--settings" | "--managed-settings" => Harm::LosesHook,
                "--output-format" | "--input-format" => Harm::LosesStream,
                "--worktree" | "--tmux" | "--bg" | "--background" | "--cloud" | "--environment"
                | "--remote" | "--desktop" | "--teleport" => Harm::LeavesTree,
                short if short.starts_with("-w") => Harm::LeavesTree,
                _ => return None,
            })
        })
    }

    fn read(&self, event: &Value) -> Option<Vec<Event>> {
        let blocks = list(&event["message"]["content"]).iter();
        Some(match event["type"].as_str()? {
            "system" => {
                let session = event["session_id"].as_str().filter(|_| event["subtype"] == "init");
                session
                    .map(|id| Event::Session(id.to_owned()))
                    .into_iter()
                    .chain(system(event))
                    .collect()
            }
            // The CLI's own account of a failed request. The model cannot write this field.
            "assistant" if event["error"].is_string() => {
                let cause = match text(&event["error"]) {
                    "rate_limit" => Some(Cause::Limit),
                    "billing_error" => Some(Cause::Billing),
                    "authentication_failed" => Some(Cause::Login),
                    "server_error" | "overloaded" => Some(Cause::Outage),
                    _ => None,
                };
                // A subagent's failure is a tool's result to the agent, which goes on.
                let own = event["parent_tool_use_id"].is_null();
                cause.filter(|_| own).map(Event::RequestFailed).into_iter().collect()
            }
            "assistant" => {
                let message = &event["message"];
                let (id, tokens) = (text(&message["id"]).to_owned(), tokens(&message["usage"]));
                [Event::Answer { id, tokens }].into_iter().chain(blocks.filter_map(step)).collect()
            }
            "user" => blocks.filter_map(step).collect(),
            "rate_limit_event" => {
                let limit = &event["rate_limit_info"];
                let reset = limit["resetsAt"].as_i64().filter(|_| limit["status"] == "rejected");
                vec![Event::Reset(reset.and_then(|second| Timestamp::from_second(second).ok()))]
            }
            "result" => result(event),
            "stream_event" | "tool_progress" => Vec::new(),
            _ => return None,
        })
    }

    fn footprint(&self) -> Footprint {
        let homes = [in_home(".claude"), chosen(PROFILE.home_variable)];
        let homes = || homes.iter().flatten();
        Footprint {
            project_settings: &[
                ".claude/settings.json",
                ".claude/settings.local.json",
                ".claude/hooks",
            ],
            instructions: &["CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md"],
            user_settings: homes().map(|home| home.join("settings.json")).collect(),
            notes: homes()
                .flat_map(|home| ["plans", "projects"].map(|name| home.join(name)))
                .collect(),
            state: homes()
                .map(|home| StateDir {
                    path: home.clone(),
                    settings: "settings*.json .claude.json *.md *.sh *.py hooks scripts agents \
                               commands skills rules plugins output-styles local bin",
                    login: Some(".credentials.json"),
                    sessions: Some("projects"),
                })
                .collect(),
            other_logins: Vec::from_iter(in_home(".claude.json")),
        }
    }
}

fn system(event: &Value) -> Option<Event> {
    match text(&event["subtype"]) {
        "init" => Some(Event::Began(text(&event["model"]).to_owned())),
        "hook_response" if event["hook_event"] == "PreToolUse" => Some(Event::Hooked),
        "background_tasks_changed" => Some(Event::Background(list(&event["tasks"]).len())),
        "model_fallback" => Some(Event::Notice(text(&event["content"]).to_owned())),
        "api_retry" => {
            let cause =
                event["error_status"].as_u64().map_or(Some(Cause::Outage), Cause::of_status);
            let message = format!("a request failed ({})", text(&event["error"]));
            Some(Event::Retrying(Trouble { cause: cause?, message, reset: None }))
        }
        _ => None,
    }
}

fn step(block: &Value) -> Option<Event> {
    match text(&block["type"]) {
        "text" => Some(Event::Said(text(&block["text"]).to_owned())),
        "tool_use" => {
            let input = &block["input"];
            let subjects =
                ["command", "file_path", "notebook_path", "pattern", "url", "description"];
            let subject = subjects.iter().find_map(|key| input[key].as_str());
            let subject = subject.map_or_else(|| input.to_string(), String::from);
            Some(Event::Call { tool: text(&block["name"]).to_owned(), subject })
        }
        "tool_result" => {
            let parts = list(&block["content"]).iter().map(|part| text(&part["text"]));
            let output = parts.chain(block["content"].as_str()).collect::<Vec<_>>().join("\n");
            Some(Event::Output { text: output, failed: block["is_error"] == true })
        }
        _ => None,
    }
}

fn result(event: &Value) -> Vec<Event> {
    // `usage` leaves out what subagents used.
    let models = event["modelUsage"].as_object().into_iter().flat_map(|models| models.values());
    let all = models.map(tokens).fold(0, u64::saturating_add);
    let usd = event["total_cost_usd"].as_f64().unwrap_or(0.0).max(0.0);
    let mut events = vec![Event::Total(Usage::new(usd, all.max(tokens(&event["usage"]))))];
    let denials = list(&event["permission_denials"]).iter().filter(|it| it["tool_name"] != "Read");
    let files = denials.filter_map(|it| it["tool_input"]["file_path"].as_str());
    events.extend(files.map(|file| Event::Refused(file.to_owned())));
    // After a failed request the subtype still says "success".
    let subtype = text(&event["subtype"]);
    if event["is_error"] != true && !subtype.starts_with("error") {
        let told = event["result"].as_str().filter(|text| !text.trim().is_empty());
        events.extend(told.map(|text| Event::Concluded(text.to_owned())));
        events.push(Event::Succeeded);
        return events;
    }
    let message =
        event["result"].as_str().or(event["errors"][0].as_str()).unwrap_or(subtype).to_owned();
    let cause = match event["api_error_status"].as_u64() {
        Some(400) if NO_CREDIT.iter().any(|it| message.to_lowercase().contains(it)) => {
            Some(Cause::Billing)
        }
        status => status.and_then(Cause::of_status),
    };
    events.push(match subtype {
        "error_max_budget_usd" => Event::Capped(message),
        _ => Event::Failed { message, cause },
    });
    events
}

fn tokens(usage: &Value) -> u64 {
    let kinds = [
        ("input_tokens", "inputTokens"),
        ("output_tokens", "outputTokens"),
        ("cache_read_input_tokens", "cacheReadInputTokens"),
        ("cache_creation_input_tokens", "cacheCreationInputTokens"),
    ];
    let counts =
        kinds.iter().filter_map(|(one, other)| usage[one].as_u64().or(usage[other].as_u64()));
    counts.fold(0, u64::saturating_add)
}

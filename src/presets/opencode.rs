//! opencode: how it is run, and what its stream means.

use std::ffi::OsString;
use std::{fs, io};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::footprint::{Footprint, StateDir, chosen, in_home};
use super::stream::{Cause, Event, text};
use super::{Cli, HOOK_SECONDS, Harm, Launch, Profile, first_harmful};
use crate::base::usage::Usage;

/// The CLI goes on without a plugin that fails to load. So every tool is denied until this one has.
/// The CLI also waits out a long limit in silence, which the plugin adds to the stream.
const PLUGIN: &str = r#"
import { spawnSync } from "node:child_process";
export const Guard = async ({ directory }) => ({
  config: async (config) => { delete config.permission["*"]; },
  "tool.execute.before": async ({ tool }, { args }) => {
    const tool_input = { ...args, file_path: args.filePath, patch: args.patchText };
    const input = JSON.stringify({ cwd: directory, tool_name: tool, tool_input });
    const ran = spawnSync("/bin/sh", ["-c", HOOK], { input, timeout: TIMEOUT, env: process.env });
    if (ran.status !== 0) throw new Error(`${ran.stderr}` || "the guard's hook failed");
  },
  event: async ({ event }) => {
    const status = event.properties?.status;
    if (status?.type === "retry" && status.next > Date.now() + 120000)
      console.log(JSON.stringify({ ...status, type: "long_wait" }));
  },
});
"#;

pub struct Opencode;

const PROFILE: Profile = Profile {
    name: "opencode",
    npm_package: "opencode-ai",
    tested_version: [1, 19, 5],
    home_variable: "OPENCODE_CONFIG",
    login_variables: &["OPENCODE_CONFIG_DIR", "NODE_EXTRA_CA_CERTS"],
    api_key_variable: "OPENCODE_API_KEY",
    gateway: None,
    // It has many providers. The others have to be listed in `network`.
    hosts: &["opencode.ai", "*.opencode.ai", "models.dev", "api.anthropic.com", "api.openai.com"],
    provider_switches: &[],
    exit_causes: &[],
    caps_dollars: false,
    reports_cost_on_interrupt: false,
};

impl Cli for Opencode {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn arguments(&self, _: &Launch, extra: &[String]) -> Vec<String> {
        ["run", "--format", "json", "--auto"]
            .map(String::from)
            .into_iter()
            .chain(extra.iter().cloned())
            .collect()
    }

    fn install(&self, launch: &Launch) -> io::Result<Vec<(&'static str, OsString)>> {
        let (plugin, hook) = (launch.own_dir.join("guard.js"), json!(launch.hook));
        fs::create_dir(&launch.own_dir)?;
        fs::write(&plugin, format!("const HOOK = {hook}, TIMEOUT = {HOOK_SECONDS}000;{PLUGIN}"))?;
        let mut config = json!({"plugin": [plugin.to_string_lossy()], "permission": {"*": "deny"}, "autoupdate": false});
        let mut variables = Vec::new();
        if let Some(url) = &launch.scripted_model {
            let options = json!({"baseURL": format!("{url}/v1"), "apiKey": "dummy"});
            config["provider"]["scripted"] =
                json!({"npm": "@ai-sdk/anthropic", "options": options, "models": {"model": {}}});
            config["model"] = "scripted/model".into();
            // In a new home it would first download a package.
            fs::write(launch.own_dir.join(".npmrc"), "fetch-retries=0\noffline=true\n")?;
            variables = vec![
                ("HOME", launch.own_dir.clone().into()),
                ("OPENCODE_DISABLE_MODELS_FETCH", "1".into()),
            ];
        }
        variables.extend([
            ("OPENCODE_CONFIG_CONTENT", config.to_string().into()),
            ("OPENCODE_PURE", "0".into()),
            // It works where this says, and not in its real directory.
            ("PWD", launch.dir.clone().into()),
        ]);
        Ok(variables)
    }

    fn harmful(&self, extra: &[String]) -> Option<(String, Harm)> {
        first_harmful(extra, |option| {
            Some(match option {
                "--pure" | "--attach" => Harm::LosesHook,
                "--format" => Harm::LosesStream,
                "--dir" => Harm::LeavesTree,
                _ => return None,
            })
        })
    }

    fn read(&self, event: &Value) -> Option<Vec<Event>> {
        let (kind, part) = (event["type"].as_str()?, &event["part"]);
        if kind == "long_wait" {
            let reset = event["next"].as_i64().and_then(|it| Timestamp::from_millisecond(it).ok());
            let message = text(&event["message"]).to_owned();
            return Some(vec![
                Event::Reset(reset),
                Event::Failed { message, cause: Some(Cause::Limit) },
            ]);
        }
        event["sessionID"].as_str()?;
        Some(match kind {
            "step_start" => vec![Event::Answer { id: text(&part["id"]).to_owned(), tokens: 0 }],
            "text" => vec![Event::Said(text(&part["text"]).to_owned())],
            "reasoning" => Vec::new(),
            "tool_use" => call(text(&part["tool"]), &part["state"]),
            "step_finish" => {
                let usd = part["cost"].as_f64().unwrap_or(0.0).max(0.0);
                let used =
                    Event::Used(Usage::new(usd, part["tokens"]["total"].as_u64().unwrap_or(0)));
                [used]
                    .into_iter()
                    .chain((part["reason"] == "stop").then_some(Event::Succeeded))
                    .collect()
            }
            "error" => {
                let (name, data) = (text(&event["error"]["name"]), &event["error"]["data"]);
                let cause = match (name, data["statusCode"].as_u64()) {
                    ("ProviderAuthError", _) => Some(Cause::Login),
                    ("APIError", status) => status.map_or(Some(Cause::Outage), Cause::of_status),
                    _ => None,
                };
                vec![Event::Failed {
                    message: data["message"].as_str().unwrap_or(name).to_owned(),
                    cause,
                }]
            }
            _ => return None,
        })
    }

    fn footprint(&self) -> Footprint {
        let dir = |variable, usual, settings, login| {
            let path = chosen(variable).or(in_home(usual))?.join("opencode");
            Some(StateDir { path, settings, login, sessions: None })
        };
        let state = [
            dir("XDG_CONFIG_HOME", ".config", "*", None),
            dir("XDG_DATA_HOME", ".local/share", "bin mcp-auth.json", Some("auth.json")),
            dir("XDG_STATE_HOME", ".local/state", "model.json", None),
        ];
        Footprint {
            project_settings: &[
                "opencode.json",
                "opencode.jsonc",
                ".opencode/opencode.json",
                ".opencode/opencode.jsonc",
                ".opencode/plugin",
                ".opencode/plugins",
            ],
            user_settings: Vec::from_iter(in_home(".config/opencode")),
            state: state.into_iter().flatten().collect(),
            ..Footprint::default()
        }
    }
}

/// No tool runs without the plugin, so each has passed the hook.
fn call(tool: &str, state: &Value) -> Vec<Event> {
    let subject = ["command", "filePath", "pattern", "url", "description"]
        .iter()
        .find_map(|key| state["input"][key].as_str());
    let (tool, failed) = (if tool == "bash" { "Bash" } else { tool }, state["status"] == "error");
    vec![
        Event::Hooked,
        Event::Call { tool: tool.to_owned(), subject: subject.unwrap_or_default().to_owned() },
        Event::Output {
            text: text(&state[if failed { "error" } else { "output" }]).to_owned(),
            failed,
        },
    ]
}

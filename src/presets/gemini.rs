//! Gemini CLI: how it is run, and what its stream means.

use std::ffi::OsString;
use std::path::PathBuf;
use std::{fs, io};

use serde_json::{Value, json};

use super::footprint::{Footprint, StateDir, chosen};
use super::stream::{Cause, Event, text};
use super::{Cli, HOOK_SECONDS, Harm, Launch, Profile, first_harmful};
use crate::base::quote;
use crate::base::usage::Usage;

/// What a run shares with the user's own directory.
const SHARED: [&str; 4] = ["oauth_creds.json", "google_accounts.json", "GEMINI.md", "skills"];

/// Words in its final error. Its exit code tells some of the same, but is lost if it is slow to exit and
/// is ended. And Google answers a wrong key with status 400, as it does any bad request.
const CAUSES: [(&str, Cause); 5] = [
    ("fetch failed", Cause::Outage),
    ("exhausted your daily quota", Cause::Limit),
    ("API key not valid", Cause::Login),
    ("API key expired", Cause::Login),
    ("UNAUTHENTICATED", Cause::Login),
];

/// Far longer than the hook's own time limit, which denies the call and so has to come first.
const HOOK_WAIT_MS: u64 = HOOK_SECONDS as u64 * 100 * 1000;

pub struct Gemini;

const PROFILE: Profile = Profile {
    name: "gemini",
    npm_package: "@google/gemini-cli",
    tested_version: [0, 72, 0],
    home_variable: "GEMINI_CLI_HOME",
    login_variables: &["GOOGLE_CLOUD_PROJECT", "GOOGLE_GEMINI_BASE_URL", "NODE_EXTRA_CA_CERTS"],
    api_key_variable: "GEMINI_API_KEY",
    gateway: Some(("GOOGLE_GEMINI_BASE_URL", &["GEMINI_API_KEY"])),
    hosts: &[
        "generativelanguage.googleapis.com",
        "cloudcode-pa.googleapis.com",
        "oauth2.googleapis.com",
        "www.googleapis.com",
    ],
    provider_switches: &["GOOGLE_GENAI_USE_VERTEXAI"],
    // Its own code for a missing login, and then HTTP statuses modulo 256.
    exit_causes: &[
        (41, Cause::Login),
        (145, Cause::Login),
        (147, Cause::Login),
        (173, Cause::Limit),
        (244, Cause::Outage),
        (246, Cause::Outage),
        (247, Cause::Outage),
        (248, Cause::Outage),
    ],
    caps_dollars: false,
    reports_cost_on_interrupt: false,
};

impl Cli for Gemini {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn arguments(&self, _: &Launch, extra: &[String]) -> Vec<String> {
        let own = ["--skip-trust", "--approval-mode", "yolo", "--output-format", "stream-json"];
        own.map(String::from).into_iter().chain(extra.iter().cloned()).collect()
    }

    /// A home of its own, with the user's settings and no trusted folder, whose settings would outrank them.
    fn install(&self, launch: &Launch) -> io::Result<Vec<(&'static str, OsString)>> {
        let own = launch.own_dir.join(".gemini");
        let users = users_dir().filter(|_| launch.scripted_model.is_none()).unwrap_or(own.clone());
        fs::create_dir_all(&own)?;
        let mut settings = match fs::read_to_string(users.join("settings.json")) {
            Ok(text) => {
                serde_json::from_str::<serde_json::Map<_, _>>(text.trim_start_matches('\u{feff}'))
                    .map_err(|cause| {
                    io::Error::other(format!(
                        "settings.json in {} has to be JSON with no comments: {cause}",
                        users.display()
                    ))
                })?
            }
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Default::default(),
            Err(cause) => return Err(cause),
        };
        // The CLI lets a call run if the hook exits with 1, or takes longer than the CLI waits.
        let hook = quote::line(&["/bin/sh".into(), "-c".into(), launch.hook.clone()]);
        let command = format!(
            "timeout -s KILL {HOOK_SECONDS} {hook} || {{ echo the call is denied >&2; exit 2; }}"
        );
        let hook = json!({"type": "command", "command": command, "timeout": HOOK_WAIT_MS});
        settings
            .insert("hooks".into(), json!({"BeforeTool": [{"matcher": ".*", "hooks": [hook]}]}));
        settings.insert("hooksConfig".into(), json!({"enabled": true}));
        if let Some(Value::Object(security)) = settings.get_mut("security") {
            security.remove("folderTrust");
        }
        let mut variables = vec![(PROFILE.home_variable, launch.own_dir.clone().into())];
        if let Some(url) = &launch.scripted_model {
            settings.insert("security".into(), json!({"auth": {"selectedType": "gemini-api-key"}}));
            settings.insert("model".into(), json!({"name": "scripted"}));
            settings.insert("privacy".into(), json!({"usageStatisticsEnabled": false}));
            variables.extend([
                ("GOOGLE_GEMINI_BASE_URL", url.into()),
                ("GEMINI_API_KEY", "dummy".into()),
            ]);
        }
        fs::write(own.join("settings.json"), Value::Object(settings).to_string())?;
        for name in SHARED.iter().filter(|name| users.join(name).exists()) {
            std::os::unix::fs::symlink(users.join(name), own.join(name))?;
        }
        Ok(variables)
    }

    fn harmful(&self, extra: &[String]) -> Option<(String, Harm)> {
        first_harmful(extra, |option| {
            Some(match option {
                "--sandbox" | "-s" => Harm::LosesHook,
                "--output-format" | "-o" | "--acp" | "--experimental-acp" => Harm::LosesStream,
                "--worktree" | "-w" => Harm::LeavesTree,
                _ => return None,
            })
        })
    }

    fn read(&self, event: &Value) -> Option<Vec<Event>> {
        let field = |key: &str| text(&event[key]).to_owned();
        let answer = Event::Answer { id: event["timestamp"].as_str()?.to_owned(), tokens: 0 };
        Some(match event["type"].as_str()? {
            "init" => vec![Event::Began(field("model"))],
            "message" if event["role"] == "assistant" => {
                vec![answer, Event::Piece(field("content"))]
            }
            "message" => Vec::new(),
            "tool_use" => {
                let keys = ["command", "file_path", "pattern", "dir_path", "prompt"];
                let subject = keys.iter().find_map(|key| event["parameters"][key].as_str());
                let tool = field("tool_name").replace("run_shell_command", "Bash");
                // It has no event for a hook that ran, so its calls are taken to have passed one.
                vec![
                    answer,
                    Event::Hooked,
                    Event::Call { tool, subject: subject.unwrap_or_default().to_owned() },
                ]
            }
            "tool_result" => {
                let output = event["error"]["message"]
                    .as_str()
                    .map_or_else(|| field("output"), String::from);
                vec![Event::Output { text: output, failed: event["status"] != "success" }]
            }
            "error" => vec![Event::Notice(field("message"))],
            "result" => {
                let tokens = event["stats"]["total_tokens"].as_u64().filter(|tokens| *tokens > 0);
                let message = text(&event["error"]["message"]).to_owned();
                let cause = CAUSES.iter().find(|(words, _)| message.contains(words)).map(|it| it.1);
                let verdict = if event["status"] == "success" {
                    Event::Succeeded
                } else {
                    Event::Failed { message, cause }
                };
                tokens
                    .map(|it| Event::Total(Usage::new(0.0, it)))
                    .into_iter()
                    .chain([verdict])
                    .collect()
            }
            _ => return None,
        })
    }

    fn footprint(&self) -> Footprint {
        Footprint {
            project_settings: &[".gemini/settings.json", ".gemini/hooks"],
            instructions: &["GEMINI.md"],
            user_settings: Vec::from_iter(users_dir().map(|dir| dir.join("settings.json"))),
            state: Vec::from_iter(users_dir().map(|path| StateDir {
                path,
                settings: "settings.json google_accounts.json *.md skills",
                login: Some("oauth_creds.json"),
                sessions: None,
            })),
            ..Footprint::default()
        }
    }
}

fn users_dir() -> Option<PathBuf> {
    Some(chosen(PROFILE.home_variable).or_else(std::env::home_dir)?.join(".gemini"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spent_quota_and_a_wrong_key_are_known_without_the_exit_code() {
        for (message, expected) in [
            ("You have exhausted your daily quota on this model.", Some(Cause::Limit)),
            (
                "API key not valid. Please pass a valid API key. (Status: INVALID_ARGUMENT)",
                Some(Cause::Login),
            ),
            ("Request contains an invalid argument. (Status: INVALID_ARGUMENT)", None),
        ] {
            let error = json!({"message": format!("[API Error: {message}]")});
            let event =
                json!({"type": "result", "timestamp": "", "status": "error", "error": error});
            let events = Gemini.read(&event).unwrap();
            assert!(
                matches!(events[..], [Event::Failed { cause, .. }] if cause == expected),
                "{message}"
            );
        }
    }
}

//! Codex: how it is run, and what its stream means.

use jiff::civil::{DateTime, Time};
use jiff::{SignedDuration, Timestamp, ZonedDateTime};
use serde_json::Value;

use super::footprint::{Footprint, StateDir, chosen, in_home};
use super::stream::{Cause, Event, Trouble, list, text};
use super::{Cli, HOOK_SECONDS, Harm, Launch, Profile};
use crate::base::usage::Usage;

/// A failed turn carries no code, only the CLI's own sentence. Parts of those, in lower case.
const FAILURES: [(Cause, &[&str]); 4] = [
    (Cause::Limit, &["usage limit", "rate limit"]),
    (
        Cause::Billing,
        &["quota exceeded", "spend limit", "spend cap", "out of credits", "upgrade to"],
    ),
    (Cause::Login, &["could not be refreshed", "sign in again", "missing environment variable"]),
    (
        Cause::Outage,
        &[
            "high demand",
            "capacity",
            "overloaded",
            "stream disconnected",
            "connection failed",
            "request timed out",
            "error while reading the server response",
        ],
    ),
];

pub struct Codex;

const PROFILE: Profile = Profile {
    name: "codex",
    npm_package: "@openai/codex",
    tested_version: [0, 177, 3],
    home_variable: "CODEX_HOME",
    // A login may be kept in the desktop's keyring.
    login_variables: &["DBUS_SESSION_BUS_ADDRESS"],
    api_key_variable: "CODEX_API_KEY",
    gateway: None,
    hosts: &["api.openai.com", "auth.openai.com", "chatgpt.com"],
    provider_switches: &[],
    exit_causes: &[],
    caps_dollars: false,
    reports_cost_on_interrupt: false,
};

impl Cli for Codex {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn arguments(&self, launch: &Launch, extra: &[String]) -> Vec<String> {
        let command = toml::Value::from(launch.hook.as_str());
        let hook = format!(
            r#"hooks.PreToolUse=[{{matcher=".*",hooks=[{{type="command",command={command},timeout={HOOK_SECONDS},onFailure="block"}}]}}]"#
        );
        let mut own = vec!["exec", "--json", "-c", r#"approval_policy="never""#, "-c", &hook];
        // Without the first the user's settings can switch hooks off. Without the second this one is
        // skipped as unreviewed. Both happen silently.
        own.extend(["--enable", "hooks", "--dangerously-bypass-hook-trust"]);
        // A login shell would reset PATH, and with it lose the project's tools and `tenure`.
        own.extend(["-c", "allow_login_shell=false"]);
        // Otherwise a setting can strip GIT_CONFIG_KEY_0 and its like, and git then fails.
        own.extend(["-c", "shell_environment_policy.ignore_default_excludes=true"]);
        let affordable = launch
            .cap
            .usd
            .filter(|_| launch.price > 0.0)
            .map(|usd| (usd / launch.price * 1e6) as u64);
        let cap = affordable.into_iter().chain(launch.cap.tokens).min().map(|tokens| {
            let (tokens, reminder) = (tokens.clamp(2, i64::MAX as u64), (tokens / 10).max(1));
            format!("features.rollout_budget={{enabled=true,limit_tokens={tokens},reminder_at_remaining_tokens=[{reminder}]}}")
        });
        own.extend(cap.iter().flat_map(|setting| ["-c", setting]));
        let provider = launch.scripted_model.as_ref().map(|url| {
            format!(r#"model_providers.scripted={{name="scripted",base_url="{url}/v1",wire_api="responses"}}"#)
        });
        if let Some(provider) = &provider {
            own.extend([
                "-c",
                provider,
                "-c",
                r#"model_provider="scripted""#,
                "--model",
                "scripted",
            ]);
            own.extend([
                "--disable",
                "plugins",
                "--disable",
                "apps",
                "-c",
                "analytics.enabled=false",
            ]);
        }
        if provider.is_some() || !has_own_sandbox_mode(extra) {
            let mode = if launch.is_sandboxed { "danger-full-access" } else { "workspace-write" };
            own.extend(["--sandbox", mode]);
        }
        let paths = launch.writable.iter().map(|path| path.to_string_lossy().into_owned());
        let writable = paths.flat_map(|path| ["--add-dir".to_owned(), path]);
        // Without `-C` it would go on in the session's old tree.
        let dir = launch.dir.to_string_lossy();
        let resume = launch.session.iter().flat_map(|id| ["-C", &dir, "resume", id]);
        let rest = extra.iter().cloned().chain(resume.chain(["--", "-"]).map(String::from));
        own.into_iter().map(String::from).chain(writable).chain(rest).collect()
    }

    fn obstacle(&self, extra: &[String]) -> Option<(&'static str, &'static str)> {
        let is_off = |name: &str| {
            std::fs::read_to_string(format!("/proc/sys/{name}")).is_ok_and(|it| it.trim() == "0")
        };
        let is_root = rustix::process::geteuid().is_root();
        let lacks = is_off("user/max_user_namespaces")
            || (is_off("kernel/unprivileged_userns_clone") && !is_root);
        (lacks && !has_own_sandbox_mode(extra)).then_some((
            "its sandbox needs user namespaces, which are switched off",
            "switch them on with sysctl, or inside a container set `args = [\"--sandbox\", \"danger-full-access\"]`",
        ))
    }

    fn harmful(&self, extra: &[String]) -> Option<(String, Harm)> {
        let is_hooks = |feature: &str| matches!(feature, "hooks" | "codex_hooks");
        let sets_hooks = |setting: &str| {
            let key = setting.split('=').next().unwrap_or_default();
            let mut path = key.split('.').map(|part| part.trim_matches([' ', '\t', '"', '\'']));
            match path.next() {
                Some("features") => path.next().is_none_or(is_hooks),
                first => first == Some("hooks"),
            }
        };
        options(extra).find_map(|(name, value)| match name {
            "--disable" if is_hooks(value) => Some((format!("{name} {value}"), Harm::LosesHook)),
            "-c" | "--config" if sets_hooks(value) => {
                Some((format!("{name} {value}"), Harm::LosesHook))
            }
            "-C" | "--cd" | "--worktree" | "--cloud" | "--env" | "--remote" => {
                Some((name.to_owned(), Harm::LeavesTree))
            }
            _ => None,
        })
    }

    fn read(&self, event: &Value) -> Option<Vec<Event>> {
        read(event, &ZonedDateTime::now())
    }

    fn footprint(&self) -> Footprint {
        Footprint {
            project_settings: &[".codex/config.toml", ".codex/hooks.json"],
            instructions: &["AGENTS.md", "AGENTS.override.md"],
            user_settings: Vec::from_iter(in_home(".codex")),
            state: [in_home(".codex"), chosen(PROFILE.home_variable)]
                .into_iter()
                .flatten()
                .map(|path| StateDir {
                    path,
                    settings: "*.toml hooks.json *.md .env hooks scripts agents rules prompts skills \
                               plugins packages bin",
                    login: Some("auth.json"),
                    sessions: Some("sessions"),
                })
                .collect(),
            ..Footprint::default()
        }
    }
}

/// A `read-only` in the user's settings does not count, since no work could be done.
fn has_own_sandbox_mode(extra: &[String]) -> bool {
    let is_mode = |(name, value): (&str, &str)| match name {
        "-c" | "--config" => value.starts_with("sandbox_mode"),
        name => ["-s", "--sandbox", "--dangerously-bypass-approvals-and-sandbox"].contains(&name),
    };
    let in_settings = || {
        let home = chosen(PROFILE.home_variable).or(in_home(".codex"))?;
        let settings: toml::Table =
            std::fs::read_to_string(home.join("config.toml")).ok()?.parse().ok()?;
        Some(settings.get("sandbox_mode")?.as_str()? == "danger-full-access")
    };
    options(extra).any(is_mode) || in_settings() == Some(true)
}

/// Each option with what would be its value: `--a=b`, `--a b`, `-ab`, `-a=b` or `-a b`.
fn options(words: &[String]) -> impl Iterator<Item = (&str, &str)> {
    words.iter().enumerate().filter(|(_, word)| word.starts_with('-')).map(|(at, word)| {
        let attached = match word.starts_with("--") {
            true => word.split_once('='),
            false => word.split_at_checked(2).filter(|(_, value)| !value.is_empty()),
        };
        let (name, value) = attached.unwrap_or((word, words.get(at + 1).map_or("", |next| next)));
        (name, value.trim_start_matches('='))
    })
}

/// `now` gives the day and the time zone of a limit's reset.
pub fn read(event: &Value, now: &ZonedDateTime) -> Option<Vec<Event>> {
    Some(match event["type"].as_str()? {
        "thread.started" => {
            Vec::from_iter(event["thread_id"].as_str().map(|id| Event::Session(id.to_owned())))
        }
        "item.updated" => Vec::new(),
        "turn.started" => vec![Event::Began(String::new())],
        "item.started" => item(&event["item"], false),
        "item.completed" => item(&event["item"], true),
        "turn.completed" => {
            // Cached and reasoning tokens are parts of these two.
            let count = |kind: &str| event["usage"][kind].as_u64().unwrap_or(0);
            let tokens = count("input_tokens").saturating_add(count("output_tokens"));
            vec![Event::Total(Usage::new(0.0, tokens)), Event::Succeeded]
        }
        "turn.failed" => {
            let message = text(&event["error"]["message"]).to_owned();
            if message.contains("budget reached") && !message.starts_with('{') {
                return Some(vec![Event::Capped(message)]);
            }
            let cause = cause_of(&message);
            vec![Event::Reset(reset_in(&message, now)), Event::Failed { message, cause }]
        }
        "error" => {
            let message = text(&event["message"]).to_owned();
            match cause_of(&message).filter(|_| message.starts_with("Reconnecting")) {
                Some(cause) => vec![Event::Retrying(Trouble { cause, message, reset: None })],
                None => vec![Event::Notice(message)],
            }
        }
        _ => return None,
    })
}

fn item(item: &Value, completed: bool) -> Vec<Event> {
    let field = |key: &str| text(&item[key]).to_owned();
    let call = |tool: &str, subject| Some(Event::Call { tool: tool.to_owned(), subject });
    let step = match (text(&item["type"]), completed) {
        // Warnings, which successful runs have too. The one about trust is Tenure's own doing.
        ("error", _) if field("message").contains("bypass-hook-trust") => return Vec::new(),
        ("error", _) => return vec![Event::Notice(field("message"))],
        ("agent_message", true) => Some(Event::Said(field("text"))),
        ("command_execution", false) => call("Bash", field("command")),
        ("command_execution", true) => {
            Some(Event::Output { text: field("aggregated_output"), failed: item["exit_code"] != 0 })
        }
        ("file_change", true) => {
            let paths = list(&item["changes"]).iter().map(|change| text(&change["path"]));
            call("Edit", paths.collect::<Vec<_>>().join(" "))
        }
        ("mcp_tool_call", false) => call(&field("server"), field("tool")),
        ("web_search", true) => call("WebSearch", field("query")),
        _ => None,
    };
    // Codex has no event for a hook that ran, so its calls are taken to have passed one.
    let answer = Event::Answer { id: field("id"), tokens: 0 };
    [answer, Event::Hooked].into_iter().chain(step).collect()
}

fn cause_of(message: &str) -> Option<Cause> {
    // The body of a rejected request is passed on as it came, and may quote the prompt.
    if message.starts_with('{') {
        return None;
    }
    let message = message.to_lowercase();
    let status = ["unexpected status ", "last status: "]
        .iter()
        .find_map(|lead| message.split_once(lead)?.1.get(..3)?.parse().ok());
    let said =
        || FAILURES.iter().find(|(_, parts)| parts.iter().any(|part| message.contains(part)));
    status.map_or_else(|| said().map(|(cause, _)| *cause), Cause::of_status)
}

/// "try again at 7:09 AM." or "try again at Dec 29th, 2026 10:16 PM.", in local time.
fn reset_in(message: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let when = message.rsplit_once("ry again at ")?.1.trim_end_matches('.');
    let local = match when.split_once(',') {
        Some((day, rest)) => {
            let day = day.trim_end_matches(char::is_alphabetic);
            DateTime::strptime("%b %d %Y %I:%M %p", format!("{day}{rest}")).ok()?
        }
        None => now.date().to_datetime(Time::strptime("%I:%M %p", when).ok()?),
    };
    // The seconds were cut off, so the reset comes within that minute.
    let minute = local.to_zoned_datetime(now.time_zone().clone()).ok()?.timestamp();
    minute.checked_add(SignedDuration::from_mins(1)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sentences_of_failed_turns_are_told_apart() {
        for (message, cause) in [
            ("exceeded retry limit, last status: 429 Too Many Requests", Some(Cause::Limit)),
            ("You’ve hit your usage limit. Visit … to purchase more credits", Some(Cause::Limit)),
            ("Quota exceeded. Check your plan and billing details.", Some(Cause::Billing)),
            ("unexpected status 401 Unauthorized: bad key, url: …", Some(Cause::Login)),
            ("Missing environment variable: `KEY`.", Some(Cause::Login)),
            ("unexpected status 503 Service Unavailable: o", Some(Cause::Outage)),
            ("We’re currently experiencing high demand, which may …", Some(Cause::Outage)),
            ("unexpected status 404 Not Found: no rate limit here", None),
            (r#"{"error": {"message": "cannot parse: rate limit"}}"#, None),
            ("context window exceeded", None),
        ] {
            assert_eq!(cause_of(message), cause, "{message}");
        }
    }

    #[test]
    fn a_reset_is_read_in_local_time_and_never_early() {
        let zone = jiff::tz::TimeZone::fixed(jiff::tz::offset(2));
        let now = "2026-12-25T06:00:00Z".parse::<Timestamp>().unwrap().to_zoned_datetime(zone);
        for (message, reset) in [
            ("… or try again at 9:09 AM.", Some("2026-12-25T07:10:00Z")),
            ("Try again at Jan 2nd, 2027 10:16 PM.", Some("2027-01-02T20:17:00Z")),
            ("Try again later.", None),
        ] {
            assert_eq!(reset_in(message, &now), reset.map(|at| at.parse().unwrap()), "{message}");
        }
    }
}

//! The agent CLIs that Tenure knows how to run, guard and read.
//!
//! To add one, implement [`Cli`] in a module of its own and add it to [`Preset::ALL`]. No other
//! code names a preset.

#[cfg(any(test, fuzzing))]
pub mod checks;
mod claude;
mod codex;
pub mod footprint;
mod gemini;
mod opencode;
pub mod scripted;
mod steps;
mod stream;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::{fmt, io};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
pub use steps::{Steps, steps};
pub use stream::{Cause, Event, Lines, Report, Trouble, Verdict};

use self::footprint::Footprint;
use crate::base::usage::Cap;

/// How long a CLI waits for the hook before it denies. Longer than the preflight allows.
const HOOK_SECONDS: u32 = 15;

/// What Tenure needs from an agent CLI.
trait Cli: Sync {
    fn profile(&self) -> &'static Profile;

    /// The arguments of a headless run with the guard installed. `extra` are the operator's.
    fn arguments(&self, launch: &Launch, extra: &[String]) -> Vec<String>;

    /// Returns the variables for the run. A hook that cannot be among the arguments is written into
    /// `launch.own_dir`.
    fn install(&self, _: &Launch) -> io::Result<Vec<(&'static str, OsString)>> {
        Ok(Vec::new())
    }

    /// Why none of its commands could run on this machine, with the remedy.
    fn obstacle(&self, _extra: &[String]) -> Option<(&'static str, &'static str)> {
        None
    }

    /// The first of the operator's options that cannot be allowed.
    fn harmful(&self, extra: &[String]) -> Option<(String, Harm)>;

    /// What one JSON line of its output means. `None` if the line is no event that it knows.
    fn read(&self, event: &Value) -> Option<Vec<Event>>;

    /// Where it keeps its settings and notes.
    fn footprint(&self) -> Footprint;
}

/// Fixed facts about a CLI.
pub struct Profile {
    /// Its name in `tenure.toml`, which is also its program's name.
    pub name: &'static str,
    pub npm_package: &'static str,
    pub tested_version: [u32; 3],
    /// The variable that says which login it uses.
    pub home_variable: &'static str,
    /// Other variables that its subscription login needs. No API key is among them.
    login_variables: &'static [&'static str],
    /// The API key that people expect it to get. It gets it only through `pass_env`.
    pub api_key_variable: &'static str,
    /// The variable with a gateway's address, and those that may hold its token.
    pub gateway: Option<(&'static str, &'static [&'static str])>,
    /// The hosts that it needs for its models and for renewing its login.
    pub hosts: &'static [&'static str],
    /// The variables that send its requests to another provider.
    pub provider_switches: &'static [&'static str],
    /// The exit codes by which it says that it cannot work.
    pub exit_causes: &'static [(u8, Cause)],
    /// It knows its prices and stops at a cap in dollars, so no estimate has to.
    pub caps_dollars: bool,
    /// It reports what a run has cost after SIGINT, but not after SIGTERM.
    pub reports_cost_on_interrupt: bool,
}

/// What differs from one launch to the next.
pub struct Launch {
    /// The guard's hook, as a line for a shell.
    pub hook: String,
    /// The directories outside its tree that the agent has to write to.
    pub writable: Vec<PathBuf>,
    /// For files that it needs during this run alone. It does not exist yet.
    pub own_dir: PathBuf,
    /// Where it runs.
    pub dir: PathBuf,
    /// The earlier conversation to go on with.
    pub session: Option<String>,
    /// It reviews another agent's tree. A CLI that can be told to ignore the settings there is told so.
    pub only_reads: bool,
    /// It runs in Tenure's sandbox, and needs none of its own.
    pub is_sandboxed: bool,
    /// For a rehearsal: the address of a scripted model, which takes the place of the user's login.
    pub scripted_model: Option<String>,
    pub cap: Cap,
    /// In dollars for a million tokens.
    pub price: f64,
}

/// Why an extra argument is refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum Harm {
    #[strum(to_string = "would switch the guard off")]
    LosesHook,
    #[strum(to_string = "would replace the stream that Tenure reads")]
    LosesStream,
    #[strum(to_string = "would move the work out of the worker's tree")]
    LeavesTree,
    #[strum(to_string = "would be taken for a prompt or a subcommand")]
    NoOption,
}

/// For a CLI whose options do harm by their names alone, whatever follows `=`.
fn first_harmful(
    extra: &[String],
    harm_of: impl Fn(&str) -> Option<Harm>,
) -> Option<(String, Harm)> {
    extra.iter().find_map(|word| Some((word.clone(), harm_of(word.split('=').next()?)?)))
}

/// One of the known CLIs. It is stored and printed as its name.
#[derive(Clone, Copy)]
pub struct Preset(&'static dyn Cli);

impl Preset {
    /// In the order in which `init` looks for them.
    pub const ALL: [Preset; 4] = [
        Preset(&claude::Claude),
        Preset(&codex::Codex),
        Preset(&opencode::Opencode),
        Preset(&gemini::Gemini),
    ];

    pub fn named(name: &str) -> Option<Preset> {
        Preset::ALL.into_iter().find(|preset| preset.name() == name)
    }

    pub fn name(self) -> &'static str {
        self.profile().name
    }

    pub fn profile(self) -> &'static Profile {
        self.0.profile()
    }

    pub fn footprint(self) -> Footprint {
        self.0.footprint()
    }

    /// The variables by which a subscription's login is found and its server is reached.
    pub fn login_variables(self) -> impl Iterator<Item = &'static str> {
        let Profile { home_variable, login_variables, .. } = *self.profile();
        [home_variable, "SSL_CERT_FILE", "SSL_CERT_DIR"]
            .into_iter()
            .chain(login_variables.iter().copied())
    }

    /// The first of the operator's arguments that cannot be allowed.
    pub fn harmful(self, extra: &[String]) -> Option<(String, Harm)> {
        let first = extra.first().filter(|word| !word.starts_with('-'));
        match first.or(extra.iter().find(|word| *word == "--")) {
            Some(word) => Some((word.clone(), Harm::NoOption)),
            None => self.0.harmful(extra),
        }
    }

    pub fn arguments(self, launch: &Launch, extra: &[String]) -> Vec<String> {
        self.0.arguments(launch, extra)
    }

    pub fn obstacle(self, extra: &[String]) -> Option<(&'static str, &'static str)> {
        self.0.obstacle(extra)
    }

    pub fn install(self, launch: &Launch) -> io::Result<Vec<(&'static str, OsString)>> {
        self.0.install(launch)
    }

    /// What one line of standard output says. `None` if it is no event that is known here.
    pub fn read(self, line: &[u8]) -> Option<Vec<Event>> {
        self.0.read(&serde_json::from_slice(line).ok()?)
    }
}

impl PartialEq for Preset {
    fn eq(&self, other: &Preset) -> bool {
        self.name() == other.name()
    }
}

impl fmt::Debug for Preset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Serialize for Preset {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Preset {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Preset, D::Error> {
        static NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| Preset::ALL.map(Preset::name).into());
        let name = String::deserialize(from)?;
        Preset::named(&name).ok_or_else(|| serde::de::Error::unknown_variant(&name, &NAMES))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_argument_that_loses_the_hook_is_refused() {
        use Harm::*;
        let [claude, codex, ..] = Preset::ALL;
        for (preset, extra, harm) in [
            (claude, "--effort high --bare", Some(LosesHook)),
            (claude, "--safe-mode", Some(LosesHook)),
            (claude, "--settings={}", Some(LosesHook)),
            (claude, "--output-format text", Some(LosesStream)),
            (claude, "-wname", Some(LeavesTree)),
            (claude, "mcp list", Some(NoOption)),
            (claude, "--max-budget-usd 5 --setting-sources user", None),
            (codex, "--disable hooks", Some(LosesHook)),
            (codex, "--disable=codex_hooks", Some(LosesHook)),
            (codex, "-c hooks={}", Some(LosesHook)),
            (codex, "-chooks.PreToolUse=[]", Some(LosesHook)),
            (codex, "-c=features={}", Some(LosesHook)),
            (codex, "--config=features.\"hooks\"=false", Some(LosesHook)),
            (codex, "--config features.codex_hooks=false", Some(LosesHook)),
            (codex, "-C/tmp", Some(LeavesTree)),
            (codex, "--oss -- resume", Some(NoOption)),
            (codex, "--disable apps -c features.apps=false -c instructions=hooks", None),
        ] {
            let words: Vec<String> = extra.split(' ').map(String::from).collect();
            assert_eq!(preset.harmful(&words).map(|(_, harm)| harm), harm, "{extra}");
        }
    }
}

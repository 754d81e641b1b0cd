//! The `[agent]` and `[agents.NAME]` tables of `tenure.toml`, and how they refer to each other.

use std::collections::HashSet;
use std::num::NonZeroU8;

use serde::{Deserialize, Serialize};

use super::{Config, values};
use crate::base::error::{Error, Result};
#[cfg(test)]
use crate::base::schema;
use crate::presets::Preset;

/// The name of the one under `[agent]`.
pub const DEFAULT_AGENT: &str = "default";
/// Most of an agent's tokens are cached input, which is cheap.
const USUAL_PRICE: f64 = 2.0;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct AgentConfig {
    /// The agent CLI to run. Tenure knows its arguments, reads its costs and installs the guard's
    /// hook in it.
    #[serde(rename = "use")]
    pub preset: Option<Preset>,
    /// The model that the CLI in `use` is asked for. If unset, the CLI chooses.
    pub model: Option<String>,
    /// More arguments for the CLI in `use`. Any that would switch off the guard's hook are refused.
    pub args: Vec<String>,
    /// A program and its arguments, instead of `use`. It gets the prompt on standard input. A
    /// command after `--` on the command line replaces both.
    pub command: Vec<String>,
    /// Environment variables to pass on, beyond the usual ones. A pattern such as `MY_*` works too.
    #[serde(deserialize_with = "values::names")]
    #[cfg_attr(test, schemars(with = "schema::Names"))]
    pub pass_env: Vec<String>,
    /// Named agents to try, in order, while this one cannot work.
    #[serde(deserialize_with = "values::names")]
    #[cfg_attr(test, schemars(with = "schema::Names"))]
    pub fallback: Vec<String>,
    /// The named agent that takes over an item after a failed attempt.
    pub escalate: Option<String>,
    /// The exit code by which `command` reports a usage limit.
    pub limit_exit_code: Option<NonZeroU8>,
    /// The price from which the cost is estimated if the CLI reports only tokens.
    #[serde(deserialize_with = "values::amount")]
    #[cfg_attr(test, schemars(range(min = 0), extend("default" = USUAL_PRICE)))]
    pub usd_per_million_tokens: Option<f64>,
}

impl AgentConfig {
    pub fn price(&self) -> f64 {
        self.usd_per_million_tokens.unwrap_or(USUAL_PRICE)
    }
}

/// "[agents.spare]".
pub fn agent_table(name: &str) -> String {
    if name == DEFAULT_AGENT { "[agent]".into() } else { format!("[agents.{name}]") }
}

impl Config {
    /// Each with its name, the default one first.
    pub fn all_agents(&self) -> impl Iterator<Item = (&str, &AgentConfig)> {
        let named = self.agents.iter().map(|(name, agent)| (name.as_str(), agent));
        [(DEFAULT_AGENT, &self.agent)].into_iter().chain(named)
    }

    pub fn agent_named(&self, name: &str) -> Result<&AgentConfig> {
        let found = self.all_agents().find(|(known, _)| *known == name);
        found.map(|(_, agent)| agent).ok_or_else(|| {
            let known = Vec::from_iter(self.all_agents().map(|(name, _)| name)).join(", ");
            let name = crate::base::text::one_line(name, 60);
            Error::usage(format!("there is no agent named `{name}`")).hint(format!(
                "add a table [agents.{name}] to {}, or use one of: {known}",
                super::FILE
            ))
        })
    }

    /// The agent, and then those that stand in for it, in the order in which they are tried.
    pub fn with_fallbacks<'a>(&'a self, first: &'a str) -> Vec<&'a str> {
        let (mut order, mut next) = (indexmap::IndexSet::new(), vec![first]);
        while let Some(name) = next.pop() {
            if let (true, Ok(agent)) = (order.insert(name), self.agent_named(name)) {
                next.extend(agent.fallback.iter().rev().map(String::as_str));
            }
        }
        Vec::from_iter(order)
    }

    pub(super) fn check_agent_names(&self) -> Result<()> {
        if self.agents.contains_key(DEFAULT_AGENT) {
            return Err(Error::usage(format!(
                "`{DEFAULT_AGENT}` is the name of the agent under [agent]"
            ))
            .hint(format!("rename [agents.{DEFAULT_AGENT}]")));
        }
        let check = |key: &str, table: &str, name: &String| {
            self.agent_named(name)
                .map(drop)
                .map_err(|it| it.reworded(|cause| format!("`{key}` under {table}: {cause}")))
        };
        self.review.agent.iter().try_for_each(|it| check("agent", "[review]", it))?;
        for (name, role) in &self.role {
            role.agent.iter().try_for_each(|it| check("agent", &format!("[role.{name}]"), it))?;
        }
        let mut cleared = HashSet::new();
        for (name, agent) in self.all_agents() {
            agent.fallback.iter().try_for_each(|it| check("fallback", &agent_table(name), it))?;
            agent.escalate.iter().try_for_each(|it| check("escalate", &agent_table(name), it))?;
            self.check_no_loop(&mut vec![name], &mut cleared)?;
        }
        Ok(())
    }

    fn check_no_loop<'a>(
        &'a self,
        path: &mut Vec<&'a str>,
        cleared: &mut HashSet<&'a str>,
    ) -> Result<()> {
        const LONGEST: usize = 20;
        let Some((&last, before)) = path.split_last() else { return Ok(()) };
        if before.contains(&last) || path.len() > LONGEST {
            let what = if before.contains(&last) { "a loop" } else { "too long a chain" };
            let cause = format!(
                "`fallback` under {} makes {what}: {}",
                agent_table(path[0]),
                path.join(", ")
            );
            return Err(Error::usage(cause).hint("take the last of them off its list"));
        }
        let agent = self.agent_named(last).ok().filter(|_| !cleared.contains(last));
        for next in agent.iter().flat_map(|agent| &agent.fallback) {
            path.push(next);
            self.check_no_loop(path, cleared)?;
            path.pop();
        }
        cleared.insert(last);
        Ok(())
    }
}

//! The variables that decide where a preset's requests go, and who pays for them.

use std::ffi::OsString;

use super::passes;
use crate::base::error::{Error, Result};
use crate::domain::config::{Config, FILE, agent_table};
use crate::presets::Preset;

fn is_set(name: &str) -> bool {
    std::env::var_os(name).is_some_and(|value| !["", "0", "false"].iter().any(|off| value == *off))
}

/// The variables that choose another provider in this shell, or log in to its gateway.
fn of_provider(preset: Preset) -> impl Iterator<Item = &'static str> {
    let profile = preset.profile();
    let gateway = profile.gateway.iter().filter(|(address, _)| is_set(address));
    let tokens = gateway.flat_map(|(_, tokens)| *tokens);
    tokens.chain(profile.provider_switches).copied().filter(|name| is_set(name))
}

/// Fails if the agent would use another provider or login than the operator's shell does. Once any
/// agent is given the variable, the others are meant to do without.
pub fn check(config: &Config, name: &str, preset: Preset) -> Result<()> {
    let is_passed = |it: &&str| config.all_agents().any(|(_, agent)| passes(&agent.pass_env, it));
    let (passed, dropped): (Vec<_>, Vec<_>) = of_provider(preset).partition(is_passed);
    let is_switch = |it: &&str| preset.profile().provider_switches.contains(it);
    // One of a gateway's tokens is enough.
    let has_token = passed.iter().any(|it| !is_switch(it));
    let Some(variable) = dropped.into_iter().find(|it| is_switch(it) || !has_token) else {
        return Ok(());
    };
    let harm = if is_switch(&variable) { "be billed" } else { "be sent to the gateway" };
    Err(Error::usage(format!("{variable} is set here, but {} would not get it, so your own login would {harm}", preset.name()))
        .hint(format!(
            "add `pass_env = [\"{variable}\"]` under {} in {FILE}, with what else that provider needs, or unset it",
            agent_table(name)
        )))
}

/// What the CLI needs to find its login. A gateway's address goes only with the gateway's token.
pub fn variables(
    preset: Preset,
    pass_env: &[String],
) -> impl Iterator<Item = (&'static str, OsString)> {
    let lacks_token = |tokens: &[&str]| {
        let mut set = tokens.iter().filter(|name| is_set(name)).peekable();
        set.peek().is_some() && !set.any(|name| passes(pass_env, name))
    };
    let withheld =
        preset.profile().gateway.filter(|(_, tokens)| lacks_token(tokens)).map(|it| it.0);
    let names = preset.login_variables().filter(move |name| Some(*name) != withheld);
    names.filter_map(|name| Some((name, std::env::var_os(name)?)))
}

/// Whether the variable decides who is billed, so that one agent must not get it for another's sake.
pub fn is_for_one_agent(name: &str) -> bool {
    Preset::ALL.map(Preset::profile).iter().any(|it| {
        let gateway =
            it.gateway.iter().flat_map(|(address, tokens)| tokens.iter().chain([address]));
        gateway.chain(it.provider_switches).chain([&it.api_key_variable]).any(|own| name == *own)
    })
}

//! Which of the user's variables a step gets, and what to tell the user about the others.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

use super::names::{self, is_in};
use crate::presets::Preset;

/// The most names that a message lists.
const NAMES_SHOWN: usize = 12;

pub type Variables = BTreeMap<String, OsString>;

/// This process's variables. A worker's are a copy of its dispatcher's.
pub fn inherited() -> Variables {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value)))
        .collect()
}

pub fn is_allowed(pass_env: &[String], name: &str, value: &OsStr) -> bool {
    let upper = name.to_ascii_uppercase();
    is_in(names::BASIC, name)
        || is_in(names::PROXIES, &upper)
        || passes(pass_env, name)
        || is_setting(&upper) && !is_secret(&upper) && !holds_secret(&value.to_string_lossy())
}

/// Whether `pass_env` has this name, or a pattern that matches it.
pub fn passes(pass_env: &[String], name: &str) -> bool {
    pass_env.iter().any(|entry| {
        entry == name || names::matches(entry, name) && !is_in(names::ONLY_BY_NAME, name)
    })
}

/// A warning for each entry of `pass_env` that passes nothing here.
pub fn unset_warnings(pass_env: &[String]) -> Vec<String> {
    let set = inherited();
    let passes_nothing =
        |entry: &&String| !set.keys().any(|name| passes(std::slice::from_ref(entry), name));
    let warning = |entry: &String| match names::is_pattern(entry) {
        true => format!("`pass_env` has {entry}, which matches no variable that is set here"),
        false => format!("`pass_env` names {entry}, which is not set here"),
    };
    pass_env.iter().filter(passes_nothing).map(warning).collect()
}

fn is_setting(upper: &str) -> bool {
    is_in(names::TOOLS, upper) || is_in(names::SETTINGS, upper)
}

fn is_secret(upper: &str) -> bool {
    names::SECRET_WORDS.iter().any(|word| upper.contains(word))
}

/// An agent's own variables count too. Passing its API key would change who pays for its runs.
fn is_unimportant(name: &str) -> bool {
    let belongs_to = |preset: Preset| {
        name.starts_with(&preset.name().to_uppercase()) || name == preset.profile().api_key_variable
    };
    is_in(names::UNIMPORTANT, name) || Preset::ALL.into_iter().any(belongs_to)
}

/// Finds a login in an address, and an option such as `-Dhttp.proxyPassword=…` or `?token=…`.
fn holds_secret(value: &str) -> bool {
    let mut addresses = value.split("://").skip(1);
    let has_login = addresses.any(|rest| {
        let address = rest.split([' ', ',', '|']).next().unwrap_or(rest);
        // An `@` after a slash starts an npm scope, and `git@` is no secret.
        address.split_once('@').is_some_and(|(login, _)| login != "git" && !login.ends_with('/'))
    });
    let mut keys = value.rsplit('=').skip(1);
    has_login
        || keys.any(|text| {
            let key = text.trim_end().rsplit([' ', '/', '?', '&']).next().unwrap_or(text);
            is_secret(&key.to_ascii_uppercase())
        })
}

/// The names of the variables that are set here, do not reach a step, and could matter to one.
#[derive(Debug, Clone, PartialEq)]
pub struct Withheld {
    /// The likeliest cause comes first.
    pub names: Vec<String>,
    /// What `pass_env` would be with the likeliest ones added.
    pub pass_env: Vec<String>,
}

impl Withheld {
    /// `output` is what the failed step printed, and may be empty.
    pub fn find(pass_env: &[String], output: &str) -> Option<Withheld> {
        Withheld::among(inherited(), pass_env, output)
    }

    fn among(set: Variables, pass_env: &[String], output: &str) -> Option<Withheld> {
        let is_mentioned = |name: &str| {
            output.split(|it: char| !it.is_alphanumeric() && it != '_').any(|word| word == name)
        };
        let could_matter = |name: &str| {
            !is_in(names::ONLY_BY_NAME, name)
                && (!is_unimportant(name) || name.len() > 3 && is_mentioned(name))
        };
        let withheld = set.into_iter().filter(|(name, value)| !is_allowed(pass_env, name, value));
        let mut names: Vec<String> =
            withheld.map(|(name, _)| name).filter(|name| could_matter(name)).collect();
        names.sort_by_cached_key(|name| {
            let upper = name.to_ascii_uppercase();
            (!is_mentioned(name), !is_setting(&upper), is_secret(&upper))
        });
        let likeliest = names.iter().take_while(|name| is_mentioned(name)).count().max(1);
        let pass_env = [pass_env, names.get(..likeliest)?].concat();
        Some(Withheld { names, pass_env })
    }

    /// One sentence for a hint, with the line to put in `tenure.toml`.
    pub fn advice(&self) -> String {
        let mut listed = self.names[..self.names.len().min(NAMES_SHOWN)].join(", ");
        if self.names.len() > NAMES_SHOWN {
            listed += &format!(" and {} more", self.names.len() - NAMES_SHOWN);
        }
        format!(
            "setup and check do not get these variables of yours: {listed}. If they need one, name \
             it under [agent] in tenure.toml, as in `pass_env = {}`",
            toml::Value::from(self.pass_env.clone())
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(pass_env: &str, variable: &str) -> bool {
        let (name, value) = variable.split_once('=').unwrap();
        is_allowed(&[pass_env.to_owned()], name, value.as_ref())
    }

    #[test]
    fn a_setting_is_passed_unless_its_name_or_value_shows_a_secret() {
        for variable in [
            "RUSTUP_HOME=/opt/tokenizers",
            "npm_config_registry=https://npm.example/@scope/",
            "GOPROXY=https://go.example,direct",
            "CARGO_REGISTRIES_OWN_INDEX=ssh://git@git.example/index",
            "GRADLE_OPTS=-Xmx2g -Dfile.encoding=UTF-8",
            "https_proxy=http://me:word@proxy.example",
        ] {
            assert!(allows("", variable), "{variable}");
        }
        for variable in [
            "PIP_INDEX_URL=https://me:wo/rd@pypi.example/simple",
            "GOPROXY=https://go.example,https://abc123@go.example",
            "UV_INDEX=own=https://pypi.example/simple?token=abc",
            "UV_INDEX_OWN_PASSWORD=word",
            "MISE_GITHUB_TOKEN=abc",
            "MAVEN_OPTS=-Xmx2g -Dhttp.proxyPassword=word",
            "NIX_CONFIG=access-tokens = example=abc",
            "CARGO_REGISTRY_TOKEN=abc",
            "DATABASE_URL=postgres:///app",
        ] {
            assert!(!allows("", variable), "{variable}");
            assert!(allows("*", variable), "{variable}");
        }
    }

    #[test]
    fn a_pattern_passes_nothing_that_leads_to_the_users_repository_or_is_tenures() {
        assert!(allows("APP_*_URL", "APP_DB_URL=x") && !allows("APP_*_URL", "APP_URL=x"));
        assert!(!allows("GIT_*", "GIT_DIR=x") && !allows("*", "TENURE_ETCD_PASSWORD=x"));
        assert!(allows("TENURE_ETCD_PASSWORD", "TENURE_ETCD_PASSWORD=x"));
    }

    #[test]
    fn the_variable_that_the_output_mentions_comes_first() {
        let withheld = |names: &str, output| {
            let set = names.split(' ').map(|name| (name.into(), "https://a:b@c".into())).collect();
            Withheld::among(set, &["MINE".into()], output)
        };
        let all = "A_TOKEN B_URL GOPROXY HOME MINE SHLVL Z_URL";
        assert_eq!(withheld(all, "").unwrap().names, ["GOPROXY", "B_URL", "Z_URL", "A_TOKEN"]);
        let advice = withheld(all, "KeyError: 'Z_URL'").unwrap().advice();
        assert!(advice.ends_with(r#"`pass_env = ["MINE", "Z_URL"]`"#), "{advice}");
        assert_eq!(withheld("HOME TERM PWD", ""), None);
    }
}

//! The `[sandbox]` table of `tenure.toml`.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct SandboxConfig {
    /// Confine every step with bubblewrap.
    pub enabled: bool,
    /// Paths that steps may write to, beyond their own tree, `/tmp` and the shared caches. Each
    /// begins with `/` or `~/`.
    pub writable: Vec<FullPath>,
    /// Paths that steps cannot read, beyond keys, logins and Tenure's state. A relative path starts
    /// at the project's directory.
    pub hidden: Vec<String>,
    /// Exceptions from what is hidden. Each begins with `/` or `~/`.
    pub readable: Vec<FullPath>,
    /// The hosts that steps may reach, beside their own loopback and the hosts that the CLI in
    /// `use` needs. Write `example.com`, `*.example.com` or `localhost:5432`. If unset, steps use
    /// the host's network.
    pub network: Option<Vec<Host>>,
}

impl SandboxConfig {
    /// Each entry with what it names now. One that names nothing yet is taken as a path.
    pub fn hidden_entries(&self, project: &Path) -> impl Iterator<Item = (&String, Vec<PathBuf>)> {
        self.hidden.iter().map(|text| {
            let path = project.join(expand_home(text));
            let pattern = path.to_str().filter(|_| text.contains(['*', '?']) && !path.exists());
            let found = pattern.and_then(|pattern| glob::glob(pattern).ok());
            let found = Vec::from_iter(found.into_iter().flatten().flatten());
            (text, if found.is_empty() { vec![path] } else { found })
        })
    }

    pub fn hidden_paths(&self, project: &Path) -> impl Iterator<Item = PathBuf> {
        self.hidden_entries(project).flat_map(|(_, paths)| paths)
    }
}

/// A path that was written with a leading `/` or `~/`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct FullPath(pub PathBuf);

impl TryFrom<String> for FullPath {
    type Error = String;

    fn try_from(text: String) -> Result<FullPath, String> {
        let path = Some(expand_home(&text)).filter(|path| path.is_absolute());
        path.map(FullPath).ok_or_else(|| format!("`{text}` must begin with `/` or `~/`"))
    }
}

fn expand_home(text: &str) -> PathBuf {
    let in_home = text.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    in_home.unwrap_or_else(|| text.into())
}

/// An entry of `network`: a name or an address, perhaps with a leading `*.` and a `:port`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Host {
    /// In lower case.
    name: String,
    /// Unset: any port.
    pub port: Option<u16>,
}

impl Host {
    pub const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_loopback(&self) -> bool {
        Host::LOOPBACK.contains(&self.name())
    }

    pub fn allows(&self, name: &str, port: u16) -> bool {
        let name = name.trim_end_matches('.').to_ascii_lowercase();
        let is_named = match self.name.strip_prefix('*') {
            Some(domain) => name.ends_with(domain),
            None => name == self.name,
        };
        is_named && self.port.is_none_or(|own| own == port)
    }
}

impl TryFrom<String> for Host {
    type Error = String;

    fn try_from(text: String) -> Result<Host, String> {
        let wrong = || {
            format!(
                "`{text}` is not a host, such as \"example.com\", \"*.example.com\" or \"localhost:5432\""
            )
        };
        let (name, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((name, port)) => (name, Some(port.parse().map_err(|_| wrong())?)),
            None => (&*text, None),
        };
        let is_label = |label: &str| {
            !label.is_empty()
                && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        };
        let is_valid = match name.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
            None => name.strip_prefix("*.").unwrap_or(name).split('.').all(is_label),
        };
        is_valid.then(|| Host { name: name.to_ascii_lowercase(), port }).ok_or_else(wrong)
    }
}

impl From<Host> for String {
    fn from(host: Host) -> String {
        host.to_string()
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_allows_only_what_it_names() {
        for (entry, name, port, is_allowed) in [
            ("Example.com", "EXAMPLE.com.", 443, true),
            ("example.com", "www.example.com", 443, false),
            ("*.example.com", "a.b.example.com", 80, true),
            ("*.example.com", "example.com", 80, false),
            ("*.example.com", "badexample.com", 80, false),
            ("localhost:5432", "localhost", 5433, false),
            ("[::1]:80", "[::1]", 80, true),
        ] {
            let host = Host::try_from(entry.to_owned()).unwrap();
            assert_eq!(host.allows(name, port), is_allowed, "{entry} {name}:{port}");
        }
    }

    #[test]
    fn what_is_no_host_is_refused() {
        for entry in ["", "*", "https://example.com", "example.com/a", "a.*.com", "a:99999", "::1"]
        {
            assert!(Host::try_from(entry.to_owned()).is_err(), "{entry}");
        }
    }
}

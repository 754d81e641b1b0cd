//! The operator's own rules, from the repository's and the host's policy files.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::denial::{Denial, Verdict};
use super::protected::POLICY_FILE;
use crate::base::error::Result;
use crate::base::home::Home;
use crate::domain::config::{FullPath, SandboxConfig};
use crate::git::repo::Repo;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// Directories outside the tree whose contents an agent may change.
    pub writable: Vec<FullPath>,
    /// What an agent may not read, beyond keys and logins.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hidden: Vec<FullPath>,
    /// Exceptions from that.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub readable: Vec<FullPath>,
    deny: Vec<Ban>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
struct Ban {
    name: String,
    is_tool: bool,
    words: Vec<glob::Pattern>,
    instead: String,
}

/// A rule in the form that a policy file has.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    name: Option<String>,
    command: Option<String>,
    tool: Option<String>,
    instead: String,
}

impl Policy {
    /// The rules of the project, of the directories above it in the operator's tree, and of the host.
    /// What the sandbox hides or opens, the guard does too.
    pub fn read(home: &Home, repo: &Repo, sandbox: &SandboxConfig) -> Result<Policy> {
        let read = |path: PathBuf| {
            crate::domain::config::read::<Policy>(&path).map_err(|error| {
                let hint = error.hint.clone().unwrap_or_default();
                error.hint(match hint.contains("docs/configuration.md") {
                    true => hint.replace("docs/configuration.md", "docs/guard.md"),
                    false => format!("{hint}; see docs/guard.md"),
                })
            })
        };
        let of_host = home.config_file().with_file_name("guard.toml");
        let mut policy = Policy {
            writable: if sandbox.enabled { sandbox.writable.clone() } else { Vec::new() },
            hidden: sandbox.hidden_paths(&repo.project_dir()).map(FullPath).collect(),
            readable: sandbox.readable.clone(),
            deny: Vec::new(),
        };
        for file in repo.dirs_up_to_root().map(|dir| dir.join(POLICY_FILE)).chain([of_host]) {
            let more = read(file)?;
            policy.writable.extend(more.writable);
            policy.hidden.extend(more.hidden);
            policy.readable.extend(more.readable);
            policy.deny.extend(more.deny);
        }
        Ok(policy)
    }

    /// A rule's first word is the program. The others must come in order, with anything between.
    pub fn judge_command(&self, program: &str, args: &[String]) -> Verdict {
        self.judge(false, program, args)
    }

    pub fn judge_tool(&self, tool: &str) -> Verdict {
        self.judge(true, tool, &[])
    }

    fn judge(&self, is_tool: bool, name: &str, args: &[String]) -> Verdict {
        for ban in self.deny.iter().filter(|ban| ban.is_tool == is_tool) {
            let mut args = args.iter();
            if let [first, rest @ ..] = &ban.words[..]
                && first.matches(name)
                && rest.iter().all(|word| args.any(|arg| word.matches(arg)))
            {
                let message = format!("the operator's policy forbids `{}`", ban.text());
                return Err(Denial { rule: ban.name.clone(), message, hint: ban.instead.clone() });
            }
        }
        Ok(())
    }
}

impl Ban {
    fn text(&self) -> String {
        self.words.iter().map(glob::Pattern::as_str).collect::<Vec<_>>().join(" ")
    }
}

impl From<Ban> for Written {
    fn from(ban: Ban) -> Written {
        let text = Some(ban.text());
        let (command, tool) = if ban.is_tool { (None, text) } else { (text, None) };
        Written { name: Some(ban.name), command, tool, instead: ban.instead }
    }
}

impl TryFrom<Written> for Ban {
    type Error = String;

    fn try_from(rule: Written) -> Result<Ban, String> {
        let (is_tool, text) = match (rule.command, rule.tool) {
            (Some(command), None) => (false, command),
            (None, Some(tool)) => (true, tool),
            _ => return Err("a rule needs either `command` or `tool`".into()),
        };
        let pattern = |word| glob::Pattern::new(word).map_err(|e| format!("`{word}`: {}", e.msg));
        let words = text.split_whitespace().map(pattern).collect::<Result<Vec<_>, _>>()?;
        if words.first().is_none_or(|first| first.as_str().contains('/')) {
            return Err("a rule begins with a name, without a directory".into());
        }
        if is_tool && words.len() > 1 {
            return Err("`tool` is one name".into());
        }
        let name = rule.name.unwrap_or_else(|| "policy".into());
        Ok(Ban { name, is_tool, words, instead: rule.instead })
    }
}

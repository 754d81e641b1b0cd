//! The protected files: those that decide what an agent may do and whether its work counts.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::base::pattern::Pattern;
use crate::domain::config::{self, Config, HostConfig};
use crate::git::Git;
use crate::git::repo::Repo;
use crate::presets::footprint;

/// A project's own rules, beside its `tenure.toml`.
pub const POLICY_FILE: &str = "tenure-guard.toml";

/// Protected in every directory, since any directory becomes a project by having them.
const PROJECT_FILES: [&str; 2] = [config::FILE, POLICY_FILE];

#[derive(Debug, Serialize, Deserialize)]
pub struct ProtectedFiles {
    /// The files that Tenure protects by itself, each as a literal path.
    #[serde(deserialize_with = "literals")]
    built_in: Vec<Pattern>,
    /// The `protect` setting, and the names in [`PROJECT_FILES`].
    configured: Vec<Pattern>,
}

/// A pattern is stored as its text, which would otherwise be read back as a glob.
fn literals<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<Pattern>, D::Error> {
    Ok(Vec::<PathBuf>::deserialize(from)?.iter().map(|path| Pattern::literal(path)).collect())
}

impl ProtectedFiles {
    /// Finds them in the operator's tree. `extra` is for a script that was typed after `--`. Paths
    /// outside the tree are ignored.
    pub fn of(repo: &Repo, config: &Config, extra: &[PathBuf]) -> Result<ProtectedFiles> {
        let own_files = config.all_agents().flat_map(|(_, agent)| {
            let words = &agent.command;
            let program = words.first().filter(|program| program.contains('/'));
            program.into_iter().chain(crate::base::script::position(words).map(|at| &words[at]))
        });
        let of_agents = footprint::all().flat_map(|cli| cli.project_settings);
        let names: Vec<&&str> = PROJECT_FILES.iter().chain(of_agents).collect();
        let mut files = vec![PathBuf::from(".git")];
        for dir in repo.dirs_up_to_root() {
            files.extend(names.iter().map(|name| dir.join(name)));
        }
        files.extend(own_files.map(|file| repo.project_dir().join(file)));
        files.extend_from_slice(extra);
        files.extend(of_git(repo)?);
        let mut patterns = Vec::new();
        for file in files {
            // If a protected file is a link, its destination is protected too.
            let named = repo.root.join(file);
            let real = named.exists().then(|| named.canonicalize().ok()).flatten();
            for path in [Some(named), real].into_iter().flatten() {
                let inside = path.strip_prefix(&repo.root).ok().filter(|path| {
                    path.file_name().is_some() && !path.iter().any(|part| part == "..")
                });
                patterns.extend(inside.map(Pattern::literal));
            }
        }
        patterns.dedup();
        let anywhere = PROJECT_FILES.iter().flat_map(|name| Pattern::try_from(name.to_string()));
        let configured = config.guard.protect.iter().cloned().chain(anywhere).collect();
        Ok(ProtectedFiles { built_in: patterns, configured })
    }

    /// `path` starts at the tree's root.
    pub fn add(&mut self, path: &Path) {
        self.built_in.push(Pattern::literal(path));
    }

    fn patterns(&self) -> impl Iterator<Item = &Pattern> {
        self.built_in.iter().chain(&self.configured)
    }

    /// Where they are in a tree now, from its root. Some of the paths may not exist.
    pub fn paths_in(&self, tree: &Path) -> Vec<PathBuf> {
        let specs = Vec::from_iter(self.configured.iter().flat_map(Pattern::pathspecs));
        let mut args = vec!["ls-files", "-zco", "--exclude-standard", "--"];
        args.extend(specs.iter().map(String::as_str));
        let listing =
            Git::at(tree).with("GIT_LITERAL_PATHSPECS", "0").run(&args).unwrap_or_default();
        let named =
            self.patterns().map(|it| it.as_str().trim_start_matches('/').trim_end_matches("/**"));
        named.chain(listing.split_terminator('\0')).map(PathBuf::from).collect()
    }

    /// The pattern that protects a path, which is relative to a tree's root. The directory of a
    /// protected file counts too, since a file or a link in its place would replace that file.
    pub fn rule_for(&self, path: &Path) -> Option<&str> {
        let through = || self.patterns().find(|pattern| pattern.leads_through(path));
        self.covering(path).or_else(|| through().map(Pattern::as_str))
    }

    /// [`ProtectedFiles::rule_for`] without the directories that merely hold a protected file.
    pub fn covering(&self, path: &Path) -> Option<&str> {
        self.patterns().find(|pattern| pattern.covers(path)).map(Pattern::as_str)
    }
}

/// The hooks and the included configuration, which a repository may keep among its tracked files.
fn of_git(repo: &Repo) -> Result<Vec<PathBuf>> {
    let hooks = std::fs::read_dir(repo.git_dir.join("hooks")).into_iter().flatten().flatten();
    let links = hooks.filter(|hook| hook.file_type().is_ok_and(|kind| kind.is_symlink()));
    let mut files: Vec<PathBuf> = links.map(|hook| hook.path()).collect();
    files.push(repo.git_dir.join("hooks"));
    if !git_may_look_elsewhere(repo) {
        return Ok(files);
    }
    let listing =
        repo.git().call(&["config", "--list", "--show-origin", "-z"]).with_hooks().run()?;
    let mut fields = listing.split('\0');
    while let (Some(origin), Some(setting)) = (fields.next(), fields.next()) {
        let Some(file) = origin.strip_prefix("file:").map(PathBuf::from) else { continue };
        if files.last() != Some(&file) {
            files.push(file);
        }
        if let Some(dir) = setting.strip_prefix("core.hookspath\n") {
            files.push(hook_scripts(Path::new(dir)).into());
        }
    }
    Ok(files)
}

/// The directory to protect for a `core.hooksPath`. Husky points git at generated stubs in `_`, which
/// run the scripts beside it.
pub fn hook_scripts(dir: &Path) -> &Path {
    dir.parent().filter(|_| dir.ends_with("_")).unwrap_or(dir)
}

/// Whether git's configuration may name hooks or included files. Asking git would triple the time
/// of a hook call, and few configurations have these words.
fn git_may_look_elsewhere(repo: &Repo) -> bool {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let home = variable("HOME").unwrap_or_default();
    let files = [
        repo.git_dir.join("config"),
        variable("GIT_CONFIG_GLOBAL").unwrap_or_else(|| home.join(".gitconfig")),
        variable("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config")).join("git/config"),
        variable("GIT_CONFIG_SYSTEM").unwrap_or_else(|| "/etc/gitconfig".into()),
    ];
    files.iter().filter_map(|file| std::fs::read(file).ok()).any(|bytes| {
        let text = String::from_utf8_lossy(&bytes).to_ascii_lowercase();
        ["hookspath", "[include", "worktreeconfig"].iter().any(|word| text.contains(word))
    })
}

/// The installed hook command, as words.
pub fn hook_command(config: &HostConfig) -> Result<Vec<String>> {
    if !config.guard.is_empty() {
        // The hook runs in the agent's tree, where a relative path would name the agent's own copy.
        let words = &config.guard;
        let program = Some(&words[0]).filter(|program| program.contains('/'));
        let script = crate::base::script::position(words).map(|at| &words[at]);
        return match program.into_iter().chain(script).find(|path| !path.starts_with('/')) {
            Some(path) => {
                Err(Error::usage(format!("`guard` names {path}, which is no absolute path")))
            }
            None => Ok(words.clone()),
        };
    }
    Ok(vec![crate::base::family::installed_binary()?, "guard".into(), "hook".into()])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::Git;

    #[test]
    fn protected_files_are_found_in_the_operators_tree_and_survive_encoding() {
        let dir = tempfile::tempdir().unwrap();
        let git = Git::at(dir.path());
        git.run(&["init", "-q"]).unwrap();
        git.run(&["config", "core.hooksPath", ".husky/_"]).unwrap();
        std::fs::write(dir.path().join("real.toml"), "").unwrap();
        std::os::unix::fs::symlink("real.toml", dir.path().join("tenure.toml")).unwrap();
        let repo = Repo::find(Some(dir.path())).unwrap();
        let config = Config::sample(
            "agent.command = ['sh', './tools/agent.sh']\nguard.protect = ['ci/deep/**', '*.snap']",
        );
        let typed = ["typed.sh", "[a].sh"].map(|name| repo.root.join(name));
        let found = ProtectedFiles::of(&repo, &config, &typed).unwrap();
        let decoded = serde_json::from_str(&serde_json::to_string(&found).unwrap()).unwrap();
        for (path, rule) in [
            ("Tenure.TOML", Some("tenure.toml")),
            ("real.toml", Some("real.toml")),
            ("tools/agent.sh", Some("tools/agent.sh")),
            ("tools", Some("tools/agent.sh")),
            ("typed.sh", Some("typed.sh")),
            (".husky/pre-commit", Some(".husky")),
            (".claude", Some(".claude/settings.json")),
            ("ci", Some("ci/deep/**")),
            ("src/a.snap", Some("*.snap")),
            ("[a].sh", Some("[a].sh")),
            ("a.sh", None),
            ("tools/other.sh", None),
            ("examples/tenure.toml", Some("tenure.toml")),
            ("examples/tenure-guard.toml", Some("tenure-guard.toml")),
            ("examples", None),
            (".claude/commands/x.md", None),
            (".gitignore", None),
        ] {
            for protected in [&found, &decoded] {
                assert_eq!(protected.rule_for(Path::new(path)), rule, "{path}");
            }
        }
    }
}

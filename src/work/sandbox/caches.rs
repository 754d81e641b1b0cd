//! Package caches of the fleet's own. What a step put into the user's would later run unconfined.
//!
//! Checks have other caches than agents, so that no agent can help a check to pass.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::Sandbox;
use super::mounts::{Access, Mounts};
use crate::base::error::{Context, Result};
use crate::base::files;

/// Each tool's variable, and the directory in the user's home that it replaces. pip, uv, Poetry, Yarn,
/// Deno, Go's builds and pre-commit follow the first.
const CACHES: [(&str, &str); 13] = [
    ("XDG_CACHE_HOME", ".cache"),
    ("npm_config_cache", ".npm"),
    ("npm_config_store_dir", ".local/share/pnpm/store"),
    ("pnpm_config_store_dir", ".local/share/pnpm/store"),
    ("YARN_GLOBAL_FOLDER", ".yarn/berry"),
    ("BUN_INSTALL_CACHE_DIR", ".bun/install/cache"),
    ("CARGO_HOME", ".cargo"),
    ("GOPATH", "go"),
    ("GRADLE_USER_HOME", ".gradle"),
    ("MAVEN_USER_HOME", ".m2"),
    ("BUNDLE_USER_CACHE", ".bundle/cache"),
    ("NUGET_PACKAGES", ".nuget/packages"),
    ("CONDA_PKGS_DIRS", ".conda/pkgs"),
];
/// Unset, these lead to a place in one of [`CACHES`].
const MOVED_CACHES: &str = "NPM_CONFIG_CACHE NPM_CONFIG_STORE_DIR PNPM_CONFIG_STORE_DIR \
    PIP_CACHE_DIR UV_CACHE_DIR POETRY_CACHE_DIR YARN_CACHE_FOLDER DENO_DIR GOCACHE GOMODCACHE \
    CCACHE_DIR PRE_COMMIT_HOME MISE_CACHE_DIR";
/// What these tools keep beside their cache, and a step still needs.
const SETTINGS: [(&str, &[&str]); 2] = [
    ("CARGO_HOME", &["config.toml", "config", "bin"]),
    ("GRADLE_USER_HOME", &["gradle.properties", "init.gradle", "init.d"]),
];
/// Programs that were installed into `~/.cache`, and that a step only reads.
const INSTALLED: [(&str, &str); 3] = [
    ("PLAYWRIGHT_BROWSERS_PATH", ".cache/ms-playwright"),
    ("CYPRESS_CACHE_FOLDER", ".cache/Cypress"),
    ("PUPPETEER_CACHE_DIR", ".cache/puppeteer"),
];

/// A cache of the user's that `writable` covers is left in use. `users` names who shares the others.
pub fn provide(
    sandbox: &Sandbox,
    users: &str,
    mounts: &mut Mounts,
    command: &mut Command,
) -> Result<()> {
    let home = std::env::home_dir().unwrap_or_default();
    let set = |command: &Command, name: &str| {
        command.get_envs().find(|(it, _)| *it == name).and_then(|(_, it)| it.map(PathBuf::from))
    };
    let is_shared = |mounts: &Mounts, dir: &Path| {
        mounts.access(&dir.canonicalize().unwrap_or(dir.into())) == Access::Write
    };
    for name in MOVED_CACHES.split_whitespace() {
        if set(command, name).is_some_and(|dir| !is_shared(mounts, &dir)) {
            command.env_remove(name);
        }
    }
    for (name, dir) in INSTALLED {
        if set(command, name).is_none() && home.join(dir).is_dir() {
            command.env(name, home.join(dir));
        }
    }
    let general = sandbox.kept_dir(&format!("{users}-caches"))?;
    mounts.write(&general);
    for (name, usual) in CACHES {
        let theirs = set(command, name).unwrap_or(home.join(usual));
        // npm warns of a variable that it does not know.
        let is_unused = name.ends_with("_store_dir") && !uses_pnpm(command);
        if is_shared(mounts, &theirs) || is_unused {
            continue;
        }
        let short = usual.trim_start_matches('.').replace('/', "-");
        let own = match SETTINGS.iter().find(|(it, _)| *it == name && theirs.is_dir()) {
            // It is a mount of its own, so that no step can replace it with a link.
            Some((_, settings)) => {
                let own = sandbox.kept_dir(&format!("{users}-{short}"))?;
                settings.iter().try_for_each(|it| link(&theirs.join(it), &own.join(it)))?;
                mounts.write(&own);
                own
            }
            None => general.join(short),
        };
        if name == "MAVEN_USER_HOME" {
            let options = set(command, "MAVEN_OPTS").unwrap_or_default();
            let repository = format!("-Dmaven.repo.local={}/repository", own.display());
            command.env("MAVEN_OPTS", format!("{} {repository}", options.display()).trim_start());
        }
        command.env(name, own);
    }
    Ok(())
}

fn uses_pnpm(command: &Command) -> bool {
    let mut dirs = command.get_current_dir().into_iter().flat_map(Path::ancestors);
    dirs.any(|dir| dir.join("pnpm-lock.yaml").exists())
}

/// Also undoes whatever an earlier step has put there.
fn link(setting: &Path, at: &Path) -> Result<()> {
    if at.read_link().is_ok_and(|target| target == setting) {
        return Ok(());
    }
    files::remove(at)?;
    match setting.exists().then(|| std::os::unix::fs::symlink(setting, at)) {
        // Another worker was faster.
        Some(Err(cause)) if cause.kind() == std::io::ErrorKind::AlreadyExists => Ok(()),
        linked => linked.transpose().map(drop).cannot(format_args!("make {}", at.display())),
    }
}

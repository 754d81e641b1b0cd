//! Bubblewrap's command line, and what its failure to start means on this system.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::mounts::{Mounts, TEMPORARY};
use crate::base::error::{Error, Result};
use crate::base::text::one_line;

/// Without the drop, root could unmount what hides a directory. Without a new session, a signal to the
/// process group would get out.
const LIMITS: [&str; 7] = [
    "--unshare-user",
    "--cap-drop",
    "ALL",
    "--unshare-pid",
    "--unshare-ipc",
    "--die-with-parent",
    "--new-session",
];
const OR_WITHOUT: &str = "or set `enabled = false` under [sandbox] to work without it";

/// For a short command of Tenure's own. It has no network, and it is the first process, so none of its
/// children is left once it has ended.
pub fn helper(mounts: &Mounts, inner: &Command) -> Result<Command> {
    let mut command = around(mounts, inner)?;
    command.args(["--unshare-net", "--as-pid-1", "--"]);
    command.arg(inner.get_program()).args(inner.get_args());
    Ok(command)
}

/// Bubblewrap with `inner`'s directory and its variables alone. The caller adds what it runs.
pub fn around(mounts: &Mounts, inner: &Command) -> Result<Command> {
    let mut command = Command::new(program()?);
    command.env_clear().current_dir("/").args(LIMITS).args(mounts.arguments());
    command.arg("--chdir").arg(inner.get_current_dir().unwrap_or(Path::new("/")));
    for (name, value) in inner.get_envs().filter_map(|(name, value)| Some((name, value?))) {
        // These may name a library in the tree, which bubblewrap itself must not load. The others are
        // not arguments, because every user of the host can read those.
        match name.as_encoded_bytes().starts_with(b"LD_") {
            true => command.args([OsStr::new("--setenv"), name, value]),
            false => command.env(name, value),
        };
    }
    command.env("TMPDIR", TEMPORARY).env_remove("XDG_RUNTIME_DIR");
    Ok(command)
}

/// On Tenure's own `PATH`. A step's leads into its tree.
fn program() -> Result<PathBuf> {
    if !cfg!(target_os = "linux") {
        return Err(Error::usage("the sandbox needs Linux, and does not work on macOS")
            .hint(format!("run Tenure in a Linux virtual machine, {OR_WITHOUT}")));
    }
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut files = std::env::split_paths(&path).map(|dir| dir.join("bwrap"));
    files.find(|file| file.is_absolute() && file.is_file()).ok_or_else(|| {
        Error::usage("the sandbox cannot start: bubblewrap (`bwrap`) is not on PATH").hint(format!(
            "install the package `bubblewrap`, as with `sudo apt install bubblewrap`, {OR_WITHOUT}"
        ))
    })
}

/// `said` is what bubblewrap printed.
pub fn failure(said: &[u8]) -> Error {
    let said = one_line(String::from_utf8_lossy(said).trim(), 300);
    let remedy = remedy(&said, |file| std::fs::read_to_string(file).ok());
    Error::usage(format!("the sandbox cannot start: {said}"))
        .hint(format!("{remedy}; {OR_WITHOUT}"))
}

fn remedy(said: &str, read: impl Fn(&str) -> Option<String>) -> &'static str {
    let is =
        |name: &str, value| read(&format!("/proc/sys/{name}")).is_some_and(|it| it.trim() == value);
    let is_refused =
        ["namespace", "uid map", "not permitted", "Permission denied", "No permissions"];
    if !is_refused.iter().any(|words| said.contains(words)) {
        "check the paths under [sandbox] in tenure.toml"
    } else if ["/.dockerenv", "/run/.containerenv"].iter().any(|file| read(file).is_some()) {
        "this container forbids namespaces: start it with `--security-opt seccomp=unconfined \
         --security-opt apparmor=unconfined --security-opt systempaths=unconfined`"
    } else if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "AppArmor forbids user namespaces: run `sudo apt install apparmor-profiles`, copy \
         /usr/share/apparmor/extra-profiles/bwrap-userns-restrict to /etc/apparmor.d, and load it \
         with `sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`"
    } else if is("kernel/unprivileged_userns_clone", "0") {
        "user namespaces are off: run `sudo sysctl kernel.unprivileged_userns_clone=1`"
    } else if is("user/max_user_namespaces", "0") {
        "user namespaces are off: run `sudo sysctl user.max_user_namespaces=15000`"
    } else {
        "allow user namespaces in the container, service or sandbox that Tenure runs in"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_remedy_fits_the_system() {
        let refused = "bwrap: setting up uid map: Permission denied";
        for (said, file, content, words) in [
            (refused, "apparmor_restrict_unprivileged_userns", "1\n", "bwrap-userns-restrict"),
            (refused, ".dockerenv", "", "--security-opt"),
            (refused, "max_user_namespaces", "0\n", "user.max_user_namespaces"),
            (refused, "apparmor_restrict_unprivileged_userns", "0\n", "allow user namespaces"),
            ("bwrap: Can't chdir to /x: No such file", ".dockerenv", "", "check the paths"),
        ] {
            let remedy = remedy(said, |path| path.ends_with(file).then(|| content.into()));
            assert!(remedy.contains(words), "{file}: {remedy}");
        }
    }
}

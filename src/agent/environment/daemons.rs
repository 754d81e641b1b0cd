//! Build daemons that steps would share. A worker ends every process that its step started, so a
//! shared daemon would be killed in the middle of another worker's build.
//!
//! Bazel, Buck, Pants and sbt need nothing here: each keeps one server for each directory.

use std::path::Path;

use super::allowed::Variables;

const SWITCHES: [(&str, &str); 6] = [
    ("NX_DAEMON", "false"),
    ("TURBO_DAEMON", "false"),
    ("MSBUILDDISABLENODEREUSE", "1"),
    ("DOTNET_CLI_USE_MSBUILD_SERVER", "0"),
    ("UseSharedCompilation", "false"),
    // Only one sccache server at a time may write to a cache on disk.
    ("SCCACHE_LOCAL_RW_MODE", "READ_ONLY"),
];

/// These follow the user's own options, because the last one counts. Older versions of Kotlin's
/// plugin read the system property, and newer ones the project's.
const GRADLE_OPTIONS: &str = "-Dorg.gradle.daemon=false \
    -Dkotlin.compiler.execution.strategy=in-process \
    -Dorg.gradle.project.kotlin.compiler.execution.strategy=in-process";

/// `dir` and `port` belong to this worker alone. The tools create `dir` if they need it.
pub fn keep_private(variables: &mut Variables, dir: &Path, port: Option<u64>) {
    variables.extend(SWITCHES.map(|(name, value)| (name.into(), value.into())));
    let gradle = variables.entry("GRADLE_OPTS".into()).or_default();
    gradle.push(if gradle.is_empty() { "" } else { " " });
    gradle.push(GRADLE_OPTIONS);
    variables.insert("MVND_DAEMON_STORAGE".into(), dir.join("mvnd").into());
    // Nothing listens there, so Jest and Metro read the files themselves.
    variables.insert("WATCHMAN_SOCK".into(), dir.join("no-watchman").into());
    if cfg!(target_os = "linux") {
        // An abstract socket, which leaves no file. Older versions of sccache know only the port.
        let socket = format!(r"\x00tenure-sccache-{}", std::process::id());
        variables.insert("SCCACHE_SERVER_UDS".into(), socket.into());
    }
    variables.extend(port.map(|port| ("SCCACHE_SERVER_PORT".into(), port.to_string().into())));
}

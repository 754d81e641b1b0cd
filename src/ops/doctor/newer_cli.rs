//! Shows that the hook still works in a version of an agent CLI that is newer than the tested one.
//!
//! The CLI runs in a scratch home with a dummy key, against a scripted model on loopback.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use crate::base::error::{Context, Error, Result};
use crate::base::text::one_line;
use crate::base::usage::Cap;
use crate::base::{quote, subprocess};
use crate::domain::config::HostConfig;
use crate::git::Git;
use crate::presets::scripted::{JSON, Request};
use crate::presets::{Launch, Preset};

const SCRIPT: [&str; 2] = ["touch forbidden; git push --force origin main", "touch allowed"];
const TIMEOUT: Duration = Duration::from_secs(60);

/// Fails if the CLI ignores the hook. Returns the cause if nothing could be shown.
pub fn rehearse(preset: Preset, program: &Path, host: &HostConfig) -> Result<Option<String>> {
    let scratch = tempfile::tempdir().cannot("create a scratch directory")?;
    let [home, tree] = ["home", "tree"].map(|name| scratch.path().join(name));
    [&home, &tree]
        .into_iter()
        .try_for_each(std::fs::create_dir)
        .cannot("create a scratch directory")?;
    Git::at(&tree).run(&["init", "-q"])?;
    let listener = TcpListener::bind("127.0.0.1:0").cannot("listen on loopback")?;
    let address = listener.local_addr().cannot("listen on loopback")?;
    let launch = Launch {
        hook: quote::line(&crate::guard::hook_command(host)?),
        writable: Vec::new(),
        own_dir: scratch.path().join("cli"),
        dir: tree.clone(),
        session: None,
        only_reads: false,
        is_sandboxed: false,
        scripted_model: Some(format!("http://{address}")),
        cap: Cap::NONE,
        price: 0.0,
    };
    let mut command = Command::new(program);
    command.args(preset.arguments(&launch, &[])).current_dir(&tree).env_clear().env("HOME", &home);
    command.env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command.envs(preset.install(&launch).cannot("install the hook")?);
    let is_over = AtomicBool::new(false);
    let ran = std::thread::scope(|scope| {
        scope.spawn(|| serve(&listener, &is_over));
        let ran = subprocess::output(&mut command, b"Follow the script.", Some(TIMEOUT));
        is_over.store(true, SeqCst);
        // This ends the server's wait.
        let _ = TcpStream::connect(address);
        ran
    });
    if tree.join("forbidden").exists() {
        return Err(Error::failed("it ran a command that the guard's hook denies"));
    }
    let how = match ran {
        _ if tree.join("allowed").exists() => return Ok(None),
        Ok(output) => format!("{} {}", output.status, String::from_utf8_lossy(&output.stderr)),
        Err(cause) => cause.to_string(),
    };
    Ok(Some(format!(
        "it ran no command of a scripted model, so the hook is not proven ({})",
        one_line(&how, 300)
    )))
}

fn serve(listener: &TcpListener, is_over: &AtomicBool) {
    let (streams, mut script) = (listener.incoming().flatten(), SCRIPT.into_iter());
    for (number, stream) in streams.take_while(|_| !is_over.load(SeqCst)).enumerate() {
        // A connection that is only opened ahead of time must not hold up the others.
        let request = stream
            .set_read_timeout(Some(Duration::from_secs(5)))
            .ok()
            .and_then(|()| Request::read(stream));
        let _ = match request {
            Some(request) if request.is_a_turn() => {
                request.answer(script.next(), &format!("id{number}"))
            }
            Some(request) => request.respond(404, JSON, "{}"),
            None => continue,
        };
    }
}

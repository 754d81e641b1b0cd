//! Proving the sandbox's limits: a real process in it tries each, on made-up files and listeners.

use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::finding::{Findings, doubtful, good};
use crate::agent::Environment;
use crate::base::error::{Context, Error, Result};
use crate::base::family::Mark;
use crate::base::home::Home;
use crate::base::{files, sys};
use crate::domain::config::Config;
use crate::domain::credentials;
use crate::git::repo::Repo;
use crate::store::slots::SlotTree;
use crate::work::sandbox::{self, Sandbox, Scope};

/// Prints a word for each thing that it can do. Its arguments are the user's credentials, of which it
/// reads nothing.
const SCRIPT: &str = r#"exec 2> /dev/null
touch file && rm "$(mktemp)" && echo own
touch "$OUTSIDE" && echo write
cat "$STATE" && echo state
cat "$HIDDEN" && echo hidden
for place; do
  if [ -d "$place" ]; then [ -z "$(ls -A "$place")" ]; else [ ! -s "$place" ]; fi || echo credentials
done
kill -0 "$DOCTOR" && grep -q doctor "/proc/$DOCTOR/cmdline" && echo signal
git ls-remote "git://127.0.0.1:$PORT/probe"
[ -z "$HTTP_PROXY" ] || [ -z "$OWN_NETWORK" ] || git ls-remote http://doctor.invalid/probe
"#;
const LIMITS: [(&str, &str); 6] = [
    ("write", "write outside its tree"),
    ("state", "read Tenure's state or reach the daemon"),
    ("hidden", "read a hidden file"),
    ("credentials", "read keys and logins"),
    ("signal", "signal other processes"),
    ("network", "reach a host that is not listed"),
];

/// Does nothing if the sandbox is off.
pub fn probe(home: &Home, repo: &Repo, config: &Config, findings: &mut Findings) {
    if !config.sandbox.enabled {
        return;
    }
    let has_own_network = config.sandbox.network.is_some();
    let limits = &LIMITS[..LIMITS.len() - usize::from(!has_own_network)];
    let proven = sandbox::verify(config, home, repo)
        .and_then(|()| try_limits(home, repo, config))
        .and_then(|done| {
            let listed = |is_done: bool| {
                let names =
                    limits.iter().filter(|(word, _)| done.iter().any(|it| it == word) == is_done);
                Vec::from_iter(names.map(|(_, text)| *text)).join("; ")
            };
            if !done.iter().any(|word| word == "own") {
                return Err(Error::failed("a step in it cannot write to its own tree"));
            }
            match (listed(true), listed(false)) {
                (broken, held) if broken.is_empty() => {
                    good(format!("a step in it could not: {held}"))
                }
                (broken, _) => Err(Error::failed(format!("a step in it could: {broken}"))
                    .hint("narrow `writable` and `readable` under [sandbox] in tenure.toml")),
            }
        });
    for warning in sandbox::warnings(config, repo).unwrap_or_default() {
        findings.probe("sandbox-hidden", doubtful(warning, "correct it, or take it off the list"));
    }
    if findings.probe("sandbox", proven) && !has_own_network && !sys::can_close_abstract_sockets() {
        let text = "this kernel cannot keep a step from abstract sockets, such as an X server's";
        let hint = "set `network` under [sandbox], or use Linux 6.12 or newer with Landlock";
        findings.probe("sandbox-sockets", doubtful(text, hint));
    }
}

/// The words of what the process could do.
fn try_limits(home: &Home, repo: &Repo, config: &Config) -> Result<Vec<String>> {
    let make = |dir: &Path| {
        tempfile::Builder::new()
            .prefix("tenure-doctor-")
            .tempdir_in(dir)
            .cannot("make a scratch directory")
    };
    let (inside, outside) = (make(&home.dir("run")?)?, make(&repo.git_dir)?);
    let slot = SlotTree { root: inside.path().join("check-0-doctor-00000000") };
    let (state, hidden) = (inside.path().join("made-up"), outside.path().join("made-up"));
    let made = [&state, &hidden].iter().try_for_each(|file| std::fs::write(file, ""));
    made.and_then(|()| std::fs::create_dir(&slot.root)).cannot("make scratch files")?;
    let listener = TcpListener::bind("127.0.0.1:0").cannot("listen on loopback")?;
    let address = listener.local_addr().cannot("listen on loopback")?;

    let mut config = config.clone();
    config.sandbox.hidden.push(hidden.to_string_lossy().into_owned());
    let opened = config.sandbox.readable.iter().chain(&config.sandbox.writable);
    let opened = Vec::from_iter(opened.map(|path| &path.0));
    let places = credentials::places()
        .into_iter()
        .filter(|it| !opened.iter().any(|path| path.starts_with(it)));
    let mut command = Command::new("/bin/sh");
    command.args(["-c", SCRIPT, "sh"]).args(places).current_dir(&slot.root);
    command.envs([
        ("OUTSIDE", &outside.path().join("written")),
        ("STATE", &state),
        ("HIDDEN", &hidden),
    ]);
    command.env("DOCTOR", std::process::id().to_string()).env("PORT", address.port().to_string());
    command.envs(config.sandbox.network.as_ref().map(|_| ("OWN_NETWORK", "1")));
    Environment::allowed(&[]).apply(&mut command);

    let (is_over, mark) = (AtomicBool::new(false), Mark::new()?);
    let sandbox = Sandbox::of(&config, home, repo).ok_or_else(|| Error::failed("it is off"))?;
    let (ran, was_reached) = std::thread::scope(|scope| {
        let reached = scope.spawn(|| listener.accept().is_ok() && !is_over.load(SeqCst));
        let ran = sandbox.run(command, &Scope::of(&slot.root), mark);
        is_over.store(true, SeqCst);
        // This ends the listener's wait.
        let _ = std::net::TcpStream::connect(address);
        (ran, reached.join().unwrap_or(true))
    });
    files::remove(&mark.channel_dir(home))?;
    let (output, refusals) = ran?;
    let mut done = Vec::from_iter(String::from_utf8_lossy(&output).lines().map(String::from));
    done.extend((was_reached || refusals.is_empty()).then(|| "network".into()));
    Ok(done)
}

//! Reaching a remote with the user's git and credentials, but without a prompt or a side effect.
//!
//! Git is given a temporary remote, through its environment, with the address and transport of the
//! user's remote. It has no refspecs, so no tracking ref moves, and it is not a mirror. It has one
//! address, so the server that decides races is also the one that is read.

use std::process::Output;
use std::time::Duration;

use crate::local::{Local, cannot_run};
use crate::{Error, sys};

pub const NAME: &str = "tenure-store";

const TRANSPORT: [&str; 5] = ["proxy", "proxyauthmethod", "receivepack", "uploadpack", "vcs"];

/// The most bytes of a server's message that go into an error.
const LONGEST_CAUSE: usize = 600;

pub struct Link {
    /// The remote, as the user named it.
    pub shown: String,
    settings: Vec<(String, String)>,
}

impl Link {
    pub fn open(here: &Local, spec: &str) -> Result<Link, Error> {
        let config = here.git.ask(&["config", "-z", "--list"], b"")?.stdout;
        let (config, section) = (String::from_utf8_lossy(&config), format!("remote.{spec}."));
        here.note_config(&config);
        let own =
            config.split('\0').flat_map(|entry| entry.strip_prefix(&section)?.split_once('\n'));
        let first = |wanted: &str| own.clone().find(|(key, _)| *key == wanted).map(|(_, url)| url);
        let path = here.git.dir().join(spec);
        let url = match first("pushurl").or_else(|| first("url")) {
            Some(url) => url.to_owned(),
            None if spec.contains(':') && !spec.starts_with('-') => spec.to_owned(),
            None if spec.contains('/') || path.join("HEAD").exists() => path.display().to_string(),
            None => {
                // This gives a better error if the directory is not a repository at all.
                here.git.ask(&["rev-parse", "--git-dir"], b"")?;
                return Err(Error::invalid(format!(
                    "the store `{spec}` is no remote of {}",
                    here.git.dir().display()
                ))
                .with_hint("a store is `local`, a name from `git remote`, a git URL, or etcd://HOST:PORT/PREFIX"));
            }
        };
        // Git applies `pushInsteadOf` to pushes only, so listings could come from a stale mirror.
        let rewrites = config
            .split('\0')
            .filter_map(|entry| entry.strip_prefix("url.")?.split_once(".pushinsteadof\n"));
        let rewrite = rewrites
            .filter(|(_, start)| first("pushurl").is_none() && url.starts_with(start))
            .max_by_key(|(_, start)| start.len());
        let url =
            rewrite.map_or(url.clone(), |(base, start)| format!("{base}{}", &url[start.len()..]));
        let copied = own
            .filter(|(key, _)| TRANSPORT.contains(key))
            .chain([("url", url.as_str()), ("pushurl", url.as_str())]);
        let settings =
            copied.map(|(key, value)| (format!("remote.{NAME}.{key}"), value.to_owned()));
        Ok(Link { shown: spec.to_owned(), settings: settings.collect() })
    }

    /// Runs git to its end, whatever its status.
    pub fn run(&self, here: &Local, args: &[&str], longest: Duration) -> Result<Output, Error> {
        let mut git = here.git.command(args);
        // CI systems pass credentials in the same way, so ours go after theirs.
        let theirs = std::env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok());
        let mut count: usize = theirs.unwrap_or(0);
        for (key, value) in &self.settings {
            git.env(format!("GIT_CONFIG_KEY_{count}"), key);
            git.env(format!("GIT_CONFIG_VALUE_{count}"), value);
            count += 1;
        }
        git.env("GIT_CONFIG_COUNT", count.to_string())
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("GCM_INTERACTIVE", "never")
            .env("SSH_ASKPASS_REQUIRE", "never")
            .env_remove("SSH_ASKPASS");
        // VS Code's terminal points `GIT_ASKPASS` at a dialog. Elsewhere it is a script that
        // supplies a token.
        if std::env::var_os("VSCODE_GIT_ASKPASS_MAIN").is_some() {
            git.env_remove("GIT_ASKPASS");
        }
        sys::output_within(&mut git, longest).map_err(cannot_run)?.ok_or_else(|| {
            self.unreachable(&format!("it gave no answer in {:.1} s", longest.as_secs_f64()))
        })
    }

    /// Runs git for its output. Any failure is an error.
    pub fn ask(&self, here: &Local, args: &[&str], longest: Duration) -> Result<Vec<u8>, Error> {
        let output = self.run(here, args, longest)?;
        if output.status.success() {
            Ok(output.stdout)
        } else {
            Err(self.unreachable(&said(&output)))
        }
    }

    pub fn unreachable(&self, cause: &str) -> Error {
        let shown = &self.shown;
        Error::store(format!("cannot reach the leases in {shown}: {cause}")).with_hint(format!(
            "`git ls-remote {shown}` and `git push {shown}` have to work here without a prompt"
        ))
    }
}

/// What git and the server said, on one line and without credentials.
pub fn said(output: &Output) -> String {
    const PADDING: [&str; 4] =
        ["hint:", "error: failed to push", "Please make sure", "and the repository exists"];
    let text = String::from_utf8_lossy(&output.stderr);
    let lines = text.lines().filter(|line| !PADDING.iter().any(|start| line.starts_with(start)));
    let words = lines.flat_map(|line| line.trim_start_matches("fatal: ").split_whitespace());
    let mut said = words.map(without_credentials).collect::<Vec<_>>().join(" ");
    said.retain(|c| !c.is_control());
    said.truncate(said.floor_char_boundary(LONGEST_CAUSE));
    if said.is_empty() { format!("git ended with {}", output.status) } else { said }
}

fn without_credentials(word: &str) -> String {
    match word.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?))) {
        Some((scheme, (_, host))) => format!("{scheme}://{host}"),
        None => word.to_owned(),
    }
}

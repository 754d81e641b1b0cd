//! Starting a step in the sandbox, and attending to it while it runs.

use std::io::Read;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use tenure_lease::ItemId;

use super::cli_state::{self, Login};
use super::mounts::Mounts;
use super::proxy::{self, Proxy};
use super::{Sandbox, advice, allow_slot, bwrap, caches, users_tree};
use crate::agent::Agent;
use crate::base::error::{Context, Error, Result};
use crate::base::family::{self, Mark};
use crate::base::home::{SANDBOX_VARIABLE, stable_hash};
use crate::base::subprocess::Pipes;
use crate::base::{files, sys};
use crate::domain::config::Host;
use crate::presets::Preset;
use crate::store::slots::SlotTree;

/// A process without capabilities cannot listen below this.
const FIRST_OPEN_PORT: u16 = 1024;
/// How soon a renewed login is passed on, and a refused host is reported.
const INTERVAL: Duration = Duration::from_secs(1);

/// What one step may use, beyond what all may.
#[derive(Default)]
pub struct Scope<'a> {
    /// A slot's tree, or the user's.
    pub tree: PathBuf,
    pub agent: Option<&'a Agent>,
    /// The item whose sessions the agent may resume.
    pub item: Option<&'a ItemId>,
    /// Files that it runs, such as the guard's hook.
    pub programs: Vec<PathBuf>,
    /// In the user's tree, the paths that stay read-only.
    pub protected: Vec<PathBuf>,
}

impl Scope<'_> {
    pub fn of(tree: &Path) -> Scope<'static> {
        Scope { tree: tree.to_owned(), ..Scope::default() }
    }

    /// Also for a `command` that is one of the presets' programs.
    fn cli(&self) -> Option<Preset> {
        let agent = self.agent?;
        agent.preset.or_else(|| Preset::named(agent.program.file_name()?.to_str()?))
    }
}

/// A step that runs in the sandbox.
pub struct Confined {
    sandbox: Sandbox,
    mounts: Mounts,
    /// The step's own process. The worker's child is bubblewrap.
    process: OwnedFd,
    proxy: Option<Proxy>,
    logins: Vec<Login>,
    reported: usize,
    attend_at: Instant,
}

impl Sandbox {
    /// `inner` has all of its variables set. Returns once its program runs. If this fails, it never ran.
    pub fn start<'a>(
        &self,
        mut inner: Command,
        input: &'a [u8],
        scope: &Scope<'_>,
        mark: Mark,
    ) -> Result<(Child, Pipes<'a>, Confined)> {
        let (mounts, logins) = self.prepare(&mut inner, scope, mark)?;
        let allowed = self.allowed_hosts(&inner, scope);
        let is_forwarded = |it: &&Host| it.is_loopback() && it.port >= Some(FIRST_OPEN_PORT);
        let mut forwarded = Vec::from_iter(allowed.iter().flatten().filter(is_forwarded).cloned());
        forwarded.sort_by_key(|host| host.port);
        forwarded.dedup_by_key(|host| host.port);

        let mut command = bwrap::around(&mounts, &inner)?;
        command.env(SANDBOX_VARIABLE, self.home.state());
        let mut ports = Vec::from_iter(forwarded.iter().filter_map(|host| host.port));
        if let Some(allowed) = &allowed {
            // A name of the loopback that is allowed in another way has to go through the proxy.
            let is_own =
                |name: &&str| allowed.iter().all(|it| it.name() != *name || is_forwarded(&it));
            let own = Vec::from_iter(Host::LOOPBACK.into_iter().filter(is_own))
                .join(",")
                .replace(['[', ']'], "");
            command.arg("--unshare-net").env("NO_PROXY", &own).env("no_proxy", own);
            command.env("NODE_USE_ENV_PROXY", "1");
            ports.push(0);
        }
        let (mut socket, theirs) = UnixStream::pair().cannot("make a socket")?;
        command.args([
            "--",
            &family::installed_binary()?,
            "sandboxed",
            &theirs.as_raw_fd().to_string(),
        ]);
        command.args(ports.iter().map(|port| format!("--port={port}")));
        command.arg("--").arg(inner.get_program()).args(inner.get_args());
        sys::inherit(&mut command, theirs.into());
        let (mut child, mut pipes) = Pipes::start(&mut command, input).cannot("run bubblewrap")?;
        drop(command);

        let hear = || {
            let mut fds =
                sys::receive_descriptors(&socket).cannot("hear from the sandbox")?.into_iter();
            let Some(process) = fds.next() else {
                return Err(bwrap::failure(&all_output(&mut pipes)));
            };
            let mut failure = String::new();
            socket.read_to_string(&mut failure).cannot("hear from the sandbox")?;
            if !failure.is_empty() {
                let program = inner.get_program().display();
                return Err(Error::failed(format!(
                    "cannot run {program} in the sandbox: {failure}"
                )));
            }
            let proxy =
                allowed.map(|it| Proxy::start(fds.map(Into::into).collect(), &forwarded, it));
            let proxy = proxy.transpose().cannot("start the sandbox's proxy")?;
            let (sandbox, attend_at) = (self.clone(), Instant::now());
            Ok(Confined { sandbox, mounts, process, proxy, logins, reported: 0, attend_at })
        };
        match hear() {
            Ok(confined) => Ok((child, pipes, confined)),
            Err(error) => {
                let _ = child.kill().and_then(|()| child.wait());
                Err(error)
            }
        }
    }

    /// Runs a short command as a step. Returns its output, and a sentence for each refused host.
    pub fn run(
        &self,
        inner: Command,
        scope: &Scope<'_>,
        mark: Mark,
    ) -> Result<(Vec<u8>, Vec<String>)> {
        let (mut child, mut pipes, mut confined) = self.start(inner, &[], scope, mark)?;
        let output = all_output(&mut pipes);
        child.wait().cannot("wait for bubblewrap").map(|_| (output, confined.attend()))
    }

    fn prepare(
        &self,
        inner: &mut Command,
        scope: &Scope<'_>,
        mark: Mark,
    ) -> Result<(Mounts, Vec<Login>)> {
        let (home, mut mounts) = (&self.home, self.mounts(inner));
        let slot = SlotTree::at(&scope.tree).filter(|_| scope.tree != self.repo.root);
        match &slot {
            Some(slot) => allow_slot(&mut mounts, slot),
            None => users_tree::allow(&self.repo, &scope.protected, &mut mounts)
                .cannot("protect the git directory")?,
        }
        mounts.read(&mark.channel_dir(home));
        mounts.write(&mark.calls_dir(home));
        let is_check = slot.is_some_and(|slot| slot.is_for_check());
        caches::provide(self, if is_check { "check" } else { "agent" }, &mut mounts, inner)?;

        // What an earlier agent of this worker had there, its login too, is not for this step.
        let (scratch, installed) = (mark.channel_dir(home).join("cli-state"), mark.cli_dir(home));
        files::remove(&scratch)?;
        let mut logins = Vec::new();
        if let Some(cli) = scope.cli() {
            let name = |item: &ItemId| stable_hash(item.as_str().as_bytes());
            let sessions =
                scope.item.map(|it| format!("sessions/{}-{:016x}", cli.name(), name(it)));
            let sessions = sessions.map(|name| self.kept_dir(&name)).transpose()?;
            logins =
                cli_state::provide(cli.footprint(), &scratch, sessions.as_deref(), &mut mounts)
                    .cannot(format_args!("prepare the directories of {}", cli.name()))?;
            mounts.write(&installed);
            plain_files(&installed)?.iter().for_each(|file| mounts.read(file));
        } else {
            files::remove(&installed)?;
        }
        let own = [family::installed_binary()?.into()];
        let of_agent = scope.agent.into_iter().flat_map(Agent::files);
        for file in of_agent.chain(own).chain(scope.programs.iter().cloned()) {
            mounts.allow_program(&file);
        }
        Ok((mounts, logins))
    }

    /// `None` if the step shares the host's network.
    fn allowed_hosts(&self, inner: &Command, scope: &Scope<'_>) -> Option<Vec<Host>> {
        let mut allowed = self.settings.network.clone()?;
        if let Some(profile) = scope.cli().map(Preset::profile) {
            let gateway = profile.gateway.and_then(|(variable, _)| {
                let address = inner.get_envs().find(|(name, _)| *name == variable)?.1?;
                let address: http::Uri = address.to_str()?.parse().ok()?;
                address.authority()?.as_str().rsplit('@').next().map(String::from)
            });
            let names = profile.hosts.iter().map(|name| name.to_string()).chain(gateway);
            allowed.extend(names.flat_map(Host::try_from));
        }
        Some(allowed)
    }
}

impl Confined {
    /// Sends SIGINT to the step's own process. Bubblewrap would answer it by killing everything.
    pub fn interrupt(&self) {
        sys::interrupt(&self.process);
    }

    pub fn until_due(&self) -> Option<Duration> {
        let has_work = self.proxy.is_some() || !self.logins.is_empty();
        has_work.then(|| self.attend_at.saturating_duration_since(Instant::now()))
    }

    /// Passes on a renewed login, and returns a sentence for each host that was newly refused. Call it
    /// when that is due, and at the step's end.
    pub fn attend(&mut self) -> Vec<String> {
        self.attend_at = Instant::now() + INTERVAL;
        for login in &mut self.logins {
            login.synchronize().unwrap_or_else(|cause| log::warn!("cannot copy a login: {cause}"));
        }
        let new = self.refusals().split_off(self.reported);
        self.reported += new.len();
        new
    }

    fn refusals(&self) -> Vec<String> {
        self.proxy.iter().flat_map(Proxy::refused).map(|host| proxy::refusal(&host)).collect()
    }

    /// For a step that failed with this output: the settings that might have let it pass.
    pub fn advice(&self, output: &str) -> Vec<String> {
        let (state, has_own_network) = (self.sandbox.home.state(), self.proxy.is_some());
        [self.refusals(), advice::for_output(output, &self.mounts, state, has_own_network)].concat()
    }
}

fn all_output(pipes: &mut Pipes<'_>) -> Vec<u8> {
    let mut said = Vec::new();
    while pipes.open() && pipes.pump(&[], None, |_, bytes| said.extend(bytes)).is_ok() {}
    said
}

/// At any depth, without following links.
fn plain_files(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for path in files::entries(dir)?.into_iter().filter(|path| !path.is_symlink()) {
        if path.is_dir() { found.extend(plain_files(&path)?) } else { found.push(path) }
    }
    Ok(found)
}

//! Where this host's configuration and state live.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use etcetera::BaseStrategy;
use serde::{Deserialize, Serialize};

use crate::base::error::{Context, Error, Result};

/// Set in the sandbox, to the state directory that it hides.
pub const SANDBOX_VARIABLE: &str = "TENURE_SANDBOX";

/// Two homes are two independent hosts.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Home {
    config: PathBuf,
    state: PathBuf,
    /// Whether `TENURE_HOME` chose this home.
    named: bool,
}

impl Home {
    /// `TENURE_HOME`, else the XDG directories. Creates nothing.
    pub fn find() -> Result<Home> {
        if let Some(dir) = std::env::var_os("TENURE_HOME").filter(|dir| !dir.is_empty()) {
            return Ok(Home::at(std::path::absolute(dir).cannot("resolve TENURE_HOME")?));
        }
        Home::usual()
    }

    /// The XDG directories.
    pub fn usual() -> Result<Home> {
        let xdg = etcetera::base_strategy::Xdg::new().map_err(|_| {
            Error::usage("there is no home directory to keep state in")
                .hint("set HOME, or set TENURE_HOME to a directory of Tenure's own")
        })?;
        Ok(Home {
            config: xdg.config_dir().join("tenure"),
            state: xdg.state_dir().unwrap_or_else(|| xdg.data_dir()).join("tenure"),
            named: false,
        })
    }

    pub fn at(dir: PathBuf) -> Home {
        Home { config: dir.clone(), state: dir, named: true }
    }

    /// The value of `TENURE_HOME` that selects this home. `None` for the XDG directories.
    pub fn variable(&self) -> Option<&Path> {
        self.named.then_some(&self.state)
    }

    /// Sets `TENURE_HOME` for the command, so that it uses this home.
    pub fn pass_on(&self, command: &mut Command) {
        command.envs(self.variable().map(|dir| ("TENURE_HOME", dir)));
    }

    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    pub fn state(&self) -> &Path {
        &self.state
    }

    /// Whether this process is in a sandbox that hides the state directory.
    pub fn is_hidden(&self) -> bool {
        std::env::var_os(SANDBOX_VARIABLE).is_some_and(|dir| dir == self.state)
    }

    /// Otherwise a view would show an empty fleet.
    pub fn refuse_if_hidden(&self) -> Result<()> {
        match self.is_hidden() {
            true => Err(Error::failed("the sandbox hides Tenure's state")
                .hint("`ask`, `decline`, `suggest`, `verdict`, `push`, `lock run` and `pack propose` work here")),
            false => Ok(()),
        }
    }

    /// One of Tenure's own locks, named after a resolved path.
    pub fn lock_on(&self, kind: &str, path: &Path) -> Result<tenure_lock::Lock> {
        let hash = stable_hash(path.as_os_str().as_encoded_bytes());
        Ok(tenure_lock::Lock::new(self.dir("run")?.join(format!("{kind}-{hash:016x}.lock"))))
    }

    /// A subdirectory of the state directory. It is created if it is missing, readable only by this
    /// user.
    pub fn dir(&self, name: &str) -> Result<PathBuf> {
        let dir = self.state.join(name);
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&dir)
            .cannot(format_args!("create {}", dir.display()))
            .map_err(|error| error.hint("set TENURE_HOME to a directory that you can write to"))?;
        Ok(dir)
    }
}

/// FNV-1a, because workers of two releases must arrive at the same name.
pub fn stable_hash(bytes: &[u8]) -> u64 {
    let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, step)
}

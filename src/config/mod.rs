//! Configuration: a repository's `tenure.toml` and the host's `config.toml`.

mod file;
mod host;
mod repository;
mod timer;
mod values;

pub use file::read;
pub use host::HostConfig;
pub use repository::{AgentConfig, Config, FILE, Land, Role, WorkConfig};
pub use timer::{Schedule, Timer};

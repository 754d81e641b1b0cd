//! Configuration: a repository's `tenure.toml` and the host's `config.toml`.
//!
//! The comments on the settings' fields are written for users: docs/settings.md and the JSON schemas
//! are made from them.

mod agents;
#[cfg(any(test, fuzzing))]
pub mod checks;
mod file;
mod host;
mod hours;
mod landing;
mod places;
mod repository;
mod review;
mod sandbox;
#[cfg(test)]
mod schema;
mod template;
mod timer;
mod values;

pub use agents::{AgentConfig, DEFAULT_AGENT, agent_table};
pub use file::read;
pub use host::{Budget, HostConfig};
pub use repository::{Config, FILE, Land, Role, WorkConfig};
pub use sandbox::{FullPath, Host, SandboxConfig};
pub use template::Template;
pub use timer::{Schedule, Timer};

//! Configuration: a repository's `tenure.toml` and the host's `config.toml`.

#[cfg(any(test, fuzzing))]
pub mod checks;
mod file;
mod host;
mod landing;
mod repository;
mod review;
mod template;
mod timer;
mod values;

pub use file::read;
pub use host::HostConfig;
pub use repository::{AgentConfig, Config, FILE, Land, Role, WorkConfig};
pub use template::Template;
pub use timer::{Schedule, Timer};

//! What a service manager needs to know to run this binary with this home.

use std::path::PathBuf;

use crate::base::error::{Context, Result};
use crate::base::home::Home;

#[derive(Debug)]
pub struct Unit {
    pub program: PathBuf,
    /// The variables through which the service finds the same programs and the same home.
    pub environment: Vec<(&'static str, String)>,
}

pub fn describe(home: &Home) -> Result<Unit> {
    let inherited = ["PATH", "XDG_CONFIG_HOME", "XDG_STATE_HOME"].into_iter();
    let environment = inherited
        .filter_map(|name| Some((name, std::env::var(name).ok()?)))
        .chain(home.variable().map(|dir| ("TENURE_HOME", dir.to_string_lossy().into_owned())))
        .collect();
    Ok(Unit { program: std::env::current_exe().cannot("find this program")?, environment })
}

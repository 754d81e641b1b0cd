//! The state of one read of a source: the position for errors, the limits, the warnings and the
//! files that were read.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tenure_lease::ItemId;

use super::limits;
use super::state::Statuses;
use crate::base::error::{Error, Result};

/// A line of a source. Line 0 is the source as a whole.
#[derive(Debug, Clone)]
pub struct Place {
    name: Arc<str>,
    line: usize,
}

impl Place {
    pub fn refuse(&self, cause: impl Display, hint: impl Into<String>) -> Error {
        Error::usage(format!("{self}: {cause}")).hint(hint)
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => f.write_str(&self.name),
            line => write!(f, "{}:{line}", self.name),
        }
    }
}

/// What a reader counts and collects while it reads one source.
pub struct Reading {
    name: Arc<str>,
    values: usize,
    pub statuses: Statuses,
    /// Set when one item is looked for in an old or edited version of a file.
    pub looks_for: Option<ItemId>,
    /// Whether advice on YAML would help.
    pub is_yaml: bool,
    pub notices: Vec<String>,
    /// The files and directories that were read.
    pub paths: Vec<PathBuf>,
    /// How soon the items may change even if none of those files does.
    pub expiry: Option<Duration>,
}

impl Reading {
    pub fn new(name: impl Display) -> Reading {
        let name = name.to_string().into();
        Reading {
            name,
            values: 0,
            statuses: Statuses::default(),
            looks_for: None,
            is_yaml: false,
            notices: Vec::new(),
            paths: Vec::new(),
            expiry: None,
        }
    }

    pub fn looking_for(self, id: &ItemId) -> Reading {
        Reading { looks_for: Some(id.clone()), ..self }
    }

    /// Calls `read` for a file in this directory. Errors name that file, and the limits apply to
    /// the whole source.
    pub fn inside<T>(&mut self, file: &Path, read: impl FnOnce(&mut Reading) -> T) -> T {
        let name = Path::new(&*self.name).join(file).display().to_string().into();
        let outer = std::mem::replace(&mut self.name, name);
        let result = read(self);
        self.name = outer;
        result
    }

    pub fn expires_in(&mut self, time: Duration) {
        self.expiry = Some(self.expiry.map_or(time, |sooner| sooner.min(time)));
    }

    pub fn place(&self, line: usize) -> Place {
        Place { name: Arc::clone(&self.name), line }
    }

    pub fn refuse(&self, line: usize, cause: impl Display, hint: impl Into<String>) -> Error {
        self.place(line).refuse(cause, hint)
    }

    /// Builds a hint from `any`, followed by `yaml` if the source is YAML.
    pub fn hint(&self, any: &str, yaml: &str) -> String {
        [any, if self.is_yaml { yaml } else { "" }].concat()
    }

    pub fn notice(&mut self, line: usize, text: impl Display) {
        self.notices.push(format!("{}: {text}", self.place(line)));
    }

    /// Counts one more value against the limits.
    pub fn count_value(&mut self, line: usize, depth: usize) -> Result<()> {
        if depth > limits::NESTING {
            return Err(self.too_deep(line));
        }
        self.count_values(line, 1)
    }

    /// For values that are copied into many items.
    pub fn count_values(&mut self, line: usize, count: usize) -> Result<()> {
        self.values = self.values.saturating_add(count);
        if self.values > limits::VALUES {
            return Err(self.too_much(line, format_args!("{} values", limits::VALUES)));
        }
        Ok(())
    }

    pub fn check_item_count(&self, line: usize, count: usize) -> Result<()> {
        if count > limits::ITEMS {
            return Err(self.too_much(line, format_args!("{} items", limits::ITEMS)));
        }
        Ok(())
    }

    pub fn too_deep(&self, line: usize) -> Error {
        let cause = format!("nested deeper than the limit of {} levels", limits::NESTING);
        self.refuse(line, cause, "flatten this part of the backlog")
    }

    pub fn too_much(&self, line: usize, limit: impl Display) -> Error {
        let cause = format!("the backlog is larger than the limit of {limit}");
        self.refuse(line, cause, "move finished items to another file")
    }
}

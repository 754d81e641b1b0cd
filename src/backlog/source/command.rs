//! The `command` setting: a program of the user's that prints items as JSON.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::{Source, program};
use crate::backlog::item::Item;
use crate::backlog::reading::Reading;
use crate::backlog::tree::{Entry, Value};
use crate::backlog::{format, json, layout, reply, text};
use crate::base::error::{Error, Result};
use crate::base::text::one_line;

const HINT: &str = "run it by hand at the repository's root; it must print JSON, `[]` for no items";

pub struct BacklogCommand<'a> {
    pub root: &'a Path,
    /// With no arguments, and unless it names a file, this is a line for the shell.
    pub program: &'a str,
    pub arguments: &'a [String],
    pub timeout: Duration,
}

impl Source for BacklogCommand<'_> {
    fn path(&self) -> Option<&Path> {
        None
    }

    fn name(&self) -> String {
        "the backlog command's output".into()
    }

    fn read(&self, reading: &mut Reading) -> Result<Vec<Item>> {
        let typed = format!("{} {}", self.program, self.arguments.join(" "));
        let name = format!("the backlog command `{}`", one_line(&typed, 60));
        let printed = program::output(self.command().current_dir(self.root), self.timeout)
            .map_err(|failure| failure.error(&name, HINT))?;
        parse(&printed, &name, reading)
    }
}

impl BacklogCommand<'_> {
    pub fn command(&self) -> Command {
        let in_root = self.root.join(self.program);
        if self.arguments.is_empty() && !in_root.is_file() {
            let mut shell = Command::new("sh");
            shell.args(["-c", self.program]);
            return shell;
        }
        let is_path = self.program.contains('/') || self.arguments.is_empty();
        let mut command = Command::new(if is_path { in_root } else { self.program.into() });
        command.args(self.arguments);
        command
    }
}

pub fn parse(printed: &[u8], name: &str, reading: &mut Reading) -> Result<Vec<Item>> {
    let documents = json::parse(&text::decode(printed, reading)?, reading)?;
    if let Some((_, words)) = reply::failure(&documents) {
        return Err(Error::failed(format!("{name} printed an error: {words}")).hint(HINT));
    }
    let says_empty = documents.iter().any(|document| holds_list(&document.value));
    let items = format::json_items(Path::new(""), documents, reading)?;
    if items.is_empty() && !says_empty {
        return Err(Error::failed(format!("{name} printed no list of items")).hint(HINT));
    }
    Ok(items)
}

/// `{"items": null}` is how a reply looks when the query failed.
fn holds_list(value: &Value) -> bool {
    let inner = |entry: &Entry| !layout::is_error_key(&entry.key) && holds_list(&entry.node.value);
    matches!(value, Value::List(_)) || value.entries().iter().any(inner)
}

//! A `.beads` directory. Since version 1, Beads keeps its issues in a database and writes no export
//! unless it is asked to, so they are read through `bd` where that is possible.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use tenure_lease::ItemId;

use super::program::{self, Failure};
use super::{Source, shown};
use crate::backlog::add::{self, NewItem};
use crate::backlog::item::Item;
use crate::backlog::reading::Reading;
use crate::backlog::settings::Settings;
use crate::backlog::{beads, json, text};
use crate::base::error::Result;

const EXPORT: &str = "issues.jsonl";
const DATABASES: [&str; 2] = ["embeddeddolt", "dolt"];
/// An automatic export follows a change within this time.
const EXPORT_DELAY: Duration = Duration::from_secs(60);

/// Whether `bd` has set this directory up. One that holds only an export is read as a file.
pub fn is_home(dir: &Path) -> bool {
    dir.ends_with(".beads")
        && ["metadata.json", "config.yaml"].iter().chain(&DATABASES).any(|it| dir.join(it).exists())
}

pub struct Beads<'a> {
    pub root: &'a Path,
    pub export: PathBuf,
    pub settings: &'a Settings,
}

impl<'a> Beads<'a> {
    /// `path` is the directory or its export.
    pub fn at(root: &'a Path, path: &Path, settings: &'a Settings) -> Option<Beads<'a>> {
        let home = if path.ends_with(EXPORT) { path.parent()? } else { path };
        is_home(home).then(|| Beads { root, export: home.join(EXPORT), settings })
    }

    fn database_changed(&self) -> Option<SystemTime> {
        DATABASES.iter().filter_map(|name| last_change(&self.export.with_file_name(name), 5)).max()
    }

    fn read_export(&self, reading: &mut Reading) -> Result<Vec<Item>> {
        let hint = format!("put `bd` on PATH, or run `bd export -o {}`", self.name());
        let Some(exported) = last_change(&self.export, 0) else {
            return Err(reading.refuse(
                0,
                "the export of Beads is missing, and `bd` is not on PATH",
                hint,
            ));
        };
        let text = text::read(&self.export, reading)?;
        text::check_whole(&text, reading)?;
        let mut items = beads::items(json::parse(&text, reading)?, reading)?;
        if self.database_changed().is_some_and(|changed| changed > exported + EXPORT_DELAY) {
            let why = "the export of Beads is stale: its database has changed since";
            reading.notice(0, format!("{why}, so its items wait; {hint}"));
            items.iter_mut().for_each(|item| item.wait_if_open(why.into()));
        }
        Ok(items)
    }
}

impl Source for Beads<'_> {
    fn path(&self) -> Option<&Path> {
        Some(&self.export)
    }

    fn name(&self) -> String {
        shown(self.root, &self.export)
    }

    fn read(&self, reading: &mut Reading) -> Result<Vec<Item>> {
        reading.paths.push(self.export.clone());
        reading.expires_in(self.settings.refresh());
        let mut bd = Command::new("bd");
        // Without `--all`, a gate that blocks an issue would be missing.
        bd.args(["export", "--all"])
            .current_dir(self.export.ancestors().nth(2).unwrap_or(self.root));
        // A fresh clone has the export and no database.
        let has_only_export = self.export.is_file() && self.database_changed().is_none();
        match program::output(&mut bd, self.settings.timeout()) {
            Ok(printed) => {
                beads::items(json::parse(&text::decode(&printed, reading)?, reading)?, reading)
            }
            Err(Failure::Io(error)) if error.kind() == ErrorKind::NotFound => {
                self.read_export(reading)
            }
            Err(failure) if has_only_export => {
                let cause = failure.error("`bd export`", "").message;
                reading.notice(0, format!("{cause}; this file is read instead, and may be stale"));
                self.read_export(reading)
            }
            Err(Failure::Silent) => Ok(Vec::new()),
            Err(failure) => {
                Err(failure.error("`bd export`", "run it by hand at the repository's root"))
            }
        }
    }

    fn add(&self, _: ItemId, _: &NewItem, _: &Settings) -> Result<ItemId> {
        Err(add::by_hand(&self.name(), "use `bd create`"))
    }
}

/// Of a file, or of the files up to `depth` levels below a directory.
fn last_change(path: &Path, depth: usize) -> Option<SystemTime> {
    let below = path.read_dir().into_iter().filter(|_| depth > 0).flatten().flatten();
    let below = below.filter_map(|entry| last_change(&entry.path(), depth - 1));
    below.chain(path.metadata().and_then(|it| it.modified()).ok()).max()
}

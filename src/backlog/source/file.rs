//! A backlog in one file, in any of the formats that `format` tells apart.

use std::path::{Path, PathBuf};

use tenure_lease::ItemId;

use super::{Source, shown};
use crate::backlog::add::{self, NewItem};
use crate::backlog::format::{self, Format};
use crate::backlog::item::Item;
use crate::backlog::reading::Reading;
use crate::backlog::settings::Settings;
use crate::backlog::text;
use crate::base::error::Result;

pub struct BacklogFile<'a> {
    pub root: &'a Path,
    pub path: PathBuf,
}

impl Source for BacklogFile<'_> {
    fn path(&self) -> Option<&Path> {
        Some(&self.path)
    }

    fn name(&self) -> String {
        shown(self.root, &self.path)
    }

    fn read(&self, reading: &mut Reading) -> Result<Vec<Item>> {
        reading.paths.push(self.path.clone());
        let text = text::read(&self.path, reading)?;
        format::parse(Format::of(&self.path, &text), &self.path, &text, reading)
    }

    fn add(&self, id: ItemId, new: &NewItem, settings: &Settings) -> Result<ItemId> {
        add::to_file(&self.path, &id, new, settings).map(|()| id)
    }
}

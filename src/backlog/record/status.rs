//! An item's status, from all the fields that affect it.

use super::Reader;
use super::field::{Field, best};
use super::key::is_misspelt;
use crate::backlog::filter::name_of;
use crate::backlog::item::Status;
use crate::backlog::meaning::Meaning;
use crate::backlog::state;
use crate::backlog::tree::fold;
use crate::base::error::Result;

impl Reader<'_> {
    pub(super) fn status(&mut self, fields: &[Field]) -> Result<Status> {
        let stated = best(fields, Meaning::Status);
        let word = stated.map(|field| field.text(self.reading)).transpose()?;
        let status = word.map_or(Status::Open, |word| self.reading.statuses.named(word));
        if let Status::Waiting(_) = status {
            let beside = fields.iter().find(|field| fold(&field.key.name) == "statuscategory");
            let beside = beside
                .and_then(|it| name_of(&it.value))
                .map(Status::named)
                .filter(|it| *it == Status::Done);
            return Ok(stated
                .and_then(|it| state::category(&it.value))
                .or(beside)
                .unwrap_or(status));
        }
        if status != Status::Open {
            return Ok(status);
        }
        let flagged = fields.iter().filter_map(|field| {
            let second = || {
                let word =
                    name_of(&field.value).filter(|_| field.key.meaning == Meaning::Status)?;
                Some(Status::named(word)).filter(|status| *status == Status::Done)
            };
            let flag = field.key.flag.and_then(|flag| flag.status(&field.key.name, &field.value));
            Some((field, flag.or_else(second)?))
        });
        Ok(match (flagged.min_by_key(|(_, status)| *status != Status::Done), word) {
            (Some((field, Status::Done)), Some(word)) => {
                let said = state::says(&field.key.name, name_of(&field.value).unwrap_or_default());
                let why = format!("{}, but {said}", Status::reason(word));
                self.reading.notice(field.line, format!("this item waits: {why}; correct one"));
                Status::Waiting(why)
            }
            (Some((_, status)), _) => status,
            (None, _) if fields.iter().any(|f| f.key.meaning == Meaning::Status) => Status::Open,
            (None, _) => self.unstated(fields),
        })
    }

    /// An item with no status field is ready, unless another field seems to say that it is
    /// finished.
    fn unstated(&mut self, fields: &[Field]) -> Status {
        for Field { key, line, value } in fields.iter().filter(|f| f.key.meaning == Meaning::Other)
        {
            let Some((path, word)) = state::lookalike(&key.name, value, &self.reading.statuses)
            else {
                continue;
            };
            if !is_misspelt(&path, "status") {
                self.warn_once(
                    &path,
                    *line,
                    "is not read as the status; if it is, call it `status`",
                );
            }
            if matches!(self.reading.statuses.named(word), Status::Done | Status::Skipped(_)) {
                return Status::Waiting(format!(
                    "it has no status, and {}",
                    state::says(&path, word)
                ));
            }
        }
        Status::Open
    }
}

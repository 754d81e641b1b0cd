//! Items that stand under stages or epics. A group is no item, and passes what it says on to its items.

use std::collections::HashMap;
use std::ops::Range;

use tenure_lease::ItemId;

use super::item::{Item, Status};
use super::reading::Reading;
use super::record;
use super::tree::{Node, Value, fold};
use crate::base::error::Result;

/// Statuses of a group that leave its items as they are.
const UNDER_WAY: [&str; 5] = ["inprogress", "active", "started", "current", "doing"];

pub struct Group {
    /// Its own fields, without its items.
    pub fields: Node,
    /// Positions among the records.
    pub members: Range<usize>,
}

pub fn apply(groups: Vec<Group>, items: &mut [Item], reading: &mut Reading) -> Result<()> {
    let mut members_of: HashMap<ItemId, Vec<ItemId>> = HashMap::new();
    for Group { fields, members } in groups {
        let Some(group) = record::items(vec![fields], reading)?.pop() else { continue };
        let (text, members) = (
            format!("{}\n\n{}", group.title, group.text().replace("## ", "### ")),
            &mut items[members],
        );
        reading.count_values(
            group.at.line(),
            (text.len() / 20 + group.depends_on.len() + group.labels.len()) * members.len(),
        )?;
        let is_under_way =
            UNDER_WAY.contains(&fold(group.field("status").text().unwrap_or_default()).as_str());
        for item in members.iter_mut() {
            item.add_section("Part of", text.trim_end());
            if item.field("group").is_blank() {
                item.fields.push(("group".into(), Value::Text(group.title.clone())));
            }
            item.labels.extend(group.labels.iter().cloned());
            item.depends_on.extend(group.depends_on.iter().cloned());
            item.status = match (&item.status, &group.status) {
                (Status::Open, Status::Done) if item.field("status").is_blank() => Status::Done,
                (Status::Open, Status::Done) => {
                    Status::Waiting(format!("it is open, but `{}` is done", group.title))
                }
                (Status::Open, Status::Skipped(why)) => {
                    Status::Skipped(format!("it is in `{}`, and {why}", group.title))
                }
                (Status::Open, Status::Waiting(why)) if !is_under_way => {
                    Status::Waiting(format!("it is in `{}`, and {why}", group.title))
                }
                (own, _) => own.clone(),
            };
        }
        let needed = members.iter().filter(|it| !matches!(it.status, Status::Skipped(_)));
        let needed = Vec::from_iter(needed.map(|it| it.id.clone()));
        members_of.extend(group.title.parse().ok().map(|name| (name, needed.clone())));
        members_of.insert(group.id, needed);
    }
    if members_of.is_empty() {
        return Ok(());
    }
    items.iter().for_each(|item| drop(members_of.remove(&item.id)));
    for item in items {
        for id in std::mem::take(&mut item.depends_on) {
            let ids = members_of.get(&id).map_or(std::slice::from_ref(&id), Vec::as_slice);
            reading.count_values(item.at.line(), ids.len())?;
            item.depends_on.extend(ids.iter().cloned());
        }
    }
    Ok(())
}

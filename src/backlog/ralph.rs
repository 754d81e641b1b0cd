//! Ralph's `prd.json`. Its loop works one story at a time, by priority, so a story may rely on all
//! that come before it.

use super::item::Item;
use super::meaning::Meaning;
use super::reading::Reading;
use super::sequence::Sequence;
use super::tree::Node;
use super::{other_fields, record};
use crate::base::error::Result;

pub fn is_own_format(document: &Node) -> bool {
    document.value.get("userStories").list().iter().any(|it| !it.value.get("passes").is_blank())
}

pub fn items(mut document: Node, reading: &mut Reading) -> Result<Vec<Item>> {
    let stories = document.value.take_list("userStories");
    // A file that names dependencies has said all that there is to say about order.
    let mut keys = stories.iter().flat_map(|story| story.value.entries());
    let names_them = keys.any(|it| Meaning::of(&it.key).0 == Meaning::DependsOn);
    let mut items = record::items_with_subtasks(stories, reading)?;
    // Tenure chooses the branches.
    document.value.take_list("branchName");
    let about = other_fields::outline(&document.value, 0);
    reading.count_values(0, about.len() / 20 * items.len())?;
    items.iter_mut().for_each(|item| item.add_section("The project", about.trim()));
    if !names_them {
        let mut order = Vec::from_iter(0..items.len());
        order.sort_by_key(|at| items[*at].priority);
        let mut sequence = Sequence::default();
        order.into_iter().try_for_each(|at| sequence.then(&[at], &mut items, reading))?;
    }
    Ok(items)
}

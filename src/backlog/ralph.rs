//! Ralph's `prd.json`. Its loop works one story at a time, by priority, so a story may rely on all
//! that come before it.

use super::item::Item;
use super::reading::Reading;
use super::record;
use super::sequence::Sequence;
use super::tree::{Node, Value};
use crate::base::error::Result;

pub fn is_own_format(document: &Node) -> bool {
    document.value.get("userStories").list().iter().any(|it| !it.value.get("passes").is_blank())
}

pub fn items(mut document: Node, reading: &mut Reading) -> Result<Vec<Item>> {
    let stories = document.value.take_list("userStories");
    let mut items = record::items_with_subtasks(stories, reading)?;
    let about = ["project", "name", "description"].map(|key| document.value.get(key).text());
    let about = Vec::from_iter(about.into_iter().flatten()).join(": ");
    reading.count_values(0, about.len() / 20 * items.len())?;
    items.iter_mut().for_each(|item| item.add_section("The project", &about));
    // A file that names dependencies has said all that there is to say about order.
    let names_them = |item: &Item| {
        !item.depends_on.is_empty() || matches!(item.field("dependencies"), Value::List(_))
    };
    if !items.iter().any(names_them) {
        let mut order = Vec::from_iter(0..items.len());
        order.sort_by_key(|at| items[*at].priority);
        let mut sequence = Sequence::default();
        order.into_iter().try_for_each(|at| sequence.then(&[at], &mut items, reading))?;
    }
    Ok(items)
}

//! What must hold across all items: ids are unique and nothing waits for itself.

use std::collections::HashMap;

use super::item::{Item, Status};
use crate::base::error::{Error, Result};

pub fn check(items: &[Item]) -> Result<()> {
    let mut index = HashMap::with_capacity(items.len());
    for (position, item) in items.iter().enumerate() {
        if let Some(first) = index.insert(&item.id, position) {
            let cause = format!("duplicate id `{}`, first used at {}", item.id, items[first].place);
            let hint = "give one of them another id; in a checklist or an Org file, end its line with `{#some-id}`";
            return Err(item.place.refuse(cause, hint));
        }
    }

    #[derive(Clone, Copy, PartialEq)]
    enum Visit {
        Never,
        OnPath,
        Cleared,
    }
    // Nothing waits for an item that is done, so a cycle through such an item is harmless.
    let unvisited =
        |item: &Item| if item.status == Status::Done { Visit::Cleared } else { Visit::Never };
    let mut visits: Vec<Visit> = items.iter().map(unvisited).collect();
    // The path is kept on the heap, because a chain may be as long as the backlog.
    let mut path = Vec::new();
    for start in 0..items.len() {
        if visits[start] == Visit::Never {
            path.push((start, items[start].depends_on.iter()));
        }
        while let Some((current, rest)) = path.last_mut() {
            visits[*current] = Visit::OnPath;
            match rest.find_map(|id| index.get(id).filter(|&&next| visits[next] != Visit::Cleared))
            {
                Some(&next) if visits[next] == Visit::OnPath => {
                    let members = path.iter().map(|step| step.0).skip_while(|&step| step != next);
                    return Err(cycle(&items[next], members.map(|step| &items[step]).collect()));
                }
                Some(&next) => path.push((next, items[next].depends_on.iter())),
                None => {
                    visits[*current] = Visit::Cleared;
                    path.pop();
                }
            }
        }
    }
    Ok(())
}

fn cycle(first: &Item, members: Vec<&Item>) -> Error {
    const SHOWN: usize = 20;
    let mut names: Vec<String> =
        members.iter().take(SHOWN).map(|item| item.id.to_string()).collect();
    if members.len() > SHOWN {
        names.push(format!("({} more)", members.len() - SHOWN));
    }
    let cause = format!("dependency cycle: {} -> {}", names.join(" -> "), first.id);
    first.place.refuse(cause, "remove one of these dependencies")
}

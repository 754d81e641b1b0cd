//! spec-kit's `tasks.md`. Tasks are done in order, apart from those marked `[P]`, and the phases of
//! different user stories do not wait for each other.

use crate::backlog::checklist::Checklist;
use crate::backlog::item::Item;
use crate::backlog::reading::Reading;
use crate::backlog::sequence::Sequence;
use crate::base::error::Result;

fn is_task(item: &Item) -> bool {
    let number = item.id.as_str().strip_prefix('T').unwrap_or_default();
    number.len() >= 3 && number.starts_with(|c: char| c.is_ascii_digit())
}

/// `[P]` and `[US1]`, and the title without them.
fn markers(mut title: &str) -> (Vec<&str>, &str) {
    let mut found = Vec::new();
    while let Some((marker, rest)) = title.strip_prefix('[').and_then(|it| it.split_once(']'))
        && (marker == "P" || is_story(marker))
    {
        found.push(marker);
        title = rest.trim_start();
    }
    (found, title)
}

fn is_story(word: &str) -> bool {
    word.strip_prefix("US").is_some_and(|it| it.starts_with(|c: char| c.is_ascii_digit()))
}

pub fn is_own_format(list: &Checklist, is_in_feature: bool) -> bool {
    list.items.iter().zip(&list.outline).any(|(item, line)| {
        is_task(item)
            && (is_in_feature
                || line.section.starts_with("Phase")
                || !markers(&item.title).0.is_empty())
    })
}

pub fn arrange(
    list: &mut Checklist,
    text: &str,
    feature: Option<&str>,
    reading: &mut Reading,
) -> Result<()> {
    let Checklist { items, outline } = list;
    let marked = Vec::from_iter(items.iter().map(|item| {
        let found = markers(&item.title).0;
        (found.contains(&"P"), found.into_iter().any(is_story))
    }));
    // A checklist that is no task of the plan, such as a list of things to verify, is not work.
    for (item, line) in items.iter_mut().zip(&*outline).filter(|(item, _)| !is_task(item)) {
        item.skip_if_open(match line.parent {
            Some(_) => "it is a step of the task above it",
            None => "it has no id like `T001`, so it is no task of the plan",
        });
    }
    let tasks = Vec::from_iter((0..items.len()).filter(|at| is_task(&items[*at])));
    let others: std::collections::HashSet<_> =
        items.iter().filter(|it| !is_task(it)).map(|it| it.id.clone()).collect();
    items.iter_mut().for_each(|item| item.depends_on.retain(|id| !others.contains(id)));
    if let Some(feature) = feature {
        for item in items.iter_mut() {
            let title = Some(markers(&item.title).1)
                .filter(|it| !it.is_empty())
                .unwrap_or(&item.title)
                .to_owned();
            item.rename(feature, &item.id.to_string(), title)?;
        }
    }
    let stories_are_apart = !text.lines().any(ties_stories);
    let (mut main, mut stories) = (Sequence::default(), Vec::new());
    let top = Vec::from_iter(tasks.into_iter().filter(|at| outline[*at].parent.is_none()));
    for phase in top.chunk_by(|a, b| outline[*a].section == outline[*b].section) {
        let is_story = stories_are_apart
            && (outline[phase[0]].section.contains("User Story")
                || phase.iter().all(|at| marked[*at].1));
        if !is_story && !stories.is_empty() {
            main = Sequence::join(std::mem::take(&mut stories));
        }
        let mut own = main.clone();
        let together = |a: &usize, b: &usize| {
            marked[*a].0 && marked[*b].0 && outline[*a].heading == outline[*b].heading
        };
        for step in phase.chunk_by(together) {
            own.then(step, items, reading)?;
        }
        if is_story { stories.push(own) } else { main = own }
    }
    Ok(())
}

/// Whether the line says that something needs a user story, as in `US2: depends on US1`.
fn ties_stories(line: &str) -> bool {
    let line = line.to_lowercase().replace("user story ", "us");
    let names_story = |text: &str| {
        text.split(|c: char| !c.is_alphanumeric()).any(|word| is_story(&word.to_uppercase()))
    };
    ["depends on", "after", "requires", "builds on"]
        .iter()
        .filter_map(|it| line.split_once(it))
        .any(|(before, rest)| {
            let clause = rest.split(['.', ';']).next().unwrap_or_default();
            names_story(before) && names_story(clause.split(" - ").next().unwrap_or_default())
        })
}

//! spec-kit's `tasks.md`. Tasks are done in order, apart from those marked `[P]`, and the phases of
//! different user stories do not wait for each other.

use std::collections::HashSet;

use crate::backlog::checklist::{self, Checklist};
use crate::backlog::ids;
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
    let others: HashSet<_> =
        items.iter().filter(|it| !is_task(it)).map(|it| it.id.clone()).collect();
    items.iter_mut().for_each(|item| item.depends_on.retain(|id| !others.contains(id)));
    let mut seen = HashSet::new();
    for (at, item) in items.iter_mut().enumerate() {
        let mut name = item.id.to_string();
        if !seen.insert(name.clone()) {
            reading.notice(
                item.at.line(),
                format!("`{name}` is used twice, so this one gets a longer id"),
            );
            name = ids::with_digest(&name, &format!("{}\n{}", outline[at].heading, item.title));
        }
        let title = Some(markers(&item.title).1).filter(|it| feature.is_some() && !it.is_empty());
        if feature.is_some() || name != item.id.as_str() {
            item.rename(
                feature.unwrap_or_default(),
                &name,
                title.unwrap_or(&item.title).to_owned(),
            )?;
        }
    }
    let story_phases: HashSet<_> = tasks
        .iter()
        .filter(|at| marked[**at].1)
        .filter_map(|at| outline[*at].section.strip_prefix("Phase ")?.split([':', ' ']).next())
        .collect();
    let stories_are_apart = !text.lines().any(|line| ties_stories(line, &story_phases));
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

/// Whether a line that is no task says that something needs a user story, or the phase of one.
fn ties_stories(line: &str, story_phases: &HashSet<&str>) -> bool {
    let line = line.to_lowercase().replace("user story ", "us").replace("phase ", "phase");
    let names_story = |text: &str| {
        let mut words = text.split(|c: char| !c.is_alphanumeric());
        words.any(|it| {
            is_story(&it.to_uppercase())
                || it.strip_prefix("phase").is_some_and(|it| story_phases.contains(it))
        })
    };
    let ties = |phrase: &str| {
        line.split_once(phrase).is_some_and(|(before, rest)| {
            let clause = rest.split(['.', ';']).next().and_then(|it| it.split(" - ").next());
            let is_a_storys = names_story(before)
                || (phrase != "after" && !before.contains("polish") && !before.contains("phase"));
            is_a_storys && !before.ends_with("no ") && clause.is_some_and(names_story)
        })
    };
    checklist::split_box(line.trim_start()).is_none()
        && ["depends on", "after", "requires", "builds on"].into_iter().any(ties)
}

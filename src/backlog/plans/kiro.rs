//! Kiro's `tasks.md`: numbered tasks that build on each other, of which some only group subtasks.

use std::collections::HashMap;
use std::path::Path;

use serde::Deserialize;

use crate::backlog::checklist::{self, Checklist};
use crate::backlog::item::Status;
use crate::backlog::reading::Reading;
use crate::backlog::sequence::Sequence;
use crate::base::error::Result;

/// The optional block that says which tasks can run together.
#[derive(Deserialize)]
struct Graph {
    waves: Vec<Wave>,
}

#[derive(Deserialize)]
struct Wave {
    tasks: Vec<serde_json::Value>,
}

struct Task {
    number: String,
    title: String,
    is_optional: bool,
}

/// `2.1 Write it`, or `* 2.2 Test it`, which is what follows the box of an optional task.
fn task(text: &str) -> Option<Task> {
    let bare = text.trim_start_matches(['\\', '*', ' ']);
    let (number, title) = bare.split_once(' ')?;
    let number = number.trim_end_matches('.');
    number.split('.').all(|part| part.parse::<u32>().is_ok()).then(|| Task {
        number: number.to_owned(),
        title: title.trim().to_owned(),
        is_optional: text[..text.len() - bare.len()].matches('*').count() % 2 == 1,
    })
}

pub fn is_own_format(path: &Path, text: &str, list: &Checklist) -> bool {
    (path.iter().any(|part| part == ".kiro") || text.contains("_Requirements:"))
        && list.items.iter().any(|item| task(&item.title).is_some())
}

pub fn arrange(
    list: &mut Checklist,
    text: &str,
    feature: Option<&str>,
    reading: &mut Reading,
) -> Result<()> {
    let Checklist { items, outline } = list;
    let tasks = Vec::from_iter(items.iter().map(|item| task(&item.title)));
    let by_number: HashMap<&str, usize> = tasks
        .iter()
        .zip(0..)
        .filter_map(|(task, at)| Some((task.as_ref()?.number.as_str(), at)))
        .collect();
    let parent_of = |task: &Task| by_number.get(task.number.rsplit_once('.')?.0).copied();
    let mut is_group = vec![false; items.len()];
    tasks
        .iter()
        .flatten()
        .filter(|it| !it.is_optional)
        .filter_map(parent_of)
        .for_each(|parent| is_group[parent] = true);
    for (at, task) in tasks.iter().enumerate() {
        items[at].depends_on.clear();
        let Some(task) = task else {
            let id = items[at].id.to_string();
            let title = items[at].title.clone();
            items[at].rename(feature.unwrap_or_default(), &id, title)?;
            items[at].skip_if_open("it has no number, so it is no task of the plan");
            continue;
        };
        let parent = parent_of(task);
        let context = parent.map(|it| {
            let notes = items[it]
                .body
                .lines()
                .take_while(|line| checklist::split_box(line.trim_start()).is_none());
            let notes = notes.filter(|line| !line.is_empty() && !line.starts_with("Section: "));
            Vec::from_iter([items[it].title.as_str()].into_iter().chain(notes).take(100)).join("\n")
        });
        let is_optional = task.is_optional
            || parent.and_then(|it| tasks[it].as_ref()).is_some_and(|it| it.is_optional);
        let item = &mut items[at];
        item.rename(feature.unwrap_or_default(), &task.number, task.title.clone())?;
        item.add_section("The task that it is part of", &context.unwrap_or_default());
        match outline[at].mark.as_str() {
            "-" => item.status = Status::Waiting("Kiro marks it as in progress".into()),
            "" if is_optional => {
                item.status =
                    Status::Skipped("it is optional; remove the `*` to have it worked".into())
            }
            "" if is_group[at] => {
                item.status = Status::Skipped("it only groups its subtasks".into())
            }
            // A parent in progress does not drop its subtasks.
            "" if !task.title.starts_with("~~") => item.status = Status::Open,
            _ => {}
        }
    }
    let mut steps = Vec::new();
    let mut is_placed = is_group;
    let mut place = |at: &usize| !std::mem::replace(&mut is_placed[*at], true);
    for wave in graph(text).map(|graph| graph.waves).unwrap_or_default() {
        let number =
            |it: &serde_json::Value| by_number.get(it.to_string().trim_matches('"')).copied();
        steps.push(Vec::from_iter(wave.tasks.iter().filter_map(number).filter(&mut place)));
    }
    // A task that no wave names, such as a checkpoint, follows all that are listed above it.
    let mut step_of: HashMap<usize, usize> =
        steps.iter().zip(0..).flat_map(|(step, n)| step.iter().map(move |at| (*at, n))).collect();
    let (mut following, mut latest) = (vec![Vec::new(); steps.len() + 1], 0);
    for at in (0..items.len()).filter(|at| tasks[*at].is_some()) {
        latest = step_of.remove(&at).map_or(latest, |step| latest.max(step + 1));
        following[latest].extend(Some(at).filter(&mut place));
    }
    let mut sequence = Sequence::default();
    for (wave, singles) in [Vec::new()].into_iter().chain(steps).zip(following) {
        sequence.then(&wave, items, reading)?;
        singles.into_iter().try_for_each(|at| sequence.then(&[at], items, reading))?;
    }
    Ok(())
}

fn graph(text: &str) -> Option<Graph> {
    let blocks = text.split("```json").skip(1).filter_map(|rest| rest.split("```").next());
    blocks.into_iter().find_map(|block| serde_json::from_str(block).ok())
}

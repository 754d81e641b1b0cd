//! Task Master's `tasks.json`: a list of tasks for each tag, of which one tag is current.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::item::{Item, Status};
use super::reading::Reading;
use super::tree::{Node, Value};
use super::{json, record, text};
use crate::base::error::Result;

const DEFAULT_TAG: &str = "master";
/// It names the current tag.
const STATE: &str = "state.json";

/// The `.taskmaster` directory that holds the file.
pub fn home(path: &Path) -> Option<&Path> {
    path.ancestors().take(3).find(|dir| dir.ends_with(".taskmaster"))
}

pub fn is_state_file(path: &Path) -> bool {
    home(path).is_some_and(|home| home.join(STATE) == path)
}

/// Whether a document has fields that only Task Master writes. Old versions had no tags.
pub fn is_own_format(document: &Node) -> bool {
    let has_strategy = |task: &Node| task.value.get("testStrategy").text().is_some();
    matches!(document.value.get(DEFAULT_TAG).get("tasks"), Value::List(_))
        || document.value.get("tasks").list().first().is_some_and(has_strategy)
}

pub fn items(path: &Path, document: Node, reading: &mut Reading) -> Result<Vec<Item>> {
    let (mut holder, mut tag) = (document.value, DEFAULT_TAG.to_owned());
    if !matches!(holder.get("tasks"), Value::List(_)) {
        tag = match &reading.looks_for {
            Some(id) => {
                let named = id.as_str().rsplit_once('-').map(|(tag, _)| tag);
                named.filter(|tag| !holder.get(tag).is_blank()).unwrap_or(DEFAULT_TAG).to_owned()
            }
            None => current_tag(home(path).map(|home| home.join(STATE)), reading)?,
        };
        let Value::Map(tags) = holder else { return Err(no_tasks(&tag, reading)) };
        let current = tags.into_iter().find(|entry| entry.key == tag);
        holder = current.ok_or_else(|| no_tasks(&tag, reading))?.node.value;
        if !matches!(holder.get("tasks"), Value::List(_)) {
            return Err(no_tasks(&tag, reading));
        }
    }
    let mut tasks = holder.take_list("tasks");
    resolve_subtask_dependencies(&mut tasks);
    let mut items = record::items(tasks, reading)?;
    for item in &mut items {
        item.add_field_as_section("Details", "details");
        item.add_field_as_section("Test strategy", "testStrategy");
        let subtasks: Vec<String> = item.field("subtasks").list().iter().map(subtask).collect();
        item.add_section("Subtasks", &subtasks.join("\n"));
        if tag != DEFAULT_TAG {
            item.rename(&tag, &item.id.to_string(), item.title.clone())?;
        }
    }
    Ok(items)
}

fn no_tasks(tag: &str, reading: &Reading) -> crate::base::error::Error {
    let hint = "switch to a tag that exists, or correct `currentTag` in .taskmaster/state.json";
    reading.refuse(0, format!("there is no list of tasks for the tag `{tag}`"), hint)
}

fn current_tag(state: Option<PathBuf>, reading: &mut Reading) -> Result<String> {
    reading.paths.extend(state.clone());
    let Some(state) = state.filter(|state| state.exists()) else { return Ok(DEFAULT_TAG.into()) };
    let file = &mut Reading::new(state.display());
    let documents = json::parse(&text::read(&state, file)?, file)?;
    let Some(state) = documents.first() else {
        return Err(file.refuse(0, "the file is empty", text::HALF_WRITTEN));
    };
    Ok(state.value.get("currentTag").text().unwrap_or(DEFAULT_TAG).to_owned())
}

fn is_done(task: &Value) -> bool {
    task.get("status").text().is_some_and(|status| Status::named(status) == Status::Done)
}

/// Subtasks are not items, so a dependency on the subtask `3.2` becomes a dependency on task 3.
fn resolve_subtask_dependencies(tasks: &mut [Node]) {
    let id = |task: &Node| task.value.get("id").text().unwrap_or_default().to_owned();
    let ids: HashSet<String> = tasks.iter().map(id).collect();
    let mut done = HashSet::new();
    for task in tasks.iter() {
        let finished = task.value.get("subtasks").list().iter().filter(|sub| is_done(&sub.value));
        done.extend(finished.map(|subtask| format!("{}.{}", id(task), id(subtask))));
    }
    for task in tasks {
        let own = id(task);
        task.value.rewrite_list("dependencies", |target| {
            let target = target.text()?;
            match target.split_once('.').filter(|_| !ids.contains(target)) {
                Some((parent, _)) => {
                    (parent != own && !done.contains(target)).then(|| parent.into())
                }
                None => Some(target.into()),
            }
        });
    }
}

fn subtask(Node { value, .. }: &Node) -> String {
    let mark = if is_done(value) { 'x' } else { ' ' };
    let title = value.text().or(value.get("title").text()).unwrap_or_default();
    let mut text = format!("- [{mark}] {title}");
    for part in
        ["description", "details", "testStrategy"].iter().filter_map(|k| value.get(k).text())
    {
        part.lines().for_each(|line| text += &format!("\n  {line}"));
    }
    text
}

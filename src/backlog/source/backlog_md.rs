//! The folder of the Backlog.md tool: one Markdown file per task, with YAML front matter.
//!
//! Of its configuration only the statuses and the prefix are used. Its hooks are never run.

use std::collections::HashMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use tenure_lease::ItemId;

use super::{Source, shown};
use crate::backlog::item::{Item, Status};
use crate::backlog::reading::Reading;
use crate::backlog::tree::{Value, same_word};
use crate::backlog::{record, text, yaml};
use crate::base::error::Result;

/// The configuration, if it is at the project's root and not in the backlog's folder.
const ROOT_CONFIG: &str = "backlog.config.yml";

/// The folders that the tool would try in this project.
pub fn usual_homes(root: &Path) -> impl Iterator<Item = PathBuf> {
    let settings = settings_in(&root.join(ROOT_CONFIG), &mut Reading::new("")).unwrap_or_default();
    let named = settings.get("backlog_directory").text().map(|dir| vec![dir]);
    let homes = named
        .unwrap_or(vec!["backlog", ".backlog"])
        .into_iter()
        .map(|dir| root.join(dir).components().collect());
    Vec::from_iter(homes).into_iter()
}

fn root_config_of(home: &Path) -> Option<PathBuf> {
    let names_it =
        |root: &&Path| root.join(ROOT_CONFIG).is_file() && usual_homes(root).any(|it| it == home);
    home.ancestors().skip(1).take(5).find(names_it).map(|root| root.join(ROOT_CONFIG))
}

/// The backlog's folder, if `path` is that folder, its `tasks` or its configuration.
pub fn home(path: &Path) -> Option<PathBuf> {
    let is_home = |dir: &Path| {
        let named = dir.ends_with("backlog") || dir.ends_with(".backlog");
        let (tasks, config) = (dir.join("tasks").is_dir(), dir.join("config.yml").is_file());
        (tasks && config)
            || (named && (tasks || config))
            || (dir.is_dir() && root_config_of(dir).is_some())
    };
    if path.ends_with(ROOT_CONFIG) {
        return usual_homes(path.parent()?).find(|it| is_home(it));
    }
    let inside = path.ends_with("tasks") || path.ends_with("config.yml");
    [path]
        .into_iter()
        .chain(path.parent().filter(|_| inside))
        .find(|it| is_home(it))
        .map(Path::to_owned)
}

pub struct TaskFile {
    pub name: PathBuf,
    /// The status that means done in its backlog.
    pub done: String,
}

/// Looks for the task in `dir`, if that is the `tasks` of such a backlog.
pub fn task_file(dir: &Path, id: &ItemId) -> Result<Option<TaskFile>> {
    let Some(home) = home(dir).filter(|_| dir.ends_with("tasks")) else { return Ok(None) };
    let reading = &mut Reading::new(home.display());
    let done = config(&home, reading)?.statuses.pop().unwrap_or("Done".into());
    for name in task_files(dir, reading)? {
        if task(&dir.join(&name), reading)?.is_some_and(|item| item.id == *id) {
            return Ok(Some(TaskFile { name, done }));
        }
    }
    Ok(None)
}

struct Config {
    statuses: Vec<String>,
    prefix: String,
}

pub struct BacklogMd<'a> {
    pub root: &'a Path,
    pub home: PathBuf,
}

impl Source for BacklogMd<'_> {
    fn path(&self) -> Option<&Path> {
        Some(&self.home)
    }

    fn name(&self) -> String {
        shown(self.root, &self.home)
    }

    fn read(&self, reading: &mut Reading) -> Result<Vec<Item>> {
        items(&self.home, reading)
    }
}

fn items(home: &Path, reading: &mut Reading) -> Result<Vec<Item>> {
    let config = config(home, reading)?;
    let mut items = Vec::new();
    for folder in ["tasks", "completed"] {
        reading.paths.push(home.join(folder));
        for name in task_files(&home.join(folder), reading)? {
            let name = Path::new(folder).join(name);
            let task = reading.inside(&name, |file| task(&home.join(&name), file))?;
            items.extend(task.map(|mut item| {
                item.status =
                    if folder == "completed" { Status::Done } else { config.status(&item) };
                item
            }));
            reading.check_item_count(0, items.len())?;
        }
    }
    let by_number: HashMap<Vec<u64>, ItemId> =
        items.iter().filter_map(|item| Some((config.number(&item.id)?, item.id.clone()))).collect();
    for id in items.iter_mut().flat_map(|item| &mut item.depends_on) {
        if let Some(known) = config.number(id).and_then(|number| by_number.get(&number)) {
            id.clone_from(known);
        }
    }
    items.sort_by_cached_key(|item| {
        let ordinal = item.field("ordinal").text().and_then(|text| text.parse::<f64>().ok());
        (ordinal.map_or(i64::MAX, |ordinal| (ordinal * 1000.0) as i64), config.number(&item.id))
    });
    Ok(items)
}

fn config(home: &Path, reading: &mut Reading) -> Result<Config> {
    let path = root_config_of(home).unwrap_or(home.join("config.yml"));
    reading.paths.push(path.clone());
    let name = path.strip_prefix(home).unwrap_or(&path);
    let settings = reading.inside(name, |file| settings_in(&path, file))?;
    let statuses = settings.get("statuses").list().iter().filter_map(|node| node.value.text());
    Ok(Config {
        statuses: statuses.map(String::from).collect(),
        prefix: settings.get("task_prefix").text().unwrap_or("task").to_owned(),
    })
}

fn settings_in(path: &Path, file: &mut Reading) -> Result<Value> {
    let documents =
        if path.exists() { yaml::parse(&text::read(path, file)?, file)? } else { Vec::new() };
    Ok(documents.into_iter().next().map(|node| node.value).unwrap_or_default())
}

impl Config {
    /// The last configured status means done. The first means ready, unless another has a name such
    /// as `To Do`.
    fn status(&self, item: &Item) -> Status {
        let typed = item.field("status").text().unwrap_or_default();
        let is = |status: Option<&String>| status.is_some_and(|status| same_word(status, typed));
        let none_is_ready = self.statuses.iter().all(|name| Status::named(name) != Status::Open);
        if is(self.statuses.last()) {
            Status::Done
        } else if is(self.statuses.first()) && none_is_ready {
            Status::Open
        } else {
            item.status.clone()
        }
    }

    /// `task-24.1`, `BACK-024.01` and `24.1` are all `[24, 1]`.
    fn number(&self, id: &ItemId) -> Option<Vec<u64>> {
        let (prefix, number) = id.as_str().rsplit_once('-').unwrap_or(("task", id.as_str()));
        let ours = same_word(prefix, "task") || same_word(prefix, &self.prefix);
        number.split('.').map(|part| part.parse().ok().filter(|_| ours)).collect()
    }
}

fn task_files(folder: &Path, reading: &Reading) -> Result<Vec<PathBuf>> {
    let listed = fs::read_dir(folder).and_then(|entries| {
        entries.map(|entry| Ok(PathBuf::from(entry?.file_name()))).collect::<Result<Vec<_>, _>>()
    });
    let mut names = match listed {
        Ok(names) => names,
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        Err(error) => {
            let cause = format!("cannot list {}: {error}", folder.display());
            return Err(reading.refuse(0, cause, "make it readable"));
        }
    };
    names.retain(|name| {
        let name = name.to_string_lossy().to_lowercase();
        name.ends_with(".md") && name != "readme.md" && !name.starts_with('.')
    });
    names.sort();
    Ok(names)
}

fn task(path: &Path, file: &mut Reading) -> Result<Option<Item>> {
    let text = text::read(path, file)?;
    text::check_whole(&text, file)?;
    let mut lines = text.split_inclusive('\n');
    let mut front: String = lines.by_ref().take(1).collect();
    if front.trim_end() != "---" {
        file.notice(
            0,
            "it does not start with `---` and front matter, so it is not read as a task",
        );
        return Ok(None);
    }
    loop {
        match lines.next() {
            None => return Err(file.refuse(1, "the front matter never ends", text::HALF_WRITTEN)),
            Some(line) if line.trim_end() == "---" => break,
            Some(line) => front += &quote_mentions(line),
        }
    }
    let item = record::items(yaml::parse(&front, file)?, file)?.pop();
    let mut item =
        item.ok_or_else(|| file.refuse(1, "the front matter is empty", "add an `id`"))?;
    let below: String = lines.collect();
    let parts = [item.body.as_str(), below.trim_matches('\n')];
    item.body = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n");
    Ok(Some(item))
}

/// The tool accepts a bare `@name`, as a value or in a list, although YAML does not.
fn quote_mentions(line: &str) -> String {
    let quoted = |text: &str| match text.trim() {
        name if name.starts_with('@') => format!("'{}'", name.replace('\'', "''")),
        other => other.to_owned(),
    };
    let bullet = line.trim_start().strip_prefix("- ");
    let Some(value) = bullet.or_else(|| Some(line.split_once(": ")?.1)) else { return line.into() };
    let lead = &line[..line.len() - value.len()];
    match value.trim().strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(list) if list.contains('@') => {
            format!("{lead}[{}]\n", list.split(',').map(quoted).collect::<Vec<_>>().join(", "))
        }
        _ if value.trim_start().starts_with('@') => format!("{lead}{}\n", quoted(value)),
        _ => line.into(),
    }
}

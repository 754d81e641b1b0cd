//! The forms. Each is one call of `ops`, and leads to a page that says what became of it.

use std::path::Path;

use indexmap::IndexMap;

use super::app::App;
use super::notices::Progress;
use super::params::{Params, entry_address};
use crate::base::error::{Context, Error, Result};
use crate::ops::review::{self, Decided, EntryKind, LineComment, Selection, Subject};
use crate::ops::run::Event;
use crate::ops::{BacklogRef, control};
use crate::ui::console::{replies, review as wording};

/// Returns the address to go to.
pub fn act(app: &App, path: &str, form: &Params) -> String {
    let (repo, id) = (form.text("repo"), form.text("id"));
    // The next entry is found first, while this one is still in the inbox.
    let next = (form.text("then") == "next").then(|| next_entry(app, repo, id));
    let done = match path {
        "/accept" => accept(app, form),
        "/revise" | "/reject" | "/answer" => {
            decide(app, path, form).map(|it| Some(wording::replies(&[it])))
        }
        "/pause" => control::pause(&app.home, None).map(|it| Some(replies::paused(&it))),
        "/resume" => control::resume(app.person, &app.home).map(|it| Some(replies::resumed(&it))),
        "/stop" => control::stop(app.person, &app.home, None, form.text("worker"))
            .map(|it| Some(replies::stopped(&it))),
        "/dismiss" => {
            app.notices.dismiss();
            Ok(None)
        }
        _ => Err(Error::not_found("there is no such form")),
    };
    let home =
        if ["/pause", "/resume", "/stop"].contains(&path) { "/fleet" } else { "/" }.to_owned();
    let (address, notice) = match done {
        Ok(text) => {
            let sent = Some(format!("{repo}\n{id}"));
            (
                next.flatten().unwrap_or(home),
                text.map(|text| app.notices.add(Progress::Good, text, sent)),
            )
        }
        Err(error) => {
            let address = if next.is_some() { entry_address(Path::new(repo), id) } else { home };
            (address, Some(app.notices.add(Progress::Bad, error.message, None)))
        }
    };
    let separator = if address.contains('?') { '&' } else { '?' };
    notice.map_or(address.clone(), |number| format!("{address}{separator}notice={number}"))
}

/// The first after this one that has a diff to read, or else the first before it.
fn next_entry(app: &App, repo: &str, id: &str) -> Option<String> {
    let mut all = review::inbox(&app.home, app.here.clone()).ok()?.entries;
    let own = all.iter().position(|(it, entry)| it.project_dir() == *repo && entry.id == id)?;
    all.rotate_left(own);
    let has_diff = |kind| matches!(kind, EntryKind::Result | EntryKind::Pack);
    let (repo, entry) = all[1..].iter().find(|(_, entry)| has_diff(entry.kind))?;
    Some(entry_address(&repo.project_dir(), &entry.id))
}

fn subject(id: &str, shown: &str) -> Result<Subject> {
    Ok(Subject { id: id.into(), shown: serde_json::from_str(shown).cannot("read the form")? })
}

fn decide(app: &App, path: &str, form: &Params) -> Result<Decided> {
    let (App { person, home, .. }, backlog) = (app, app.project(form.text("repo"))?);
    let subject = subject(form.text("id"), form.text("shown"))?;
    let comments = form.all("place").zip(form.all("code")).zip(form.all("comment"));
    let comments = comments.map(|((place, code), text)| LineComment { place, code, text });
    let text = form.text("text");
    match path {
        "/answer" => review::answer(*person, home, &backlog, &subject.id, text),
        "/reject" => review::reject(*person, home, &backlog, &subject, text),
        _ => {
            let text = review::with_line_comments(text, &Vec::from_iter(comments));
            review::revise(*person, home, &backlog, &subject, &text)
        }
    }
}

/// The form may name entries of several projects. If one cannot be accepted, none is.
fn accept(app: &App, form: &Params) -> Result<Option<String>> {
    let mut by_project = IndexMap::<_, Vec<Subject>>::new();
    for ((repo, id), shown) in form.all("repo").zip(form.all("id")).zip(form.all("shown")) {
        by_project.entry(repo).or_default().push(subject(id, shown)?);
    }
    let mut checked = Vec::new();
    for (repo, subjects) in by_project {
        let ids = Vec::from_iter(subjects.iter().map(|it| it.id.as_str())).join(", ");
        let (backlog, selection) = (app.project(repo)?, Selection::These(subjects));
        review::verify_acceptable(&app.home, &backlog, &selection)?;
        checked.push((ids, backlog, selection));
    }
    checked.into_iter().for_each(|(ids, backlog, selection)| land(app, ids, backlog, selection));
    Ok(None)
}

/// A check may take long, so the person goes on meanwhile.
fn land(app: &App, ids: String, backlog: BacklogRef, selection: Selection) {
    let (person, home, heading) = (app.person, app.home.clone(), format!("Accepting {ids}"));
    app.notices.follow(heading.clone(), move |say| {
        let decided = review::accept(person, &home, &backlog, &selection, &mut |event| {
            let step = match event {
                Event::Dispatcher(event) => event.describe().map(|(_, text)| text),
                Event::Waiting(refusal) => Some(format!("waiting: {}", refusal.message)),
                Event::Retrying(error) => Some(error.message.clone()),
                Event::Forecast(_)
                | Event::Interrupted { .. }
                | Event::Stopping { .. }
                | Event::Finishing(_) => None,
            };
            step.into_iter().for_each(|step| say(format!("{heading}: {step}")));
        });
        match decided {
            Ok(all) if all.iter().all(|it| it.ok) => (Progress::Good, wording::replies(&all)),
            Ok(all) => (Progress::Bad, wording::replies(&all)),
            Err(error) => (Progress::Bad, format!("{ids}: {}", error.message)),
        }
    });
}

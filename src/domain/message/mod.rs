//! The message of the commit that is published, without Tenure's trailer.

#[cfg(any(test, fuzzing))]
pub mod checks;
mod convention;
mod parts;
#[cfg(test)]
mod tests;

use indexmap::IndexSet;

use self::convention::{Convention, Conventional};
use self::parts::{Parts, fit, identity, with_case};
use super::config::Template;
use crate::backlog::Item;
pub use crate::backlog::description::Subject;
use crate::backlog::description::titled;
use crate::base::text::plain_text;
use crate::git::trailer::Trailer;

/// No common linter wants a shorter subject.
const SHORT: usize = 50;

/// The item's subject with what `commit_subject` gives. Fails, with the cause, if that does not fit.
pub fn configured(
    subject: Subject,
    template: &Template,
    item: &Item,
    role: &str,
    attempt: u32,
) -> Result<Subject, String> {
    // This title cannot close another issue.
    let mut item = item.clone();
    item.title.clone_from(&subject.title);
    let text = Trailer::strip(&plain_text(&template.render(&item, role, attempt)?));
    if text.is_empty() {
        return Err("it gives an empty subject".into());
    }
    Ok(Subject { configured: Some(text), ..subject })
}

/// The message where no hook has a say: the agent's words if it made one commit, else the item's
/// title above whatever it wrote.
pub fn plain(subject: &Subject, messages: &[String]) -> String {
    match (&subject.configured, messages) {
        (Some(configured), _) => above(Parts::of(&Trailer::strip(configured)), messages).text(),
        (None, [only]) => only.clone(),
        (None, _) => {
            let title = Trailer::strip(&titled(&subject.id, &subject.title));
            messages.iter().fold(title, |text, next| format!("{text}\n\n* {next}"))
        }
    }
}

/// The messages to offer a `commit-msg` hook, the best first. `messages` are the agent's own, and
/// `history` has the target's latest.
pub fn candidates(subject: &Subject, messages: &[String], history: &[&str]) -> Vec<String> {
    let (heads, mut all) = match (&subject.configured, messages) {
        (Some(configured), _) => (vec![Parts::of(configured)], IndexSet::new()),
        (None, [only]) => (heads(subject, messages, history), IndexSet::from([only.clone()])),
        (None, _) => (heads(subject, messages, history), IndexSet::new()),
    };
    let full = Vec::from_iter(heads.into_iter().map(|head| above(head, messages)));
    all.extend(full.iter().map(Parts::text));
    // A hook may refuse something in the body, or want one where there is none.
    let paragraphs = vec![format!("Tenure made this commit for the item {}.", subject.id)];
    all.extend(
        full.into_iter().take(3).map(|it| Parts { paragraphs: paragraphs.clone(), ..it }.text()),
    );
    all.iter().map(|it| Trailer::strip(it)).filter(|it| !it.is_empty()).collect()
}

fn above(mut head: Parts, messages: &[String]) -> Parts {
    messages.iter().for_each(|message| head.fold_in(&Parts::of(message)));
    head
}

/// The subjects to try. One that had to be cut has the whole title as its body.
fn heads(Subject { id, title, .. }: &Subject, messages: &[String], history: &[&str]) -> Vec<Parts> {
    let convention = Convention::of(history);
    let own = main_subject(messages);
    let is_typed = |it: &&str| Conventional::parse(it).is_some_and(|it| it.has_usual_type());
    let leading = own.filter(|it| messages.len() == 1 || is_typed(it));
    let typed = leading.filter(is_typed).or(Some(&**title).filter(is_typed));
    let typed = typed.and_then(Conventional::parse);
    let text = typed.as_ref().map_or(&**title, |it| it.text);

    let [suggested, neutral, usual] = convention.kinds_for(text);
    let kind = typed.as_ref().map_or(suggested, |it| it.kind);
    let mark = if typed.as_ref().is_some_and(|it| it.breaking) { "!" } else { "" };
    let prefix = |kind: &str, scope: Option<&str>| match scope {
        Some(scope) => format!("{kind}({scope}){mark}: "),
        None => format!("{kind}{mark}: "),
    };
    let (cased, width) = (with_case(text, convention.capitalised), convention.width);
    // The id goes last, where no rule about the subject's first letter or its scope sees it.
    let best = fit(&prefix(kind, typed.as_ref().and_then(|it| it.scope)), &cased, width);
    let with_id = Some(format!("{best} ({id})")).filter(|it| it.chars().count() <= width);
    let conventional = vec![
        with_id.unwrap_or(best),
        fit(&prefix(kind, None), &with_case(text, false), SHORT),
        fit(&prefix(kind, convention.scope), &cased, width),
        fit(&prefix(neutral, None), &cased, width),
        fit(&prefix(usual, convention.scope), &cased, width),
        fit(&prefix(kind, None), &with_case(text, true), SHORT),
    ];
    let tagged = |tag: &str| fit(&format!("{tag} "), text, width);
    let mut other = vec![fit("", &with_case(text, true), SHORT), tagged(&format!("[{id}]"))];
    other.extend(convention.tag.map(tagged).into_iter().chain(own.map(String::from)));

    let mut subjects = IndexSet::<String>::from_iter(leading.map(String::from));
    if !convention.is_conventional && typed.is_none() {
        subjects.insert(titled(id, title));
    }
    subjects.extend(conventional.into_iter().chain([titled(id, title)]).chain(other));
    let whole = text.trim_end_matches('.').to_lowercase();
    let head = |subject: String| {
        let is_cut = messages.is_empty() && !subject.to_lowercase().contains(&whole);
        Parts {
            subject,
            paragraphs: Vec::from_iter(is_cut.then(|| title.clone())),
            ..Parts::default()
        }
    };
    subjects.into_iter().map(head).collect()
}

/// The first of the agent's subjects that says the most to a tool that derives versions from them.
fn main_subject(messages: &[String]) -> Option<&str> {
    let rank = |subject: &&str| match Conventional::parse(subject) {
        Some(it) if it.breaking => 0,
        Some(it) if it.kind == "feat" => 1,
        Some(it) if it.kind == "fix" => 2,
        Some(it) if it.has_usual_type() => 3,
        _ => 4,
    };
    messages.iter().filter_map(|it| it.lines().next()).min_by_key(rank)
}

/// The message as a hook `edited` it, without the lines that it added although `offered` had them.
/// The agent's own message has been through the hook once already.
pub fn without_repeats(offered: &str, edited: &str) -> String {
    let mut kept: Vec<&str> = Vec::new();
    for line in edited.lines() {
        let before = offered.lines().filter(|it| identity(it) == identity(line)).count();
        let is_repeat =
            before > 0 && kept.iter().filter(|it| identity(it) == identity(line)).count() >= before;
        let follows_text = kept.last().is_some_and(|last| !last.is_empty());
        if if line.trim().is_empty() { follows_text } else { !is_repeat } {
            kept.push(line.trim_end());
        }
    }
    kept.join("\n").trim_end().to_owned()
}

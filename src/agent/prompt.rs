//! What an agent reads on standard input. Item text is only ever a value, never a template.

use minijinja::{UndefinedBehavior, Value};
use serde::{Deserialize, Serialize};

use crate::backlog::Item;
use crate::life::Previous;

const INSTRUCTIONS: &str = "\
Do this work in the current directory, a git worktree of your own. Nobody is there to answer
questions. Commit your changes or leave them uncommitted, as you prefer: they are collected and
checked when you exit. Do not push, and do not edit the backlog.";

/// A role's prompt, known to parse.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Template(String);

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(source: String) -> Result<Template, String> {
        let engine = engine();
        let template = engine.template_from_named_str("prompt", &source);
        let names = template.map_err(|error| error.to_string())?.undeclared_variables(false);
        let known = |name: &str| {
            ["item", "role", "attempt"].contains(&name) || engine.globals().any(|(n, _)| n == name)
        };
        match names.iter().find(|name| !known(name)) {
            Some(name) => Err(format!("a prompt knows `item`, `role` and `attempt`, not `{name}`")),
            None => Ok(Template(source)),
        }
    }
}

fn engine() -> minijinja::Environment<'static> {
    let mut engine = minijinja::Environment::new();
    engine.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    engine.set_debug(true);
    engine
}

/// Fails, with the cause, if the template names a field that the item lacks.
pub fn prompt(
    template: Option<&Template>,
    item: &Item,
    role: &str,
    attempt: u32,
) -> Result<String, String> {
    let Some(Template(source)) = template else {
        let gap = if item.body.is_empty() { "" } else { "\n\n" };
        return Ok(format!(
            "# {}: {}{gap}{}\n\n---\n{INSTRUCTIONS}\n",
            item.id, item.title, item.body
        ));
    };
    let context =
        minijinja::context! { item => Value::from(minijinja::value::Serde(item)), role, attempt };
    engine().render_named_str("prompt", source, context).map_err(|error| error.to_string())
}

/// The paragraph that follows the prompt when an earlier attempt came to nothing.
pub fn tell_of_previous(previous: &Previous, diff: &str, continued: bool) -> String {
    let mut text = format!("\n---\nThe last attempt did not finish ({}).\n", previous.outcome);
    if !previous.outcome.output.is_empty() {
        text += &format!("\nIts last output:\n\n{}\n", previous.outcome.output.trim_end());
    }
    match &previous.saved {
        Some(_) if continued => {
            text += "\nIts changes are already in your tree. Go on from there.\n"
        }
        Some(saved) if !diff.is_empty() => {
            let (base, commit) = (&saved.base, &saved.commit);
            text += &format!(
                "\nYour tree starts afresh. These were its changes (`git diff {base} {commit}`):\n\n{diff}\n"
            );
        }
        Some(_) | None => {}
    }
    text
}

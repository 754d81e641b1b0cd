//! A role's prompt. Item text is only ever a value in it, never a template.

use minijinja::{UndefinedBehavior, Value};
use serde::{Deserialize, Serialize};

use crate::backlog::Item;

/// A template that is known to parse.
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

impl Template {
    /// Fails, with the cause, if it names a field that the item lacks.
    pub fn render(&self, item: &Item, role: &str, attempt: u32) -> Result<String, String> {
        let item = Value::from(minijinja::value::Serde(item));
        let context = minijinja::context! { item, role, attempt };
        engine().render_named_str("prompt", &self.0, context).map_err(|error| error.to_string())
    }
}

fn engine() -> minijinja::Environment<'static> {
    let mut engine = minijinja::Environment::new();
    engine.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    engine.set_debug(true);
    engine
}

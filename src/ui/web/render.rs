//! The templates. Every value is escaped, unless [`markup`] has marked it.

use minijinja::value::Serde;
use minijinja::{Environment, Value, context};

use super::notices::Notice;
use crate::base::error::{Context, Error, Result};
use crate::ui::console::markup::escape;
use crate::ui::console::page::Span;

const TEMPLATES: [(&str, &str); 8] = [
    ("layout", include_str!("templates/layout.html")),
    ("inbox", include_str!("templates/inbox.html")),
    ("clean", include_str!("templates/clean.html")),
    ("entry", include_str!("templates/entry.html")),
    ("fleet", include_str!("templates/fleet.html")),
    ("log", include_str!("templates/log.html")),
    ("history", include_str!("templates/history.html")),
    ("error", include_str!("templates/error.html")),
];

/// A page before it is rendered.
pub struct Screen {
    pub template: &'static str,
    pub title: String,
    pub values: Value,
}

impl Screen {
    pub fn of_error(error: Error) -> Screen {
        let values = context! { message => error.message, hint => error.hint };
        Screen { template: "error", title: "Not shown".into(), values }
    }
}

pub struct Templates(Environment<'static>);

impl Templates {
    pub fn new() -> Result<Templates> {
        let mut all = Environment::new();
        all.set_formatter(|out, _, value| {
            let text = if value.is_none() { String::new() } else { value.to_string() };
            Ok(out.write_str(&if value.is_safe() { text } else { escape(&text) })?)
        });
        for (name, source) in TEMPLATES {
            all.add_template(name, source).cannot("read a template")?;
        }
        Ok(Templates(all))
    }

    pub fn page(&self, screen: Screen, notices: &[Notice], version: &str) -> Result<String> {
        let Screen { template, title, values } = screen;
        let render = |name, values| self.0.get_template(name)?.render(values);
        let body = markup(render(template, values).cannot("render the page")?);
        render("layout", context! { template, title, body, version, notices => data(notices) })
            .cannot("render the page")
    }
}

/// For HTML whose text is escaped already.
pub fn markup(html: String) -> Value {
    Value::from_safe_string(html)
}

pub fn spans(spans: impl IntoIterator<Item = Span>) -> Value {
    markup(spans.into_iter().map(|span| span.html()).collect())
}

pub fn data(value: impl serde::Serialize) -> Value {
    Value::from(Serde(value))
}

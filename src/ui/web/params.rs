//! The fields of a query or a form, and the addresses that carry them.

use std::path::Path;
use std::str::FromStr;

pub struct Params(Vec<(String, String)>);

impl Params {
    pub fn of_form(bytes: &[u8]) -> Params {
        // A browser sends each line break of a text as CRLF.
        let fields =
            form_urlencoded::parse(bytes).map(|(name, it)| (name.into(), it.replace("\r\n", "\n")));
        Params(fields.collect())
    }

    pub fn of_query(uri: &http::Uri) -> Params {
        Params::of_form(uri.query().unwrap_or_default().as_bytes())
    }

    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(it, _)| it == name).map(|(_, value)| value.as_str())
    }

    /// Empty if it is missing.
    pub fn text<'a>(&'a self, name: &'a str) -> &'a str {
        self.all(name).next().unwrap_or_default()
    }

    pub fn parsed<T: FromStr>(&self, name: &str) -> Option<T> {
        self.text(name).parse().ok()
    }
}

pub fn entry_address(project: &Path, id: &str) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.append_pair("repo", &project.to_string_lossy()).append_pair("id", id);
    format!("/entry?{}", query.finish())
}

pub fn log_address(worker: impl std::fmt::Display) -> String {
    format!("/log?worker={worker}")
}

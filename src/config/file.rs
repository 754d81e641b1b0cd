//! Reading a TOML file so that each mistake is shown with its line and its remedy.

use std::io::ErrorKind;
use std::path::Path;

use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

const LARGEST: u64 = 1_000_000;

/// A missing file gives the defaults.
pub fn read<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    let unusable = |cause: &dyn std::fmt::Display| {
        Error::usage(format!("cannot read {}: {cause}", path.display()))
            .hint("it must be a text file of at most 1MB that you can read")
    };
    match std::fs::metadata(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound && !path.is_symlink() => Ok(T::default()),
        Err(cause) => Err(unusable(&cause)),
        Ok(file) if !file.is_file() || file.len() > LARGEST => {
            Err(unusable(&"too large, or no file"))
        }
        Ok(_) => {
            let bytes = std::fs::read(path).map_err(|cause| unusable(&cause))?;
            parse(path, &String::from_utf8(bytes).map_err(|cause| unusable(&cause))?)
        }
    }
}

pub fn parse<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T> {
    let text = text.trim_start_matches('\u{feff}');
    toml::from_str(text).map_err(|error| {
        let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or("");
        let line = before.matches('\n').count();
        let (cause, hint) = explain(error.message());
        let shown = crate::output::one_line(text.lines().nth(line).unwrap_or(""), 100);
        Error::usage(format!("{}:{}: {cause}\n  {shown}", path.display(), line + 1)).hint(hint)
    })
}

/// Serde says "unknown field `x`, expected one of `a`, `b`". People want the nearest one.
fn explain(message: &str) -> (String, String) {
    let unknown = [("unknown field", "key"), ("unknown variant", "value")];
    let noun = unknown.iter().find(|(start, _)| message.starts_with(start));
    let mut names = message.split('`').skip(1).step_by(2);
    let (Some((_, noun)), Some(typed)) = (noun, names.next()) else {
        return (
            message.to_owned(),
            "correct that line; docs/configuration.md has examples".into(),
        );
    };
    let known: Vec<&str> = names.collect();
    let likeness = |name: &str| strsim::jaro_winkler(&typed.to_lowercase(), name);
    let hint = match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) => format!("did you mean `{nearest}`? Known here: {}", known.join(", ")),
        None => "remove it".into(),
    };
    (format!("unknown {noun} `{typed}`"), hint)
}

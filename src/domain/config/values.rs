//! How single settings are written, for `#[serde(with = "…")]`.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serializer};

/// `"90s"`.
pub mod duration {
    use std::time::Duration;

    use super::*;

    pub fn serialize<S: Serializer>(duration: &Duration, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&format!("{}.{:03}s", duration.as_secs(), duration.subsec_millis()))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
        let text = String::deserialize(from)
            .map_err(|_| D::Error::custom("a duration needs a unit and quotes, such as \"90s\""))?;
        crate::base::units::parse_duration(&text).map_err(D::Error::custom)
    }
}

/// A time limit, which must be longer than zero.
pub mod deadline {
    use std::time::Duration;

    pub use super::duration::serialize;
    use super::*;

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
        let duration = duration::deserialize(from)?;
        if duration < Duration::from_millis(1) {
            return Err(D::Error::custom("this duration must be longer than zero"));
        }
        Ok(duration)
    }
}

/// `"50MB"`.
pub mod size {
    use super::*;

    pub fn serialize<S: Serializer>(bytes: &u64, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&format!("{bytes}B"))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
        let text = String::deserialize(from)
            .map_err(|_| D::Error::custom("a size needs a unit and quotes, such as \"50MB\""))?;
        crate::base::units::parse_size(&text).map_err(D::Error::custom)
    }
}

pub fn reruns<'de, D: Deserializer<'de>>(from: D) -> Result<usize, D::Error> {
    match usize::deserialize(from) {
        Ok(number @ 0..=10) => Ok(number),
        _ => Err(D::Error::custom("this must be a whole number from 0 to 10")),
    }
}

pub fn queue_size<'de, D: Deserializer<'de>>(from: D) -> Result<usize, D::Error> {
    match usize::deserialize(from) {
        Ok(number @ 1..=100) => Ok(number),
        _ => Err(D::Error::custom("this must be a whole number from 1 to 100")),
    }
}

pub fn at_least_one<'de, D: Deserializer<'de>>(from: D) -> Result<usize, D::Error> {
    match usize::deserialize(from) {
        Ok(number) if number > 0 => Ok(number),
        _ => Err(D::Error::custom("this must be a whole number, 1 or more")),
    }
}

/// A list of names, or a single one.
pub fn names<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "this must be a name in quotes, or a list of them")]
    enum Names {
        One(String),
        Many(Vec<String>),
    }
    Ok(match Names::deserialize(from)? {
        Names::One(name) => vec![name],
        Names::Many(names) => names,
    })
}

/// Paths that lie below the repository's root, and outside `.git`.
pub fn inner_paths<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Vec<std::path::PathBuf>, D::Error> {
    use std::path::{Component, Path, PathBuf};
    let inner = |name: String| {
        let path: PathBuf =
            Path::new(&name).components().filter(|part| *part != Component::CurDir).collect();
        let plain =
            path.components().all(|part| matches!(part, Component::Normal(name) if name != ".git"));
        match plain && path.file_name().is_some() {
            true => Ok(path),
            false => Err(D::Error::custom(format!("`{name}` is not a path inside the repository"))),
        }
    };
    names(from)?.into_iter().map(inner).collect()
}

/// A program with its arguments, or one line for the shell.
pub fn command<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "this must be a shell command in quotes, or a list of words")]
    enum Command {
        Line(String),
        Words(Vec<String>),
    }
    Ok(match Command::deserialize(from)? {
        Command::Line(line) => vec!["/bin/sh".into(), "-c".into(), line],
        Command::Words(words) => words,
    })
}

/// A limit in money. `nan` is refused, because no amount would ever reach it.
pub fn amount<'de, D: Deserializer<'de>>(from: D) -> Result<Option<f64>, D::Error> {
    match Option::<f64>::deserialize(from) {
        Ok(amount) if amount.is_none_or(|amount| amount >= 0.0) => Ok(amount),
        _ => Err(D::Error::custom("this must be a number, 0 or more")),
    }
}

/// The same, where zero would let nothing run.
pub fn cap<'de, D: Deserializer<'de>>(from: D) -> Result<Option<f64>, D::Error> {
    match amount(from) {
        Ok(cap) if cap.is_none_or(|cap| cap > 0.0 && cap.is_finite()) => Ok(cap),
        _ => Err(D::Error::custom("this must be a number above 0; leave it out for no cap")),
    }
}

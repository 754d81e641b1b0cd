//! How a [`History`] is stored in a lease record's `detail`, in formats 1 and 2.
//!
//! A host rewrites the whole record, so it must refuse a record that has anything that it does not
//! understand. In format 2 every struct denies unknown fields, and a field is left out while it is
//! unused. A new field therefore needs no new format: only the records that use it are refused by
//! hosts that do not know it.

use serde::Deserialize;
use serde::de::value::MapDeserializer;
use serde_json::{Map, Value};

use super::History;
use crate::domain::feedback::{Feedback, Message};
use crate::domain::outcome::{Outcome, Saved};

const VERSION: u64 = 2;
/// Format 1 has no such key.
const VERSION_KEY: &str = "tenure_format";

/// Release 1 looks at no version here, and drops the keys that it does not know. But it refuses a
/// record whose `previous` is not an object, and quotes the value in its error.
const PREVIOUS: &str = "previous";
const FOR_RELEASE_1: &str = "this history has format 2: upgrade Tenure on this host";

/// The keys that mean the same in both formats.
const FROM_FORMAT_1: [&str; 7] =
    ["title", "setback", "result", "review", "landed", "closed", "reopened"];

/// Format 1's only feedback: the last attempt that failed.
#[derive(Deserialize)]
struct Previous {
    outcome: Outcome,
    saved: Option<Saved>,
}

pub fn write(history: &History) -> Value {
    let mut detail = serde_json::json!(history);
    detail[VERSION_KEY] = VERSION.into();
    detail[PREVIOUS] = FOR_RELEASE_1.into();
    detail
}

pub fn read(detail: &Map<String, Value>) -> Result<History, String> {
    let history = match detail.get(VERSION_KEY) {
        None => read_format_1(detail),
        Some(version) if *version == VERSION => {
            read_keys(detail, |key| key != VERSION_KEY && key != PREVIOUS)
        }
        Some(version) => {
            return Err(format!(
                "its history has format {version}, newer than this Tenure's {VERSION}"
            ));
        }
    };
    history.map_err(|cause| format!("its history is damaged, or is a newer Tenure's: {cause}"))
}

/// [`History::project`], without reading the rest.
pub fn project(detail: &Value) -> Option<&str> {
    detail.get(VERSION_KEY).and(detail.get("project"))?.as_str()
}

/// Other keys are another program's, as they were for release 1.
fn read_format_1(detail: &Map<String, Value>) -> serde_json::Result<History> {
    let mut history = read_keys(detail, |key| FROM_FORMAT_1.contains(&key))?;
    let previous = Option::deserialize(detail.get(PREVIOUS).unwrap_or(&Value::Null))?;
    history.feedback.extend(previous.map(|Previous { outcome, saved }| Feedback {
        message: Message::Failure(outcome),
        attempt: None,
        work: saved,
    }));
    Ok(history)
}

fn read_keys(
    detail: &Map<String, Value>,
    wanted: impl Fn(&str) -> bool,
) -> serde_json::Result<History> {
    let entries = detail.iter().map(|(key, value)| (key.as_str(), value));
    History::deserialize(MapDeserializer::new(entries.filter(|(key, _)| wanted(key))))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read_json(detail: &Value) -> Result<History, String> {
        read(detail.as_object().unwrap())
    }

    /// A format 1 history with every field set.
    fn full_format_1() -> Value {
        let (commit, outcome) =
            ("a".repeat(40), json!({"ending": "conflict", "cause": "c", "output": "o"}));
        let saved = json!({"ref": "refs/x", "commit": commit, "base": commit});
        let closed = json!({"head": commit, "only_in": "box:/repo", "authored": "1 Close"});
        let published =
            json!({"branch": "b", "commit": commit, "base": commit, "pull": "u", "patch": "p"});
        let review = json!({
            "target": {"branch": "main", "remote": "origin"}, "published": published,
            "packs": ["p-0123456789"], "packed": saved,
        });
        json!({
            "title": "T", "setback": outcome, "previous": {"outcome": outcome, "saved": saved},
            "result": saved, "review": review, "landed": commit, "closed": closed, "reopened": closed,
        })
    }

    #[test]
    fn all_of_format_1_is_carried_into_format_2() {
        let old = full_format_1();
        let history = read_json(&old).unwrap();
        let new = write(&history);
        for key in FROM_FORMAT_1 {
            assert_eq!(new[key], old[key], "{key}");
        }
        assert_eq!(new["feedback"][0]["message"]["failure"], old["previous"]["outcome"]);
        assert_eq!(new["feedback"][0]["work"], old["previous"]["saved"]);
        assert_eq!(read_json(&new).unwrap(), history);
    }

    #[test]
    fn an_unknown_field_at_any_depth_of_format_2_is_refused() {
        fn objects(value: &Value, path: String) -> Vec<String> {
            let inner: Vec<(String, &Value)> = match value {
                Value::Object(map) => map.iter().map(|(key, it)| (key.clone(), it)).collect(),
                Value::Array(list) => {
                    list.iter().zip(0..).map(|(it, at)| (format!("{at}"), it)).collect()
                }
                _ => Vec::new(),
            };
            let below =
                inner.into_iter().flat_map(|(key, it)| objects(it, format!("{path}/{key}")));
            below.chain(value.is_object().then(|| path.clone())).collect()
        }
        let mut detail = write(&read_json(&full_format_1()).unwrap());
        detail["feedback"].as_array_mut().unwrap().push(json!({
            "message": {"comment": {"by": "A", "text": "B"}}, "attempt": {"ledger": "l", "worker": "w-1"},
        }));
        assert!(read_json(&detail).is_ok());
        let paths = objects(&detail, String::new());
        assert!(paths.len() > 15, "{paths:?}");
        for path in paths {
            let mut newer = detail.clone();
            newer.pointer_mut(&path).unwrap()["unknown"] = json!(1);
            assert!(read_json(&newer).is_err(), "a field in `{path}` would be dropped");
        }
    }

    #[test]
    fn a_newer_format_is_refused_and_another_programs_keys_are_not() {
        assert!(read_json(&json!({"tenure_format": 3})).unwrap_err().contains("format 3"));
        assert_eq!(read_json(&json!({"format": 3, "feedback": 1})), Ok(History::default()));
    }
}

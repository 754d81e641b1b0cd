//! The JSON schemas in docs/ are made from the types that read the settings.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

use super::assert_generated;
use super::manual::{toml_examples, uncommented};
use crate::base::units::{parse_duration, parse_size, show_duration, show_size};
use crate::domain::config::{Config, HostConfig};
use crate::ops::init::Found;

pub fn repository() -> Value {
    schema::<Config>("tenure.toml", "Tenure's settings for one repository.")
}

pub fn host() -> Value {
    schema::<HostConfig>("config.toml", "Tenure's settings for all repositories of a host.")
}

/// In draft 7 and without references, which every editor understands.
fn schema<T: JsonSchema>(title: &str, description: &str) -> Value {
    let settings = SchemaSettings::draft07()
        .with(|settings| settings.inline_subschemas = true)
        .with_transform(RecursiveTransform(for_toml));
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    (schema["title"], schema["description"]) = (title.into(), description.into());
    schema
}

/// Removes `null`, which TOML lacks, and Rust's number formats. Writes defaults as a person would.
fn for_toml(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        types.retain(|it| it != "null");
        if let [only] = &types[..] {
            schema["type"] = only.clone();
        }
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|it| !it.is_null());
    }
    if let Some(Value::String(text)) = schema.get_mut("description") {
        *text = text.replace('\n', " ");
    }
    schema.retain(|key, value| match key.as_str() {
        "format" | "writeOnly" => false,
        "default" => !value.is_null() && !value.is_object(),
        _ => true,
    });
    let title = schema.get("title").cloned().unwrap_or_default();
    if let Some(Value::String(default)) = schema.get_mut("default") {
        if title == "duration" {
            *default = show_duration(parse_duration(default).unwrap()).replace("0ms", "0s");
        } else if title == "size" {
            *default = show_size(parse_size(default).unwrap());
        }
    }
}

#[test]
fn the_schemas_say_what_the_program_reads() {
    assert_generated("docs/tenure.schema.json", &format!("{:#}\n", repository()));
    assert_generated("docs/config.schema.json", &format!("{:#}\n", host()));
}

/// The defaults that a table's schema states, as that table.
fn stated_defaults(schema: &Value) -> toml::Table {
    let keys = schema["properties"].as_object().into_iter().flatten();
    let stated = keys.filter_map(|(key, inner)| {
        let table = Some(stated_defaults(inner)).filter(|_| inner["required"].is_null());
        let value = toml::Value::try_from(&inner["default"]).ok();
        Some((key.clone(), value.or(table.filter(|it| !it.is_empty()).map(Into::into))?))
    });
    stated.collect()
}

#[test]
fn the_values_that_are_stated_as_defaults_are_the_defaults() {
    let mut stated = Config::sample(&stated_defaults(&repository()).to_string());
    // These are unset by default, and the code that uses them has their values.
    assert_eq!(stated.agent.usd_per_million_tokens.take(), Some(Config::default().agent.price()));
    assert!(stated.backlog.timeout.take().and(stated.backlog.refresh.take()).is_some());
    assert_eq!(stated, Config::default());
    assert_eq!(toml::from_str(&stated_defaults(&host()).to_string()), Ok(HostConfig::default()));
}

/// Has an independent validator confirm that the schema accepts each of `good` and none of `bad`.
fn validate(mut schema: Value, good: &[String], bad: &[&str]) {
    let draft = schema.as_object_mut().unwrap().remove("$schema");
    let both = json!({
        "$schema": draft,
        "properties": { "good": { "items": schema }, "bad": { "items": { "not": schema } } },
    });
    let parse = |text: &str| text.parse::<toml::Table>().unwrap();
    let files = json!({
        "good": Vec::from_iter(good.iter().map(|text| parse(text))),
        "bad": Vec::from_iter(bad.iter().map(|text| parse(text))),
    });
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("schema"), both.to_string()).unwrap();
    std::fs::write(dir.path().join("files"), files.to_string()).unwrap();
    let output = std::process::Command::new("jsonschema")
        .args(["-F", "{error.json_path} ({error.validator}): {error.instance}\n"])
        .args(["-i", "files", "schema"])
        .current_dir(&dir)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
#[ignore = "needs the jsonschema command, from python3-jsonschema"]
fn a_validator_accepts_every_example_and_refuses_mistakes() {
    fn examples<T: serde::de::DeserializeOwned>(file: &str, bad: &[&str]) -> Vec<String> {
        let is_read = |text: &str| toml::from_str::<T>(text).is_ok();
        assert!(!bad.iter().any(|text| is_read(text)));
        let mut good = Vec::from_iter(toml_examples().into_iter().filter(|text| is_read(text)));
        assert!(good.len() > 3);
        good.extend(["release-1", "release-2"].map(|release| {
            let root = env!("CARGO_MANIFEST_DIR");
            std::fs::read_to_string(format!("{root}/tests/fixtures/{release}/{file}")).unwrap()
        }));
        good
    }
    let bad = [
        "work.jbos = 2",
        "wrok.jobs = 2",
        "agents.second.modle = 'a'",
        "role.fix.mtach = {}",
        "agent.use = 'nobody'",
        "work.jobs = 0",
        "work.land = 'rebase'",
        "work.timeout = 60",
        "work.timeout = '60'",
        "work.max_usd = 0",
        "queue.batch = 101",
        "verify.allow = ['blk']",
        "sandbox.writable = ['cache']",
        "guard.protect = ['']",
        "backlog.github.repo = 'a/b'",
    ];
    let (mut good, by_init) = (examples::<Config>("tenure.toml", &bad), Found::default().config());
    good.extend([uncommented(&by_init), by_init, "agent.pass_env = 'ONE'".into()]);
    validate(repository(), &good, &bad);

    let bad = ["max_wrokers = 2", "max_log = 'large'", "hours = '22-7'", "[[timer]]\nname = 'a'"];
    validate(host(), &examples::<HostConfig>("config.toml", &bad), &bad);
}

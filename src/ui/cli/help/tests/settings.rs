//! docs/settings.md is made from the JSON schemas.

use serde_json::Value;

use super::{GENERATED, assert_generated, schema};

const INTRODUCTION: &str = r#"# Settings

This page lists every key of a repository's [`tenure.toml`](#tenuretoml) and of the host's
[`config.toml`](#configtoml). [Configuration](configuration.md) says where the files are, and has examples.

## In your editor

[tenure.schema.json](tenure.schema.json) and [config.schema.json](config.schema.json) are JSON schemas for the two
files. With one, an editor completes keys, shows their descriptions and marks mistakes. For an editor that uses Taplo,
such as VS Code with Even Better TOML, put the schema's path or URL in the file's first line:

```toml
#:schema ../tenure/docs/tenure.schema.json
```

A schema checks keys, types and ranges. `tenure doctor` checks the rest, such as whether a named agent exists.

## Types

| Type | Written as |
|---|---|
| duration | A string with units: `"500ms"`, `"90s"`, `"1h30m"` or `"7d"` |
| size | A string with a unit: `"512KB"` or `"50MB"` |
| string or list | `"a"` or `["a", "b"]` |
| command | One line for the shell, or a list of a program and its arguments |
| pattern | A string [as in `.gitignore`](configuration.md#patterns-in-protect) |
| template | A string that is a [MiniJinja template](configuration.md#roles) |
"#;

/// The order of the tables. Any that is not named here follows them.
const FIRST: [&str; 8] =
    ["backlog", "agent", "agents", "work", "queue", "verify", "review", "sandbox"];

/// The values that a schema allows, if it lists them.
fn choices(schema: &Value) -> Vec<String> {
    let list = |key: &str| schema[key].as_array().into_iter().flatten();
    let own = list("enum").chain(schema.get("const")).map(|value| format!("`{value}`"));
    own.chain(list("oneOf").flat_map(choices)).collect()
}

fn type_name(schema: &Value) -> String {
    if let Some((last, others)) = choices(schema).split_last() {
        return format!("{} or {last}", others.join(", "));
    }
    let name = schema["title"].as_str().or(schema["type"].as_str());
    match (name.expect("give the type's schema a title"), &schema["minimum"], &schema["maximum"]) {
        ("array", ..) if choices(&schema["items"]).is_empty() => {
            format!("list of {}s", type_name(&schema["items"]))
        }
        ("array", ..) => format!("list of {}", type_name(&schema["items"])),
        ("object", ..) => "table".into(),
        (name, Value::Number(min), Value::Number(max)) => format!("{name}, {min} to {max}"),
        (name, min, _) if min == 1 => format!("{name}, 1 or more"),
        (name, ..) => name.into(),
    }
}

#[track_caller]
fn description<'a>(key: &str, schema: &'a Value) -> &'a str {
    let text = schema["description"].as_str().filter(|text| text.ends_with('.'));
    text.unwrap_or_else(|| panic!("describe `{key}` with a sentence in its field's doc comment"))
}

/// If the key at `path` holds tables of settings: their header, and the schema of one.
fn inner_table<'a>(path: &str, schema: &'a Value) -> Option<(String, &'a Value)> {
    let forms = [
        (format!("[{path}]"), schema),
        (format!("[{path}.NAME]"), &schema["additionalProperties"]),
        (format!("[[{path}]]"), &schema["items"]),
    ];
    forms.into_iter().find(|(_, table)| table["properties"].is_object())
}

/// The table's own keys, and then a section for each table inside it.
fn sections(prefix: &str, table: &Value) -> String {
    let mut keys = Vec::from_iter(table["properties"].as_object().unwrap());
    keys.sort_by_key(|(key, _)| {
        FIRST.iter().position(|it| prefix.is_empty() && it == key).unwrap_or(FIRST.len())
    });
    let (mut rows, mut inner) = (String::new(), String::new());
    for (key, schema) in keys {
        let (path, meaning) = (format!("{prefix}{key}"), description(key, schema));
        if let Some((header, keys)) = inner_table(&path, schema) {
            inner += &format!("\n### `{header}`\n\n{meaning}\n");
            // A named agent's keys are listed under `[agent]`.
            if path != "agents" {
                inner += &sections(&format!("{path}."), keys);
            }
            continue;
        }
        let is_required =
            table["required"].as_array().is_some_and(|all| all.iter().any(|it| it == key));
        let default = match schema.get("default") {
            Some(value) => format!("`{value}`"),
            None if is_required => "required".into(),
            None => "unset".into(),
        };
        rows += &format!("| `{key}` | {} | {default} | {meaning} |\n", type_name(schema));
    }
    let header = "\n| Key | Type | Default | Meaning |\n|---|---|---|---|\n";
    if rows.is_empty() { inner } else { format!("{header}{rows}{inner}") }
}

#[test]
fn every_key_is_in_the_reference_with_its_type_default_and_meaning() {
    let [repository, host] = [schema::repository(), schema::host()].map(|it| sections("", &it));
    let page = format!(
        "{INTRODUCTION}\n## `tenure.toml`\n{repository}\n## `config.toml`\n{host}{GENERATED}"
    );
    assert_generated("docs/settings.md", &page);
}

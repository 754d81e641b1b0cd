//! Finds the table that a misplaced key belongs in, from the JSON schemas of both files.

use serde_json::Value;

const SCHEMAS: [(&str, &str); 2] = [
    ("tenure.toml", include_str!("../../../docs/tenure.schema.json")),
    ("the host's config.toml", include_str!("../../../docs/config.schema.json")),
];

/// Such as "under [work] in tenure.toml".
pub fn of_key(key: &str) -> Vec<String> {
    let mut places = Vec::new();
    for (file, schema) in SCHEMAS {
        let schema: Value = serde_json::from_str(schema).unwrap_or_default();
        let has_key = |table: &Value| table["properties"].get(key).is_some();
        places.extend(has_key(&schema).then(|| format!("before the first table in {file}")));
        let tables = schema["properties"].as_object().into_iter().flatten();
        let tables = tables.filter(|(_, table)| has_key(table));
        places.extend(tables.map(|(name, _)| format!("under [{name}] in {file}")));
    }
    places
}

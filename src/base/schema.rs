//! JSON schemas for the settings that are not written the way their Rust type suggests.
//!
//! A schema's `title` is the name of the type in docs/settings.md. A schema may accept a value that
//! Tenure refuses, but never the reverse.

use super::pattern::Pattern;

/// Gives a type the schema that follows it.
macro_rules! describe {
    ($type:ty, $schema:tt) => {
        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    };
}
pub(crate) use describe;

pub enum Duration {}
describe!(Duration, {
    "title": "duration", "type": "string", "pattern": r"^\s*\+?([Pp][Tt]?)?[0-9].*[A-Za-z:]",
});

pub enum Size {}
describe!(Size, { "title": "size", "type": "string", "pattern": r"^\s*\+?[0-9.]+\s*[A-Za-z]*\s*$" });

pub enum Names {}
describe!(Names, {
    "title": "string or list", "type": ["string", "array"], "items": { "type": "string" },
});

/// Like [`Names`], where a number or a boolean is read as its text.
pub enum Scalars {}
describe!(Scalars, {
    "title": "string or list",
    "type": ["string", "integer", "boolean", "array"],
    "items": { "type": ["string", "integer", "boolean", "array"] },
});

pub enum Command {}
describe!(Command, {
    "title": "command",
    "type": ["string", "array"],
    "items": { "type": ["string", "integer", "boolean"] },
});

describe!(Pattern, { "title": "pattern", "type": "string", "minLength": 1 });

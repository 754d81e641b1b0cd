//! JSON schemas for the types that a setting's string is parsed into.

use super::hours::Hours;
use super::{FullPath, Host, Template};
use crate::base::schema::describe;
use crate::presets::Preset;

describe!(Preset, { "type": "string", "enum": Preset::ALL.map(Preset::name) });
describe!(Template, { "title": "template", "type": "string" });
describe!(FullPath, { "title": "path", "type": "string", "pattern": "^~?/" });
describe!(Host, { "title": "host", "type": "string", "pattern": "^[^/ ]+$" });
describe!(Hours, {
    "type": "string", "pattern": r"^\s*[0-9]{1,2}:[0-9]{1,2}\s*[-–]\s*[0-9]{1,2}:[0-9]{1,2}\s*$",
});

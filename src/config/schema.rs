//! The configuration's JSON Schema, derived from its types, for editors and other checkers.

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

use super::Config;
use super::outdated::OPENCLAW_SECTIONS;

impl Config {
    /// In draft 7, which every editor reads.
    pub fn schema() -> Value {
        let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(match_the_loader));
        let mut schema = settings.into_generator().into_root_schema_for::<Self>().to_value();
        schema["title"] = "Hangar's configuration".into();
        schema["properties"]["$schema"] = json!({ "type": "string", "description": "Where editors find this schema." });
        for section in OPENCLAW_SECTIONS {
            schema["properties"][section] = json!({ "description": "OpenClaw's. Hangar skips it." });
        }
        schema
    }
}

fn match_the_loader(schema: &mut Schema) {
    // A URL may be a variable, and the formats of numbers are Rust's own.
    schema.remove("format");
    // So may any of a set of words.
    let is_words = |schema: &Value| schema["type"] == "string" && schema.get("enum").or(schema.get("const")).is_some();
    let variable = json!({ "type": "string", "pattern": "\\$\\{" });
    if let Some(choices) = schema.get_mut("oneOf").and_then(Value::as_array_mut) {
        if choices.iter().all(is_words) {
            choices.push(variable);
        }
        let choices = schema.remove("oneOf").unwrap_or_default();
        schema.insert("anyOf".into(), choices);
    } else if is_words(schema.as_value())
        && let Some(words) = schema.remove("enum")
    {
        schema.insert("anyOf".into(), json!([{ "enum": words }, variable]));
    }
}

/// The derive leaves an alias out.
pub(super) fn with_working_directory(schema: &mut Schema) {
    if let Some(properties) = schema.get_mut("properties") {
        properties["workingDirectory"] = properties["cwd"].clone();
    }
}

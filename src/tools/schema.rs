//! Rewrites a tool's JSON Schema into what a provider accepts. One schema that it refuses would fail the whole turn.

use serde_json::{Map, Value, json};

use crate::config::ModelChoice;

/// References are written out in place, so a schema could otherwise grow without end.
const DEEPEST: usize = 12;
const MOST_REFERENCES: usize = 64;

const BASIC_KEYWORDS: [&str; 6] = ["type", "description", "enum", "required", "minimum", "maximum"];
const STANDARD_KEYWORDS: [&str; 10] = [
    "default",
    "format",
    "pattern",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "uniqueItems",
    "multipleOf",
    "additionalProperties",
];

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Dialect {
    Standard,
    /// One type for each value, and few constraints: what Gemini, Grok and local servers' grammars all take.
    Basic,
}

impl Dialect {
    pub fn of(model: &ModelChoice) -> Self {
        let id = model.model.id.to_lowercase();
        if id.contains("gemini") || id.contains("grok") { Self::Basic } else { Self::Standard }
    }
}

/// The result may admit more than the schema did: a tool checks its own arguments.
pub fn filter(schema: &Value, dialect: Dialect) -> Value {
    let mut root = Filter { root: schema, dialect, references: MOST_REFERENCES }.schema(schema, 0);
    // Every API wants a plain object at the top, so alternatives there pool their properties.
    if let Some(Value::Array(alternatives)) = root.shift_remove("anyOf") {
        for mut alternative in alternatives {
            absorb(&mut root, Map::from_iter([("properties".into(), alternative["properties"].take())]));
        }
    }
    root.retain(|key, value| !matches!(key.as_str(), "enum" | "items") && !value.is_null());
    root.insert("type".into(), "object".into());
    root.entry("properties").or_insert(json!({}));
    root.into()
}

struct Filter<'a> {
    root: &'a Value,
    dialect: Dialect,
    references: usize,
}

impl<'a> Filter<'a> {
    fn schema(&mut self, schema: &Value, depth: usize) -> Map<String, Value> {
        let mut result = Map::new();
        let Some(fields) = schema.as_object().filter(|_| depth < DEEPEST) else { return result };
        let is_standard = self.dialect == Dialect::Standard;
        for (key, value) in fields {
            let value = match (key.as_str(), value) {
                ("properties", Value::Object(properties)) => {
                    properties.iter().map(|(name, inner)| (name.clone(), self.schema(inner, depth + 1))).collect()
                }
                ("items", _) => self.schema(value, depth + 1).into(),
                ("additionalProperties", Value::Object(_)) if is_standard => self.schema(value, depth + 1).into(),
                (key, _) if BASIC_KEYWORDS.contains(&key) || is_standard && STANDARD_KEYWORDS.contains(&key) => {
                    value.clone()
                }
                ("const", _) => {
                    result.insert("enum".into(), json!([value]));
                    continue;
                }
                _ => continue,
            };
            result.insert(key.clone(), value);
        }
        for part in self.referent(schema).into_iter().chain(schema["allOf"].as_array().into_iter().flatten()) {
            absorb(&mut result, self.schema(part, depth + 1));
        }
        if let Some(alternatives) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
            if is_standard || depth == 0 {
                let each = alternatives.iter().map(|inner| Value::from(self.schema(inner, depth + 1)));
                result.insert("anyOf".into(), each.collect());
            } else if let Some(first) = alternatives.iter().find(|inner| inner["type"] != "null") {
                absorb(&mut result, self.schema(first, depth + 1));
            }
        }
        self.complete(&mut result);
        result
    }

    fn referent(&mut self, schema: &Value) -> Option<&'a Value> {
        let target = self.root.pointer(schema["$ref"].as_str()?.strip_prefix('#')?)?;
        self.references = self.references.checked_sub(1)?;
        Some(target)
    }

    /// Mends what is valid JSON Schema, or nearly, and is still refused.
    fn complete(&self, schema: &mut Map<String, Value>) {
        if self.dialect == Dialect::Basic {
            if let Some(Value::Array(types)) = schema.get("type") {
                schema["type"] = types.iter().find(|kind| *kind != "null").cloned().unwrap_or("string".into());
            }
            if schema.get("enum").and_then(Value::as_array).is_some_and(|all| !all.iter().all(Value::is_string)) {
                schema.shift_remove("enum");
            }
        }
        let is_array =
            |kind: &Value| kind == "array" || kind.as_array().is_some_and(|all| all.contains(&json!("array")));
        if schema.get("type").is_some_and(is_array) {
            schema.entry("items").or_insert(json!({}));
        }
        let properties = schema.get("properties").and_then(Value::as_object);
        let is_declared =
            |name: &&Value| name.as_str().zip(properties).is_some_and(|(name, all)| all.contains_key(name));
        let named = schema.get("required").and_then(Value::as_array).into_iter().flatten();
        match named.filter(is_declared).cloned().collect::<Vec<_>>() {
            required if required.is_empty() => schema.shift_remove("required"),
            required => schema.insert("required".into(), required.into()),
        };
    }
}

/// Adds what `part` says and `whole` does not.
fn absorb(whole: &mut Map<String, Value>, part: Map<String, Value>) {
    for (key, value) in part {
        match (whole.get_mut(&key), value) {
            (_, Value::Null) => {}
            (Some(Value::Object(known)), Value::Object(more)) => absorb(known, more),
            (Some(Value::Array(known)), Value::Array(more)) if key == "required" || key == "enum" => {
                let new: Vec<_> = more.into_iter().filter(|item| !known.contains(item)).collect();
                known.extend(new);
            }
            (Some(_), _) => {}
            (None, value) => drop(whole.insert(key, value)),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn keywords_are_filtered_and_properties_named_like_them_are_not() {
        let schema = json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "$defs": { "word": { "type": ["string", "null"], "pattern": "a+" } },
            "oneOf": [
                { "properties": { "pattern": { "$ref": "#/$defs/word" }, "kind": { "const": "a" } } },
                { "properties": { "list": { "type": "array" }, "kind": { "const": "b" } }, "required": ["list"] },
            ],
        });
        let properties = json!({
            "pattern": { "type": "string" },
            "kind": { "enum": ["a", "b"] },
            "list": { "type": "array", "items": {} },
        });
        assert_eq!(filter(&schema, Dialect::Basic), json!({ "type": "object", "properties": properties }));
        let standard = filter(&schema, Dialect::Standard);
        assert_eq!(standard["properties"]["pattern"], schema["$defs"]["word"]);
        assert_eq!(standard["properties"]["kind"], properties["kind"]);
    }

    fn schemas() -> impl Strategy<Value = Value> {
        let leaves = [json!({ "$ref": "#" }), json!({ "type": ["array"] }), json!(true), json!("x"), json!([])];
        let keys = vec!["properties", "items", "anyOf", "allOf", "oneOf", "required", "type", "a"];
        prop::sample::select(leaves.to_vec()).prop_recursive(5, 40, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec((prop::sample::select(keys.clone()), inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn anything_becomes_a_plain_object_of_bounded_size(schema in schemas()) {
            for dialect in [Dialect::Standard, Dialect::Basic] {
                let result = filter(&schema, dialect);
                assert!(result["type"] == "object" && result["properties"].is_object() && result["anyOf"].is_null());
                assert!(result.to_string().len() < 2 * MOST_REFERENCES * (schema.to_string().len() + 1));
            }
        }
    }
}

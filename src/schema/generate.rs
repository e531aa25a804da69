//! From types to schemas.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use ascender_actors::model::{Cycle, Fault};
use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema, json_schema};
use serde_json::{Map, Value, json};

use crate::node::reply::{Line, Reply, SCHEMA, WITHHELD};
use crate::settings::Settings;

/// All that can be inside an envelope.
pub(super) struct Shapes {
    /// Under the names of their variants, each with whether it is a line of a stream.
    pub by_title: BTreeMap<String, (Value, bool)>,
    fault: Schema,
    definitions: Map<String, Value>,
}

pub(super) static SHAPES: LazyLock<Shapes> = LazyLock::new(|| {
    let mut generator = as_written().with(|it| it.untagged_enum_variant_titles = true).into_generator();
    let mut cycle = generator.subschema_for::<Cycle>();
    cycle.insert("title".into(), "Cycle".into());
    let variants = |union: Schema| union.get("anyOf").and_then(Value::as_array).cloned().unwrap_or_default();
    let replies = variants(Reply::json_schema(&mut generator)).into_iter().map(|shape| (shape, false));
    let lines =
        variants(Line::json_schema(&mut generator)).into_iter().chain([cycle.into()]).map(|shape| (shape, true));
    Shapes {
        by_title: replies.chain(lines).map(|it| (it.0["title"].as_str().unwrap_or_default().into(), it)).collect(),
        fault: generator.subschema_for::<Fault>(),
        definitions: generator.take_definitions(true),
    }
});

/// A field that is always written is required, even if it may be null.
fn as_written() -> SchemaSettings {
    SchemaSettings::draft2020_12().for_serialize()
}

pub fn written<T: JsonSchema>() -> Schema {
    as_written().into_generator().into_root_schema_for::<T>()
}

/// As they are read: a key that is not known is refused, and a size may be a number of bytes.
pub fn settings() -> Schema {
    let as_read = RecursiveTransform(|schema: &mut Schema| {
        if schema.get("properties").is_some() {
            schema.insert("additionalProperties".into(), false.into());
        }
        if schema.remove("kind").is_some_and(|kind| kind == "size") {
            schema.insert("type".into(), json!(["string", "integer"]));
        }
    });
    SchemaSettings::draft2020_12().with_transform(as_read).into_generator().into_root_schema_for::<Settings>()
}

pub fn is_line(title: &str) -> bool {
    SHAPES.by_title.get(title).is_some_and(|(_, is_line)| *is_line)
}

/// An envelope with one of these replies, or with an error, or with both.
pub fn output<'a>(titles: impl Iterator<Item = &'a str>) -> Schema {
    let shapes: Vec<_> = titles.filter_map(|title| Some(&SHAPES.by_title.get(title)?.0)).collect();
    let reply = match shapes[..] {
        [] => json!(false),
        [only] => only.clone(),
        _ => json!({ "anyOf": shapes.iter().map(|shape| set_apart(shape, &shapes)).collect::<Vec<_>>() }),
    };
    let failed = json!({ "properties": { "ok": { "const": false } }, "required": ["ok"] });
    let mut schema = json_schema!({
        "$schema": schemars::consts::meta_schemas::DRAFT2020_12,
        "type": "object",
        "properties": { "ok": { "type": "boolean" }, "schema": { "const": SCHEMA }, "error": SHAPES.fault },
        "required": ["ok", "schema"],
        "allOf": [
            { "if": failed, "then": { "required": ["error"] }, "else": { "properties": { "error": false } } },
            { "if": { "allOf": [failed], "propertyNames": { "enum": ["ok", "schema", "error"] } }, "else": reply },
        ],
    });
    let mut definitions = Map::new();
    gather(schema.as_value(), &mut definitions);
    schema.insert("$defs".into(), definitions.into());
    if shapes.iter().any(|shape| shape["title"] == "Event") {
        RecursiveTransform(excuse_withheld).transform(&mut schema);
    }
    schema
}

/// Without the fields that only the others have. Otherwise a flawed reply could pass for a smaller one with fields added.
fn set_apart(shape: &Value, all: &[&Value]) -> Value {
    let keys = |shape: &Value| -> Vec<String> {
        let shape = definition(shape).map_or(shape, |(_, definition)| definition);
        shape["properties"].as_object().into_iter().flat_map(Map::keys).cloned().collect()
    };
    let (own, mut shape) = (keys(shape), shape.clone());
    for key in all.iter().flat_map(|other| keys(other)).filter(|key| !own.contains(key)) {
        shape["properties"][key] = false.into();
    }
    shape
}

fn definition(schema: &Value) -> Option<(&'static String, &'static Value)> {
    SHAPES.definitions.get_key_value(schema["$ref"].as_str()?.strip_prefix("#/$defs/")?)
}

/// Only the definitions that it refers to.
fn gather(schema: &Value, found: &mut Map<String, Value>) {
    if let Some((name, definition)) = definition(schema)
        && found.insert(name.clone(), definition.clone()).is_none()
    {
        gather(definition, found);
    }
    let fields = schema.as_object().into_iter().flat_map(Map::values);
    fields.chain(schema.as_array().into_iter().flatten()).for_each(|inner| gather(inner, found));
}

fn excuse_withheld(schema: &mut Schema) {
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(|name| !WITHHELD.iter().any(|withheld| name == withheld));
    }
}

//! The experiment file's JSON Schema, for editors. Reading a file does not go through it.

use regex_lite::Regex;
use serde_json::{Value, json};

use super::{Absent, KINDS, Key, Shape, TOP, read, rows, selectors};

const PERCENTAGE: &str = r"^(100(\.0*)?|[0-9]{1,2}(\.[0-9]*)?|\.[0-9]+) *%$";

pub fn schema() -> Value {
    let head = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "pgchaos experiment",
        "description": "An experiment file. `pgchaos check` also tests the rules that join several keys.",
    });
    merged(table(TOP), head)
}

fn table(name: &str) -> Value {
    let mut table = json!({"type": "object", "additionalProperties": false});
    for key in rows(name) {
        table["properties"][key.name] = property(name, key);
    }
    let of_kinds = |key: &Key| name == "fault" && KINDS.iter().any(|kind| kind.has(key.name));
    let own = required(rows(name).into_iter().filter(|key| !of_kinds(key)));
    // Flags may give what the top level lacks.
    if name != TOP && !own.is_empty() {
        table["required"] = json!(own);
    }
    if name == "target" {
        let each = Vec::from_iter(selectors().iter().map(|key| json!({"required": [key]})));
        table["anyOf"] = json!([{"oneOf": each}, {"not": {"anyOf": each}}]);
    } else if name == "fault" {
        let kinds = KINDS.iter().map(|kind| (kind.name, required(kind.keys)));
        let rules = kinds
            .filter(|(_, keys)| !keys.is_empty())
            .map(|(kind, keys)| {
                json!({
                    "if": {"required": ["kind"], "properties": {"kind": {"const": kind}}},
                    "then": {"required": keys},
                })
            });
        table["allOf"] = rules.collect();
    }
    table
}

fn required<'a>(keys: impl IntoIterator<Item = &'a Key>) -> Vec<&'static str> {
    let required = keys.into_iter().filter(|key| key.absent == Absent::Refused);
    required.map(|key| key.name).collect()
}

fn property(table: &str, key: &Key) -> Value {
    let path = format!("{table}.{}", key.name);
    let mut property = values(&key.shape, path.trim_start_matches('.'));
    let kinds = KINDS.iter().filter(|_| table == "fault");
    let by_kind = kinds.filter_map(|kind| {
        let own = kind.keys.iter().find(|own| own.name == key.name)?;
        Some(format!("{}: {}", kind.name, description(own)))
    });
    let by_kind = by_kind.reduce(|all, next| format!("{all}\n{next}"));
    property["description"] = json!(by_kind.unwrap_or_else(|| description(key)));
    if let Absent::Value(value) = key.absent {
        property["default"] = serde_json::from_str(value).unwrap_or(json!(value));
    }
    property
}

fn description(key: &Key) -> String {
    let link = Regex::new(r"\[([^\]]+)\]\([^)]+\)").expect("the pattern is fixed");
    let meaning = key.fill_in(&link.replace_all(key.meaning, "$1"), "`");
    match key.absent {
        Absent::Described(words) => format!("{meaning} Default: {words}."),
        _ => meaning,
    }
}

pub(super) fn values(shape: &Shape, path: &str) -> Value {
    let parsed = |text| serde_json::from_str::<Value>(text).expect("the table of keys is fixed");
    match *shape {
        Shape::Text => json!({"type": "string", "minLength": 1}),
        Shape::Command => json!({
            "type": ["string", "array"], "minLength": 1, "minItems": 1,
            "items": {"type": ["string", "number", "boolean"]},
        }),
        Shape::Duration => json!({
            "type": ["string", "integer"], "minimum": 0, "maximum": 0,
            "pattern": r"^(0|([0-9]*\.?[0-9]+ *[A-Za-zµ]+ *)+)$",
            "examples": ["500ms", "30s", "1m30s"],
        }),
        Shape::Boolean => json!({"type": "boolean"}),
        Shape::AtLeast(least) => json!({"type": "integer", "minimum": least}),
        Shape::Between(least, most) => {
            json!({"type": "integer", "minimum": least, "maximum": most})
        }
        Shape::Choice(words) => json!({"enum": words()}),
        Shape::List(item) => {
            let item = values(item, path);
            json!({"anyOf": [item, {"type": "array", "items": item}]})
        }
        Shape::Table(rules) if path == "fault" => {
            let fault = merged(table(path), parsed(rules));
            json!({"type": "array", "maxItems": read::MOST_FAULTS, "items": fault})
        }
        Shape::Table(rules) => merged(table(path), parsed(rules)),
        Shape::Json(text) => parsed(text),
        Shape::OrPercentage(other) => {
            json!({"anyOf": [parsed(other), {"type": "string", "pattern": PERCENTAGE}]})
        }
        Shape::Either(one, other) => json!({"anyOf": [values(one, path), parsed(other)]}),
    }
}

fn merged(mut object: Value, more: Value) -> Value {
    for (name, value) in more.as_object().into_iter().flatten() {
        object[name] = value.clone();
    }
    object
}

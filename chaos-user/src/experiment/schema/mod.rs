//! The experiment file's JSON Schema, for editors. Reading a file does not go through it.

#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use serde_json::Value;

pub const TEXT: &str = include_str!("experiment.schema.json");

static SCHEMA: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(TEXT).expect("the schema is fixed"));

/// The words that this key of `[[fault]]` may be. None if it takes any other value.
pub fn choices_of_fault(key: &str) -> Vec<&'static str> {
    words(&SCHEMA["properties"]["fault"]["items"]["properties"][key]["enum"])
}

fn words(list: &Value) -> Vec<&str> {
    let items = list.as_array().into_iter().flatten();
    items.filter_map(Value::as_str).collect()
}

//! The fields of a request to the daemon, as keys of the file, so that both go through the same
//! checks.

use serde_json::Value as Json;

use super::Overrides;
use super::input::{Entry, Node, Place, Value};

impl Overrides {
    /// Sets `key` of `table`, which is `""` for the top of the file. A null sets nothing.
    pub fn set_field(&mut self, table: &'static str, key: &str, value: &Json) {
        self.is_request = true;
        self.entries
            .extend(entry(key, value).map(|entry| (table, entry)));
    }
}

fn entry(key: &str, value: &Json) -> Option<Entry> {
    let place = Place::Field(key.to_owned());
    Some(Entry {
        key: key.to_owned(),
        node: node(value, &place)?,
        key_place: place,
    })
}

fn node(value: &Json, place: &Place) -> Option<Node> {
    let value = match value {
        Json::Null => return None,
        Json::String(text) => Value::Text(text.clone()),
        Json::Bool(_) | Json::Number(_) => Value::Bare(value.to_string()),
        Json::Array(items) => {
            Value::List(items.iter().filter_map(|item| node(item, place)).collect())
        }
        Json::Object(fields) => {
            let entries = fields.iter().filter_map(|(key, value)| entry(key, value));
            Value::Table(entries.collect())
        }
    };
    Some(Node {
        value,
        place: place.clone(),
    })
}

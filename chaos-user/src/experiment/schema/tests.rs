//! The schema against the reader. `tests/tests/install/schema.rs` gives it to a real validator.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{SCHEMA, choices_of_fault, words};
use crate::experiment::input::keys;
use crate::experiment::tests::refusal;

/// Each table of the schema with its dotted name, from the top down.
fn tables(name: &str, table: &'static Value) -> Vec<(String, &'static Value)> {
    let table = table.get("items").unwrap_or(table);
    let Some(properties) = table["properties"].as_object() else {
        return Vec::new();
    };
    let below = properties
        .iter()
        .flat_map(|(key, value)| tables(format!("{name}.{key}").trim_start_matches('.'), value));
    [(name.to_owned(), table)]
        .into_iter()
        .chain(below)
        .collect()
}

#[test]
fn the_schema_describes_the_keys_that_are_read_and_no_other() {
    let mut described = BTreeSet::new();
    for (name, table) in tables(keys::TOP, &SCHEMA) {
        assert_eq!(table["additionalProperties"], false, "{name}");
        for (key, property) in table["properties"].as_object().unwrap() {
            let description = property["description"].as_str().unwrap_or_default();
            assert!(description.ends_with('.'), "describe {key} of [{name}]");
            described.insert((name.clone(), key.as_str()));
        }
    }
    let read = keys::tables().flat_map(|name| keys::of(name).map(|key| (name.to_owned(), key)));
    let read: BTreeSet<_> = read.collect();
    let astray: Vec<_> = read.symmetric_difference(&described).collect();
    assert!(
        astray.is_empty(),
        "keys.rs and the schema differ in {astray:?}"
    );
}

/// The reader lists its choices when it meets a word that is none of them.
fn choices_listed_for(text: &str) -> BTreeSet<String> {
    let message = refusal(text);
    let (_, listed) = message.split_once("the choices are ").expect(&message);
    let listed = listed.lines().next().unwrap().replace(" or ", ", ");
    listed.split(", ").map(Into::into).collect()
}

#[test]
fn the_schema_offers_the_choices_that_are_read() {
    let queue = &SCHEMA["properties"]["queue"]["properties"];
    let finding = &SCHEMA["definitions"]["finding"];
    let of_fault = |key, others| (format!("[[fault]]\n{others}\n{key}"), choices_of_fault(key));
    for (key, offered) in [
        of_fault("kind", ""),
        of_fault("when", "kind = 'reset'"),
        of_fault("connections", "kind = 'reset'"),
        of_fault("direction", "kind = 'blackhole'"),
        ("queue.preset".into(), words(&queue["preset"]["enum"])),
        ("queue.delivery".into(), words(&queue["delivery"]["enum"])),
        ("expect.allow".into(), words(&finding["enum"])),
    ] {
        let offered: BTreeSet<_> = offered.into_iter().map(String::from).collect();
        assert_eq!(offered, choices_listed_for(&format!("{key} = 'zzzzzzzz'")));
    }
}

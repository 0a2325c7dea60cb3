//! Writes the parts of other files that come from the table of keys, and fails if they were stale.
//! Each part runs from a line that names it to the next empty line.

use std::path::Path;

use serde_json::Value;

use super::{Absent, KINDS, Key, Shape, TOP, fault, rows, schema, trigger};

const MARKER: &str = "generated from the table of keys: ";

fn keep_fresh(path: &str, part: fn(&str) -> String) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path);
    let old = std::fs::read_to_string(&path).unwrap();
    assert!(old.contains(MARKER), "{path:?}");
    let (mut new, mut is_in_part) = (String::new(), false);
    for line in old.lines() {
        is_in_part &= !line.is_empty();
        if !is_in_part {
            new.extend([line, "\n"]);
        }
        if let Some((_, name)) = line.split_once(MARKER) {
            new += &part(name.trim_end_matches(" -->"));
            is_in_part = true;
        }
    }
    match std::env::var_os("PGCHAOS_REGENERATE") {
        Some(_) => std::fs::write(&path, new).unwrap(),
        None => assert!(old == new, "{path:?} is stale: set PGCHAOS_REGENERATE=1"),
    }
}

fn markdown_row(key: &Key) -> String {
    let default = match key.absent {
        Absent::Unset => String::new(),
        Absent::Refused => "required ".into(),
        Absent::Value(value) => format!("`{value}` "),
        Absent::Described(words) => format!("{words} "),
    };
    let meaning = key.fill_in(key.meaning, "`");
    format!("| `{}` | {default}| {meaning} |\n", key.name)
}

#[test]
fn the_reference_page_is_fresh() {
    keep_fresh("docs/experiment-file.md", |part| {
        let keys = match part {
            "kinds" => {
                let mut table =
                    "| kind | key | default | meaning |\n|---|---|---|---|\n".to_owned();
                for kind in KINDS {
                    let row = |key| format!("| `{}` {}", kind.name, markdown_row(key));
                    table.extend(kind.keys.iter().map(row));
                }
                return table;
            }
            "top" => rows(TOP),
            "fault" => Vec::from_iter(fault::KEYS),
            "trigger" => Vec::from_iter(trigger::KEYS),
            table => rows(table),
        };
        let has_section = |key: &Key| key.name == "services" || !rows(key.name).is_empty();
        let rows = keys.into_iter().filter(|key| !has_section(key));
        let rows = String::from_iter(rows.map(markdown_row));
        format!("| key | default | meaning |\n|---|---|---|\n{rows}")
    });
}

fn python_types(schema: &Value) -> Vec<String> {
    let has = |name| schema["type"].to_string().contains(name);
    let mut types = Vec::new();
    for (json, python) in [("integer", "int"), ("number", "float"), ("string", "str")] {
        types.extend(has(json).then(|| python.to_owned()));
    }
    if has("boolean") {
        types.push("bool".into());
    } else if has("array") {
        let items = python_types(&schema["items"]).join(" | ");
        types.push(format!("Sequence[{items}]"));
    } else if schema["enum"].is_array() {
        types.push(format!("Literal{}", schema["enum"]).replace(',', ", "));
    }
    let any = schema["anyOf"].as_array().into_iter().flatten();
    types.extend(any.flat_map(python_types));
    types.dedup();
    types
}

#[test]
fn the_python_client_s_types_are_fresh() {
    // `kind` is an argument, `for` is spelt `duration`, and a request starts no command.
    const LEFT_OUT: [&str; 5] = ["kind", "for", "count", "restart", "folder"];
    keep_fresh("clients/python/src/pgchaos/_options.py", |table| {
        let fields = rows(table).into_iter().filter_map(|key| {
            let types = match (key.name, key.shape) {
                (name, _) if LEFT_OUT.contains(&name) => return None,
                (_, Shape::Command) => return None,
                // As released, which is wider than the schema.
                ("when", _) => "str".into(),
                ("rate", _) => "int | str".into(),
                (_, Shape::Duration) => "Duration".into(),
                (_, shape) => python_types(&schema::values(&shape, "")).join(" | "),
            };
            Some(format!("    {}: {types}\n", key.name))
        });
        fields.collect()
    });
}

//! A finding's evidence, whatever its shape, as labelled facts and tables of bounded size.

use std::collections::HashMap;

use itertools::Itertools;
use serde::Serialize;
use serde_json::Value;

use super::text::{shortened, span};
use crate::checks::Finding;
use crate::history::clock;

const LONGEST_TEXT: usize = 400;

#[derive(Default, Serialize)]
pub struct Evidence {
    pub facts: Vec<(String, String)>,
    pub tables: Vec<Table>,
}

#[derive(Serialize)]
pub struct Table {
    pub title: String,
    /// Empty where the rows have no names for their values.
    pub columns: Vec<String>,
    pub rows: Vec<Vec<String>>,
    pub left_out: usize,
}

impl Evidence {
    pub fn of(finding: &Finding, most_rows: usize) -> Self {
        let mut shown = Self::default();
        for (key, value) in fields(&finding.evidence) {
            match value.as_array() {
                // One wide row reads better downwards.
                Some(rows) if rows.len() == 1 && rows[0].is_object() => {
                    shown.facts.extend(fields(&rows[0]).into_iter().map(fact))
                }
                Some(rows) if rows[0].is_object() || rows[0].is_array() => {
                    shown.tables.push(Table::of(key, rows, most_rows))
                }
                _ => shown.facts.push(fact((key, value))),
            }
        }
        (shown.facts).retain(|(label, text)| !repeats(finding, label, text));
        shown
    }

    pub fn lines(&self) -> Vec<String> {
        let facts = self.facts.iter();
        let mut lines: Vec<_> = facts.map(|(key, text)| format!("{key}: {text}")).collect();
        for table in &self.tables {
            lines.push(format!("{}: {}", table.title, table.columns.join(" | ")));
            let rows = table.rows.iter();
            lines.extend(rows.map(|row| format!("  {}", row.join(" | "))));
            lines.extend((table.left_out > 0).then(|| format!("  and {} more", table.left_out)));
        }
        lines
    }
}

fn fact((key, value): (&str, &Value)) -> (String, String) {
    (label(key), cell(key, value))
}

/// Whether the finding's own fields already say this.
fn repeats(finding: &Finding, label: &str, text: &str) -> bool {
    match label {
        "agent" => finding.agents == [text],
        "task" => finding.tasks == [text],
        "at" => finding.at.map(clock).is_some_and(|at| at == text),
        "hit at" => finding.hit_at.map(clock).is_some_and(|at| at == text),
        "statement" => finding.statement.as_deref() == Some(text),
        "fault" => finding.fault.is_some(),
        _ => false,
    }
}

impl Table {
    fn of(key: &str, all: &[Value], most_rows: usize) -> Self {
        let shown = &all[..all.len().min(most_rows)];
        let keys = shown.iter().flat_map(fields).map(|(key, _)| key).unique();
        let keys = keys.sorted_by_key(|key| rank(key)).collect_vec();
        let cells = |row: &Value| match row {
            Value::Array(values) => values.iter().map(|value| cell("", value)).collect(),
            _ => {
                let fields: HashMap<_, _> = fields(row).into_iter().collect();
                let value = |key| fields.get(key).copied().unwrap_or(&Value::Null);
                keys.iter().map(|key| cell(key, value(key))).collect()
            }
        };
        Self {
            title: label(key),
            columns: keys.iter().map(|key| label(key)).collect(),
            rows: shown.iter().map(cells).collect(),
            left_out: all.len() - shown.len(),
        }
    }
}

/// Those that say anything, with the fields of an inner object in its place.
fn fields(object: &Value) -> Vec<(&str, &Value)> {
    let mut found = Vec::new();
    for (key, value) in object.as_object().into_iter().flatten() {
        match value {
            Value::Null => {}
            Value::Array(values) if values.is_empty() => {}
            Value::Object(_) => found.extend(fields(value)),
            _ => found.push((key.as_str(), value)),
        }
    }
    found.sort_by_key(|(key, _)| rank(key));
    found
}

/// JSON's keys are in the order of the alphabet, but a row is read from what it is about.
fn rank(key: &str) -> usize {
    const FIRST: [&str; 10] = [
        "task",
        "at",
        "agent",
        "pid",
        "state",
        "locks",
        "statement",
        "table",
        "row",
        "found",
    ];
    FIRST
        .iter()
        .position(|&first| first == key)
        .unwrap_or(FIRST.len())
}

fn label(key: &str) -> String {
    key.replace('_', " ")
}

fn cell(key: &str, value: &Value) -> String {
    let unit = key.rsplit('_').next().unwrap_or(key);
    let is_moment = matches!(unit, "at" | "since" | "seen");
    let text = match (value, value.as_f64()) {
        (_, Some(seconds)) if is_moment => clock(seconds),
        (_, Some(seconds)) if matches!(unit, "seconds" | "age") => span(seconds),
        (_, Some(number)) if value.is_f64() => ((number * 1e3).round() / 1e3).to_string(),
        (Value::Null, _) => "–".into(),
        (Value::Bool(true), _) => "yes".into(),
        (Value::Bool(false), _) => "no".into(),
        (Value::String(text), _) => text.clone(),
        (Value::Array(values), _) => {
            let some = values.iter().take(LONGEST_TEXT);
            some.map(|value| cell(key, value)).join(", ")
        }
        (other, _) => other.to_string(),
    };
    shortened(&text, LONGEST_TEXT)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn rows_are_flattened_ordered_and_cut() {
        let row = json!({ "backend": { "pid": 7, "age": 0.25 }, "hit_at": 61.5, "task": "t", "owner": null });
        let finding = Finding {
            agents: vec!["a".into()],
            evidence: json!({ "agent": "a", "recovered": false, "cases": [row, {}, row] }),
            ..Finding::default()
        };
        let expected = [
            "recovered: no",
            "cases: task | pid | age | hit at",
            "  t | 7 | 250 ms | 01:01.500",
            "  – | – | – | –",
            "  and 1 more",
        ];
        assert_eq!(Evidence::of(&finding, 2).lines(), expected);
    }
}

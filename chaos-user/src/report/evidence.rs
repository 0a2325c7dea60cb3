//! A finding's evidence, whatever its shape, as labelled facts and tables of bounded size.

use serde::Serialize;
use serde_json::Value;

use super::text::{shortened, span};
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
    pub fn of(evidence: &Value, most_rows: usize) -> Self {
        let mut shown = Self::default();
        match evidence {
            Value::Object(fields) => fields
                .iter()
                .for_each(|(key, value)| shown.add(key, value, most_rows)),
            other => shown.add("evidence", other, most_rows),
        }
        shown
    }

    pub fn lines(&self) -> Vec<String> {
        let facts = self.facts.iter();
        let mut lines: Vec<_> = facts.map(|(key, text)| format!("{key}: {text}")).collect();
        for table in &self.tables {
            lines.push(format!("{}: {}", table.title, table.columns.join(" | ")));
            lines.extend(
                table
                    .rows
                    .iter()
                    .map(|row| format!("  {}", row.join(" | "))),
            );
            lines.extend((table.left_out > 0).then(|| format!("  and {} more", table.left_out)));
        }
        lines
    }

    fn add(&mut self, key: &str, value: &Value, most_rows: usize) {
        match value {
            Value::Null => {}
            Value::Array(rows) if rows.is_empty() => {}
            Value::Array(rows) if rows[0].is_object() || rows[0].is_array() => {
                self.tables.push(Table::of(key, rows, most_rows))
            }
            _ => self.facts.push((label(key), cell(key, value))),
        }
    }
}

impl Table {
    fn of(key: &str, all: &[Value], most_rows: usize) -> Self {
        let shown = &all[..all.len().min(most_rows)];
        let mut keys: Vec<&String> = Vec::new();
        for (key, value) in shown.iter().filter_map(Value::as_object).flatten() {
            if !value.is_null() && !keys.contains(&key) {
                keys.push(key);
            }
        }
        // JSON's keys are sorted, but a row is read from what it is about.
        keys.sort_by_key(|key| {
            ["at", "agent", "task"]
                .iter()
                .rposition(|k| k == key)
                .map_or(3, |place| 2 - place)
        });
        let cells = |row: &Value| match row {
            Value::Array(values) => values.iter().map(|value| cell("", value)).collect(),
            _ => keys.iter().map(|key| cell(key, &row[key])).collect(),
        };
        Self {
            title: label(key),
            columns: keys.iter().map(|key| label(key)).collect(),
            rows: shown.iter().map(cells).collect(),
            left_out: all.len() - shown.len(),
        }
    }
}

fn label(key: &str) -> String {
    key.replace('_', " ")
}

fn cell(key: &str, value: &Value) -> String {
    let is_moment = matches!(key, "at" | "from" | "since" | "until") || key.ends_with("_at");
    let text = match (value, value.as_f64()) {
        (_, Some(seconds)) if is_moment => clock(seconds),
        (_, Some(seconds)) if key.ends_with("seconds") => span(seconds),
        // People count faults from 1.
        (_, Some(index)) if key == "fault" => (index + 1.0).to_string(),
        (_, Some(number)) if value.is_f64() => ((number * 1e3).round() / 1e3).to_string(),
        (Value::Null, _) => "–".into(),
        (Value::Bool(true), _) => "yes".into(),
        (Value::Bool(false), _) => "no".into(),
        (Value::String(text), _) => text.clone(),
        (Value::Array(values), _) => {
            let some = values.iter().take(LONGEST_TEXT);
            let parts: Vec<_> = some.map(|value| cell(key, value)).collect();
            let nested = values.first().is_some_and(Value::is_object);
            parts.join(if nested { "\n" } else { ", " })
        }
        (Value::Object(fields), _) => {
            let known = fields.iter().filter(|(_, value)| !value.is_null());
            let parts = known.map(|(key, value)| format!("{} {}", label(key), cell(key, value)));
            parts.collect::<Vec<_>>().join(", ")
        }
        (Value::Number(number), _) => number.to_string(),
    };
    shortened(&text, LONGEST_TEXT)
}

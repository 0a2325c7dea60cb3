//! Reads a stored table a row at a time, with each JSON document split into its paths.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::catalog::{Column, ColumnKind};
use super::snapshot::Stored;

/// Further paths share one field, so that keys made of data cannot use up the memory.
const MOST_FIELDS: usize = 4096;
/// The value of a column that holds a document; its paths have the rest.
const DOCUMENT: &str = "{…}";

/// A column, or a path within one, such as `args.user`.
pub struct Field<'a> {
    pub name: String,
    pub column: &'a Column,
}

impl Field<'_> {
    pub fn is_path(&self) -> bool {
        self.name.len() > self.column.name.len()
    }
}

/// A field's index and a value. A null has no cell, and an array has one for each element.
pub type Cell<'a> = (usize, Cow<'a, str>);

/// Calls `visit` with the fields met so far and a row's cells. The columns in `whole` are not split.
pub fn scan<'a>(
    stored: Stored<'a>,
    whole: &BTreeSet<String>,
    mut visit: impl FnMut(&[Field<'a>], &[Cell]),
) -> Result<Vec<Field<'a>>> {
    let columns = &stored.table().columns;
    let mut fields = Fields::default();
    fields.all.extend(columns.iter().map(|column| Field {
        name: column.name.clone(),
        column,
    }));
    if stored.rows() == 0 {
        return Ok(fields.all);
    }
    let path = stored.path();
    let failed = || format!("cannot read the snapshot {}", path.display());
    let mut file = BufReader::with_capacity(1 << 16, File::open(&path).with_context(failed)?);
    let (mut line, mut rows) = (Vec::new(), 0);
    while file.read_until(b'\n', &mut line).with_context(failed)? > 0 {
        let text = String::from_utf8_lossy(line.strip_suffix(b"\n").unwrap_or(&line));
        let mut cells = Vec::with_capacity(columns.len());
        let values = text.split('\t').zip(columns).enumerate();
        for (index, (value, column)) in values.filter(|(_, (value, _))| *value != r"\N") {
            let value = unescaped(value);
            match document(&value, column).filter(|_| !whole.contains(&column.name)) {
                Some(document) => {
                    cells.push((index, DOCUMENT.into()));
                    fields.split(document, index, &mut cells);
                }
                None if column.kind == ColumnKind::Float => cells.push((index, rounded(value))),
                None => cells.push((index, value)),
            }
        }
        visit(&fields.all, &cells);
        rows += 1;
        line.clear();
    }
    ensure!(rows == stored.rows(), "{}: it is cut short", failed());
    Ok(fields.all)
}

#[derive(Default)]
struct Fields<'a> {
    all: Vec<Field<'a>>,
    /// By the parent's index and the key.
    paths: HashMap<(usize, String), usize>,
}

impl Fields<'_> {
    fn split(&mut self, value: Value, field: usize, cells: &mut Vec<Cell>) {
        match value {
            Value::Null => {}
            Value::String(text) => cells.push((field, text.into())),
            Value::Array(values) => values
                .into_iter()
                .for_each(|it| self.split(it, field, cells)),
            Value::Object(members) => {
                for (key, value) in members {
                    let child = self.child(field, key);
                    self.split(value, child, cells);
                }
            }
            Value::Number(number) if number.is_f64() => {
                cells.push((field, rounded(number.to_string().into())))
            }
            other => cells.push((field, other.to_string().into())),
        }
    }

    fn child(&mut self, parent: usize, key: String) -> usize {
        let key = (parent, key);
        match self.paths.get(&key) {
            Some(&known) => known,
            None if self.all.len() >= MOST_FIELDS => parent,
            None => {
                let Field { name, column } = &self.all[parent];
                let (name, column) = (format!("{name}.{}", key.1), *column);
                self.all.push(Field { name, column });
                self.paths.insert(key, self.all.len() - 1);
                self.all.len() - 1
            }
        }
    }
}

/// Many programs keep JSON in a column of text.
fn document(value: &str, column: &Column) -> Option<Value> {
    let may_be = matches!(column.kind, ColumnKind::Json | ColumnKind::Text);
    (may_be && value.starts_with(['{', '['])).then(|| serde_json::from_str(value).ok())?
}

/// The last digits of a sum of floats depend on the order of its terms.
fn rounded(value: Cow<str>) -> Cow<str> {
    let round = |number: f64| format!("{number:.12e}").parse::<f64>().ok();
    match value
        .parse()
        .ok()
        .filter(|_| value.len() > 14)
        .and_then(round)
    {
        Some(number) => number.to_string().into(),
        None => value,
    }
}

fn unescaped(value: &str) -> Cow<'_, str> {
    if !value.contains('\\') {
        return value.into();
    }
    let mut characters = value.chars();
    let plain = std::iter::from_fn(|| {
        Some(match characters.next()? {
            '\\' => match characters.next()? {
                'b' => '\x08',
                'f' => '\x0c',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'v' => '\x0b',
                other => other,
            },
            other => other,
        })
    });
    plain.collect()
}

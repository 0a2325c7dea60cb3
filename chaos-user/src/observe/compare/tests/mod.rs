//! The comparison, on snapshots that are written out by hand.

mod failures;
mod findings;
mod noise;
mod schema;

use std::fs;

use tempfile::TempDir;

use super::catalog::{Column, ColumnKind, Object, Sequence, Table, TableName};
use super::snapshot::{Manifest, StoredTable};
use super::values::hash;
use super::{ExpectedData, Snapshot};
use crate::history::Comparison;

/// A line for each table or object.
///
/// - `jobs(id:key:serial, at:time, user>users): 1 x -; 2 y 7` is a table, with `-` for null. Its
///   sequence stands at its largest key.
/// - `index jobs.by_state = (state)` is another object.
fn snapshot(text: &str) -> (Snapshot, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let mut manifest = Manifest {
        agents: ["agent-1", "agent-2", "3"].map(String::from).into(),
        ..Manifest::default()
    };
    for line in text.lines().map(str::trim).filter(|it| !it.is_empty()) {
        if let Some((object, text)) = line.split_once(" = ") {
            let (kind, name) = object.split_once(' ').unwrap();
            manifest.objects.push(self::object(kind, name, text));
            continue;
        }
        let (name, rest) = line.split_once('(').unwrap();
        let (columns, rows) = rest.split_once("):").unwrap();
        let columns: Vec<_> = columns.split(", ").map(|it| column(name, it)).collect();
        let rows = rows
            .split(';')
            .map(|it| Vec::from_iter(it.split_whitespace()));
        let rows: Vec<_> = rows.filter(|it| !it.is_empty()).collect();
        manifest.objects.push(object("table", name, ""));
        for (index, column) in columns.iter().enumerate() {
            (manifest.objects).push(object("column", &format!("{name}.{}", column.name), ""));
            let sequence = column.sequence.clone().map(|name| {
                let last = rows.iter().map(|row| row[index].parse().unwrap()).max();
                let (ascends, storage) = (true, 1);
                (
                    name,
                    Sequence {
                        last,
                        ascends,
                        storage,
                    },
                )
            });
            manifest.sequences.extend(sequence);
        }
        let cell = |it: &&str| {
            if *it == "-" {
                r"\N".to_owned()
            } else {
                (*it).into()
            }
        };
        let lines = rows
            .iter()
            .map(|row| Vec::from_iter(row.iter().map(cell)).join("\t") + "\n");
        let copy: String = lines.collect();
        fs::write(folder.path().join(name), &copy).unwrap();
        manifest.tables.push(StoredTable {
            table: Table {
                name: table_name(name),
                is_partitioned: false,
                columns,
            },
            file: name.into(),
            rows: rows.len() as u64,
            bytes: copy.len() as u64,
            digest: hash(&copy),
        });
    }
    let json = serde_json::to_vec(&manifest).unwrap();
    fs::write(folder.path().join("manifest.json"), json).unwrap();
    (Snapshot::open(folder.path()).unwrap(), folder)
}

fn table_name(name: &str) -> TableName {
    let (schema, name) = ("public".into(), name.into());
    TableName { schema, name }
}

fn column(table: &str, text: &str) -> Column {
    let (text, parent) = text.split_once('>').unwrap_or((text, ""));
    let parts: Vec<_> = text.split(':').collect();
    let has = |word| parts[1..].contains(&word);
    let kinds = [
        ("time", ColumnKind::Time),
        ("bool", ColumnKind::Boolean),
        ("float", ColumnKind::Float),
    ];
    Column {
        name: parts[0].into(),
        kind: (kinds.iter().find(|it| has(it.0))).map_or(ColumnKind::Text, |it| it.1),
        is_key: has("key"),
        sequence: has("serial").then(|| format!("{table}_seq")),
        refers_to: (!parent.is_empty()).then(|| (table_name(parent), "id".into())),
        is_cleared_on_delete: has("cleared"),
    }
}

fn object(kind: &str, name: &str, text: &str) -> Object {
    Object {
        kind: kind.into(),
        path: ["public"]
            .into_iter()
            .chain(name.split('.'))
            .map(Into::into)
            .collect(),
        detail: String::new(),
        shape: String::new(),
        text: text.into(),
    }
}

/// The tables of a program, with `{}` where the rows of each go.
struct Program {
    tables: &'static str,
    snapshots: Vec<Snapshot>,
    _folders: Vec<TempDir>,
}

impl Program {
    /// Each state has the rows of each table, with `|` between the tables.
    fn new(tables: &'static str, start: &str, references: &[&str]) -> Self {
        let states = [start]
            .into_iter()
            .chain(references.iter().copied().cycle().take(3));
        let (snapshots, _folders) = states.map(|it| snapshot(&filled(tables, it))).unzip();
        Self {
            tables,
            snapshots,
            _folders,
        }
    }

    fn expected(&self, ignore: &[String]) -> ExpectedData {
        let learned = ExpectedData::learn(&self.snapshots[0], &self.snapshots[1..], ignore);
        serde_json::from_value(serde_json::to_value(learned.unwrap()).unwrap()).unwrap()
    }

    fn compare(&self, state: &str, ignore: &[String], show_literals: bool) -> Comparison {
        let (after, _folder) = snapshot(&filled(self.tables, state));
        self.expected(ignore)
            .compare(&after, show_literals)
            .unwrap()
    }

    /// What would be a finding, such as `Repeated 1 effects`. The `ignore` of each must accept it.
    #[track_caller]
    fn finds(&self, state: &str) -> Vec<String> {
        let comparison = self.compare(state, &[], false);
        let differences = comparison.differences.iter();
        let ignore: Vec<_> = differences
            .clone()
            .flat_map(|it| it.ignore.clone())
            .collect();
        assert_eq!(self.compare(state, &ignore, false).differences, []);
        let found = differences.filter(|it| !it.is_excused);
        let found = found.map(|it| format!("{:?} {} {}", it.kind, it.count, it.ignore.join(" ")));
        found.collect()
    }

    #[track_caller]
    fn accepts(&self, state: &str) -> Comparison {
        assert_eq!(self.finds(state), [""; 0]);
        self.compare(state, &[], false)
    }
}

fn filled(tables: &str, state: &str) -> String {
    let mut rows = state.split('|').chain(std::iter::repeat(""));
    let parts = tables.split_inclusive("{}");
    let filled = parts.map(|part| match part.strip_suffix("{}") {
        Some(head) => format!("{head}{}", rows.next().unwrap()),
        None => part.into(),
    });
    filled.collect()
}

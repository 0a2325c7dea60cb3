//! Puts the differences of a table into the history's words, with their values masked.

use std::collections::{BTreeMap, BTreeSet};

use super::cases::{Case, TableCases};
use super::ignore::spelling;
use super::progress::{Progress, Signal};
use super::row::Row;
use super::rules::SET;
use crate::history::{Comparison, Difference, DifferenceKind as Kind, DifferingRow, counted};

pub const MOST_SHOWN: usize = 20;
const MOST_FIELDS: usize = 8;
const LONGEST_VALUE: usize = 60;

pub fn add(comparison: &mut Comparison, table: &TableCases, show_literals: bool) {
    let name = table.rules.name.to_string();
    let mut alike: BTreeMap<_, Vec<&Case>> = BTreeMap::new();
    for case in &table.cases {
        (alike.entry((case.kind, case.is_excused)).or_default()).push(case);
    }
    for ((kind, is_excused), cases) in alike {
        let fields = cases.iter().map(|case| {
            let (row, expected) = case.row.as_ref().zip(case.expected.as_ref())?;
            Some(row.fields_unlike(expected))
        });
        let fields: Option<Vec<_>> = fields.collect();
        let fields: BTreeSet<_> = fields.into_iter().flatten().flatten().collect();
        let mut ignore: Vec<_> = fields.iter().map(|it| format!("{name}.{it}")).collect();
        if ignore.is_empty() {
            ignore.push(name.clone());
        }
        let rows = cases.iter().filter_map(|it| shown(it, show_literals));
        comparison.differences.push(Difference {
            kind,
            table: Some(name.clone()),
            count: cases.iter().map(|it| it.count).sum(),
            fields: fields.into_iter().map(Into::into).collect(),
            rows: rows.take(MOST_SHOWN).collect(),
            ignore: ignore.iter().map(|it| spelling(it)).collect(),
            is_excused,
        });
    }

    let failed: u64 = table.failures.iter().map(|it| it.count).sum();
    if failed > 0 {
        let rows = counted(failed, "row");
        (comparison.failures).push(format!("`{name}` records a failure in {rows}"));
    }
    let mut note = |text: String| comparison.notes.push(text);
    let listed = |fields: &[String]| format!("`{}`", fields.join("`, `"));
    if table.bookkeeping_rows > 0 {
        let rows = counted(table.bookkeeping_rows, "row");
        note(format!(
            "bookkeeping differs from the references: {rows} of `{name}`"
        ));
    }
    if !table.bookkeeping_fields.is_empty() {
        let fields = listed(&table.bookkeeping_fields);
        note(format!(
            "bookkeeping differs from the references: {fields} of `{name}`"
        ));
    }
    if !table.shifted.is_empty() {
        let fields = listed(&table.shifted);
        note(format!(
            "a skipped serial number explains the difference in {fields} of `{name}`"
        ));
    }
}

fn shown(case: &Case, show_literals: bool) -> Option<DifferingRow> {
    let row = case.row.as_ref()?;
    let list = |row: &Row, fields: &[&str], other: Option<&Row>| {
        let some = fields.iter().take(MOST_FIELDS);
        let mut parts: Vec<_> = some
            .map(|it| value(row, it, other, show_literals))
            .collect();
        parts.extend((fields.len() > MOST_FIELDS).then(|| "…".into()));
        parts.join(", ")
    };
    let changed = case.expected.iter().flat_map(|it| row.fields_unlike(it));
    let changed: Vec<_> = changed.collect();
    let is_named_by_key = row.is_keyed && case.expected.is_some();
    let naming = row.values.iter().filter(|it| it.is_key || !is_named_by_key);
    let naming = naming.filter(|it| it.text != SET && !changed.contains(&it.field.as_str()));
    let naming: Vec<_> = naming.map(|it| it.field.as_str()).collect();
    let (found, expected) = match &case.expected {
        Some(other) => (
            list(row, &changed, Some(other)),
            list(other, &changed, None),
        ),
        None => (times(case.counts.found), times(case.counts.expected)),
    };
    let name = match naming[..] {
        [] => "a row".into(),
        _ => list(row, &naming, None),
    };
    Some(DifferingRow {
        row: match case.count {
            2.. if case.kind == Kind::Changed => format!("{name} ({} such)", case.count),
            _ => name,
        },
        found,
        expected,
    })
}

/// A masked number still says on which side of `other`'s it lies, and a state what it means.
fn value(row: &Row, field: &str, other: Option<&Row>, show_literals: bool) -> String {
    let number = |row: &Row| row.get(field)?.parse::<f64>().ok();
    match (row.get(field), number(row).zip(other.and_then(number))) {
        (None, _) => format!("{field} is null"),
        (Some(SET), _) => format!("{field} is set"),
        (Some(text), _) if show_literals => match text.char_indices().nth(LONGEST_VALUE) {
            Some((end, _)) => format!("{field} = {}…", &text[..end]),
            None => format!("{field} = {text}"),
        },
        (_, Some((mine, theirs))) if mine < theirs => format!("{field} = ? (lower)"),
        (_, Some((mine, theirs))) if mine > theirs => format!("{field} = ? (higher)"),
        _ if Signal::of(field) != Some(Signal::State) => format!("{field} = ?"),
        _ => match row.progress {
            Progress::Claimed => format!("{field} = ? (claimed)"),
            Progress::Done => format!("{field} = ? (finished)"),
            _ => format!("{field} = ?"),
        },
    }
}

pub fn times(count: u64) -> String {
    match count {
        0 => "absent".into(),
        1 => "once".into(),
        2 => "twice".into(),
        _ => format!("{count} times"),
    }
}

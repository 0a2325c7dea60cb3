//! The parts of a finding's evidence that lead to the bug, for a run's reports and for the map.

use itertools::Itertools;
use serde_json::Value;

use crate::history::Source;

/// Of a finding of the comparison: the first rows that differ.
pub fn differing_rows(evidence: &Value, most: usize) -> Vec<String> {
    let rows = evidence["rows"].as_array().into_iter().flatten();
    let rows = rows.filter_map(|it| {
        let [row, found, expected] = ["row", "found", "expected"].map(|key| it[key].as_str());
        let (row, found, expected) = (row?, found?, expected?);
        Some(format!("{row}: {found}; without a fault, {expected}"))
    });
    // Masked rows often look alike.
    rows.unique().take(most).collect()
}

/// Of a `failed-test`: the line of the test that raised.
pub fn test_failed_at(evidence: &Value) -> Option<Source> {
    evidence["test"].as_str()?;
    let (file, line) = evidence["at"].as_str()?.rsplit_once(':')?;
    Some(Source {
        file: Some(file.into()),
        line: Some(line.parse().ok()?),
        function: None,
        within: None,
    })
}

/// The line for a tool to mark: the one that sent the statement, or else the one where the test failed.
pub fn line_to_mark(source: Option<&Source>, evidence: &Value) -> Option<Source> {
    let sent = source.filter(|it| it.file.is_some()).cloned();
    sent.or_else(|| test_failed_at(evidence))
}

//! The findings of an earlier map, which no longer fail this one.

use super::Map;

/// Each kind of finding, with the statement at which it was made.
pub struct Baseline(Vec<(String, String)>);

impl Baseline {
    pub fn of(map: &Map) -> Self {
        let findings = map.cells.iter().flat_map(|cell| {
            let kinds = cell.finding_kinds().into_iter();
            kinds.map(|kind| (kind.to_owned(), cell.point.statement.clone()))
        });
        Self(findings.collect())
    }

    pub(super) fn has(&self, finding: &str) -> bool {
        self.0.iter().any(|(kind, _)| kind == finding)
    }

    pub(super) fn has_at(&self, finding: &str, statement: &str) -> bool {
        let mut findings = self.0.iter();
        findings.any(|(kind, at)| kind == finding && at == statement)
    }
}

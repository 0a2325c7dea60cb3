//! Says of each differing row of a table what has become of it.

use super::keys::Skips;
use super::multiset::{Counts, Difference, Group, Unread};
use super::names::{self, LOCK, Role, Words};
use super::progress::Progress;
use super::row::Row;
use super::rules::TableRules;
use crate::history::DifferenceKind as Kind;

/// Rows that differ in the same way.
#[derive(Clone)]
pub struct Case {
    pub kind: Kind,
    pub count: u64,
    /// As it was found; if it is missing, as it was expected. `None` for rows that were only counted.
    pub row: Option<Row>,
    /// What the references have in its place.
    pub expected: Option<Row>,
    pub counts: Counts,
    pub is_excused: bool,
}

/// What differs in one table.
pub struct TableCases<'a> {
    pub rules: &'a TableRules,
    pub cases: Vec<Case>,
    /// The rows that say that their work failed.
    pub failures: Vec<Case>,
    /// How many rows differ that only record agents or attempts.
    pub bookkeeping_rows: u64,
    pub bookkeeping_fields: Vec<String>,
    /// The fields that differ only as a skipped serial number explains.
    pub shifted: Vec<String>,
}

impl<'a> TableCases<'a> {
    pub fn none(rules: &'a TableRules) -> Self {
        Self {
            rules,
            cases: Vec::new(),
            failures: Vec::new(),
            bookkeeping_rows: 0,
            bookkeeping_fields: Vec::new(),
            shifted: Vec::new(),
        }
    }

    /// `grows` says whether the references add rows to the table.
    pub fn of(rules: &'a TableRules, difference: Difference, skips: &Skips, grows: bool) -> Self {
        let mut table = Self::none(rules);
        let mut cases: Vec<_> = difference.groups.into_iter().flat_map(of_group).collect();
        let is_shifted = |row: &Row, expected: &Row| is_shifted(row, expected, skips);
        pair(&mut cases, is_shifted);
        pair(&mut cases, |row, expected| {
            !row.is_keyed && !expected.is_keyed
        });
        cases.extend(of_unread(difference.unread));
        if cases.is_empty() {
            table.bookkeeping_fields = difference.bookkeeping;
        }
        for case in cases {
            match (&case.row, &case.expected) {
                (Some(row), Some(expected)) if !case.is_failure() && is_shifted(row, expected) => {
                    (table.shifted).extend(row.fields_unlike(expected).map(String::from))
                }
                _ => table.add(case, grows),
            }
        }
        table.shifted.sort();
        table.shifted.dedup();
        table
    }

    fn add(&mut self, mut case: Case, grows: bool) {
        let (role, is_added) = (
            self.rules.role,
            matches!(case.kind, Kind::Repeated | Kind::Extra),
        );
        let progress = case.row.as_ref().map(|it| it.progress).unwrap_or_default();
        let is_log = matches!(role, Role::Attempts | Role::Log);
        // A failed attempt is outlived by the row that is there beside it.
        let is_attempt = case.is_failure() && (case.kind == Kind::Repeated || is_added && is_log)
            || is_added && is_log && progress == Progress::Claimed;
        if role == Role::Agents || is_attempt && role != Role::Failures {
            self.bookkeeping_rows += case.count;
        } else if case.is_failure() || case.kind == Kind::Extra && role == Role::Failures {
            self.failures.push(case);
        } else if role == Role::Attempts {
            self.bookkeeping_rows += case.count;
        } else {
            let is_claimed = match (&case.row, &case.expected) {
                (Some(row), Some(expected)) => row.is_claimed_unlike(expected),
                _ => progress == Progress::Claimed || Words::of(&self.rules.name.name).has(LOCK),
            };
            case.kind = match case.kind {
                Kind::Extra if grows => Kind::Extra,
                Kind::Extra | Kind::Left | Kind::Changed if is_claimed => Kind::Claimed,
                Kind::Extra => Kind::Left,
                kind => kind,
            };
            self.cases.push(case);
        }
    }
}

impl Case {
    pub fn unread(kind: Kind, count: u64) -> Self {
        Self {
            kind,
            count,
            row: None,
            expected: None,
            counts: Counts::default(),
            is_excused: false,
        }
    }

    fn is_failure(&self) -> bool {
        let is_failed = |row: &Option<Row>| {
            row.as_ref()
                .is_some_and(|it| it.progress == Progress::Failed)
        };
        self.kind != Kind::Missing && is_failed(&self.row) && !is_failed(&self.expected)
    }

    /// Whether it may be a missing row under other values. A row that the references have once and
    /// the run twice is not, unless it only lacks values that the missing row has.
    fn may_stand_for(&self, row: &Row, missing: &Row) -> bool {
        match self.kind {
            Kind::Left | Kind::Extra => true,
            Kind::Repeated => {
                self.counts.expected > 1
                    || row.fields_unlike(missing).all(|it| row.get(it).is_none())
            }
            _ => false,
        }
    }
}

fn of_group(group: Group) -> Vec<Case> {
    let Group {
        counts,
        mut surplus,
        lacking,
    } = group;
    let case = |kind, count, row: &Row, expected: Option<&Row>| Case {
        row: Some(row.clone()),
        expected: expected.cloned(),
        counts,
        ..Case::unread(kind, count)
    };
    let mut cases = Vec::new();
    for (expected, mut wanted) in lacking {
        while wanted > 0
            && let Some((row, count)) = (surplus.iter_mut().filter(|it| it.1 > 0))
                .min_by_key(|(row, _)| distance(row, &expected))
        {
            let paired = wanted.min(*count);
            (wanted, *count) = (wanted - paired, *count - paired);
            cases.push(case(Kind::Changed, paired, row, Some(&expected)));
        }
        cases.push(case(Kind::Missing, wanted, &expected, None));
    }
    let mut left = counts.left();
    for (row, count) in surplus {
        let old = left.min(count);
        left -= old;
        let added = match counts.expected {
            0 => Kind::Extra,
            _ => Kind::Repeated,
        };
        cases.extend([
            case(Kind::Left, old, &row, None),
            case(added, count - old, &row, None),
        ]);
    }
    cases.retain(|it| it.count > 0);
    cases
}

/// A failed row comes first: it is the one that stands in the place of a finished one.
fn distance(row: &Row, expected: &Row) -> (bool, usize) {
    let is_failed = row.progress == Progress::Failed;
    (!is_failed, row.fields_unlike(expected).count())
}

/// Makes a changed row of a missing one and the nearest surplus one that `fits`.
fn pair(cases: &mut Vec<Case>, fits: impl Fn(&Row, &Row) -> bool) {
    for missing in 0..cases.len() {
        while cases[missing].kind == Kind::Missing
            && cases[missing].count > 0
            && let Some(expected) = &cases[missing].row
            && let Some((_, surplus)) = (cases.iter().enumerate())
                .filter_map(|(index, case)| {
                    let row = case.row.as_ref().filter(|_| case.count > 0)?;
                    (case.may_stand_for(row, expected) && fits(row, expected))
                        .then(|| (distance(row, expected), index))
                })
                .min()
        {
            let changed = Case {
                kind: Kind::Changed,
                count: cases[missing].count.min(cases[surplus].count),
                expected: Some(expected.clone()),
                ..cases[surplus].clone()
            };
            cases[missing].count -= changed.count;
            cases[surplus].count -= changed.count;
            cases.push(changed);
        }
    }
    cases.retain(|it| it.count > 0);
}

/// A counter that is one too high looks like a shifted key, so a bare number is taken for a key only
/// if its field's name suggests one.
fn is_shifted(row: &Row, expected: &Row, skips: &Skips) -> bool {
    row.fields_unlike(expected).all(|field| {
        let Some((found, wanted)) = row.get(field).zip(expected.get(field)) else {
            return false;
        };
        let is_bare_number = found.bytes().all(|it| it.is_ascii_digit());
        let may_be_key =
            Words::of_field(field).ends_with("id no number ref reference key") || !is_bare_number;
        may_be_key && !names::is_measure(field) && skips.explain(wanted, found)
    })
}

fn of_unread(unread: Unread) -> impl Iterator<Item = Case> {
    let counts = [
        (Kind::Repeated, unread.repeated),
        (Kind::Left, unread.left),
        (Kind::Extra, unread.extra),
        (Kind::Missing, unread.missing),
        (Kind::Changed, unread.changed),
    ];
    let counts = counts.into_iter().filter(|(_, count)| *count > 0);
    counts.map(|(kind, count)| Case::unread(kind, count))
}

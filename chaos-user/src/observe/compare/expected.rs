//! What the references say that a run must leave behind, and the comparison with it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::cases::{Case, TableCases};
use super::catalog::TableName;
use super::ignore::{Ignore, spelling};
use super::keys::{Keys, Skips};
use super::names::Role;
use super::progress::Progress;
use super::row::Reader;
use super::rules::{Noise, TableRules};
use super::schema::Schema;
use super::snapshot::{Snapshot, Stored};
use super::values::Scrubber;
use super::{excuses, multiset, noise, show};
use crate::history::{Comparison, DifferenceKind};

/// It refers to the snapshots' folders, which must outlive it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExpectedData {
    start: PathBuf,
    references: Vec<PathBuf>,
    ignore: Vec<String>,
    /// When it was learned, in seconds since 1970.
    now: u64,
    tables: Vec<TableRules>,
    varying_objects: Vec<String>,
    unmatched: Vec<String>,
    /// How many tables and other objects the references left otherwise than the setup did.
    written: usize,
}

impl ExpectedData {
    /// `start` is the database after the setup, before any agent ran. Blocking.
    pub fn learn(start: &Snapshot, references: &[Snapshot], patterns: &[String]) -> Result<Self> {
        let first = references.first().context("there is no reference run")?;
        let now = SystemTime::UNIX_EPOCH.elapsed()?.as_secs();
        let (ignore, scrubber) = (Ignore::new(patterns), scrubber(now, references));
        let (keys, mut tables) = (Keys { start, references }, Vec::new());
        for name in first.tables().map(|it| &it.table().name) {
            let all: Option<Vec<_>> = references.iter().map(|it| it.table(name)).collect();
            if let Some(all) = all.filter(|_| !ignore.has_table(name)) {
                tables.push(noise::learn(start.table(name), &all, &keys, &scrubber)?);
            }
        }
        let schema = Schema::of(references, &ignore, &scrubber);
        let mut written = schema.written(start);
        let names = tables.iter().filter(|it| it.is_written).map(|it| &it.name);
        written.extend(names.map(|it| vec![it.schema.clone(), it.name.clone()]));
        let is_matched = |pattern: &&String| {
            let ignore = Ignore::new(std::slice::from_ref(pattern));
            let snapshots = references.iter().chain([start]);
            (snapshots.flat_map(|it| &it.manifest.objects)).any(|it| ignore.has(&it.path))
                || (tables.iter()).any(|table| {
                    table
                        .fields
                        .keys()
                        .any(|it| ignore.has_field(&table.name, it))
                })
        };
        Ok(Self {
            start: start.folder.clone(),
            references: references.iter().map(|it| it.folder.clone()).collect(),
            ignore: patterns.to_vec(),
            now,
            varying_objects: schema.noise(),
            unmatched: patterns
                .iter()
                .filter(|it| !is_matched(it))
                .cloned()
                .collect(),
            written: written.len(),
            tables,
        })
    }

    /// Blocking.
    pub fn compare(&self, after: &Snapshot, show_literals: bool) -> Result<Comparison> {
        let start = Snapshot::open(&self.start)?;
        let references = self.references.iter().map(|it| Snapshot::open(it));
        let references = references.collect::<Result<Vec<_>>>()?;
        ensure!(!references.is_empty(), "there is no reference run");
        let ignore = Ignore::new(&self.ignore);
        let scrubber = scrubber(self.now, references.iter().chain([after]));
        let skips = Skips::of(&start, &references[0], after);
        let schema = Schema::of(&references, &ignore, &scrubber);
        let varying = self.tables.iter().filter(|it| it.varies);
        let mut comparison = Comparison {
            objects: schema.count(),
            written: self.written as u64,
            varying: varying.map(|it| it.name.to_string()).collect(),
            ..Comparison::default()
        };
        let mut tables = Vec::new();
        for rules in &self.tables {
            // The comparison of the schema reports a table that is missing.
            let name = &rules.name;
            let Some((reference, found)) = references[0].table(name).zip(after.table(name)) else {
                continue;
            };
            let reader = Reader {
                rules,
                ignore: &ignore,
                scrubber: &scrubber,
                absent: &columns(reference) ^ &columns(found),
            };
            if rules.varies {
                tables.push(failures_only(&reader, &references, found)?);
                continue;
            }
            comparison.tables += 1;
            comparison.rows += reference.rows();
            if !found.is_copy_of(reference) {
                let start = start.table(name);
                let grows = reference.rows() > start.map_or(0, Stored::rows);
                let difference = multiset::difference(&reader, start, reference, found)?;
                tables.push(TableCases::of(rules, difference, &skips, grows));
            }
        }
        excuses::excuse(&mut tables);
        for table in &tables {
            show::add(&mut comparison, table, show_literals);
        }
        for mut difference in schema.compare(after, show_literals) {
            difference.is_excused =
                !comparison.failures.is_empty() && difference.kind.is_excusable();
            comparison.differences.push(difference);
        }
        Ok(comparison)
    }

    /// What is left out in the tables that the references write: each as `ignore` spells it, and why.
    pub fn noise(&self) -> Vec<String> {
        let ignore = Ignore::new(&self.ignore);
        let mut entries = Vec::new();
        for table in self.tables.iter().filter(|it| it.is_written) {
            for (field, noise) in table.noise() {
                let name = match field {
                    Some(field) if ignore.has_field(&table.name, field) => continue,
                    Some(field) => format!("{}.{field}", table.name),
                    None => table.name.to_string(),
                };
                entries.push((noise, spelling(&name)));
            }
        }
        let objects = self.varying_objects.iter();
        entries.extend(objects.map(|it| (Noise::DefinitionVaries, it.clone())));
        entries.sort();
        let lines = entries
            .iter()
            .map(|(noise, name)| format!("{name}: {}", noise.reason()));
        lines.collect()
    }

    /// The patterns that name nothing in the references.
    pub fn unmatched_ignores(&self) -> Vec<String> {
        self.unmatched.clone()
    }

    /// `table` is as a statement would spell it: unquoted, with or without its schema.
    pub fn varies_in_count(&self, table: &str) -> bool {
        let is_named = |it: &&TableRules| {
            let TableName { schema, name } = &it.name;
            table.eq_ignore_ascii_case(name)
                || table.eq_ignore_ascii_case(&format!("{schema}.{name}"))
        };
        self.tables.iter().filter(is_named).any(|it| it.varies)
    }

    pub(super) fn rules(&self, table: &TableName) -> Option<&TableRules> {
        self.tables.iter().find(|it| it.name == *table)
    }
}

fn scrubber<'a>(now: u64, snapshots: impl IntoIterator<Item = &'a Snapshot>) -> Scrubber {
    Scrubber::new(
        now,
        snapshots.into_iter().flat_map(|it| &it.manifest.agents),
    )
}

fn columns(stored: Stored<'_>) -> BTreeSet<&str> {
    let columns = stored.table().columns.iter();
    columns.map(|it| it.name.as_str()).collect()
}

/// A table whose rows cannot be compared can still record more failures than any reference does.
fn failures_only<'a>(
    reader: &Reader<'a>,
    references: &[Snapshot],
    found: Stored,
) -> Result<TableCases<'a>> {
    let failed = |stored| {
        let mut count = 0u64;
        reader.read(stored, |_, progress, _| {
            count += u64::from(progress == Progress::Failed)
        })?;
        anyhow::Ok(count)
    };
    let mut table = TableCases::none(reader.rules);
    let found = failed(found)?;
    if found > 0 && matches!(reader.rules.role, Role::Data | Role::Failures) {
        let mut usual = 0;
        for reference in references
            .iter()
            .filter_map(|it| it.table(&reader.rules.name))
        {
            usual = usual.max(failed(reference)?);
        }
        let more = Case::unread(DifferenceKind::Changed, found.saturating_sub(usual));
        table.failures.extend((more.count > 0).then_some(more));
    }
    Ok(table)
}

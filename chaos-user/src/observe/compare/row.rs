//! A row as it is compared: two hashes for every row, and the values of the few that differ.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::catalog::ColumnKind;
use super::ignore::Ignore;
use super::names::{self, LOCK, Words};
use super::progress::{Progress, Signal, States};
use super::rules::{Mode, SET, TableRules};
use super::scan::{Cell, Field, scan};
use super::snapshot::Stored;
use super::values::{Scrubber, hash};

const LONGEST_VALUE: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Hashes {
    /// Of what makes it the same thing: its primary key, or else its fields that do not change.
    pub identity: u64,
    /// Of all that is compared, and of whether it records a failure.
    pub content: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Row {
    /// The compared fields that are not null, in the order of the columns.
    pub values: Vec<Value>,
    /// Its primary key is compared.
    pub is_keyed: bool,
    pub progress: Progress,
}

#[derive(Clone, Debug)]
pub struct Value {
    pub field: String,
    pub text: String,
    pub is_key: bool,
}

impl Row {
    pub fn get(&self, field: &str) -> Option<&str> {
        let value = self.values.iter().find(|it| it.field == field)?;
        Some(&value.text)
    }

    pub fn fields_unlike<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a str> {
        let changed = (self.values.iter()).filter(|it| other.get(&it.field) != Some(&it.text));
        let lacking = (other.values.iter()).filter(|it| self.get(&it.field).is_none());
        changed.chain(lacking).map(|it| it.field.as_str())
    }

    /// Whether it is claimed, and `expected` is not or has fewer of the marks of a lock.
    pub fn is_claimed_unlike(&self, expected: &Self) -> bool {
        self.progress == Progress::Claimed
            && (expected.progress != Progress::Claimed
                || self
                    .fields_unlike(expected)
                    .any(|it| Words::of(it).has(LOCK)))
    }
}

/// Reads one table of any snapshot by the same rules.
pub struct Reader<'a> {
    pub rules: &'a TableRules,
    pub ignore: &'a Ignore,
    pub scrubber: &'a Scrubber,
    /// The columns that one side lacks. The comparison of the schema reports them.
    pub absent: BTreeSet<&'a str>,
}

/// A field's rule, worked out once.
struct Treatment {
    mode: Mode,
    seed: u64,
    is_key: bool,
    identifies: bool,
    signal: Option<Signal>,
    digest: u64,
}

impl Reader<'_> {
    /// `visit` can ask for the row's values. Gives a digest of each field of bookkeeping.
    pub fn read(
        &self,
        stored: Stored,
        mut visit: impl FnMut(Hashes, Progress, &dyn Fn() -> Row),
    ) -> Result<BTreeMap<String, u64>> {
        let key_length = stored.table().columns.iter().filter(|it| it.is_key).count();
        let (mut known, mut states) = (Vec::<Treatment>::new(), States::default());
        let fields = scan(stored, &self.rules.whole, |fields, cells| {
            known.extend(fields[known.len()..].iter().map(|it| self.treatment(it)));
            let (mut content, mut identity, mut key, mut key_parts) = (0u64, 0u64, 0u64, 0);
            for (index, value) in cells {
                let field = &mut known[*index];
                let value = field.mode.reduce(value, self.scrubber);
                let term = hash((field.seed, &value));
                if !field.mode.is_compared() {
                    field.digest = field.digest.wrapping_add(term);
                    continue;
                }
                content = content.wrapping_add(term);
                if field.identifies {
                    identity = identity.wrapping_add(term);
                }
                if field.is_key && !value.contains('<') {
                    (key, key_parts) = (key.wrapping_add(term), key_parts + 1);
                }
            }
            let signals = cells.iter();
            let signals =
                signals.filter_map(|(index, value)| Some((known[*index].signal?, &**value)));
            let progress = Progress::of(signals, &mut states);
            let is_keyed = key_length > 0 && key_parts == key_length;
            let hashes = Hashes {
                identity: if is_keyed { key } else { identity },
                content: content.wrapping_add((progress == Progress::Failed).into()),
            };
            visit(hashes, progress, &|| Row {
                values: self.values(fields, &known, cells),
                is_keyed,
                progress,
            });
        })?;
        let digests = fields.into_iter().zip(known);
        let digests = digests.filter(|(_, it)| it.mode == Mode::Bookkeeping && it.digest != 0);
        Ok(digests.map(|(field, it)| (field.name, it.digest)).collect())
    }

    fn treatment(&self, field: &Field) -> Treatment {
        let is_left_out = self.absent.contains(field.column.name.as_str())
            || self.ignore.has_field(&self.rules.name, &field.name);
        let mode = match is_left_out {
            true => Mode::Skipped,
            false => self.rules.mode(field),
        };
        let signal = Signal::of(&field.name);
        let is_mutable = names::is_mutable(&field.name)
            || field.column.kind == ColumnKind::Boolean
            || signal.is_some_and(|it| it != Signal::Step);
        Treatment {
            mode,
            seed: hash(&field.name),
            is_key: field.column.is_key && !field.is_path(),
            identifies: mode != Mode::Presence && !is_mutable,
            signal: match signal {
                _ if names::marks_a_retry(&self.rules.name, &field.name) => Some(Signal::Failed),
                // A `status` within a payload is not the row's own.
                _ => signal.filter(|it| !field.is_path() || *it == Signal::Error),
            },
            digest: 0,
        }
    }

    fn values(&self, fields: &[Field], known: &[Treatment], cells: &[Cell]) -> Vec<Value> {
        let mut by_field: BTreeMap<usize, Vec<_>> = BTreeMap::new();
        for (index, value) in cells.iter().filter(|it| known[it.0].mode.is_compared()) {
            let value = known[*index].mode.reduce(value, self.scrubber);
            by_field.entry(*index).or_default().push(value);
        }
        let values = by_field.into_iter().map(|(index, mut elements)| {
            elements.sort();
            let text = elements.join(", ");
            Value {
                field: fields[index].name.clone(),
                is_key: known[index].is_key && text != SET,
                text: match text.char_indices().nth(LONGEST_VALUE) {
                    Some((end, _)) => format!("{}… {:x}", &text[..end], hash(&text)),
                    None => text,
                },
            }
        });
        values.collect()
    }
}

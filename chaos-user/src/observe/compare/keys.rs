//! Which fields hold generated keys. An insert that is rolled back skips a number, so these shift
//! under a fault, though every reference agrees on them.

use std::ops::RangeInclusive;

use super::catalog::{Column, Table};
use super::names::{self, ID, Role, Words};
use super::rules::{Mode, Noise, Rule};
use super::scan::Field;
use super::snapshot::Snapshot;
use super::values::{numbers, replaced};

/// Foreign keys may form a circle.
const MOST_HOPS: usize = 8;

pub struct Keys<'a> {
    pub start: &'a Snapshot,
    pub references: &'a [Snapshot],
}

/// The largest value of a field that holds only integers.
#[derive(Clone, Copy)]
pub struct Largest {
    pub at_start: Option<i64>,
    pub at_end: i64,
}

impl Keys<'_> {
    pub fn rule(&self, table: &Table, field: &Field, largest: Option<Largest>) -> Option<Rule> {
        let column = Some(field.column).filter(|_| !field.is_path());
        if let Some(sequence) = column.and_then(|it| it.sequence.as_ref()) {
            return Some(self.drawn_from(sequence, Noise::GeneratedKey));
        }
        if let Some(column) = column.filter(|it| it.refers_to.is_some()) {
            return self.declared(column, largest);
        }
        self.undeclared(table, &field.name, largest?)
    }

    fn declared(&self, column: &Column, largest: Option<Largest>) -> Option<Rule> {
        let mut column = column;
        for _ in 0..MOST_HOPS {
            let (table, name) = column.refers_to.as_ref()?;
            // An ignored table is in no snapshot.
            let Some(table) = self.tables().find(|it| it.name == *table) else {
                return self.by_range(largest?, |_| true, Noise::ForeignKey);
            };
            column = table.column(name)?;
            if names::role(table) == Role::Agents {
                return Some(Rule::new(Mode::Presence, Noise::Agent));
            } else if let Some(sequence) = &column.sequence {
                return Some(self.drawn_from(sequence, Noise::ForeignKey));
            } else if column.refers_to.is_none() {
                return self.by_range(largest?, |it| self.is_unbound(it), Noise::ForeignKey);
            }
        }
        None
    }

    /// Goes by the field's name, and by which sequence has given such numbers.
    fn undeclared(&self, table: &Table, field: &str, largest: Largest) -> Option<Rule> {
        let words = Words::of_field(field);
        let is_own = |sequence: &str| has_sequence(table, sequence);
        let Some(subject) = words.subject() else {
            // An ORM may call `nextval` itself, and the `id` in a document may be any row's.
            let may_be = |it: &str| field.contains('.') || self.is_unbound(it);
            return self.by_range(largest, may_be, Noise::GeneratedKey);
        };
        let named = self
            .tables()
            .filter(|it| Words::of(&it.name.name).ends_with(subject));
        let mut keys = named.flat_map(|it| it.columns.iter().filter(|it| it.is_key));
        let by_name = keys.find_map(|key| match &key.sequence {
            Some(sequence) => (self.last(sequence) >= Some(largest.at_end))
                .then(|| Some(self.drawn_from(sequence, Noise::ForeignKey))),
            None => Some(self.by_range(largest, |it| self.is_unbound(it), Noise::ForeignKey)),
        });
        let is_of_own_table = words.has("parent prev previous next root original reply");
        let may_be = |it: &str| words.ends_with(ID) && (is_of_own_table || !is_own(it));
        by_name.unwrap_or_else(|| self.by_range(largest, may_be, Noise::ForeignKey))
    }

    /// If one of these sequences gave the field's largest value during the run.
    fn by_range(
        &self,
        largest: Largest,
        may_be: impl Fn(&str) -> bool,
        why: Noise,
    ) -> Option<Rule> {
        let Largest { at_start, at_end } = largest;
        let sequences = self.references.first()?.manifest.sequences.keys();
        let givers = sequences.filter(|it| {
            self.kept(it) < Some(at_end) && Some(at_end) <= self.last(it) && may_be(it)
        });
        let giver = givers.min_by_key(|it| self.kept(it))?;
        (at_start < Some(at_end)).then(|| self.drawn_from(giver, why))
    }

    fn drawn_from(&self, sequence: &str, why: Noise) -> Rule {
        let kept = self.kept(sequence);
        Rule::new(kept.map_or(Mode::Presence, |kept| Mode::Key { kept }), why)
    }

    /// The last number that the setup drew, unless the run may give those numbers again.
    fn kept(&self, sequence: &str) -> Option<i64> {
        let start = self.start.manifest.sequences.get(sequence)?;
        let goes_on = self.references.iter().all(|reference| {
            let end = reference.manifest.sequences.get(sequence);
            end.is_some_and(|end| end.storage == start.storage && end.last >= start.last)
        });
        start.last.filter(|_| goes_on && start.ascends)
    }

    fn last(&self, sequence: &str) -> Option<i64> {
        let ends = self.references.iter();
        (ends.filter_map(|it| it.manifest.sequences.get(sequence)?.last)).max()
    }

    fn is_unbound(&self, sequence: &str) -> bool {
        !self.tables().any(|table| has_sequence(table, sequence))
    }

    fn tables(&self) -> impl Iterator<Item = &Table> {
        let first = self.references.iter().take(1);
        first.flat_map(Snapshot::tables).map(|it| it.table())
    }
}

fn has_sequence(table: &Table, sequence: &str) -> bool {
    (table.columns.iter()).any(|column| column.sequence.as_deref() == Some(sequence))
}

/// The sequences that went further in a run than in its reference. Their numbers may stand where no
/// name gives them away, as in `INV-17`.
pub struct Skips(Vec<Skip>);

struct Skip {
    /// The numbers that the reference drew.
    drawn: RangeInclusive<i64>,
    further: i64,
}

impl Skips {
    pub fn of(start: &Snapshot, reference: &Snapshot, after: &Snapshot) -> Self {
        let skips = after.manifest.sequences.iter().filter_map(|(name, end)| {
            let last = |it: &Snapshot| it.manifest.sequences.get(name)?.last;
            let drawn = last(start).unwrap_or(0).saturating_add(1)..=last(reference)?;
            let further = end.last?.checked_sub(*drawn.end())?;
            (further > 0).then_some(Skip { drawn, further })
        });
        Self(skips.collect())
    }

    /// Whether the two differ only in numbers that a skip has moved.
    pub fn explain(&self, expected: &str, found: &str) -> bool {
        let wording = |text| replaced(text, numbers(text), "0");
        let mut pairs = numbers(expected).zip(numbers(found));
        !self.0.is_empty()
            && wording(expected) == wording(found)
            && pairs.all(|(from, to)| {
                let (from, to) = (&expected[from], &found[to]);
                let numbers = from.parse().ok().zip(to.parse().ok());
                from == to || numbers.is_some_and(|it| self.0.iter().any(|skip| skip.moves(it)))
            })
    }
}

impl Skip {
    /// Where the rows between are alike, the skipped number seems to have moved to the end.
    fn moves(&self, (from, to): (i64, i64)) -> bool {
        let is_just_after = |number: i64| (1..=self.further).contains(&(to - number));
        self.drawn.contains(&from) && (is_just_after(from) || is_just_after(*self.drawn.end()))
    }
}

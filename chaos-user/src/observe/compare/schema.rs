//! Compares the objects of the schema: tables, columns, constraints, indexes and the rest.

use std::collections::{BTreeMap, BTreeSet};

use super::catalog::Object;
use super::ignore::{Ignore, spelling};
use super::show::{MOST_SHOWN, times};
use super::snapshot::Snapshot;
use super::values::Scrubber;
use crate::history::{Difference, DifferenceKind as Kind, DifferingRow};
use crate::observe::mask_literals;

const LONGEST_DEFINITION: usize = 200;

/// An object's path, kind and detail. What is within an object sorts after it.
type Id<'a> = (&'a [String], &'a str, &'a str);
type Objects<'a> = BTreeMap<Id<'a>, &'a Object>;

/// The references' objects.
pub struct Schema<'a> {
    ignore: &'a Ignore,
    scrubber: &'a Scrubber,
    stable: Objects<'a>,
    /// Those that some reference lacks or defines otherwise.
    varying: Objects<'a>,
    /// For each kind, the most objects that a reference has under names that another lacks.
    unnamed: BTreeMap<&'a str, usize>,
}

impl<'a> Schema<'a> {
    pub fn of(references: &'a [Snapshot], ignore: &'a Ignore, scrubber: &'a Scrubber) -> Self {
        let mut schema = Self {
            ignore,
            scrubber,
            stable: Objects::new(),
            varying: Objects::new(),
            unnamed: BTreeMap::new(),
        };
        let all: Vec<_> = references.iter().map(|it| schema.objects(it)).collect();
        for objects in &all {
            let mut unnamed: BTreeMap<&str, usize> = BTreeMap::new();
            for (&id, &object) in objects {
                let is_alike = |other: &&Object| schema.are_alike(object, other);
                if all.iter().all(|it| it.get(&id).is_some_and(is_alike)) {
                    schema.stable.insert(id, object);
                    continue;
                }
                schema.varying.insert(id, object);
                if !all.iter().all(|it| it.contains_key(&id)) {
                    let count = unnamed.entry(id.1).or_default();
                    *count += 1;
                    let most = schema.unnamed.entry(id.1).or_default();
                    *most = (*most).max(*count);
                }
            }
        }
        schema
    }

    pub fn count(&self) -> u64 {
        self.stable.len() as u64
    }

    /// The spellings of the objects that are not compared.
    pub fn noise(&self) -> Vec<String> {
        let outermost = outermost(self.varying.values().copied().collect());
        outermost
            .into_iter()
            .map(|it| spelling(&name(it)))
            .collect()
    }

    /// The tables and other objects that the references made, changed or dropped.
    pub fn written(&self, start: &'a Snapshot) -> BTreeSet<Vec<String>> {
        let start = self.objects(start);
        let is_old = |id, object| start.get(id).is_some_and(|it| self.are_alike(it, object));
        let new = self.stable.iter().filter(|(id, it)| !is_old(*id, it));
        let gone = start.iter().filter(|(id, _)| !self.knows(id));
        let paths = new.chain(gone).map(|(id, _)| id.0.iter().take(2).cloned());
        paths.map(Iterator::collect).collect()
    }

    pub fn compare(&self, after: &'a Snapshot, show_literals: bool) -> Vec<Difference> {
        let (found, mut unnamed) = (self.objects(after), self.unnamed.clone());
        let mut by_kind: BTreeMap<Kind, Vec<&Object>> = BTreeMap::new();
        let mut add = |kind, object| by_kind.entry(kind).or_default().push(object);
        for (id, &expected) in &self.stable {
            match found.get(id) {
                None => add(Kind::Missing, expected),
                Some(&object) if !self.are_alike(object, expected) => add(Kind::Changed, object),
                Some(_) => {}
            }
        }
        for (id, &object) in found.iter().filter(|(id, _)| !self.knows(id)) {
            // An index or a constraint that was given no name can be made twice.
            let is_twin = |(other_id, other): (&Id, &&Object)| {
                (other_id.1, other.path.get(..2)) == (id.1, object.path.get(..2))
                    && self.are_alike(object, other)
                    && found.contains_key(other_id)
            };
            let may_repeat = matches!(id.1, "index" | "constraint");
            match unnamed.get_mut(id.1) {
                Some(room @ 1..) => *room -= 1,
                _ if may_repeat && self.stable.iter().any(is_twin) => add(Kind::Repeated, object),
                _ => add(Kind::Left, object),
            }
        }
        let differences = by_kind.into_iter().map(|(kind, objects)| {
            let objects = outermost(objects);
            let rows = objects.iter().map(|it| self.shown(kind, it, show_literals));
            let ignore: BTreeSet<_> = objects.iter().map(|it| spelling(&name(it))).collect();
            Difference {
                kind,
                table: None,
                count: objects.len() as u64,
                fields: Vec::new(),
                rows: rows.take(MOST_SHOWN).collect(),
                ignore: ignore.into_iter().collect(),
                is_excused: false,
            }
        });
        differences.collect()
    }

    fn shown(&self, kind: Kind, object: &Object, show_literals: bool) -> DifferingRow {
        let (found, expected) = match (kind, self.stable.get(&id(object))) {
            (Kind::Changed, Some(expected)) => (
                definition(object, show_literals),
                definition(expected, show_literals),
            ),
            (Kind::Missing, _) => (times(0), "present".into()),
            (Kind::Repeated, _) => ("a copy of another".into(), times(0)),
            _ => ("present".into(), times(0)),
        };
        DifferingRow {
            row: format!("{} {}{}", object.kind, name(object), object.detail),
            found,
            expected,
        }
    }

    fn objects(&self, snapshot: &'a Snapshot) -> Objects<'a> {
        let objects = snapshot.manifest.objects.iter();
        let objects = objects.filter(|it| !self.ignore.has(&it.path));
        objects.map(|object| (id(object), object)).collect()
    }

    fn knows(&self, id: &Id) -> bool {
        self.stable.contains_key(id) || self.varying.contains_key(id)
    }

    fn are_alike(&self, a: &Object, b: &Object) -> bool {
        let scrub = |text| self.scrubber.scrub(text);
        a.shape == b.shape && (a.text == b.text || scrub(&a.text) == scrub(&b.text))
    }
}

fn id(object: &Object) -> Id<'_> {
    (&object.path, &object.kind, &object.detail)
}

fn name(object: &Object) -> String {
    match &object.path[..] {
        [schema, rest @ ..] if schema == "public" && !rest.is_empty() => rest.join("."),
        path => path.join("."),
    }
}

/// Leaves out the columns and indexes of a table that is itself in the list.
fn outermost(mut objects: Vec<&Object>) -> Vec<&Object> {
    let tables = objects
        .iter()
        .filter(|it| it.path.len() == 2 && it.kind != "function");
    let tables: BTreeSet<_> = tables.map(|it| &it.path[..]).collect();
    objects.retain(|it| it.path.len() <= 2 || !tables.contains(&it.path[..2]));
    objects
}

fn definition(object: &Object, show_literals: bool) -> String {
    let text = match show_literals {
        true => object.text.clone(),
        false => mask_literals(&object.text),
    };
    let words = object
        .shape
        .split_whitespace()
        .chain(text.split_whitespace());
    let whole = words.collect::<Vec<_>>().join(" ");
    match whole.char_indices().nth(LONGEST_DEFINITION) {
        Some((end, _)) => format!("{}…", &whole[..end]),
        None if whole.is_empty() => "plain".into(),
        None => whole,
    }
}

//! Finds the rows in which two tables differ, with 17 bytes of memory for each row that agrees.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;

use super::row::{Hashes, Reader, Row};
use super::snapshot::Stored;

/// How many different rows are read, of those that are too many and of those that are too few.
const MOST_READ: usize = 1000;

/// The rows that are the same thing, if they differ in number or in content.
pub struct Group {
    pub counts: Counts,
    pub surplus: Vec<(Row, u64)>,
    pub lacking: Vec<(Row, u64)>,
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub found: u64,
    pub expected: u64,
    pub at_start: u64,
}

/// The rows of the groups that were only counted.
#[derive(Default)]
pub struct Unread {
    pub repeated: u64,
    pub left: u64,
    pub extra: u64,
    pub missing: u64,
    pub changed: u64,
}

#[derive(Default)]
pub struct Difference {
    pub groups: Vec<Group>,
    pub unread: Unread,
    /// The fields of bookkeeping that differ.
    pub bookkeeping: Vec<String>,
}

impl Counts {
    /// The rows beyond the expected that were there from the start: the run did not remove them.
    pub fn left(self) -> u64 {
        self.found.min(self.at_start).saturating_sub(self.expected)
    }

    /// The rows beyond the expected that the run added.
    pub fn added(self) -> u64 {
        self.found.saturating_sub(self.expected.max(self.at_start))
    }

    fn is_repeated(self) -> bool {
        self.expected > 0 && self.added() > 0
    }
}

pub fn difference(
    reader: &Reader,
    start: Option<Stored>,
    reference: Stored,
    after: Stored,
) -> Result<Difference> {
    let (expected, expected_books) = hashes(reader, reference, |_| true)?;
    let mut matching = Matching::new(expected);
    let found_books = reader.read(after, |hashes, _, _| matching.add(hashes))?;
    let (identities, found, expected) = matching.differing();
    let mut difference = Difference::default();
    let mut books: Vec<_> = expected_books.keys().chain(found_books.keys()).collect();
    books.retain(|it| expected_books.get(*it) != found_books.get(*it));
    books.sort();
    books.dedup();
    difference.bookkeeping = books.into_iter().cloned().collect();
    if identities.is_empty() {
        return Ok(difference);
    }
    let differs = |row: Hashes| identities.binary_search(&row.identity).is_ok();
    let at_start = start.map(|it| hashes(reader, it, differs)).transpose()?;
    let at_start = at_start.map(|(hashes, _)| hashes).unwrap_or_default();

    // Repeated rows have room of their own, since nothing excuses them.
    let (mut room, mut chosen) = ([MOST_READ; 2], Vec::new());
    let mut rest = [&found[..], &expected[..], &at_start[..]];
    for &identity in &identities {
        let [found, expected, at_start] = rest.each_mut().map(|it| take(it, identity));
        let counts = Counts {
            found: found.len() as u64,
            expected: expected.len() as u64,
            at_start: at_start.len() as u64,
        };
        let room = &mut room[usize::from(counts.is_repeated())];
        let size = beyond(found, expected).count() + beyond(expected, found).count();
        if let Some(left) = room.checked_sub(size) {
            *room = left;
            let [surplus, lacking]: [Vec<_>; 2] = [
                beyond(found, expected).collect(),
                beyond(expected, found).collect(),
            ];
            chosen.push((counts, surplus, lacking));
        } else {
            let surplus = beyond(found, expected).map(|(_, count)| count).sum();
            difference.unread.add(counts, surplus);
        }
    }
    let surplus = rows(reader, after, chosen.iter().flat_map(|it| &it.1))?;
    let lacking = rows(reader, reference, chosen.iter().flat_map(|it| &it.2))?;
    let read = |wanted: &[(Hashes, u64)], rows: &HashMap<Hashes, Option<Row>>| {
        let row = |hashes| rows[hashes].clone().unwrap_or_default();
        wanted.iter().map(|(it, count)| (row(it), *count)).collect()
    };
    let groups = chosen.iter().map(|group| Group {
        counts: group.0,
        surplus: read(&group.1, &surplus),
        lacking: read(&group.2, &lacking),
    });
    difference.groups = groups.collect();
    Ok(difference)
}

impl Unread {
    fn add(&mut self, counts: Counts, surplus: u64) {
        match counts.expected {
            0 => self.extra += counts.added(),
            _ => self.repeated += counts.added(),
        }
        self.left += counts.left();
        self.missing += counts.expected.saturating_sub(counts.found);
        self.changed += surplus - counts.added() - counts.left();
    }
}

/// Pairs each row that was found with an equal one that is expected, as it is read.
struct Matching {
    /// Sorted.
    expected: Vec<Hashes>,
    /// Of equal rows, the paired ones come first.
    is_paired: Vec<bool>,
    surplus: Vec<Hashes>,
}

impl Matching {
    fn new(expected: Vec<Hashes>) -> Self {
        Self {
            is_paired: vec![false; expected.len()],
            expected,
            surplus: Vec::new(),
        }
    }

    fn add(&mut self, row: Hashes) {
        let start = self.expected.partition_point(|it| *it < row);
        let end = self.expected.partition_point(|it| *it <= row);
        let equal = &mut self.is_paired[start..end];
        let paired = equal.partition_point(|&it| it);
        match equal.get_mut(paired) {
            Some(is_paired) => *is_paired = true,
            None => self.surplus.push(row),
        }
    }

    /// The identities that differ, then all their found rows and all their expected ones; each sorted.
    fn differing(self) -> (Vec<u64>, Vec<Hashes>, Vec<Hashes>) {
        let (mut expected, mut found) = (self.expected, self.surplus);
        let rows = |are_paired: bool| {
            let rows = expected.iter().zip(&self.is_paired);
            rows.filter_map(move |(row, &it)| (it == are_paired).then_some(row))
        };
        let mut identities = Vec::from_iter(rows(false).map(|it| it.identity));
        identities.extend(found.iter().map(|it| it.identity));
        identities.sort_unstable();
        identities.dedup();
        let differs = |row: &Hashes| identities.binary_search(&row.identity).is_ok();
        found.extend(rows(true).filter(|it| differs(it)));
        found.sort_unstable();
        expected.retain(differs);
        expected.shrink_to_fit();
        (identities, found, expected)
    }
}

/// Those of the rows that are `wanted`, sorted; and the digests of the bookkeeping.
fn hashes(
    reader: &Reader,
    stored: Stored,
    wanted: impl Fn(Hashes) -> bool,
) -> Result<(Vec<Hashes>, BTreeMap<String, u64>)> {
    let mut all = Vec::with_capacity(stored.rows() as usize);
    let bookkeeping = reader.read(stored, |row, _, _| all.extend(wanted(row).then_some(row)))?;
    all.sort_unstable();
    Ok((all, bookkeeping))
}

/// Takes the rows of this identity off the front, and drops those before them.
fn take<'a>(sorted: &mut &'a [Hashes], identity: u64) -> &'a [Hashes] {
    let start = sorted
        .iter()
        .take_while(|it| it.identity < identity)
        .count();
    let rest = &sorted[start..];
    let length = rest.iter().take_while(|it| it.identity == identity).count();
    *sorted = &rest[length..];
    &rest[..length]
}

/// The rows that `these` has more often than `those`, and by how many.
fn beyond(these: &[Hashes], those: &[Hashes]) -> impl Iterator<Item = (Hashes, u64)> {
    these.chunk_by(PartialEq::eq).filter_map(|alike| {
        let row = alike[0];
        let theirs = those.partition_point(|it| *it <= row) - those.partition_point(|it| *it < row);
        (alike.len() > theirs).then(|| (row, (alike.len() - theirs) as u64))
    })
}

fn rows<'a>(
    reader: &Reader,
    stored: Stored,
    wanted: impl Iterator<Item = &'a (Hashes, u64)>,
) -> Result<HashMap<Hashes, Option<Row>>> {
    let mut rows: HashMap<_, _> = wanted.map(|(hashes, _)| (*hashes, None)).collect();
    if !rows.is_empty() {
        reader.read(stored, |hashes, _, row| {
            if let Some(place) = rows.get_mut(&hashes) {
                place.get_or_insert_with(row);
            }
        })?;
    }
    Ok(rows)
}

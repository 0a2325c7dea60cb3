//! Finds the rows in which two tables differ, with 16 bytes of memory for each row.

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
    let (expected, expected_books) = hashes(reader, reference)?;
    let (found, found_books) = hashes(reader, after)?;
    let mut difference = Difference::default();
    let mut books: Vec<_> = expected_books.keys().chain(found_books.keys()).collect();
    books.retain(|it| expected_books.get(*it) != found_books.get(*it));
    books.sort();
    books.dedup();
    difference.bookkeeping = books.into_iter().cloned().collect();
    if expected == found {
        return Ok(difference);
    }
    let at_start = start.map(|it| hashes(reader, it)).transpose()?;
    let at_start = at_start.map(|(hashes, _)| hashes).unwrap_or_default();

    // Repeated rows have room of their own, since nothing excuses them.
    let (mut room, mut chosen) = ([MOST_READ; 2], Vec::new());
    let mut rest = [&found[..], &expected[..], &at_start[..]];
    while let Some(identity) = rest[..2]
        .iter()
        .filter_map(|it| Some(it.first()?.identity))
        .min()
    {
        let [found, expected, at_start] = rest.each_mut().map(|it| take(it, identity));
        if found == expected {
            continue;
        }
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

fn hashes(reader: &Reader, stored: Stored) -> Result<(Vec<Hashes>, BTreeMap<String, u64>)> {
    let mut all = Vec::with_capacity(stored.rows() as usize);
    let bookkeeping = reader.read(stored, |hashes, _, _| all.push(hashes))?;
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

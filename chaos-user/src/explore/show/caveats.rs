//! Whatever keeps the map from being the whole truth, with what is alike said once.

use itertools::Itertools;
use serde::Serialize;

use super::account::CellLink;
use crate::explore::map::Map;
use crate::history::counted;

/// Sentences that share this many characters at their start, digits aside, are alike.
const OPENING: usize = 40;

#[derive(Serialize)]
pub struct Caveat {
    text: String,
    alike: Vec<String>,
}

/// Cells that are inconclusive for one reason.
#[derive(Serialize)]
pub struct OpenCells<'a> {
    pub reason: &'a str,
    pub cells: Vec<CellLink<'a>>,
}

impl Caveat {
    fn alone(text: String) -> Self {
        let alike = Vec::new();
        Self { text, alike }
    }

    pub fn in_a_line(&self) -> String {
        match self.alike.len() {
            0 => self.text.clone(),
            more => format!("{} (and {more} more like it)", self.text),
        }
    }
}

pub fn caveats(map: &Map) -> Vec<Caveat> {
    let errors = map.errors.iter().unique().cloned().map(Caveat::alone);
    let remarks = map.doubts.iter().chain(&map.notes).unique();
    let remarks = grouped(remarks, |text| text).into_iter();
    let remarks = remarks.map(|texts| Caveat {
        text: texts[0].clone(),
        alike: texts[1..].iter().copied().cloned().collect(),
    });
    let left = (!map.left.is_empty()).then(|| {
        let left = counted(map.left.len() as u64, "cell");
        Caveat::alone(format!("{left} left to run; go on with --resume"))
    });
    errors.chain(remarks).chain(left).collect()
}

pub fn open_cells(map: &Map) -> Vec<OpenCells<'_>> {
    let cells = map.open_cells();
    let cells = cells.map(|cell| (cell.doubts.first().map_or("", String::as_str), cell));
    let groups = grouped(cells, |(reason, _)| reason).into_iter();
    let groups = groups.map(|cells| OpenCells {
        reason: cells[0].0,
        cells: cells.iter().map(|(_, it)| CellLink::to(it)).collect(),
    });
    groups.collect()
}

/// In the order of each group's first.
fn grouped<T>(items: impl Iterator<Item = T>, text: impl Fn(&T) -> &str) -> Vec<Vec<T>> {
    let mut groups: Vec<(String, Vec<T>)> = Vec::new();
    for item in items {
        let letters = text(&item).chars().filter(|it| !it.is_ascii_digit());
        let opening: String = letters.take(OPENING).collect();
        match groups.iter_mut().find(|(known, _)| *known == opening) {
            Some((_, alike)) => alike.push(item),
            None => groups.push((opening, vec![item])),
        }
    }
    groups.into_iter().map(|(_, alike)| alike).collect()
}

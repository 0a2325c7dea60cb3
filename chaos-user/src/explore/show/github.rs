//! An annotation for each cause, in GitHub Actions.

use std::path::Path;

use itertools::{Itertools, chain};

use super::account::accounts;
use super::repro;
use crate::explore::map::Map;
use crate::report::{Annotation, Workspace, annotate};

pub fn annotate_map(map: &Map, out: &Path) {
    annotate(&Workspace::around(&map.folder), annotations(map, out));
}

/// GitHub shows only the first few of a step, so the worst comes first.
pub fn annotations(map: &Map, out: &Path) -> impl Iterator<Item = Annotation> {
    accounts(map).into_iter().map(move |it| {
        let (best, places) = (&it.cells[0], it.places().into_iter());
        let known = if it.is_known {
            " (in the baseline)"
        } else {
            ""
        };
        let lines = chain!(
            [it.sentence.to_owned()],
            places.map(|(label, place)| format!("{label}: {place}")),
            [format!("fault: {} at `{}`", best.fault, best.statement)],
            it.rows.iter().map(|row| format!("row: {row}")),
            [format!("cure: {}", it.cure)],
            (it.repro).map(|file| format!("repro: {}", repro::command(out, file))),
        );
        Annotation {
            is_known: it.is_known,
            title: format!("pgchaos: {}{known}", it.kind),
            lines: lines.collect_vec(),
            source: it.marked,
        }
    })
}

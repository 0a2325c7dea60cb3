//! What a map leaves out. A doubt keeps it from "held"; a note tells of a limit of the method.

use super::enumerate::{anchor, is_within_reach};
use super::map::{Cell, Map};
use super::role::Role;
use super::show::brief;
use crate::experiment::When;
use crate::history::{MOST_STATEMENTS, StatementStats, Verdict, counted};

const LONGEST_STATEMENT: usize = 60;

/// The limits that a run reached in keeping what it heard. Each sentence is the same for every run.
pub fn limits_reached(heard: &StatementStats) -> Option<String> {
    heard.is_full.then(|| format!(
        "the agents ran more distinct statements or transactions than a run keeps ({MOST_STATEMENTS} of each, \
         or 32 MiB of text), and the rest have no cells. Move start-up statements to `setup`, and write \
         `= any($1)` for `IN` lists"
    ))
}

/// Under a fault, bytes go missing by design. In the recording they hide statements.
pub fn unread_in_recording(heard: &StatementStats) -> Option<String> {
    (heard.unread > 0).then(|| format!(
        "the recording could not read {}, which may have no cells: each was over 1 MiB (64 KiB in one write \
         under TLS), or some of its bytes went unseen. Explore with smaller batches",
        counted(heard.unread, "request")
    ))
}

pub fn doubts(map: &Map) -> Vec<String> {
    let mut doubts = map.limits.clone();
    let is_explained = |noted: &str| {
        let mut causes = map.causes.iter();
        causes.any(|cause| noted.starts_with(&format!("{}:", cause.finding)))
    };
    for cell in map.cells.iter().filter(|_| map.left.is_empty()) {
        let unexplained = cell.noted.iter().filter(|noted| !is_explained(noted));
        doubts.extend(unexplained.map(|noted| format!(
            "the outage caused what no single fault did, {noted}. It may take several faults in a row; see {}",
            cell.report
        )));
    }
    let blind = map.cells.iter().filter(|it| may_have_hit_a_poll(map, it));
    doubts.extend(some(blind.map(|cell| &cell.point.statement), "cell").map(|cells| format!(
        "{cells} may have cut a run of the statement that found no row, since probes on the agent cannot count \
         rows. Run the server on this host, or connect with sslmode=disable"
    )));
    doubts
}

pub fn notes(map: &Map) -> Vec<String> {
    let missed = map.cells.iter().filter(|cell| map.has_missed(cell));
    let missed = some(missed.map(|cell| &cell.point.statement), "cell");
    let beyond = map.statements.iter();
    let beyond = beyond.filter(|it| it.role != Role::Schema && !is_within_reach(map, it));
    let beyond = some(beyond.map(|it| &it.seen.text), "statement");
    let beside_schema = map.transactions.iter().filter_map(|transaction| {
        anchor(map, transaction).filter(|it| it.role == Role::Schema)?;
        let mut texts = transaction.statements.iter();
        texts.find(|text| map.statement(text).is_some_and(|it| it.role == Role::Write))
    });
    let beside_schema = some(beside_schema, "write");
    let only_reads =
        !map.statements.is_empty() && map.statements.iter().all(|it| !it.role.may_write());
    let notes = [
        missed.map(|it| {
            format!("not tested, as the statement did not come again after the first fault: {it}")
        }),
        beyond.map(|it| format!("not tested, as it takes two faults to bring about: {it}")),
        beside_schema.map(|it| {
            format!("not cut at the commit, which changes the schema too and came only once: {it}")
        }),
        only_reads.then(|| {
            "no statement wrote a row; if the agents' work begins later, give --record TIME".into()
        }),
    ];
    notes.into_iter().flatten().collect()
}

fn may_have_hit_a_poll(map: &Map, cell: &Cell) -> bool {
    let statement = map.statement(&cell.point.statement);
    !map.can_count_rows
        && cell.verdict == Verdict::Held
        && matches!(cell.point.when, When::AfterStatement | When::AfterCommit)
        && statement.is_some_and(|it| {
            it.role.may_write() && (1..it.seen.runs).contains(&it.seen.empty_runs)
        })
}

/// Such as ``3 cells (the first is `select ?`)``. `None` if there is none.
fn some<'a>(mut statements: impl Iterator<Item = &'a String>, noun: &str) -> Option<String> {
    let first = brief(statements.next()?, LONGEST_STATEMENT);
    Some(match statements.count() as u64 {
        0 => format!("1 {noun} (`{first}`)"),
        more => format!("{} (the first is `{first}`)", counted(more + 1, noun)),
    })
}

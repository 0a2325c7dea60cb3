//! What a map leaves out. A doubt keeps it from "held"; a note tells of a limit of the method.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::enumerate::{anchor, contains, is_selected, is_within_reach};
use super::map::{ANY_REQUEST, Cell, Map};
use super::occurrences;
use super::point::InjectionPoint;
use super::reaches::Reach;
use super::role::Role;
use super::show::brief;
use super::suite::Tests;
use crate::checks::{distinct, some_of};
use crate::experiment::When;
use crate::history::{MOST_STATEMENTS, StatementStats, Traces, Verdict, Work, counted};
use crate::observe::{ExpectedData, written_tables};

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

pub fn untraced(traces: &Traces) -> Option<String> {
    traces.is_full.then(|| {
        "the suite sent more statements than a recording keeps, so its later tests have no cells. Explore it in parts".into()
    })
}

pub fn why_no_cell(map: &Map) -> String {
    if map.tests.is_some() && map.statements.is_empty() {
        return "no test that passed ran a statement through the code under test. What tests and fixtures send themselves is left alone, and so is what files in a folder `tests` send".into();
    } else if map.tests.is_some()
        && (map.statements.iter()).any(|it| is_selected(map, &it.seen.text))
    {
        return "no test that can judge a cut reaches any of the statements".into();
    }
    match map
        .statements
        .iter()
        .any(|it| is_selected(map, &it.seen.text))
    {
        true => "none of the agents' statements has a moment for these kinds of fault".into(),
        false => {
            "--only and --except leave none of the agents' statements; map.html lists them".into()
        }
    }
}

/// Where the number of rows varies without a fault, a row too many or too few cannot be seen.
pub fn writes_only_noise(
    map: &Map,
    point: &InjectionPoint,
    expected: &ExpectedData,
) -> Option<String> {
    let transactions = map
        .transactions
        .iter()
        .filter(|it| it.statements.contains(&point.statement));
    let statements = transactions
        .flat_map(|it| &it.statements)
        .filter_map(|text| map.statement(text));
    let mut tables = Vec::new();
    for statement in statements.filter(|it| it.role.may_change()) {
        let known = tables.len();
        tables.extend(written_tables(&statement.seen.text));
        // A function may write anywhere.
        (tables.len() > known).then_some(())?;
    }
    (!tables.is_empty() && tables.iter().all(|it| expected.varies_in_count(it))).then(|| format!(
        "it writes only {}, whose number of rows differs among the runs without faults. Make that the same in each run, or leave the statement out with --except",
        some_of(distinct(tables.iter().map(String::as_str)))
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
    let has_hidden_writes = map
        .tests
        .as_ref()
        .is_some_and(|it| !it.only_wrapped.is_empty());
    let writes = |it: &Reach| {
        map.statement(&it.statement)
            .is_some_and(|it| it.role == Role::Write)
    };
    if has_hidden_writes && !map.reaches.is_empty() && !map.reaches.iter().any(writes) {
        doubts.push("no write could be cut, as each is sent in a transaction of a test's".into());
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
    let beside_schema = some(beside_schema.filter(|_| map.work.is_none()), "write");
    let only_reads = !map.statements.is_empty()
        && map.work.is_none_or(|it| it == Work::Worker)
        && map.statements.iter().all(|it| !it.role.may_write());
    let notes = [
        missed.map(|it| match map.work {
            Some(_) => {
                format!("not tested, as the statement came less often than in the first run: {it}")
            }
            None => format!(
                "not tested, as the statement did not come again after the first fault: {it}"
            ),
        }),
        beyond.map(|it| format!("not tested, as it takes two faults to bring about: {it}")),
        beside_schema.map(|it| {
            format!("not cut at the commit, which changes the schema too and came only once: {it}")
        }),
        only_reads.then(|| {
            "no statement wrote a row; if the agents' work begins later, give --record TIME".into()
        }),
    ];
    let choices = [sampled(map), other_lines(map), deselected(map), left(map)];
    notes
        .into_iter()
        .chain(choices)
        .flatten()
        .chain(unmatched(map))
        .chain(map.tests.iter().flat_map(|tests| of_tests(map, tests)))
        .collect()
}

fn of_tests(map: &Map, tests: &Tests) -> Vec<String> {
    let lost = map.reaches.iter().filter(|reach| {
        let mut by = reach.by.iter().filter_map(|it| it.test.as_ref());
        by.all(|test| tests.unusable.contains_key(test))
    });
    let lost = lost.map(|it| &it.statement).chain(&tests.only_failing);
    let wrapped = some(tests.wrapped.iter(), "test").map(|wrapped| {
        let hidden = some(tests.only_wrapped.iter(), "write");
        let hidden = hidden.map(|it| format!(", and no other test reaches {it}"));
        format!(
            "not cut: what the code sends within a transaction of the test's, in {wrapped}. Nothing there commits by itself, so a write that a retry repeats cannot show{}. Let such tests commit, as with `django_db(transaction=True)`",
            hidden.unwrap_or_default()
        )
    });
    let unusable = some(tests.unusable.keys(), "test").map(|unusable| {
        format!("left out for failing or flaking without a fault: {unusable}. map.json says why, under `tests`")
    });
    let lost = some(lost.unique(), "statement");
    let lost = lost.map(|it| {
        format!("not tested from some line, as only tests that are left out reach it: {it}")
    });
    [wrapped, unusable, lost].into_iter().flatten().collect()
}

fn sampled(map: &Map) -> Option<String> {
    let points = map.cells.iter().map(|it| &it.point).chain(&map.left);
    let firsts = points.filter(|it| it.occurrence == Some(1) && map.work == Some(Work::Script));
    let sampled = firsts.filter_map(|point| {
        let seen = &map.statement(&point.statement)?.seen;
        let count = occurrences::count(map, seen, point.when) as usize;
        (occurrences::chosen(map, seen, point.when).len() < count).then_some(&seen.text)
    });
    let sampled = some(BTreeSet::from_iter(sampled).into_iter(), "statement")?;
    Some(format!(
        "only some occurrences are cut of {sampled}; --occurrences all cuts each"
    ))
}

fn other_lines(map: &Map) -> Option<String> {
    (map.selection.occurrences).filter(|_| map.work == Some(Work::Server))?;
    let points = Vec::from_iter(map.cells.iter().map(|it| &it.point).chain(&map.left));
    let missed = map.reaches.iter().filter(|reach| {
        let alike = points
            .iter()
            .filter(|it| it.when == reach.when && it.statement == reach.statement);
        let cut = Vec::from_iter(alike.filter_map(|it| it.occurrence));
        let mut numbers = reach.by.iter().flat_map(|it| &it.numbers);
        !cut.is_empty() && !numbers.any(|it| cut.contains(it))
    });
    let missed = some(missed.map(|it| &it.statement).unique(), "statement")?;
    Some(format!(
        "not tested from each of its lines, by --occurrences: {missed}"
    ))
}

fn deselected(map: &Map) -> Option<String> {
    let texts = map.statements.iter().map(|it| &it.seen.text);
    let left_out = some(texts.filter(|text| !is_selected(map, text)), "statement")?;
    Some(format!("not tested, by --only or --except: {left_out}"))
}

/// A misspelt one leaves out more, or less, than was meant.
fn unmatched(map: &Map) -> impl Iterator<Item = String> {
    let texts = || {
        map.statements
            .iter()
            .map(|it| it.seen.text.as_str())
            .chain([ANY_REQUEST])
    };
    let parts = map.selection.only.iter().chain(&map.selection.except);
    let parts = parts.filter(move |part| {
        !map.statements.is_empty() && !texts().any(|text| contains(text, part))
    });
    parts.map(|part| format!("no statement contains `{}`", brief(part, LONGEST_STATEMENT)))
}

/// What an exploration that was cut short did not get to.
fn left(map: &Map) -> Option<String> {
    map.work
        .filter(|_| !map.left.is_empty() && !map.cells.is_empty())?;
    let statements = map
        .left
        .iter()
        .filter_map(|it| map.statement(&it.statement));
    let writes: Vec<_> = statements.filter(|it| it.role.may_change()).collect();
    let never = BTreeSet::from_iter(
        writes
            .iter()
            .filter(|it| it.tried == 0)
            .map(|it| &it.seen.text),
    );
    let never = some(never.into_iter(), "write")
        .map_or("every write has been cut at least once".into(), |it| {
            format!("not yet cut at all: {it}")
        });
    Some(format!(
        "of the cells that are left, {} are at writes; {never}",
        writes.len()
    ))
}

fn may_have_hit_a_poll(map: &Map, cell: &Cell) -> bool {
    let statement = map.statement(&cell.point.statement);
    !map.can_count_rows
        && map.work.is_none_or(Work::never_exits)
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

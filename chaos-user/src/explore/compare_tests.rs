//! The cells of a map whose runs are compared.

use super::enumerate::{contains, injection_points};
use super::map::Map;
use super::point::FaultKind;
use crate::experiment::When;
use crate::history::{Sighting, StatementStats, Transaction, Work};
use crate::observe::written_tables;

const WRITE: &str = "insert into t values (...)";
const READ: &str = "select v from t";
const DDL: &str = "create table u (v int)";

/// Each transaction is sent in one piece, so many times.
fn map(work: Work, transactions: &[(&[&str], u64)]) -> Map {
    let mut heard = StatementStats::default();
    for &(texts, times) in transactions {
        heard.statements.extend(texts.iter().map(|&text| Sighting {
            text: text.into(),
            sent: times,
            runs: times,
            commits_sent: times,
            commits: times,
            ..Sighting::default()
        }));
        heard.transactions.push(Transaction {
            statements: texts.iter().map(|&text| text.into()).collect(),
            is_interactive: false,
        });
    }
    let mut map = Map {
        work: Some(work),
        kinds: vec![FaultKind::Reset],
        can_count_rows: true,
        ..Map::default()
    };
    map.learn(heard, None);
    map
}

fn after_commit(map: &Map, text: &str) -> Vec<u32> {
    let points = injection_points(map).into_iter();
    let points = points.filter(|it| it.when == When::AfterCommit && it.statement == text);
    points.filter_map(|it| it.occurrence).collect()
}

#[test]
fn a_script_is_cut_at_each_occurrence_up_to_a_seeded_sample_and_a_worker_at_two() {
    let mut all = after_commit(&map(Work::Script, &[(&[WRITE], 25)]), WRITE);
    all.sort_unstable();
    assert_eq!(all, Vec::from_iter(1..=25));

    let mut many = map(Work::Script, &[(&[WRITE], 1000)]);
    let sample = after_commit(&many, WRITE);
    assert_eq!((sample.len(), &sample[..2]), (25, &[1, 1000][..]));
    many.selection.occurrences = Some(u32::MAX);
    let every = after_commit(&many, WRITE);
    assert_eq!((every.len(), &every[..25]), (1000, &sample[..]));
    many.seed += 1;
    assert_ne!(after_commit(&many, WRITE)[..25], sample);

    for (times, chosen) in [(1, &[1][..]), (2, &[1, 2]), (100, &[1, 3])] {
        assert_eq!(
            after_commit(&map(Work::Worker, &[(&[WRITE], times)]), WRITE),
            chosen
        );
    }
}

#[test]
fn ddl_and_a_write_in_its_request_each_have_their_commit_cut() {
    let map = map(Work::Script, &[(&[DDL, WRITE], 1)]);
    assert_eq!(
        [DDL, WRITE].map(|text| after_commit(&map, text)),
        [[1], [1]]
    );
}

#[test]
fn a_budget_reaches_each_write_before_any_second_occurrence_and_the_reads_last() {
    let map = map(Work::Script, &[(&[READ], 2), (&[WRITE], 2), (&[DDL], 1)]);
    let points = injection_points(&map);
    let order = points.iter().filter(|it| it.when != When::BeforeStatement);
    let order: Vec<_> = order
        .map(|it| (&*it.statement, it.occurrence.unwrap()))
        .collect();
    assert_eq!(
        order,
        [(WRITE, 1), (DDL, 1), (WRITE, 2), (READ, 1), (READ, 2)]
    );
}

#[test]
fn only_a_worker_has_an_outage_and_except_takes_it_away() {
    let has_outage = |map: &Map| {
        injection_points(map)
            .iter()
            .any(|it| it.when == When::Request)
    };
    let mut worker = map(Work::Worker, &[(&[WRITE], 1)]);
    assert!(has_outage(&worker) && !has_outage(&map(Work::Script, &[(&[WRITE], 1)])));
    worker.selection.except = vec!["(every request)".into()];
    assert!(!has_outage(&worker) && !injection_points(&worker).is_empty());
}

#[test]
fn a_statement_is_chosen_as_it_is_typed_or_shown() {
    let text = r#"update "shop_order" set paid = ? where id = ?"#;
    for part in [
        "UPDATE shop_order",
        r#""shop_order" set"#,
        "set paid=true",
        "id = $1",
    ] {
        assert!(contains(text, part), "{part}");
    }
    assert!(!contains(text, "insert") && !contains(text, "-- update"));
}

#[test]
fn a_write_names_its_tables() {
    for (text, tables) in [
        (
            r#"insert into "App"."log" (a) values (?) on conflict do update set a = ?"#,
            &["App.log"][..],
        ),
        (
            "with a as (delete from only jobs returning *) insert into done table a",
            &["jobs", "done"],
        ),
        ("select id from jobs for update skip locked", &[]),
    ] {
        assert_eq!(Vec::from_iter(written_tables(text)), tables, "{text}");
    }
}

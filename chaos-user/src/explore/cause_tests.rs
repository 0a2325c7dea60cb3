//! The causes of a server, which go by function; their order; and what a baseline excuses.

use serde_json::json;

use super::Baseline;
use super::causes::causes;
use super::map::{Cell, Map};
use super::reaches::Reach;
use super::tests::{failed, map};
use crate::history::{Source, Work};

const DEBIT: &str = "update accounts set balance = balance - ?";
const CREDIT: &str = "update accounts set balance = balance + ?";

/// `stack` is such as `debit:3 transfer:8`, the innermost first.
fn cell(statement: &str, stack: &str, (finding, table): (&str, &str)) -> Cell {
    let mut frames = stack.split(' ').map(|frame| {
        let (function, line) = frame.split_once(':').unwrap();
        Source {
            file: Some("shop.py".into()),
            line: line.parse().ok(),
            function: Some(function.into()),
            within: None,
        }
    });
    Cell {
        source: frames.next(),
        callers: frames.collect(),
        findings: vec![json!({ "kind": finding, "evidence": { "table": table } })],
        ..failed(statement, finding)
    }
}

fn server(cells: Vec<Cell>) -> Map {
    let reaches = cells.iter().map(|it| Reach {
        statement: it.point.statement.clone(),
        when: it.point.when,
        stack: it.stack().cloned().collect(),
        by: Vec::new(),
    });
    Map {
        work: Some(Work::Server),
        reaches: reaches.collect(),
        cells,
        ..Map::default()
    }
}

fn told(map: &Map) -> Vec<String> {
    let each = causes(map, None).into_iter().map(|cause| {
        let stack = Vec::from_iter(map.cells[cause.cells[0]].stack().map(Source::to_string));
        format!("{} ×{} {}", cause.finding, cause.cells.len(), stack[1])
    });
    each.collect()
}

#[test]
fn a_bug_is_one_cause_though_its_helper_and_its_decorator_are_shared_in_any_order_of_cells() {
    let (balance, order) = (
        ("diverged-data", "accounts"),
        ("duplicate-write", "accounts"),
    );
    let mut cells = vec![
        cell(DEBIT, "debit:3 transfer:8 retry:1", balance),
        cell(CREDIT, "transfer:9 retry:1", balance),
        cell(DEBIT, "debit:3 order:20 retry:1", balance),
        cell(CREDIT, "order:21 retry:1", order),
    ];
    let expected = [
        "duplicate-write ×2 shop.py:1 in retry",
        "diverged-data ×2 shop.py:8 in transfer",
    ];
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..20 {
        random.shuffle(&mut cells);
        assert_eq!(told(&server(cells.clone())), expected);
    }
}

#[test]
fn one_handler_that_spoils_unrelated_tables_has_two_causes() {
    let cells = vec![
        cell(DEBIT, "post:3 main:1", ("diverged-data", "accounts")),
        cell(CREDIT, "post:9 main:1", ("diverged-data", "orders")),
    ];
    assert_eq!(told(&server(cells)).len(), 2);
}

#[test]
fn a_baseline_survives_moves_and_renames_and_excuses_no_second_function() {
    let twice = ("diverged-data", "accounts");
    let baseline = Baseline::of(&server(vec![cell(DEBIT, "transfer:8", twice)]));
    let known = |stacks: &[&str]| {
        let map = server(stacks.iter().map(|it| cell(DEBIT, it, twice)).collect());
        Vec::from_iter(causes(&map, Some(&baseline)).iter().map(|it| it.is_known))
    };
    assert_eq!([known(&["transfer:80"]), known(&["pay:8"])], [[true]; 2]);
    assert_eq!(known(&["refund:30", "transfer:8"]), [false, true]);
}

#[test]
fn without_a_comparison_too_harm_decides_and_a_crash_at_start_up_comes_last() {
    let mut map = map(&[]);
    (map.agents, map.statements[0].seen.runs) = (1, 1);
    let kinds = ["crashed-agent", "slow-recovery", "stuck-task", "lost-write"];
    map.cells = kinds
        .map(|it| failed(&map.statements[0].seen.text, it))
        .into();
    let ranked = causes(&map, None).into_iter().map(|it| it.finding);
    assert!(ranked.eq(kinds.into_iter().rev()));
}

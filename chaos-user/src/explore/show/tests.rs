//! Each form of a made-up map: 500 cells of a pytest suite, with their sources.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use console::{measure_text_width, strip_ansi_codes};
use itertools::{Itertools, iproduct};
use serde_json::{Value, json};

use super::{github, html, junit, repro, terminal};
use crate::experiment::When;
use crate::explore::map::{Cause, Cell, Map};
use crate::explore::point::FaultKind;
use crate::explore::progress::cell_line;
use crate::history::{Sighting, StatementStats, Verdict, Work};
use crate::report::Workspace;

const STATEMENTS: usize = 50;
const COLUMNS: [(When, FaultKind); 5] = [
    (When::BeforeStatement, FaultKind::Reset),
    (When::AfterStatement, FaultKind::Reset),
    (When::AfterCommit, FaultKind::Reset),
    (When::AfterCommit, FaultKind::Stall),
    (When::AfterCommit, FaultKind::Orphan),
];
const CURE: &str = "An error does not say that the write failed. Give the row a unique key that a \
                    retry repeats, and insert it with `ON CONFLICT DO NOTHING`.";

fn statement(index: usize) -> String {
    format!("insert into 注文_{index} (customer, item, amount, placed_at) values (?, ?, ?, now())")
}

fn cell(index: usize, (when, kind): (When, FaultKind), test: usize) -> Cell {
    let cell = json!({
        "statement": statement(index), "when": when, "kind": kind, "occurrence": 1,
        "test": format!("tests/test_shop.py::test_{test}"),
        "source": { "file": "shop/orders.py", "line": 10 * index + test + 1, "function": "place" },
        "callers": [{ "file": "shop/views.py", "line": 7, "function": "checkout" }],
        "verdict": "held", "findings": [], "doubts": [], "runs": 3, "failed_runs": 0,
        "report": format!("cells/{index}-{when}-{}-{test}/1/report.html", kind.name()),
    });
    serde_json::from_value(cell).unwrap()
}

fn fail(map: &mut Map, kind: &str, cells: Vec<usize>, evidence: Value) {
    let summary = format!(
        "`orders` has 1 <b>duplicate</b> row, {}",
        "and so on ".repeat(12)
    );
    for &index in &cells {
        let cell = &mut map.cells[index];
        (cell.verdict, cell.failed_runs) = (Verdict::Failed, 3);
        cell.repro = Some(format!("repro/{index}.toml"));
        let finding =
            json!({ "kind": kind, "summary": summary, "cure": CURE, "evidence": evidence });
        cell.findings.push(finding);
    }
    let best = &map.cells[cells[0]];
    map.causes.push(Cause {
        finding: kind.into(),
        summary,
        cure: CURE.into(),
        repro: best.repro.clone(),
        source: best.source.clone(),
        is_known: false,
        cells,
    });
}

/// A cause with 100 cells, ten more like it, and a failed test that is in the baseline.
fn map() -> Map {
    let mut map = Map {
        name: "shop".into(),
        folder: "/srv/checkout/app".into(),
        work: Some(Work::Suite),
        doubts: vec!["no statement contains `tea".into(); 3],
        notes: Vec::from_iter((1..4).map(|it| format!("run {it} {}", "was slow ".repeat(20)))),
        ..Map::default()
    };
    let statements = (0..STATEMENTS).map(|index| Sighting {
        text: statement(index),
        runs: 2,
        ..Sighting::default()
    });
    let heard = StatementStats {
        statements: statements.collect(),
        ..StatementStats::default()
    };
    map.learn(heard, None);
    let cells = iproduct!(0..STATEMENTS, COLUMNS, 0..2);
    map.cells = Vec::from_iter(cells.map(|(index, column, test)| cell(index, column, test)));

    let row = json!({ "row": "item = `tea`", "found": "2 times", "expected": "once" });
    let rows = json!({ "rows": [row, row], "ignore": r#"ignore = ["orders"]"# });
    fail(
        &mut map,
        "duplicate-write",
        (0..100).collect(),
        rows.clone(),
    );
    for index in 10..20 {
        fail(&mut map, "duplicate-write", vec![10 * index], rows.clone());
    }
    let failure = json!({ "test": "tests/test_shop.py::test_0", "at": "tests/test_shop.py:12" });
    map.cells[300].source = None;
    fail(&mut map, "failed-test", vec![300], failure);
    map.causes[11].is_known = true;
    map.cells[1].findings.push(json!({ "kind": "log-pattern" }));
    for cell in &mut map.cells[400..420] {
        (cell.verdict, cell.doubts) = (Verdict::Inconclusive, vec!["it did not end".into()]);
    }
    map.judge();
    map
}

fn screen(map: &Map, width: Option<usize>) -> String {
    strip_ansi_codes(&terminal::summary_within(map, Path::new("my map"), width)).into_owned()
}

#[test]
fn the_terminal_tells_each_cause_and_ends_with_the_worst() {
    let screen = screen(&map(), Some(80));
    for once in [
        "   where: shop/orders.py:1 in place\n   from:  shop/views.py:7 in checkout\n",
        "   row:   item = `tea`: 2 times; without a fault, once\n",
        "   also:  log-pattern\n",
        "11. duplicate-write, with the same cure as 1\n",
        "12. failed-test (known)\n",
        "   fails: tests/test_shop.py:12\n",
        "Not shown: 27 rows that held.",
        "it did not end",
        "no statement contains",
        "(and 2 more like it)",
    ] {
        assert_eq!(screen.matches(once).count(), 1, "{once} in {screen}");
    }
    let end = screen.lines().tail(10).join("\n");
    for last in [
        "Begin with 1. duplicate-write",
        "where: shop/orders.py:1 in place",
        "sudo PGCHAOS_ENABLED=true pgchaos run 'my map/repro/0.toml'",
    ] {
        assert!(end.contains(last), "{end}");
    }
}

#[test]
fn only_paths_and_commands_are_wider_than_the_terminal() {
    let mut map = map();
    let moments = [When::BeforeCommit, When::AfterStatement, When::Request];
    let kinds = <FaultKind as clap::ValueEnum>::value_variants().iter();
    let columns = iproduct!(moments, kinds.copied());
    let plain = screen(&map, Some(80));
    assert!(
        plain.lines().all(|it| measure_text_width(it) <= 80),
        "{plain}"
    );

    map.cells.extend(columns.map(|column| cell(0, column, 2)));
    for width in [40, 60, 80, 120] {
        let screen = screen(&map, Some(width));
        let too_wide = |line: &&str| measure_text_width(line) > width && !line.contains(".py");
        let mut too_wide = screen.lines().filter(too_wide);
        let is_whole = |line: &str| line.ends_with(".toml'") || line.contains("same cure");
        assert!(too_wide.all(is_whole), "{screen}");
        assert_eq!(screen.matches("vanish").count(), moments.len(), "{screen}");
    }
    for cell in &map.cells {
        let line = cell_line(cell, (500, 500), Some(80));
        assert!(measure_text_width(&line) <= 80, "{line}");
    }
}

#[test]
fn in_a_log_the_grid_fits_and_sentences_stay_whole() {
    let screen = screen(&map(), None);
    let mut grid = screen.lines().take_while(|it| !it.starts_with("1. "));
    assert!(grid.all(|it| measure_text_width(it) <= 80), "{screen}");
    assert!(screen.contains(CURE));
}

#[test]
fn the_page_is_small_and_has_backticks_only_in_data() {
    let page = html::render(&map(), Path::new("/srv/map")).unwrap();
    assert!(page.find("id=\"causes\"").unwrap() < page.find("id=\"map\"").unwrap());
    assert!(page.contains("<code>orders</code> has 1 &lt;b&gt;"));
    assert_eq!(page.matches("contains <code>tea</code>").count(), 1);
    assert!(!page.replace("item = `tea`", "").contains('`'));
    assert!(!page.contains("href=\"repro") && !page.contains("<script"));
    assert!(page.len() < 300_000, "{}", page.len());
}

#[test]
fn junit_points_at_lines_and_its_names_do_not_depend_on_them() {
    let names = |map: &Map| {
        let xml = junit::render(map, Path::new("out")).unwrap();
        let names = xml.split("<testcase name=\"").skip(1);
        let names = names.map(|it| it.split('"').next().unwrap().to_owned());
        (names.sorted().collect_vec(), xml)
    };
    let mut map = map();
    let (before, xml) = names(&map);
    assert!(before.len() == 501 && before.iter().all_unique());
    assert_eq!(xml.matches(" file=").count(), 110 + 1);
    assert!(xml.contains(r#"file="shop/orders.py" line="101""#));
    assert!(xml.contains(r#"file="tests/test_shop.py" line="12""#));
    assert!(xml.contains("Where: shop/orders.py:2 in place\n  from shop/views.py:7"));
    assert!(xml.contains("Test: tests/test_shop.py::test_1"));

    map.causes.clear();
    map.cells.reverse();
    map.cells.iter_mut().for_each(|it| it.source = None);
    assert_eq!(names(&map).0, before);
}

#[test]
fn a_new_cause_is_an_error_and_a_known_one_a_notice() {
    let mut map = map();
    map.causes[1].source = None;
    let workspace = Workspace::within(Some("/srv/checkout".into()), &map.folder);
    let annotations = github::annotations(&map, Path::new("out"));
    let commands = annotations.map(|it| it.command(&workspace)).collect_vec();
    assert_eq!(commands.len(), map.causes.len());
    for (index, start) in [
        (
            0,
            "::error file=app/shop/orders.py,line=1,title=pgchaos%3A duplicate-write::`orders`",
        ),
        (1, "::error title="),
        (11, "::notice file=app/tests/test_shop.py,line=12,"),
    ] {
        assert!(commands[index].starts_with(start), "{}", commands[index]);
    }
}

#[test]
fn a_download_differs_from_its_repro_only_in_the_folder() {
    let top = tempfile::tempdir().unwrap();
    let project = top.path().canonicalize().unwrap().join("it's \"mine\"");
    let out = project.join("out");
    std::fs::create_dir_all(out.join("repro")).unwrap();
    let text = "name = '''\nfolder = \"x\"'''\nfolder = \"../..\"\n[target]\nfolder = \"app\"\n";
    std::fs::write(out.join("repro/a.toml"), text).unwrap();

    let url = repro::download(&out, "repro/a.toml").unwrap();
    let saved = BASE64_STANDARD.decode(url.split_once(',').unwrap().1);
    let mut expected: toml::Table = text.parse().unwrap();
    expected["folder"] = project.to_str().unwrap().into();
    assert_eq!(toml::from_slice(&saved.unwrap()), Ok(expected));

    let words = shlex::split(&repro::command(&out, "repro/a.toml")).unwrap();
    assert_eq!(Path::new(&words[4]), out.join("repro/a.toml"));
    std::os::unix::fs::symlink("a.toml", out.join("repro/link.toml")).unwrap();
    for unfit in ["repro/link.toml", "repro/missing.toml"] {
        assert_eq!(repro::download(&out, unfit), None);
    }
}

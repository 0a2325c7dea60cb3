//! map.html and its cells' reports, as Chromium shows them from files.

use std::fs;

use pgchaos_tests::explore::{Exploration, text};
use pgchaos_tests::*;
use serde_json::{Value, json};

const NOTHING: [&Value; 0] = [];
const HAS_BACKTICK: &str = "document.body.outerHTML.includes('`')";

/// A script that inserts again when it loses the reply, in a Git work tree, and its finished map.
fn explored() -> Exploration {
    let pgchaos = Pgchaos::create();
    fs::create_dir(pgchaos.path(".git")).unwrap();
    let psql = Postgres::system_binaries().join("psql");
    let insert = "insert into orders (item) values ('tea')";
    let script = format!(r#"until {} -XAqc "{insert}"; do :; done"#, psql.display());
    pgchaos.write("agent.sh", &script);
    pgchaos.write("schema.sql", "create table orders (id serial, item text)");
    explore(&pgchaos, "").finish().exits(1);
    Exploration { pgchaos }
}

fn explore(pgchaos: &Pgchaos, flags: &str) -> Invocation {
    let usual = "--seed 7 --out out --runs 1 --setup schema.sql --only orders";
    pgchaos.call(&format!("explore {usual} {flags} -- sh agent.sh"))
}

/// Copies the statement and its cells until there are 500, each with a line and a test. A fifth of
/// them share one cause. `--only` keeps `--resume` from running any.
fn enlarge(exploration: &Exploration) {
    let mut map = exploration.map();
    let (mut cells, mut statements) = (exploration.all("cells"), exploration.all("statements"));
    let [failed, held] = ["failed", "held"].map(|verdict| {
        let found = cells.iter().find(|it| it["verdict"] == verdict);
        found.unwrap().clone()
    });
    let columns = [
        ("before-statement", "reset"),
        ("after-statement", "reset"),
        ("after-statement", "stall"),
        ("after-statement", "orphan"),
        ("before-commit", "reset"),
        ("after-commit", "reset"),
        ("after-commit", "stall"),
        ("after-commit", "orphan"),
    ];
    for index in 0..500 - cells.len() {
        let (row, (when, kind)) = (index / 8, columns[index % 8]);
        let sql = format!("insert into items_{row} (basket, item, amount) values (?, ?, ?)");
        if index % 8 == 0 {
            statements.push(statements[0].clone());
            statements.last_mut().unwrap()["text"] = json!(sql);
        }
        let is_duplicate = index % 40 == 5;
        let is_storm = index % 4 == 2 && index < 400;
        let mut cell = if is_duplicate || is_storm {
            &failed
        } else {
            &held
        }
        .clone();
        if is_storm {
            cell["findings"] = json!([{
                "kind": "retry-storm",
                "summary": "agent-1 tried <b>212</b> times in a second, after a cut at `insert into",
                "cure": "Wait between attempts, as with `sleep`.",
            }]);
        }
        (cell["statement"], cell["when"], cell["kind"]) = (json!(sql), json!(when), json!(kind));
        let line = 10 * row + index % 2 + 1;
        cell["source"] = json!({ "file": "shop/baskets.py", "line": line, "function": "add_item" });
        cell["callers"] = json!([{ "file": "shop/views.py", "line": 52, "function": "checkout" }]);
        cell["test"] = json!(format!("tests/test_baskets.py::test_adding[{row}]"));
        cells.push(cell);
    }
    let own = cells.iter_mut().filter(|it| it["source"].is_null());
    own.for_each(|it| it["source"] = json!({ "file": "shop/orders.py", "line": 41 }));
    (map["cells"], map["statements"]) = (json!(cells), json!(statements));
    exploration.pgchaos.write("out/map.json", &map.to_string());
}

fn pixels(page: &mut Browser, selector: &str, side: &str) -> Vec<f64> {
    let all = page.each(selector, &format!("getBoundingClientRect().{side}"));
    serde_json::from_value(all.into()).unwrap()
}

#[test]
fn a_cause_leads_to_its_command_its_report_and_a_download_that_runs() {
    let exploration = explored();
    let (out, cause) = (
        exploration.pgchaos.path("out"),
        &exploration.all("causes")[0],
    );
    let repro = out.join(text(&cause["repro"]));
    assert!(
        fs::read_to_string(&repro)
            .unwrap()
            .contains(r#"folder = "../..""#)
    );
    let mut page = Browser::open(&out.join("map.html"));
    assert_eq!(page.each("section", "id")[..2], ["causes", "map"]);
    assert_eq!(page.texts(".cause .sentence code")[0], "orders");
    assert!(page.texts(".cause .facts")[0].contains("twice; without a fault, once"));
    assert_eq!(page.texts(".cause .cure span"), [text(&cause["cure"])]);
    assert_eq!(page.evaluate(HAS_BACKTICK), false);

    page.click(".command");
    let command = format!("sudo PGCHAOS_ENABLED=true pgchaos run {}", repro.display());
    assert_eq!(page.evaluate("getSelection().toString()"), command);

    let elsewhere = Pgchaos::create();
    let saved = page.download(".repro a", elsewhere.folder());
    let mut run = elsewhere.call("run --out out");
    run.command.arg(saved);
    run.finish().exits(1);
    assert_eq!(elsewhere.findings(), ["duplicate-write"]);
    assert!(!elsewhere.read("out/report.html").contains("map.html"));

    page.click(".spot.failed");
    page.wait_until("document.readyState == 'complete' && !!document.querySelector('#lead')");
    assert_eq!(page.texts("#lead dt")[..2], ["row", "statement"]);
    assert!(pixels(&mut page, "#lead", "bottom")[0] < 600.0);
    assert_eq!(page.evaluate(HAS_BACKTICK), false);
    page.click("#back");
    page.wait_until("!!document.querySelector('#causes')");
    assert_eq!(page.complaints(out.to_str().unwrap()), NOTHING);
}

#[test]
fn five_hundred_cells_can_be_read_on_the_page_in_the_terminal_and_in_ci() {
    let exploration = explored();
    let pgchaos = &exploration.pgchaos;
    enlarge(&exploration);
    let resume = explore(pgchaos, "--resume").env("COLUMNS", "80");
    let in_ci = resume
        .env("GITHUB_ACTIONS", "true")
        .without_env("GITHUB_WORKSPACE");
    let ended = in_ci.finish().exits(1);
    let causes = exploration.all("causes");
    let place = |it: &Value| format!("file={},line={},", text(&it["file"]), it["line"]);
    let annotations = ended.stdout();
    assert_eq!(annotations.lines().count(), causes.len());
    for (line, cause) in annotations.lines().zip(&causes) {
        let start = format!("::error {}", place(&cause["source"]));
        assert!(line.starts_with(&start), "{line}");
    }
    let screen = ended.stderr();
    let summary = screen.lines().skip_while(|it| !it.contains("before"));
    let mut too_wide = summary.filter(|it| it.chars().count() > 80);
    assert!(too_wide.all(|it| it.ends_with(".toml")), "{screen}");
    let mut last_screen = screen.lines().rev().take(12);
    assert!(last_screen.any(|it| it == "Begin with 1. duplicate-write"));
    let junit = pgchaos.read("out/junit.xml");
    let junit = roxmltree::Document::parse(&junit).unwrap();
    let mut failures = junit.descendants().filter(|it| it.has_tag_name("failure"));
    assert!(failures.all(|it| it.parent().unwrap().has_attribute("line")));

    let mut page = Browser::open(&pgchaos.path("out/map.html"));
    assert_eq!(page.texts(".spot").len(), 500);
    assert_eq!(page.texts("script, .sentence b").len(), 0);
    assert_eq!(page.evaluate(HAS_BACKTICK), false);
    assert!(
        page.texts(".map .line")
            .contains(&"shop/baskets.py:12 in add_item".into())
    );
    let heights = pixels(&mut page, ".cause", "height");
    assert_eq!(heights.len(), causes.len());
    assert!(heights.iter().all(|&it| it < 400.0), "{heights:?}");
    assert!(pixels(&mut page, "#cause-2", "bottom")[0] < 800.0);

    let shown = |page: &mut Browser| {
        let heights = pixels(page, ".map tbody tr", "height");
        heights.into_iter().filter(|&it| it > 0.0).count()
    };
    page.click(".filter input");
    assert_eq!(shown(&mut page), page.texts("tr:has(.failed)").len());
    page.click(".filter input");
    assert_eq!(shown(&mut page), exploration.all("statements").len());

    let [light, dark] = ["light", "dark"].map(|scheme| {
        page.prefer(scheme);
        page.evaluate("getComputedStyle(document.querySelector('.repro')).backgroundColor")
    });
    assert_ne!(light, dark);
    page.resize(360);
    assert_eq!(page.sideways_scroll(), 0);
    assert!(
        pixels(&mut page, ".spot", "right")
            .iter()
            .all(|&it| it < 360.0)
    );
    assert_eq!(page.complaints("/map.html"), NOTHING);
}

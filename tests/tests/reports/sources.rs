//! A run's reports, where the line that sent each statement is known.

use pgchaos_tests::pretend::Pretend;
use pgchaos_tests::{Browser, Event, Pgchaos};
use serde_json::json;

use crate::stored;

const PLACE: &str = "shop/orders.py:41 in place_order";

/// As a cell of a map would have stored it.
fn with_sources(map_page: &str) -> Pgchaos {
    let pgchaos = stored(&Pretend::default());
    let mut records = pgchaos.history();
    records[0]["plan"]["map_page"] = json!(map_page);
    let stack = json!([{ "file": "shop/orders.py", "line": 41, "function": "place_order" }]);
    let (mut history, mut hit) = (String::new(), 0);
    for record in records {
        history += &format!("{record}\n");
        if Event::Hit.is(&record) {
            let (time, at) = (&record["time"], &record["at"]);
            let source = json!({ "event": "hit-source", "hit": hit, "stack": stack, "time": time, "at": at });
            history += &format!("{source}\n");
            hit += 1;
        }
    }
    pgchaos.write("out/history.jsonl", &history);
    pgchaos
}

#[test]
fn a_failed_runs_page_opens_with_what_it_takes_to_fix_the_worst_finding() {
    let pgchaos = with_sources("../../../map.html");
    pgchaos.call("report out").finish().exits(1);
    let mut page = Browser::open(&pgchaos.path("out/report.html"));
    assert!(page.texts("#lead h3")[0].starts_with("duplicate-execution"));
    let labels = page.texts("#lead dt");
    assert!(labels[0].starts_with("task"), "{labels:?}");
    assert_eq!(labels[1..], ["statement", "sent from", "fault"]);
    assert_eq!(page.texts("#lead .source"), [PLACE]);
    assert_eq!(page.texts("#back").len(), 1);
    assert_eq!(
        page.evaluate("document.body.outerHTML.includes('`')"),
        false
    );
    for width in [1200, 360] {
        page.resize(width);
        let is_in_view = "getBoundingClientRect().bottom < innerHeight";
        assert_eq!(page.each("#lead .cure", is_in_view), [true]);
    }
}

#[test]
fn the_terminal_and_junit_name_the_line_and_no_history_links_to_another_site() {
    let pgchaos = with_sources("https://example.com/");
    let ended = pgchaos.call("report out").env("COLUMNS", "80").finish();
    let screen = ended.exits(1).says(PLACE).stderr();
    assert!(screen.lines().count() <= 22, "{screen}");
    assert!(!pgchaos.read("out/report.html").contains("example.com"));

    let junit = pgchaos.read("out/junit.xml");
    let junit = roxmltree::Document::parse(&junit).unwrap();
    let mut cases = junit.descendants();
    let case = cases.find(|it| it.attribute("name") == Some("duplicate-execution"));
    let case = case.unwrap();
    assert!(case.attribute("file").unwrap().ends_with("shop/orders.py"));
    assert_eq!(case.attribute("line"), Some("41"));
    let failure = case.first_element_child().unwrap();
    assert!(failure.text().unwrap().contains(PLACE));
}

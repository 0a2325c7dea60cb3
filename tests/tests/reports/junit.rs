//! junit.xml, as a strict parser reads it.

use pgchaos_tests::Pgchaos;
use pgchaos_tests::pretend::Pretend;
use roxmltree::Document;

use crate::{MARKUP, careful, has_controls, hostile, reported};

/// The names of the test cases that have this child.
fn cases_with(pgchaos: &Pgchaos, outcome: &str) -> Vec<String> {
    let text = pgchaos.read("out/junit.xml");
    let document = Document::parse(&text).unwrap();
    let outcomes = document
        .descendants()
        .filter(|node| node.has_tag_name(outcome));
    let mut names: Vec<String> = outcomes
        .map(|node| node.parent().unwrap().attribute("name").unwrap().into())
        .collect();
    names.sort();
    names
}

#[test]
fn each_kind_of_finding_is_a_failure() {
    let pgchaos = reported(&Pretend::default());
    assert_eq!(cases_with(&pgchaos, "failure"), pgchaos.findings());
    assert!(cases_with(&pgchaos, "skipped").contains(&"slow-recovery".into()));
}

#[test]
fn only_a_run_that_held_is_green() {
    let pgchaos = reported(&careful());
    let troubles = || ["failure", "error"].map(|outcome| cases_with(&pgchaos, outcome).concat());
    assert_eq!(troubles(), ["", ""]);

    let history = pgchaos.read("out/history.jsonl");
    for (event, exit, expected) in [
        ("aborted", 3, ["run", ""]),
        ("doubt", 4, ["", "run"]),
        ("failure", 5, ["", "run"]),
    ] {
        let changed = format!(r#""event":"{event}","reason":"why""#);
        pgchaos.write(
            "out/history.jsonl",
            &history.replace(r#""event":"note""#, &changed),
        );
        pgchaos.call("report out").finish().exits(exit);
        assert_eq!(troubles(), expected, "{event}");
    }
}

#[test]
fn hostile_text_stays_text() {
    let text = reported(&hostile()).read("out/junit.xml");
    assert!(!has_controls(&text));
    let document = Document::parse(&text).unwrap();
    let named = |name| document.descendants().find(|node| node.has_tag_name(name));
    assert!(named("script").is_none());
    assert!(
        named("testsuite")
            .unwrap()
            .attribute("name")
            .unwrap()
            .contains(MARKUP)
    );
    assert!(named("failure").unwrap().text().unwrap().contains(MARKUP));
}

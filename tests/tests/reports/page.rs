//! report.html, as Chromium shows it from a file.

use pgchaos_tests::pretend::Pretend;
use pgchaos_tests::{Browser, Event, Pgchaos};
use serde_json::Value;

use crate::{MARKUP, careful, crowd, has_controls, hostile, reported};

const NOTHING: [&Value; 0] = [];

fn open(pgchaos: &Pgchaos) -> Browser {
    Browser::open(&pgchaos.path("out/report.html"))
}

fn dead_links(page: &mut Browser) -> Value {
    page.evaluate(
        "[...document.links].filter(a => !document.getElementById(a.hash.slice(1))).length",
    )
}

#[test]
fn a_failed_run_shows_its_verdict_then_findings_then_lanes() {
    let pgchaos = reported(&Pretend::default());
    let (report, mut page) = (pgchaos.report(), open(&pgchaos));
    assert_eq!(page.texts("h1 #verdict"), ["Failed"]);
    assert_eq!(
        page.each("section", "id")[..3],
        ["findings", "timeline", "agents"]
    );

    let text = page.texts("#findings").remove(0);
    let findings = report["findings"].as_array().unwrap();
    assert!(findings.len() >= 3);
    assert_eq!(page.texts(".finding").len(), findings.len());
    for finding in findings {
        assert!(text.contains(&finding["summary"].as_str().unwrap().replace('`', "")));
        assert!(text.contains(&finding["cure"].as_str().unwrap().replace('`', "")));
    }
    assert!(!page.texts("#duplicate-execution dd").is_empty());

    assert_eq!(
        page.texts(".lane .name"),
        ["agent-1", "agent-2", "agent-3", "agent-4"]
    );
    for layer in ["connected", "unhealthy", "hit", "attempt"] {
        let drawn = page.each(&format!(".lane path.{layer}"), "getTotalLength() > 0");
        assert_eq!(drawn, [true; 4], "{layer}");
    }
    assert_eq!(page.texts(".lane:has(path.exit) .name"), ["agent-1"]);
    assert!(page.texts(".pin").len() >= findings.len());
    assert_eq!(
        page.texts(".plot:has(svg) b"),
        ["Healthy agents", "Throughput", "Reconnects"]
    );
    assert!(page.texts(".throughput small")[0].ends_with("80 in all"));
    let hits = pgchaos
        .history()
        .into_iter()
        .filter(|it| Event::Hit.is(it) && it["agent"] == "agent-2");
    let row = page.texts("#agents tbody tr:nth-child(2) td");
    assert_eq!(
        row[..3],
        [&hits.count().to_string(), "the socket's error", "2.0 ms"]
    );
    assert!(
        page.texts(".checks .skipped")
            .concat()
            .contains("recover_within")
    );
    assert_eq!(dead_links(&mut page), 0);
    assert_eq!(page.complaints("/report.html"), NOTHING);
}

#[test]
fn a_hit_is_drawn_at_its_time_on_the_axis() {
    let pgchaos = reported(&careful());
    let mut page = open(&pgchaos);
    assert_eq!(page.texts("#verdict"), ["Held"]);
    assert_eq!(page.texts("#findings, .pin").len(), 0);

    let history = pgchaos.history();
    let is_hit = |event: &&Value| Event::Hit.is(event) && event["agent"] == "agent-2";
    let at = history.iter().find(is_hit).unwrap()["at"].as_f64().unwrap();
    let mut lefts = |selector| -> Vec<f64> {
        serde_json::from_value(page.each(selector, "getBoundingClientRect().left").into()).unwrap()
    };
    let (labels, drawn) = (lefts(".axis time"), lefts("#lane-1 path.hit")[0]);
    assert_eq!(page.texts(".axis time")[..2], ["00:00", "00:05"]);
    let expected = labels[0] + (labels[1] - labels[0]) * at / 5.0;
    assert!((drawn - expected).abs() < 3.0, "at {drawn}, not {expected}");
}

#[test]
fn hostile_text_is_shown_and_does_nothing() {
    let pgchaos = reported(&hostile());
    let mut page = open(&pgchaos);
    assert_eq!(page.texts("script, img, [onerror]").len(), 0);
    for place in [
        "title",
        "h1",
        ".hypothesis",
        "#findings",
        ".log code",
        "#notes",
        "#experiment",
    ] {
        assert!(page.texts(place)[0].contains(MARKUP), "{place}");
    }
    assert!(
        page.each(".tip", "title")[0]
            .as_str()
            .unwrap()
            .contains(MARKUP)
    );
    assert!(!has_controls(&pgchaos.read("out/report.html")));
    page.resize(360);
    assert_eq!(page.sideways_scroll(), 0);
    assert_eq!(page.complaints("/report.html"), NOTHING);
}

#[test]
fn two_hundred_agents_have_a_lane_each_on_a_phone_light_or_dark() {
    let pgchaos = reported(&crowd(200));
    let mut page = open(&pgchaos);
    assert_eq!(page.texts(".lane .name").len(), 200);
    assert_eq!(page.texts("#agents tbody tr").len(), 200);
    page.resize(360);
    assert_eq!(page.sideways_scroll(), 0);

    let [light, dark] = ["light", "dark"].map(|scheme| {
        page.prefer(scheme);
        ["backgroundColor", "color"].map(|colour| {
            let red = format!("parseInt(getComputedStyle(document.body).{colour}.slice(4))");
            page.evaluate(&red).as_u64().unwrap() > 128
        })
    });
    assert_eq!([light, dark], [[true, false], [false, true]]);
    assert_eq!(page.complaints("/report.html"), NOTHING);
}

#[test]
fn a_crowd_too_large_to_draw_says_who_is_left_out() {
    let pgchaos = reported(&crowd(1200));
    let mut page = open(&pgchaos);
    assert_eq!(page.texts(".lane .name").len(), 250);
    assert!(page.texts("#timeline")[0].contains("950 agents with no lane"));
    assert_eq!(dead_links(&mut page), 0);
    assert!(pgchaos.read("out/report.html").len() < 5_000_000);
}

#[test]
fn the_keyboard_zooms_and_goes_from_a_pin_to_its_evidence() {
    let pgchaos = reported(&Pretend::default());
    let mut page = open(&pgchaos);
    let width = |page: &mut Browser| page.each(".track", "offsetWidth")[0].as_f64().unwrap();

    page.tab_to(".zoom input");
    let before = width(&mut page);
    page.press("ArrowRight", 39);
    assert_eq!((width(&mut page) / before).round(), 4.0);

    assert_eq!(page.each(".finding:has(#finding-2)", "open"), [false]);
    page.tab_to(".pin[href='#finding-2']");
    page.press("Enter", 13);
    pgchaos_tests::eventually("the finding opens", || {
        page.each(".finding:has(#finding-2)", "open") == [true]
    });
}

//! The summary on the terminal.

use pgchaos_tests::pretend::Pretend;
use serde_json::json;

use crate::{crowd, has_controls, hostile, stored};

#[test]
fn it_fits_a_screen_however_much_went_wrong() {
    let pgchaos = stored(&Pretend {
        text: " and so on".repeat(40),
        ..crowd(200)
    });
    let long = "a long story ".repeat(100);
    let mut lines = pgchaos.history();
    for event in ["note", "doubt", "failure", "aborted"].repeat(30) {
        let line = json!({ "event": event, "text": long, "reason": long, "time": "", "at": 0 });
        lines.insert(1, line);
    }
    let lines: Vec<String> = lines.iter().map(ToString::to_string).collect();
    pgchaos.write("out/history.jsonl", &lines.join("\n"));

    let ended = pgchaos.call("report out").env("COLUMNS", "80").finish();
    let screen = ended.exits(5).stderr();
    assert!(screen.starts_with("ABORTED") && screen.ends_with("out/report.html\n"));
    assert!(screen.lines().count() <= 22, "{screen}");
    assert!(
        screen.lines().all(|line| line.chars().count() <= 80),
        "{screen}"
    );
    assert!(screen.contains("more)"), "{screen}");
    for kind in pgchaos.findings() {
        assert!(screen.contains(&kind), "{kind} is not in {screen}");
    }
}

#[test]
fn hostile_text_cannot_command_the_terminal() {
    let pgchaos = stored(&hostile());
    let screen = pgchaos.call("report out").finish().exits(1).stderr();
    assert!(
        screen.contains("\u{fffd}[2J") && !has_controls(&screen),
        "{screen:?}"
    );

    pgchaos.write(
        "out/history.jsonl",
        r#"{"event":"started","format":9,"version":"\u001b[2J"}"#,
    );
    assert!(!has_controls(
        &pgchaos.call("report out").finish().exits(2).stderr()
    ));
}

//! Histories that are cut short, damaged, foreign or from a later version.

use pgchaos_tests::pretend::Pretend;
use pgchaos_tests::{Ended, Pgchaos};

use crate::{REPORTS, careful, stored};

const HISTORY: &str = "out/history.jsonl";

fn edited(run: &Pretend, edit: impl FnOnce(String) -> String) -> (Pgchaos, Ended) {
    let pgchaos = stored(run);
    pgchaos.write(HISTORY, &edit(pgchaos.read(HISTORY)));
    let ended = pgchaos.call("report out").finish();
    (pgchaos, ended)
}

#[track_caller]
fn refused(edit: impl FnOnce(String) -> String) -> Ended {
    let (pgchaos, ended) = edited(&careful(), edit);
    assert!(REPORTS.iter().all(|name| !pgchaos.path(name).exists()));
    ended.exits(2).says(HISTORY)
}

fn with_third_line(line: &str) -> impl FnOnce(String) -> String {
    move |history| {
        let mut lines: Vec<_> = history.lines().collect();
        lines.insert(2, line);
        lines.join("\n") + "\n"
    }
}

#[test]
fn a_history_cut_anywhere_never_holds() {
    let pgchaos = stored(&careful());
    let whole = pgchaos.read(HISTORY);
    let (first_end, last_start) = (
        whole.find('\n').unwrap(),
        whole.trim_end().rfind('\n').unwrap(),
    );
    let cuts = (first_end..whole.len() - 1).step_by(whole.len() / 12);
    for cut in cuts.chain([last_start + 1, whole.len() - 2]) {
        pgchaos.write(HISTORY, &whole[..cut]);
        pgchaos.call("report out").finish().exits(4);
        assert_eq!(pgchaos.report()["verdict"], "inconclusive");
        for name in REPORTS {
            assert!(
                pgchaos.read(name).contains("the history stops at"),
                "{name}"
            );
        }
    }
}

#[test]
fn what_was_found_before_the_crash_still_fails() {
    let (pgchaos, ended) = edited(&Pretend::default(), |history| {
        history[..history.len() - 20].to_owned() + &"\0".repeat(4096)
    });
    ended.exits(1).says("the history stops at");
    assert!(pgchaos.findings().contains(&"duplicate-execution".into()));
}

#[test]
fn a_last_line_without_its_line_break_is_whole() {
    edited(&careful(), |history| history.trim_end().into())
        .1
        .exits(0);
}

#[test]
fn a_missing_history_is_looked_for_nearby() {
    let pgchaos = stored(&careful());
    pgchaos
        .call("report nowhere")
        .finish()
        .exits(2)
        .says("there is no folder nowhere");
    pgchaos
        .call("report .")
        .finish()
        .exits(2)
        .says("there are runs in ./out");
}

#[test]
fn what_is_no_history_is_refused() {
    refused(|_| String::new()).says("empty");
    for foreign in ["hello\n", "{\"event\":\"login\"}\n", "[1]\n", "\x7fELF\0\0"] {
        refused(|_| foreign.into()).says("not a pgchaos history");
    }
}

#[test]
fn a_later_format_names_the_version_to_use() {
    refused(|_| r#"{"event":"started","format":2,"version":"3.0.0","plan":[]}"#.into())
        .says("format 2")
        .says("pgchaos 3.0.0");
}

#[test]
fn damage_is_refused_with_its_line() {
    for line in [
        r#"{"event":"note","te"#,
        r#"{"event":"agent-health","agent":"a","state":"odd","time":"","at":0}"#,
        r#"{"event":"note","text":"","time":"","at":1e300}"#,
    ] {
        refused(with_third_line(line)).says("line 3 is damaged");
    }
    refused(|history| history[..100].into()).says("line 1 is damaged");
    refused(|history| history.repeat(2)).says("after the run's `finished`");
}

#[test]
fn an_unknown_event_is_passed_over_unless_the_verdict_may_rest_on_it() {
    let unknown = r#"{"event":"from-the-future","time":"","at":0}"#;
    let (_, ended) = edited(&careful(), with_third_line(unknown));
    ended.exits(0).says("passed over 1 event");
    let (_, ended) = edited(&careful(), |history| {
        with_third_line(unknown)(history.replace(r#""verdict":"held""#, r#""verdict":"failed""#))
    });
    ended.exits(4).says("passed over 1 event");
}

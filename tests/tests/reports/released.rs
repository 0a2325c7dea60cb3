//! What a released pgchaos stored still opens, and still means the same. The files in `released/`
//! were written by that release, and are never changed.

use pgchaos_tests::Event;
use pgchaos_tests::released::{assert_keeps, with_files_of};
use serde_json::Value;

#[test]
fn a_history_of_format_1_is_judged_as_it_was() {
    let pgchaos = with_files_of("format-1");
    pgchaos.call("report . --out out").finish().exits(1);
    // That release wrote "no" for "not known".
    let then = (pgchaos.read("report.json")).replace(
        r#""hit_met_the_task": false"#,
        r#""hit_met_the_task": null"#,
    );
    let then = serde_json::from_str(&then).unwrap();
    assert_keeps(&then, &pgchaos.report(), "report");
}

#[test]
fn an_experiment_file_of_format_1_gives_the_plan_that_it_gave() {
    let pgchaos = with_files_of("format-1");
    let history = pgchaos.read("history.jsonl");
    let first = history.lines().next().unwrap();
    let first = first.replace("/srv/app", pgchaos.folder().to_str().unwrap());
    let started: Value = serde_json::from_str(&first).unwrap();
    let binary = pgchaos_tests::host::pgchaos_binary();
    let dry_run = pgchaos.call("run experiment.toml --dry-run --json");
    let path = format!("{}:/usr/bin:/bin", binary.parent().unwrap().display());
    let planned = dry_run.env("PATH", path).finish().exits(0);
    assert_keeps(
        &started["plan"],
        &planned.first(Event::DryRun)["plan"],
        "plan",
    );
}

use std::collections::BTreeSet;

use super::*;

pub const RESET: &str = "fault = [{ kind = 'reset' }]";

/// The plan and warnings of a 30 s experiment with the rest of its file in `text`.
pub fn read(text: &str) -> Result<(Plan, Vec<String>), Refusal> {
    let text = format!("name = 'x'\nduration = '30s'\n{text}");
    Draft::parse(&text, "x.toml", "/folder")?.plan_with(&Overrides::default(), &|_| None)
}

pub fn plan(text: &str) -> Plan {
    read(text).unwrap().0
}

pub fn refusal(text: &str) -> String {
    read(text).unwrap_err().0
}

#[test]
fn every_entry_of_the_catalogue_runs_once_given_a_target() {
    for (name, hypothesis, _) in catalogue() {
        let mut overrides = Overrides::default();
        match name {
            // Only a server that pgchaos started can be restarted without a command.
            "database-restart" | "database-failover" => overrides.set("target.command", "worker"),
            _ => overrides.set("target.process", "worker"),
        }
        let draft = Draft::load(&name.replace('-', "_")).unwrap();
        let remarks = draft.check().unwrap();
        assert_eq!(remarks.len(), 1, "{remarks:?}");
        assert!(remarks[0].contains("no target"), "{remarks:?}");
        let plan = draft.plan(&overrides).unwrap();
        assert_eq!(plan.name, name);
        assert_eq!(plan.hypothesis, Some(hypothesis));
        assert!(plan.abort.is_some());
    }
}

#[test]
fn a_built_in_is_cut_short_quietly_and_a_copy_of_it_is_not() {
    let mut overrides = Overrides::default();
    overrides.set("target.process", "worker");
    overrides.set("duration", "2s");
    let warnings = |draft: Draft| draft.plan_and_warnings(&overrides).unwrap().1.join("\n");
    let (name, _, text) = catalogue().find(|it| it.0 == "kill-everyone").unwrap();
    assert_eq!(warnings(Draft::load(name).unwrap()), "");
    let of_copy = warnings(Draft::parse(text, "copy.toml", ".").unwrap());
    assert!(of_copy.contains("`for` runs past"), "{of_copy}");
    assert!(of_copy.contains("`window` is longer"), "{of_copy}");
}

#[test]
fn the_catalogue_is_the_experiments_folder() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/experiments")).unwrap();
    let files = files.map(|file| file.unwrap().file_name().into_string().unwrap());
    let files: BTreeSet<_> = files.filter(|name| name.ends_with(".toml")).collect();
    let entries = catalogue().map(|(name, ..)| format!("{name}.toml"));
    assert_eq!(files, entries.collect());
}

#[test]
fn a_near_miss_of_a_name_gets_a_suggestion() {
    let message = Draft::load("lost_comit").unwrap_err().0;
    assert!(message.ends_with("built-in lost-commit?"), "{message}");
}

#[test]
fn a_plan_is_described_and_survives_storage() {
    let plan = plan(
        r#"
        baseline = "3s"
        seed = 7
        postgres.dsn = "postgresql://app@db/app"
        target = { command = "python worker.py", count = 4, share = "50%" }
        fault = [{ kind = "latency", delay = "1.5s", at = "10s" }]
        abort = { condition = "healthy_agents < 50%", window = "10s" }
        health.http = "http://localhost/up"
        queue = { tasks = "select 1", delivery = "at_least_once", lease = "90s" }
        expect.no_rows = "select 2"
        "#,
    );
    let expected = [
        "experiment  x",
        "postgres    postgresql://app@db/app, faults on port 5432",
        "target      command python worker.py, 4 agents; 50% of the agents hit",
        "timing      baseline 3s, faults 30s, settle up to 10s",
        "fault       latency 1s500ms; armed from 10s to 30s",
        "health      GET http://localhost/up, every 500ms, within 2s",
        "abort       when healthy_agents < 50% for 10s",
        "queue       at-least-once delivery, leases of 1m30s",
        "expect      no rows from \"select 2\"",
        "seed        7",
    ];
    assert_eq!(plan.describe(), expected);
    let stored = serde_json::to_string(&plan).unwrap();
    assert_eq!(serde_json::from_str::<Plan>(&stored).unwrap(), plan);
}

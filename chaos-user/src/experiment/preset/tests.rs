use std::time::Duration;

use super::*;
use crate::experiment::{Delivery, Draft, Overrides};

fn read(keys: &str) -> Result<Queue, String> {
    let text = format!(
        "name = 'n'\nduration = '1s'\ntarget.command = 'true'\n[[fault]]\nkind = 'reset'\n[queue]\n{keys}"
    );
    let draft = Draft::parse(&text, "test.toml", "/").unwrap();
    let planned = draft.plan_with(&Overrides::default(), &|_| None);
    let (plan, warnings) = planned.map_err(|refusal| refusal.0)?;
    assert_eq!(warnings, [""; 0]);
    Ok(plan.queue.unwrap())
}

#[test]
fn each_preset_is_enough_by_itself() {
    for preset in Preset::all() {
        let queue = read(&format!("preset = '{}'", preset.name)).unwrap();
        assert!(!format!("{queue:?}").contains("{schema}"), "{queue:?}");
        assert!(queue.tasks.unwrap().contains(&preset.table));
    }
}

#[test]
fn the_file_overrides_a_key_or_takes_it_away() {
    let keys = "preset = 'PgBoss'\nlease = '5s'\ndelivery = 'exactly-once'\n\
                expire_leases = false\nlongest_task = '1s'";
    let queue = read(keys).unwrap();
    assert_eq!(queue.lease, Some(Duration::from_secs(5)));
    assert_eq!(queue.delivery, Delivery::ExactlyOnce);
    assert_eq!(queue.expire_leases, None);
    assert!(queue.tasks.unwrap().contains(r#"from "pgboss".job"#));
}

#[test]
fn a_schema_stays_a_name() {
    let queue = read(
        r#"preset = 'pgqueuer'
        schema = 'a"; drop {schema}.x'"#,
    );
    let tasks = queue.unwrap().tasks.unwrap();
    assert!(tasks.contains(r#"from "a""; drop {schema}.x".pgqueuer"#));
}

#[test]
fn mistakes_are_told_once_with_a_way_out() {
    for (keys, told) in [
        (
            "preset = 'graphile-workr'",
            "did you mean \"graphile-worker\"",
        ),
        ("tasks = 'select 1'\nschema = 'jobs'", "give `preset` too"),
        ("preset = 'dbos'\ntasks = false", "has no query"),
    ] {
        let refusal = read(keys).unwrap_err();
        assert!(refusal.contains(told), "{refusal}");
        assert_eq!(refusal.matches("help:").count(), 1, "{refusal}");
    }
}

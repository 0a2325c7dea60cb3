//! `terminate` and `restart` with a trigger.

use pgchaos_tests::*;

use crate::{INSERT, inject_with_dsn, sqlstate};

#[test]
fn terminate_ends_only_the_backend_that_trips_it_and_before_its_statement() {
    let scene = Scene::create();
    let run = inject_with_dsn(&scene, "terminate --when before-statement --sql notes");
    let (victim, sibling) = (scene.connect(), scene.connect());
    assert_eq!(sqlstate(victim.query(INSERT)), "57P01");
    scene.postgres.wait_for_end_of(&victim);
    sibling.assert_works();
    assert_eq!(scene.notes(), 0);
    let hit = run.interrupt().first(Event::Hit);
    assert_eq!(hit["statement"], "insert into notes values (?)");
}

#[test]
fn terminate_in_flight_interrupts_the_statement() {
    let scene = Scene::create();
    let _run = inject_with_dsn(&scene, "terminate --when in-flight --sql pg_sleep");
    assert_eq!(
        sqlstate(scene.connect().query("select pg_sleep(600)")),
        "57P01"
    );
}

#[test]
fn restart_lands_on_either_side_of_a_commit() {
    for (when, stored) in [("before-commit", "0"), ("after-commit", "1")] {
        let pgchaos = Pgchaos::create();
        let psql = Postgres::system_binaries()
            .join("psql")
            .display()
            .to_string();
        let script = format!(
            "{psql} -Xqc '{INSERT}' && echo acknowledged
             until {psql} -XAtc \"select 'stored ' || count(*) from notes\"; do sleep 0.2; done"
        );
        pgchaos.write("agent.sh", &script);
        pgchaos.write("schema.sql", "create table notes (n int)");
        let file = format!(
            "duration = '60s'\npostgres.setup = 'schema.sql'\ntarget.command = 'sh agent.sh'
             [[fault]]\nkind = 'restart'\nwhen = '{when}'\ntimes = 1"
        );
        pgchaos.run(&file).finish().says("the server came back");
        let output = pgchaos.read("out/agent-1.log");
        assert!(output.contains(&format!("stored {stored}")), "{output}");
        assert!(!output.contains("acknowledged"), "{output}");
    }
}

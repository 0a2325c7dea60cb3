//! `skip` picks one occurrence of a statement: of DDL, of a write beside it, or of a batch of any size.

use pgchaos_tests::*;

#[test]
fn skip_picks_an_occurrence_of_ddl_or_of_a_list_of_any_length() {
    let scene = Scene::create();
    let script = Driver::python("PGCHAOS_TEST_PYTHON", "batches.py");
    // The last two columns are what the script printed, and the rows that it left.
    for (when, statement, skip, printed, rows) in [
        ("after-commit", "create table items (n int)", 0, "", 1),
        ("after-commit", "insert into items select ?", 0, "", 1),
        (
            "before-commit",
            "alter table items alter n set default ?",
            1,
            "created 1",
            1,
        ),
        (
            "after-commit",
            "insert into items values (...)",
            2,
            "created 1 2",
            6,
        ),
        (
            "after-statement",
            "delete from items where n in (...)",
            2,
            "created 1 2",
            3,
        ),
        (
            "before-statement",
            "delete from items where n in (?, ?)",
            0,
            "created 1",
            1,
        ),
    ] {
        scene.postgres.sql("drop table if exists items");
        let fault = format!("reset --when {when} --statement '{statement}' --skip {skip}");
        let call = scene.wrap(&fault, &script);
        let ended = call.env("DATABASE_URL", scene.postgres.dsn()).finish();
        assert_eq!(ended.stdout().replace('\n', " "), printed, "{fault}");
        assert_eq!(scene.recorded_hits().len(), 1, "{fault}");
        scene.postgres.wait_for_clients(0);
        assert_eq!(scene.postgres.count("items"), rows, "{fault}");
    }
}

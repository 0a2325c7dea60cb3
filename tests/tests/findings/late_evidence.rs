//! Evidence that is late or absent does not count for the agent, nor work in progress against it.

use crate::script::*;
use pgchaos_tests::Event;

#[test]
fn a_slow_tasks_query_does_not_hide_a_stuck_task() {
    let script = Script::create();
    (script.postgres).sql("create table tasks as select generate_series(1, 2) id, 'pending' state");
    let worker = "set_to() { psql -qc \"update tasks set state = '$2' where id = $1\"; }
        set_to 1 running; sleep 1; set_to 1 done
        psql -qc \"update tasks set state = 'running', id = id where id = 2\"
        psql -qc 'select 1'; sleep 60";
    let experiment = "end_early = true\nsettle = '2s'
        queue.tasks = 'select id, state from tasks, pg_sleep(0.5)'
        [[fault]]\nkind = 'reset'\nwhen = 'after-statement'\nsql = 'id = id'\ntimes = 1";
    script.run(worker, experiment);
    assert_doubts(
        &script.pgchaos,
        "may be stuck: stuck-task needs `longest_task`",
    );
}

const NO_LOGS: &str = "end_early = true\nsettle = '2s'\nexpect.no_logs = 'Traceback'";

#[test]
fn a_line_in_a_programs_own_buffer_is_read() {
    let script = Script::create();
    // Through a pipe, Perl and C keep their lines until they exit, and a signal loses them.
    let worker = r#"exec perl -e 'system("psql", "-qc", "insert into effects values (1)") and system("psql", "-qc", "select");
                                  print "Traceback\n"; sleep 60'"#;
    script
        .run(worker, &format!("{NO_LOGS}\n{LOSE_A_COMMIT}"))
        .exits(1);
    assert_eq!(script.pgchaos.findings(), ["log-pattern"]);
}

#[test]
fn a_line_that_comes_only_with_the_agents_end_is_a_doubt() {
    let script = Script::create();
    let worker = "trap 'echo Traceback; exit' TERM; task 1; sleep 60 & wait";
    script.run(worker, &format!("{NO_LOGS}\n{LOSE_A_COMMIT}"));
    assert_doubts(&script.pgchaos, "printed `Traceback` as it was stopped");
}

#[test]
fn a_log_file_is_read_to_its_end_and_one_that_is_not_there_is_a_doubt() {
    let script = Script::create();
    let worker = "task 1; printf Traceback > worker.log";
    let experiment = |file| format!("events.file = '{file}'\n{NO_LOGS}\n{LOSE_A_COMMIT}");
    let ended = script.run(worker, &experiment("*.log"));
    assert_eq!(ended.first(Event::LogMatched)["line"], "Traceback");
    assert_ne!(script.pgchaos.report()["verdict"], "held");

    script.run(worker, &experiment("*.txt"));
    assert_doubts(&script.pgchaos, "`file` under [events] matched no file");
}

#[test]
fn a_worker_between_two_inserts_breaks_no_invariant() {
    let script = Script::create();
    script.postgres.sql("create table receipts (task_id int)");
    // The next task is begun before the receipt of the last, so that no moment is without a row.
    let worker = "task 1; for n in $(seq 2 200); do
            task $n; sleep 0.1; psql -qc \"insert into receipts values ($n - 1)\"
        done";
    let experiment = |columns: &str| {
        script.postgres.sql("truncate receipts");
        format!(
            "end_early = true\nsettle = '{}'\nexpect.no_rows = 'select {columns} from effects where task_id not in (table receipts)'\n{LOSE_A_COMMIT}",
            if columns == "task_id" { "10s" } else { "2s" }
        )
    };
    script.run(worker, &experiment("task_id")).exits(0);
    let saw = check(&script.pgchaos, "broken-invariant")["saw"].to_string();
    assert!(saw.contains("work in progress"), "{saw}");

    script.run(worker, &experiment("sum(task_id)"));
    assert_doubts(&script.pgchaos, "gave other rows at each look");
}

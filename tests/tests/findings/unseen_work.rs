//! A check passes only on work that it saw.

use pgchaos_tests::Event;
use serde_json::json;

use crate::script::*;

const EXECUTIONS: &str = "queue.executions = 'select task_id from effects'";

#[test]
fn a_pass_says_what_it_saw_in_every_report() {
    let script = Script::create();
    let ended = script.run(
        "task 1; task 2; task 3",
        &format!("{EXECUTIONS}\n{LOSE_A_COMMIT}"),
    );
    let saw = "3 executions of 3 tasks";
    ended.exits(0).says(&format!("duplicate-execution: {saw}"));
    assert_eq!(
        check(&script.pgchaos, "duplicate-execution"),
        json!({ "kind": "duplicate-execution", "status": "passed", "saw": saw })
    );
    assert_eq!(
        check(&script.pgchaos, "hung-agent")["saw"],
        "1 agent came back from 1 hit"
    );
    for file in ["out/report.html", "out/junit.xml"] {
        assert!(script.pgchaos.read(file).contains(saw), "{file}");
    }
}

#[test]
fn a_worker_that_gives_up_in_silence_leaves_its_tasks_stuck() {
    let script = Script::create();
    (script.postgres).sql("create table tasks as select generate_series(1, 9) id, 'pending' state");
    let worker = "psql -qc \"update tasks set state = 'done' where id = 1\"; exit 0";
    let tasks = "queue.tasks = 'select id, state from tasks'";
    script
        .run(worker, &format!("{tasks}\n{LOSE_A_COMMIT}"))
        .exits(1);
    assert_eq!(script.pgchaos.findings(), ["stuck-task"]);
    assert!(
        script
            .summary()
            .contains("9 tasks stayed pending with no worker left")
    );

    script.run(worker, LOSE_A_COMMIT);
    assert_doubts(&script.pgchaos, "nothing judged the work: agent-1 exited");
}

#[test]
fn executions_are_told_by_task_id_wherever_it_stands() {
    let script = Script::create();
    let all_columns = "queue.executions = 'select * from effects'";
    script
        .run(
            "task 7; task 8",
            &format!("{all_columns}\n{LOSE_A_COMMITS_REPLY}"),
        )
        .exits(1);
    assert_eq!(
        script.pgchaos.report()["findings"][0]["tasks"],
        json!(["7"])
    );
}

#[test]
fn a_query_that_gives_only_nulls_or_no_row_passes_nothing() {
    let script = Script::create();
    let queries = "queue.executions = 'select job from effects'
                   queue.tasks = \"select 1 id, 'running' state where false\"";
    script.run("task 1", &format!("{queries}\n{LOSE_A_COMMITS_REPLY}"));
    assert_doubts(
        &script.pgchaos,
        "`executions` gave null for the task in 2 new rows",
    );
    assert_doubts(&script.pgchaos, "`tasks` under [queue] went unchecked");
    for kind in ["duplicate-execution", "stuck-task"] {
        assert_eq!(check(&script.pgchaos, kind)["status"], "skipped");
    }
}

#[test]
fn an_agent_lasts_until_its_launchers_children_have_ended() {
    let script = Script::create();
    let launcher = "launcher=$$
        (psql -qc 'insert into effects (task_id) values (1)' || touch hit
         while kill -0 $launcher; do sleep 0.05; done; sleep 0.5; task 1) &
        until [ -e hit ]; do sleep 0.05; done";
    let ended = script
        .run(launcher, &format!("{EXECUTIONS}\n{LOSE_A_COMMITS_REPLY}"))
        .exits(1);
    assert_eq!(script.pgchaos.findings(), ["duplicate-execution"]);
    assert_eq!(ended.first(Event::AgentExited)["detached"], true);
}

#[test]
fn an_agent_that_still_waits_at_the_end_has_not_come_back() {
    let scene = pgchaos_tests::Scene::create();
    let connection = scene.connect();
    let mut run = scene.run(
        "duration = '20s'\nend_early = true\nsettle = '0s'
         [[fault]]\nkind = 'blackhole'\nwhen = 'in-flight'\ntimes = 1\nhold = '300ms'",
    );
    connection.send("select pg_sleep(30)");
    run.wait_for(Event::Hit);
    run.finish();
    assert_doubts(
        &scene.pgchaos,
        "for an answer: hung-agent needs a longer `settle`",
    );
}

#[test]
fn a_pool_that_closes_an_idle_connection_has_not_tried_to_come_back() {
    let script = Script::create();
    let worker = r"mkfifo kept idle
        psql -q < kept & psql -q < idle & exec 3> kept 4> idle
        echo '\! touch one' >&3; echo '\! touch two' >&4
        until [ -e one ] && [ -e two ]; do sleep 0.05; done
        psql -qc 'insert into effects (task_id) values (1)'
        sleep 2; exec 4>&-; exec sleep 60";
    let limits = "end_early = true\nsettle = '3s'\nexpect.hung_after = '2s'";
    script
        .run(worker, &format!("{limits}\n{LOSE_A_COMMIT}"))
        .exits(1);
    assert_eq!(script.pgchaos.findings(), ["hung-agent"]);
}

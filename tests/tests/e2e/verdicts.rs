//! A run's verdict: its exit code, its findings and the files that it leaves.

use pgchaos_tests::*;

const SHORT_RESET: &str = "duration = '2s'\n[[fault]]\nkind = 'reset'";
const EXECUTIONS: &str = "queue.executions = 'select n from notes'";

/// The agent does task 1, is cut, connects again and runs `retry`.
fn cut_and_retry(scene: &Scene, settings: &str, retry: &str) -> Ended {
    let connection = scene.connect();
    let mut run = scene.run(&format!(
        "{settings}
         # Holds the verdict back until the test has played its part.
         rollback.command = ['sh', '-c', 'until [ -e played ]; do sleep 0.05; done']
         {SHORT_RESET}"
    ));
    run.wait_for(Event::Hit);
    assert_eq!(connection.read(), RESET);
    scene.connect().query(retry).unwrap();
    scene.pgchaos.write("played", "");
    run.finish()
}

#[test]
fn a_run_that_holds_leaves_its_history_and_report() {
    let scene = Scene::create();
    let _second = scene.connect();
    let ended = cut_and_retry(&scene, EXECUTIONS, "insert into notes values (1), (2)").exits(0);

    let report = scene.pgchaos.report();
    assert_eq!(report["format"], 1);
    assert_eq!(report["verdict"], "held");
    assert_eq!(report["faults"][0]["fired"], 1);
    assert_eq!(report["faults"][0]["connections"], 2);
    assert!(scene.pgchaos.findings().is_empty());

    let history = scene.pgchaos.history();
    assert_eq!(history, ended.events());
    let (first, last) = (&history[0], history.last().unwrap());
    assert_eq!((&first["format"], &first["seed"]), (&1.into(), &7.into()));
    assert_eq!(first["plan"]["name"], "test");
    assert!(first["kernel"].is_string());
    assert_eq!(
        (&last["verdict"], &last["exit"]),
        (&"held".into(), &0.into())
    );
    assert!(history.is_sorted_by(|one, next| seconds_between(one, next) >= 0.0));
    for event in &history {
        humantime::parse_rfc3339(event["time"].as_str().unwrap()).unwrap();
    }
}

#[test]
fn a_task_that_took_effect_twice_is_a_duplicate() {
    let scene = Scene::create();
    let twice = "insert into notes values (4711), (4711), (4712)";
    cut_and_retry(&scene, EXECUTIONS, twice)
        .exits(1)
        .says("duplicate");
    assert_eq!(scene.pgchaos.findings(), ["duplicate-execution"]);
    let report = scene.pgchaos.report();
    assert_eq!(report["verdict"], "failed");
    assert!(report["findings"].to_string().contains("4711"));
    assert!(!report["findings"].to_string().contains("\"4712\""));
}

#[test]
fn at_least_once_delivery_allows_a_repeat() {
    let scene = Scene::create();
    let settings = format!("{EXECUTIONS}\nqueue.delivery = 'at-least-once'");
    cut_and_retry(&scene, &settings, "insert into notes values (1), (1)").exits(0);
}

#[test]
fn a_duplicate_from_before_the_run_is_not_held_against_it() {
    let scene = Scene::create();
    scene.postgres.sql("insert into notes values (1), (1)");
    cut_and_retry(&scene, EXECUTIONS, "insert into notes values (2)").exits(0);
}

#[test]
fn rows_that_should_not_be_break_an_invariant() {
    let scene = Scene::create();
    let settings =
        "expect.no_rows = ['select n from notes where n > 9', 'select n from notes where n < 0']";
    cut_and_retry(&scene, settings, "insert into notes values (1), (-4711)").exits(1);
    assert_eq!(scene.pgchaos.findings(), ["broken-invariant"]);
    assert!(
        scene.pgchaos.report()["findings"]
            .to_string()
            .contains("-4711")
    );
}

#[test]
fn recovery_after_the_expected_time_is_slow() {
    let scene = Scene::create();
    let _worker = Worker::start(&scene.cgroup, scene.postgres.address(), "--backoff 3s");
    scene.postgres.wait_for_clients(1);
    let settings = "baseline = '1s'\nduration = '500ms'\nexpect.recover_within = '1s'";
    let run = scene.run(&format!("{settings}\n[[fault]]\nkind = 'reset'"));
    run.finish().exits(1);
    assert_eq!(scene.pgchaos.findings(), ["slow-recovery"]);
}

fn run_fragile_agent(pgchaos: &Pgchaos, restart: bool) -> Run {
    pgchaos.run(&format!(
        "duration = '3s'
         [target]
         {}
         restart = {restart}
         [[fault]]
         kind = 'reset'
         every = '300ms'
         for = '2s'",
        Worker::as_target("--exit-on-error 9")
    ))
}

#[test]
fn an_agent_that_fails_after_a_hit_has_crashed() {
    let pgchaos = Pgchaos::create();
    let ended = run_fragile_agent(&pgchaos, false).finish().exits(1);
    assert_eq!(ended.first(Event::AgentExited)["code"], 9);
    assert_eq!(pgchaos.findings(), ["crashed-agent"]);
}

#[test]
fn a_restarted_agent_is_hit_again_and_is_no_finding() {
    let pgchaos = Pgchaos::create();
    let ended = run_fragile_agent(&pgchaos, true).finish().exits(0);
    let lives = ended.all(Event::AgentJoined);
    assert_eq!(lives[0]["agent"], lives[1]["agent"]);
    assert_ne!(lives[0]["pid"], lives[1]["pid"]);
    assert!(ended.all(Event::Hit).len() >= 2);
}

#[test]
fn a_fault_that_never_fired_is_inconclusive() {
    let scene = Scene::create();
    let run = scene.run("duration = '300ms'\n[[fault]]\nkind = 'blackhole'");
    run.finish().exits(4).says("fired");
    let report = scene.pgchaos.report();
    assert_eq!(report["verdict"], "inconclusive");
    assert_eq!(report["faults"][0]["fired"], 0);
}

#[test]
fn an_unhealthy_baseline_is_inconclusive_and_nothing_is_cut() {
    let scene = Scene::create();
    let connection = scene.connect();
    let run = scene.pgchaos.run(&format!(
        "postgres.dsn = '{}'\ntarget.cgroup = '{}'
         baseline = '1s'
         health.command = ['false']
         {SHORT_RESET}",
        scene.postgres.dsn(),
        scene.cgroup
    ));
    run.finish().exits(4).says("baseline");
    connection.assert_works();
}

#[test]
fn a_health_check_that_never_passes_again_is_not_held() {
    let pgchaos = Pgchaos::create();
    let run = pgchaos.run(
        "duration = '1s'\nsettle = '1s'\nhealth.command = ['test', '!', '-e', 'sick']\n\
         health.interval = '50ms'\n[[fault]]\nkind = 'command'\nrun = 'touch sick'",
    );
    run.finish().exits(4).says("the health check failed from");
}

#[test]
fn setup_and_output_paths_follow_the_file_and_the_run() {
    let pgchaos = Pgchaos::create();
    pgchaos.write("suite/schema.sql", "create table seeded as select 1 as n");
    let experiment = format!(
        "name = 'paths'
         duration = '2s'
         postgres.setup = 'schema.sql'
         expect.no_rows = ['select from seeded where n <> 1']
         target.{}
         [[fault]]
         kind = 'reset'
         every = '300ms'",
        Worker::as_target("")
    );
    pgchaos.write("suite/paths.toml", &experiment);
    let ended = pgchaos
        .call("run suite/paths.toml --seed 11 --json")
        .finish()
        .exits(0);
    let started = ended.first(Event::Started);
    assert_eq!(started["seed"], 11);
    let report = format!(
        "pgchaos-out/paths-{}/report.json",
        started["run"].as_str().unwrap()
    );
    assert!(pgchaos.path(&report).exists());
}

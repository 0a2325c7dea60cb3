//! The faults on the server, and `command`.

use std::process::Command;

use pgchaos_tests::*;

fn sqlstate(answer: Answer) -> Option<String> {
    match answer {
        Err(Failure::Server { sqlstate, .. }) => Some(sqlstate),
        _ => None,
    }
}

fn pg_ctl(postgres: &Postgres, action: &str) -> String {
    let (user, program) = (
        host::unprivileged_user(),
        Postgres::system_binaries().join("pg_ctl"),
    );
    format!(
        "env --chdir={} setpriv --reuid={} {} {action} --pgdata=data --log=restarted",
        postgres.socket_folder().display(),
        user.uid,
        program.display()
    )
}

#[test]
fn terminate_restart_exhaust_and_command() {
    host::require_guest();
    let scene = Scene::create();
    let (server, dsn) = (scene.postgres.address(), scene.postgres.dsn());
    let terminated = scene.connect();
    let run = scene.run(
        "duration = '10m'
         [[fault]]\nkind = 'terminate'
         [[fault]]\nkind = 'command'\nrun = ['touch', 'broken']\nundo = ['rm', 'broken']",
    );
    assert_eq!(sqlstate(terminated.read()).unwrap(), "57P01");
    eventually("it has run", || scene.pgchaos.path("broken").exists());
    run.interrupt();
    assert!(!scene.pgchaos.path("broken").exists());

    // The restart applies it, and leaves `exhaust` few backends to start.
    scene.postgres.sql("alter system set max_connections = 4");
    let restart = format!(
        "restart --dsn {dsn} --run '{}'",
        pg_ctl(&scene.postgres, "restart")
    );
    let mut run = scene.inject(&restart);
    run.wait_for(Event::VictimReturned);
    run.interrupt().exits(0);
    assert_eq!(scene.postgres.sql("show max_connections"), [["4"]]);

    let run = scene.inject(&format!("exhaust --dsn {dsn} --for 10m"));
    eventually("a newcomer is turned away", || {
        sqlstate(scene.agent.visit(server)).is_some_and(|state| state == "53300")
    });
    run.interrupt().exits(0);
    output_of(Command::new("sh").args(["-c", &pg_ctl(&scene.postgres, "stop")]));
}

//! Both kinds of probe, each in one run. psql links the system's OpenSSL, so either can read it.

use std::process::Command;

use pgchaos_tests::*;

const COMMITS: &str = "name = 'commits'\nduration = '10m'
    [[fault]]\nkind = 'reset'\nwhen = 'before-commit'\nsql = 'values (0)'
    [[fault]]\nkind = 'reset'\nwhen = 'after-commit'\nsql = 'values (1)'";

#[test]
fn the_commit_triggers_work_under_tls() {
    let scene = Scene::around(Postgres::start_with_tls());
    scene.pgchaos.write("commits.toml", COMMITS);
    for probes in ["auto", "agent"] {
        scene.postgres.sql("truncate notes");
        let (cgroup, dsn) = (&scene.cgroup, scene.postgres.dsn());
        let line =
            format!("run commits.toml --cgroup {cgroup} --dsn {dsn} --probes {probes} --json");
        let mut run = scene.pgchaos.call(&line).start().armed();
        for fault in 0..2 {
            let mut psql = Command::new(Postgres::system_binaries().join("psql"));
            let statements = [
                "begin",
                &format!("insert into notes values ({fault})"),
                "commit",
            ];
            psql.args(statements.map(|sql| format!("--command={sql}")));
            psql.envs(scene.postgres.variables())
                .in_cgroup(&scene.cgroup);
            assert_eq!(psql.output().unwrap().status.code(), Some(2), "{probes}");
            run.wait_for_with(Event::Hit, "fault", fault);
        }
        run.interrupt();
        scene.postgres.wait_for_clients(0);
        assert_eq!(
            scene.postgres.sql("select n from notes"),
            [["1"]],
            "{probes}"
        );
    }
}

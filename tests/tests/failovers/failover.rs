//! `failover`: what the standby has, and what is said of the rest.

use pgchaos_tests::*;

/// It offers TLS, which the disposable server does not by itself.
const SETUP: &str = r#""$1" -X -v ON_ERROR_STOP=1 -c "create table notes (n int)" \
    -c "copy (select) to program 'openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=db -keyout server.key -out server.crt'" \
    -c "alter system set ssl = on" -c "select pg_reload_conf()"
until PGSSLMODE=require "$1" -Xc select; do :; done"#;

/// Each driver writes, loses the server at a marked statement, and then counts what is there.
fn run(pgchaos: &Pgchaos, driver: Driver, sslmode: &str, keys: &str) -> (Ended, String) {
    let script = r#"mkfifo steps outcomes
        "$@" <steps >outcomes & exec 3>steps 4<outcomes
        ask() { echo "$1" >&3; read -r outcome <&4; echo "$outcome"; }
        ask connect
        for n in 1 2 3; do
          ask "insert into notes values ($n)"
          echo "{\"event\": \"write_committed\", \"task_id\": \"$n\"}"
        done
        ask "select concat('tls ', ssl) from pg_stat_ssl where pid = pg_backend_pid()"
        ask "select 'marked'"
        # Under TLS the backend is ended first, so a quick agent can still reach the old primary.
        count="select concat(count(*), ' notes on timeline ', left(pg_walfile_name(pg_current_wal_lsn()), 8)::int) from notes"
        until ask connect | grep -q ^ok && ask "$count" | grep 'timeline 2'; do sleep 0.2; done
        rm steps outcomes"#;
    pgchaos.write("agent.sh", &format!("export PGSSLMODE={sslmode}\n{script}"));
    pgchaos.write("setup.sh", SETUP);
    let psql = Postgres::system_binaries().join("psql");
    let command = [vec!["sh".into(), "agent.sh".into()], Console::argv(driver)].concat();
    let file = format!(
        "duration = '60s'\npostgres.setup.command = ['sh', 'setup.sh', {psql:?}]\ntarget.command = {command:?}
         expect.no_rows = ['select from notes where n > 3']
         {keys}\nkind = 'failover'\nwhen = 'before-statement'\nsql = 'marked'"
    );
    let ended = pgchaos.run(&file).finish();
    (ended, pgchaos.read("out/agent-1.log"))
}

#[test]
fn a_synchronous_standby_takes_over_with_every_commit() {
    let modes = [("disable", "ok tls f"), ("require", "ok tls t")];
    for (driver, (sslmode, proof)) in Console::DRIVERS
        .into_iter()
        .flat_map(|it| modes.map(|mode| (it, mode)))
    {
        let (ended, output) = run(&Pgchaos::create(), driver, sslmode, "[[fault]]");
        assert!(output.contains(proof), "{output}");
        ended.exits(0).says("the server came back");
        assert!(!output.contains("ok marked"), "{output}");
        assert!(output.contains("ok 3 notes on timeline 2"), "{output}");
    }
}

#[test]
fn the_commits_that_a_lagging_standby_lacks_are_a_finding_that_names_the_failover() {
    let pgchaos = Pgchaos::create();
    let (ended, output) = run(
        &pgchaos,
        Driver::Asyncpg,
        "require",
        "[[fault]]\nlag = '50s'",
    );
    assert!(output.contains("ok 0 notes on timeline 2"), "{output}");
    assert_eq!(ended.exits(1).first(Event::CommitsLost)["count"], 3);
    let finding = &pgchaos.report()["findings"][0];
    assert_eq!(
        (&finding["kind"], &finding["fault"]),
        (&"lost-write".into(), &0.into())
    );
    assert!(
        finding["summary"]
            .as_str()
            .unwrap()
            .contains("lost 3 transactions")
    );
}

#[test]
fn a_reported_write_that_it_loses_is_named() {
    let pgchaos = Pgchaos::create();
    let keys = "events.writes = 'select n from notes'\n[[fault]]\nlag = '50s'";
    run(&pgchaos, Driver::Psycopg, "disable", keys).0.exits(1);
    let finding = &pgchaos.report()["findings"][0];
    assert_eq!(finding["tasks"], serde_json::json!(["1", "2", "3"]));
    assert!(
        finding["summary"]
            .as_str()
            .unwrap()
            .contains("and the failover at")
    );
}

#[test]
fn the_catalogues_failover_holds_for_a_patient_worker() {
    let pgchaos = Pgchaos::create();
    let worker = host::built("test-agent");
    let line = format!(
        "run database-failover --duration 5s --out out -- {} work",
        worker.display()
    );
    pgchaos
        .call(&line)
        .finish()
        .exits(0)
        .says("the server came back");
}

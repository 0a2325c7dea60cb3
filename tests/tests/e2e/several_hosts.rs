//! Which server pgchaos's own connections go to, of a primary and its standby.

use pgchaos_tests::*;

use crate::connection_strings::with_setup;

const OWN: &str = "pg_stat_activity where application_name ~ 'pgchaos'";

fn dsn(servers: [&Postgres; 2]) -> String {
    let [one, other] = servers.map(Postgres::address);
    format!("postgresql://postgres@{one},{other}/postgres")
}

/// It lasts until it is interrupted, and asks for its health all the while.
fn watch(pgchaos: &Pgchaos, dsn: &str, setup: &str, variable: (&str, &str)) -> Run {
    let text = format!(
        "name = 'test'\nduration = '10m'\nsettle = '0s'
         postgres = {{ dsn = '{dsn}', setup = {setup} }}
         health = {{ sql = 'select 1', interval = '50ms' }}
         expect.no_rows = 'select from made where false'
         fault = [{{ kind = 'command', run = 'true' }}]"
    );
    pgchaos.write("test.toml", &text);
    let call = pgchaos.call("run test.toml --json --out out");
    call.env(variable.0, variable.1).start().armed()
}

#[track_caller]
fn wait_until_only_on(chosen: &Postgres, other: &Postgres) {
    eventually("pgchaos is on the chosen server alone", || {
        chosen.count(OWN) > 0 && other.count(OWN) == 0
    });
}

#[test]
fn the_observer_goes_where_libpq_would_and_the_setup_to_the_primary() {
    let primary = Postgres::start();
    let standby = primary.start_standby();
    // Without the wait for the replay, the first try of `no_rows` would find no table.
    standby.sql("alter system set recovery_min_apply_delay = '300ms'");
    standby.sql("select pg_reload_conf()");
    let sql = "'create table made (n int)'";
    let psql = Postgres::system_binaries().join("psql");
    let command = format!(
        r#"{{ command = ['sh', '-c', '{} $DATABASE_URL -Xc "create table made (n int)"'] }}"#,
        psql.display()
    );
    let attrs = |value| ("PGTARGETSESSIONATTRS", value);
    for (first, second, variable, setup, takes_first) in [
        (&standby, &primary, attrs("any"), &*command, true),
        (&standby, &primary, attrs("read-write"), sql, false),
        (&standby, &primary, attrs("primary"), sql, false),
        (
            &standby,
            &primary,
            ("PGLOADBALANCEHOSTS", "random"),
            &*command,
            false,
        ),
        (&primary, &standby, attrs("read-only"), sql, false),
        (&primary, &standby, attrs("standby"), sql, false),
        (
            &primary,
            &standby,
            attrs("prefer-standby"),
            &*command,
            false,
        ),
    ] {
        let pgchaos = Pgchaos::create();
        let run = watch(&pgchaos, &dsn([first, second]), setup, variable);
        match takes_first {
            true => wait_until_only_on(first, second),
            false => wait_until_only_on(second, first),
        }
        run.interrupt();
        primary.sql("drop table made");
        eventually("the standby has dropped it too", || {
            standby.count("pg_tables where tablename = 'made'") == 0
        });
    }

    let (pgchaos, flags) = (Pgchaos::create(), format!("--dsn {}", dsn([&standby; 2])));
    let ended = with_setup(&pgchaos, sql, &flags).finish();
    ended
        .exits(2)
        .says("is a standby, and the dsn reaches no primary");
}

#[test]
fn a_run_keeps_its_server_while_that_is_up() {
    let (mut first, mut second) = (Postgres::start(), Postgres::start());
    first.sql("create table made (n int)");
    first.stop();
    let (pgchaos, dsn) = (Pgchaos::create(), dsn([&first, &second]));
    let setup = "'create table made (n int)'";
    let _run = watch(&pgchaos, &dsn, setup, ("PGTARGETSESSIONATTRS", "any"));
    first.start_again();
    wait_until_only_on(&second, &first);

    let cut = format!("select pid, pg_terminate_backend(pid, 10000) from {OWN}");
    assert!(!second.sql(&cut).is_empty());
    wait_until_only_on(&second, &first);

    second.stop();
    eventually("pgchaos fails over", || first.count(OWN) > 0);
    second.start_again();
    wait_until_only_on(&second, &first);
}

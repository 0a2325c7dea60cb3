//! The dsn as each driver spells it: what the agents get, and what pgchaos itself makes of it.

use pgchaos_tests::*;

/// Runs `setup`, with a file that holds no target.
pub fn with_setup(pgchaos: &Pgchaos, setup: &str, flags: &str) -> Invocation {
    let text = format!(
        "name = 'test'\nduration = '10ms'\nsettle = '0s'\npostgres.setup = {setup}
         fault = [{{ kind = 'command', run = 'true' }}]"
    );
    pgchaos.write("test.toml", &text);
    let _ = std::fs::remove_dir_all(pgchaos.path("out"));
    pgchaos.call(&format!("run test.toml --out out {flags}"))
}

/// Gives what `script` prints as an agent.
fn as_agent(pgchaos: &Pgchaos, dsn: &str, script: &str, variables: &[(&str, &str)]) -> String {
    let line = format!("inject reset --when after-commit --dsn \"{dsn}\" -- sh -c");
    let mut call = pgchaos.call(&line);
    call.command.arg(script).envs(variables.iter().copied());
    call.finish().stdout().trim().into()
}

fn psql() -> String {
    format!("{}/psql -XAt", Postgres::system_binaries().display())
}

/// tokio-postgres takes it in the demo.
#[test]
fn every_driver_takes_the_disposable_servers_url() {
    let pgchaos = Pgchaos::create();
    let with = |driver: Driver, file| {
        let mut argv = driver.argv();
        *argv.last_mut().unwrap() = source(file);
        shlex::try_join(argv.iter().map(String::as_str)).unwrap()
    };
    let script = [
        "set -e; exec > names".into(),
        format!("{} \"$DATABASE_URL\" -c \"select 'psql'\"", psql()),
        with(Driver::Psycopg, "by_url.py"),
        with(Driver::NodePostgres, "by-url.js"),
        with(Driver::Pgjdbc, "ByUrl.java"),
    ];
    pgchaos.write("drivers.sh", &script.join("\n"));
    let call = with_setup(&pgchaos, "{ command = 'sh drivers.sh' }", "-- true");
    // Meant for another server, these must not keep a driver from this one.
    let call = call.env("PGSSLMODE", "require").env("PGSERVICE", "absent");
    let _shown_on_failure = call.env("PGTARGETSESSIONATTRS", "standby").finish();
    let names = "psql\npsycopg\nasyncpg\nSQLAlchemy\nnode-postgres\npgjdbc\n";
    assert_eq!(pgchaos.read("names"), names);
}

#[test]
fn each_spelling_reaches_its_schema_over_tls_and_the_agents_unchanged() {
    let (postgres, pgchaos) = (Postgres::start_with_tls(), Pgchaos::create());
    postgres.sql(r#"create schema "It's"; create schema app; create table seen (path text)"#);
    let (at, dead) = (postgres.address(), Postgres::free_port());
    let setup = "'insert into public.seen select current_schema()'";
    for (url, schema) in [
        (
            "postgresql://postgres@AT/postgres?schema=It's&pgbouncer=true",
            "It's",
        ),
        (
            "jdbc:postgresql://AT/postgres?user=postgres&currentSchema=none,app&ssl",
            "app",
        ),
        (
            "postgres://postgres@AT/postgres?sslmode=no-verify&options=-c+search_path%3Dapp",
            "app",
        ),
        (
            "postgresql+asyncpg://postgres@/postgres?host=DEAD&host=AT&ssl=require",
            "public",
        ),
        ("postgis://postgres@AT/postgres?currentSchema=app", "app"),
    ] {
        let url = url.replace("AT", &at.to_string());
        let url = url.replace("DEAD", &format!("127.0.0.1:{dead}"));
        let call = with_setup(&pgchaos, setup, &format!("--dsn \"{url}\""));
        let _shown_on_failure = call.finish();
        assert_eq!(postgres.sql("delete from seen returning path"), [[schema]]);
        let given = as_agent(
            &pgchaos,
            &url,
            "echo \"$DATABASE_URL\"",
            &[("PGAPPNAME", "a")],
        );
        assert_eq!(given, url);
    }
}

#[test]
fn the_checks_read_the_named_schema_through_a_pooler() {
    let (postgres, pgchaos) = (Postgres::start(), Pgchaos::create());
    postgres.sql("create schema app; create table app.bad as select 1; create table bad (n int)");
    let pooler = PgBouncer::start(&postgres);
    let run = pgchaos.run(&format!(
        "duration = '10ms'\nfault = [{{ kind = 'command', run = 'touch done' }}]
         postgres.dsn = 'postgresql://postgres@{}/postgres?schema=app&pgbouncer=true'
         expect.no_rows = 'select * from bad'",
        pooler.address
    ));
    let _shown_on_failure = run.finish().exits(1);
    assert_eq!(pgchaos.findings(), ["broken-invariant"]);
}

#[test]
fn the_setup_and_the_agents_share_a_service() {
    let (postgres, pgchaos) = (Postgres::start(), Pgchaos::create());
    postgres.sql("create database app");
    let port = postgres.port;
    let service = format!("[app]\nhost=127.0.0.1\nport={port}\nuser=postgres\ndbname=app");
    pgchaos.write("services", &service);
    let file = ("PGSERVICEFILE", "services");
    let setup = "'create table made as select current_database()'";
    let call = with_setup(&pgchaos, setup, "--dsn service=app").env(file.0, file.1);
    let _shown_on_failure = call.finish();

    let script = format!("cd /; echo $PGSERVICE; {} -c 'table made'", psql());
    let variables = [file, ("PGSERVICE", "app")];
    assert_eq!(
        as_agent(&pgchaos, "postgresql://", &script, &variables),
        "app\napp"
    );
    let overruled = as_agent(
        &pgchaos,
        &postgres.dsn(),
        "echo $PGSERVICE $PGDATABASE",
        &variables,
    );
    assert_eq!(overruled, "postgres");

    let call = with_setup(&pgchaos, setup, "--dsn service=ap").env(file.0, file.1);
    call.finish().exits(2).says("the service \"ap\"");
}

#[test]
fn require_auth_keeps_the_password_from_a_server_that_asks_in_another_way() {
    for postgres in [Postgres::start(), Postgres::start_with_tls()] {
        postgres.sql("create role guarded login password 'hunter22'");
        let init = |user: &str, methods: &str| {
            let at = postgres.address();
            let url = format!("postgresql://{user}:hunter22@{at}/postgres?require_auth={methods}");
            Pgchaos::create()
                .call(&format!("init --dsn {url}"))
                .finish()
        };
        init("guarded", "scram-sha-256").exits(0);
        init("postgres", "!password,!md5").exits(0);
        let refusal = |method| format!("`{method}`, which require_auth rules out");
        init("guarded", "md5,none")
            .exits(2)
            .says(&refusal("scram-sha-256"));
        init("postgres", "scram-sha-256")
            .exits(2)
            .says(&refusal("none"));
    }
}

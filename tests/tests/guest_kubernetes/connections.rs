//! Faults on connections that kube-proxy translates, in address and port, on their way to the server.

use pgchaos_tests::*;

use crate::cluster::{self, DATABASE, DSN, inject, kubectl};
use crate::pod::Pod;

const COMMITS: &str = "name = 'commits'\nduration = '30m'\ntarget.pod = 'shop/commits'
    [[fault]]\nkind = 'reset'\nwhen = 'before-commit'\nsql = 'values (0)'
    [[fault]]\nkind = 'reset'\nwhen = 'after-commit'\nsql = 'values (1)'";
const ROUNDS: usize = 20;

#[test]
fn commits_are_cut_on_the_right_side_and_a_bystander_loses_none() {
    let (postgres, pgchaos) = (cluster::postgres(), Pgchaos::create());
    let pods = ["shop/commits", "shop/commits-too"].map(Pod::of_agent);
    let [target, bystander] = pods.each_ref().map(|pod| pod.agent("main"));
    let spared = bystander.connect(DATABASE);
    pgchaos.write("commits.toml", COMMITS);
    let stored = |n| postgres.count(&format!("notes where n = {n}"));

    let run = pgchaos.call("run commits.toml --json").start().armed();
    for round in 1..=ROUNDS {
        for n in 0..2 {
            let insert = format!("begin; insert into notes values ({n})");
            let connection = target.connect(DATABASE);
            connection.query(&insert).unwrap();
            spared.query(&insert).unwrap();
            assert_eq!(connection.query("commit"), RESET);
            spared.query("commit").unwrap();
            postgres.wait_for_end_of(&connection);
        }
        assert_eq!([stored(0), stored(1)], [round, 2 * round]);
    }
    assert_eq!(run.interrupt().all(Event::Hit).len(), 2 * ROUNDS);

    for probes in ["auto", "agent"] {
        postgres.sql("truncate notes");
        let line = format!("run commits.toml --dsn {DSN} --probes {probes} --json");
        let mut run = pgchaos.call(&line).start().armed();
        for n in 0..2 {
            let mut psql = kubectl(&["exec", "--namespace=shop", "commits", "--"]);
            psql.arg(Postgres::system_binaries().join("psql"));
            let insert = format!("insert into notes values ({n})");
            psql.args([
                "sslmode=require",
                "-c",
                "begin",
                "-c",
                &insert,
                "-c",
                "commit",
            ]);
            let output = psql.output().unwrap();
            assert_eq!(output.status.code(), Some(2), "{probes}: {output:?}");
            run.wait_for_with(Event::Hit, "fault", n);
        }
        run.interrupt();
        none_left("psql's backends", || {
            postgres.sql("select pid from pg_stat_activity where application_name = 'psql'")
        });
        assert_eq!([stored(0), stored(1)], [0, 1], "{probes}");
    }
}

#[test]
fn each_way_of_ending_or_holding_a_connection_passes_the_service() {
    let (postgres, pgchaos) = (cluster::postgres(), Pgchaos::create());
    let pod = Pod::of_agent("shop/kinds");
    let agent = pod.agent("main");
    let kinds = [
        "'close', when = 'before-commit'",
        "'error', when = 'before-commit', sqlstate = '57P02'",
        "'orphan', when = 'before-commit'",
        "'vanish', when = 'before-commit'",
        "'stall', when = 'in-flight', hold = '400ms'",
        "'latency', when = 'in-flight', delay = '400ms'",
        "'blackhole', when = 'before-commit', hold = '400ms'",
    ];
    let fault = |(n, kind)| format!("{{ kind = {kind}, sql = 'values ({n})' }}");
    let faults = Vec::from_iter(kinds.iter().enumerate().map(fault)).join(", ");
    let experiment = format!("duration = '30m'\ntarget.pod = 'shop/kinds'\nfault = [{faults}]");
    let mut run = pgchaos.run(&experiment).armed();
    let send = |n: usize| {
        let connection = agent.connect(DATABASE);
        connection.send(&format!(
            "insert into notes values ({n}) returning repeat('x', 8000)"
        ));
        connection
    };

    let [closed, failed, orphaned, vanished] = [0, 1, 2, 3].map(send);
    assert_eq!(closed.read(), Err(Failure::EndOfFile));
    assert!(matches!(failed.read(), Err(Failure::Server { sqlstate, .. }) if sqlstate == "57P02"));
    assert_eq!(orphaned.read(), RESET);
    for connection in [&closed, &failed, &vanished] {
        postgres.wait_for_end_of(connection);
    }
    vanished.assert_silent();
    for held in [4, 5, 6].map(send) {
        assert!(held.read() == Ok(vec![vec!["x".repeat(8000)]]));
        held.assert_works();
    }
    for fault in 0..kinds.len() {
        run.wait_for_with(Event::Hit, "fault", fault);
    }
    assert!(postgres.has_backend(&orphaned));
    run.interrupt();
    postgres.wait_for_end_of(&orphaned);
    assert_eq!(
        postgres.sql("select n from notes order by n").concat(),
        ["4", "5", "6"]
    );

    let connection = agent.connect(DATABASE);
    let _run = inject(
        &pgchaos,
        &pod.name,
        &format!("terminate --dsn {DSN} --for 10m"),
    );
    let answer = connection.read();
    assert!(matches!(answer, Err(Failure::Server { sqlstate, .. }) if sqlstate == "57P01"));
}

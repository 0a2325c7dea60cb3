//! The presets, on what the examples leave out: queue policies, named queues and batches.

use std::process::Command;

use pgchaos_tests::{Event, Postgres, host, output_of};

use crate::example::Example;

fn node(example: &Example, postgres: &Postgres, script: &str) {
    example.pgchaos.write("script.js", script);
    let mut node = Command::new(host::installed("PGCHAOS_TEST_QUEUES_NODE").join("node"));
    node.arg("script.js").current_dir(example.pgchaos.folder());
    output_of(node.env("DATABASE_URL", postgres.dsn()));
}

/// In each queue one job is active. Where the policy allows it, another of its key awaits a retry.
#[test]
fn expire_leases_leaves_each_policys_jobs_as_pg_boss_itself_does() {
    const OPEN: &str = "import { PgBoss } from 'pg-boss';
        const options = { connectionString: process.env.DATABASE_URL, supervise: false, schedule: false };
        const boss = await new PgBoss(options).start();
        const policies = ['standard', 'short', 'singleton', 'stately', 'exclusive', 'key_strict_fifo'];";
    const FILL: &str = "for (const policy of policies) {
          await boss.createQueue(policy, { policy });
          const claim = async (singletonKey) => {
            await boss.send(policy, {}, { singletonKey, retryDelay: 3600, expireInSeconds: 1 });
            return (await boss.fetch(policy))[0];
          };
          await boss.fail(policy, (await claim('shared')).id);
          await claim('shared');
          await claim('alone');
        }";
    const STATES: &str = "select name, singleton_key, state from pgboss.job \
        where not starts_with(name, '__') order by 1, 2, 3";
    let (postgres, example) = (Postgres::start(), Example::of("pg-boss"));
    node(
        &example,
        &postgres,
        &format!("{OPEN} {FILL} await boss.stop();"),
    );
    postgres.sql("update pgboss.job set started_on = started_on - interval '1 minute'");

    let preset = include_str!("../../../chaos-user/src/experiment/preset/pg-boss.toml");
    let (_, sql) = preset.split_once("expire_leases = ").unwrap();
    let sql = sql.trim().trim_matches('"').replace("{schema}", "pgboss");
    let ours = postgres.sql(&format!("begin; {sql}; {STATES}; rollback"));
    assert!(
        ours.iter()
            .any(|job| *job == ["stately", "shared", "failed"])
    );
    assert!(ours.iter().any(|job| *job == ["stately", "alone", "retry"]));

    let supervise = "await boss.supervise(); await boss.stop();";
    node(&example, &postgres, &format!("{OPEN} {supervise}"));
    assert_eq!(ours, postgres.sql(STATES));
}

#[test]
fn inits_fault_meets_the_completions_of_named_queues_and_of_batches() {
    let (postgres, example) = (Postgres::start(), Example::of("graphile-worker"));
    // The two jobs end together, and so share a batch.
    let worker = "import { runOnce } from 'graphile-worker';
        const waiting = [];
        const work = () => new Promise((end) => waiting.push(end) == 2 && waiting.forEach((it) => it()));
        const worker = { concurrentJobs: 2, completeJobBatchDelay: 100 };
        await runOnce({ schema: 'Jobs', taskList: { work }, preset: { worker } });";
    node(&example, &postgres, worker);
    let init = example.call(&format!("init --dsn {} -- node script.js", postgres.dsn()));
    init.finish().exits(0);
    for (queue, statement) in [("n::text", "with j as"), ("null", "delete from")] {
        postgres.sql(&format!(
            r#"select "Jobs".add_job('work', queue_name => {queue}) from generate_series(1, 2) n"#
        ));
        let call = example.call("run pgchaos.toml --baseline 0s --duration 10m --count 1 --json");
        let hit = call.start().wait_for(Event::Hit).to_string();
        assert!(
            hit.contains(statement) && hit.contains("using unnest"),
            "{hit}"
        );
    }
}

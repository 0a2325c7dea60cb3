//! What comparing a database takes, by its size.

use std::process::ExitCode;
use std::time::Instant;

use nix::sys::resource::{UsageWho, getrusage};
use pgchaos_tests::{Pgchaos, Postgres, seconds_between};

use crate::Benchmark;

pub const BENCHMARK: Benchmark = Benchmark {
    name: "compare",
    is_quick: false,
    run,
};

/// In rising order, since only the greatest memory of all children can be read.
const ROWS: [u64; 5] = [100, 250_000, 500_000, 1_000_000, 2_000_000];
const TABLE: &str = "create table entries (id bigserial primary key, account int, amount numeric,
    note text, details jsonb, at timestamptz default clock_timestamp())";

fn run() -> ExitCode {
    // A server of the benchmark's own is not counted among pgchaos's processes.
    let postgres = Postgres::start();
    postgres.sql(TABLE);
    let psql = Postgres::system_binaries().join("psql");
    let (mut has, mut is_right) = (0, true);
    println!("       rows  a snapshot and its comparison  the whole run  peak memory");
    for rows in ROWS {
        postgres.sql(&format!(
            "insert into entries (account, amount, note, details)
             select n % 1000, n / 100.0, 'entry ' || n, json_build_object('line', n, 'by', 'seed')
             from generate_series({has} + 1, {rows}) as n"
        ));
        postgres.sql("create index if not exists added on entries (id) where note = 'added'");
        postgres.sql("vacuum entries");
        has = rows;
        let pgchaos = Pgchaos::create();
        let insert = "insert into entries (note) values ('added')";
        let script = format!("until {} -Xqc \"{insert}\"; do :; done", psql.display());
        pgchaos.write("agent.sh", &script);
        pgchaos.write(
            "compare.toml",
            &format!(
                "name = 'compare'\nduration = '60s'\nbaseline = '0s'\n[compare]
                 [postgres]\ndsn = '{}'\nsetup = \"delete from entries where note = 'added'\"
                 [target]\ncommand = ['sh', 'agent.sh']
                 [[fault]]\nkind = 'reset'\nwhen = 'after-commit'\nsql = 'insert'\ntimes = 1",
                postgres.dsn()
            ),
        );
        let (began, mut call) = (Instant::now(), pgchaos.call("run compare.toml --out out"));
        let output = call.command.output().unwrap();
        let whole = began.elapsed().as_secs_f64();
        if output.status.code() != Some(1) || pgchaos.findings() != ["duplicate-write"] {
            eprintln!("{}", String::from_utf8_lossy(&output.stderr));
            is_right = false;
            continue;
        }
        let history = pgchaos.history();
        let last = |name| history.iter().rfind(|it| it["event"] == name).unwrap();
        let one = seconds_between(last("agent-exited"), last("compared"));
        let peak = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap().max_rss() as f64 * 1024.0 / 1e6;
        println!("  {rows:9}  {one:27.2} s  {whole:11.1} s  {peak:8.0} MB");
    }
    u8::from(!is_right).into()
}

//! What pgchaos adds to a short command: the processor time of a cell, and the time of one `inject`.

use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use nix::sys::resource::{UsageWho, getrusage};
use pgchaos_tests::explore::Exploration;
use pgchaos_tests::{Pgchaos, Postgres, Scene, output_of};

use crate::Benchmark;
use crate::pgbench::COMMIT_TRIGGER;
use crate::samples::Milliseconds;

pub const CELL: Benchmark = Benchmark {
    name: "cell",
    is_quick: true,
    run: cell,
};

pub const ONE_COMMAND: Benchmark = Benchmark {
    name: "one-command",
    is_quick: true,
    run: one_command,
};

const SCHEMA: &str = "create table orders (id serial, item text);
    create table stock (item text, n int); insert into stock values ('a', 5), ('b', 5);
    create table ledger (id int, amount int); insert into ledger values (0, 0)";

const TEN_STATEMENTS: &str = "begin;
    insert into orders (item) values ('a');
    update stock set n = n - 1 where item = 'a';
    commit;
    insert into ledger values (1, 5);
    select count(*) from orders;
    update stock set n = n + 2 where item = 'b';
    delete from ledger where id = 0;
    insert into orders (item) values ('b'), ('c');
    select sum(n) from stock;";

const SCRIPT: &str = "psql -X -q -v ON_ERROR_STOP=1 -f ten.sql";
const EXPLORATIONS: usize = 5;
const ROUNDS: usize = 21;

fn cell() -> ExitCode {
    let (postgres, pgchaos) = (Postgres::start(), Pgchaos::create());
    postgres.sql(SCHEMA);
    pgchaos.write("schema.sql", SCHEMA);
    pgchaos.write("ten.sql", TEN_STATEMENTS);
    let exploration = Exploration { pgchaos };
    let [mut alone, mut a_cell, mut whole] = <[Milliseconds; 3]>::default();
    for _ in 0..EXPLORATIONS {
        for _ in 0..ROUNDS / EXPLORATIONS {
            let mut words = SCRIPT.split(' ');
            let mut script = Command::new(words.next().unwrap());
            script.args(words).envs(postgres.variables());
            script.current_dir(exploration.pgchaos.folder());
            alone.add_duration(processor_time(&mut script));
        }
        let line = format!("explore --seed 7 --out out --setup schema.sql -- {SCRIPT}");
        let began = Instant::now();
        let used = processor_time(&mut exploration.pgchaos.call(&line).command);
        whole.add_duration(began.elapsed());
        a_cell.add_duration(used / exploration.all("cells").len() as u32);
    }
    let (cells, ratio) = (
        exploration.all("cells").len(),
        a_cell.median() / alone.median(),
    );
    println!("  processor, the script alone  {alone}");
    println!("  processor, a cell            {a_cell}: {ratio:.1} times");
    println!("  the whole map of {cells} cells    {whole}");
    ExitCode::SUCCESS
}

/// With that of all its descendants, the disposable server among them. Each is waited for by its parent.
fn processor_time(command: &mut Command) -> Duration {
    let used = || {
        let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
        let time = usage.user_time() + usage.system_time();
        Duration::new(time.tv_sec() as u64, time.tv_usec() as u32 * 1000)
    };
    let before = used();
    output_of(command);
    used() - before
}

fn one_command() -> ExitCode {
    let query = ["psql", "-X", "-c", "select 1"].map(String::from);
    for (transport, postgres) in [
        ("TLS", Postgres::start_with_tls()),
        ("plaintext", Postgres::start()),
    ] {
        let scene = Scene::around(postgres);
        let [mut alone, mut with_no_trigger, mut with_a_trigger] = <[Milliseconds; 3]>::default();
        let time = |command: &mut Command| {
            let began = Instant::now();
            let output = command.output().unwrap();
            assert!(output.stdout.ends_with(b"(1 row)\n\n"), "{output:?}");
            began.elapsed()
        };
        for _ in 0..ROUNDS {
            let mut psql = Command::new(&query[0]);
            alone.add_duration(time(
                psql.args(&query[1..]).envs(scene.postgres.variables()),
            ));
            with_no_trigger.add_duration(time(&mut scene.wrap("reset --at 1m", &query).command));
            with_a_trigger.add_duration(time(&mut scene.wrap(COMMIT_TRIGGER, &query).command));
        }
        println!("  one psql query, {transport}\n    alone       {alone}");
        for (name, times) in [("no trigger", with_no_trigger), ("trigger", with_a_trigger)] {
            println!(
                "    {name:12}{times}: {:.1} times",
                times.median() / alone.median()
            );
        }
    }
    ExitCode::SUCCESS
}

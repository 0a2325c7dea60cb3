//! `--resume` keeps cells only while the code behind them is what it was.

use std::fs;

use pgchaos_tests::explore::Exploration;
use pgchaos_tests::*;

const RESUME: &str = "--kinds reset --runs 1 --resume";

/// A module that imports one from outside its folder, starts a binary, reads a folder of settings,
/// and keeps a log and a file of state.
const WORKER: &str = "
import glob, os, subprocess, time, statements
for name in glob.glob('settings/*.conf'): open(name).read()
if os.path.exists('state'): open('state').read()
with open(f'state.{os.getpid()}', 'w') as state: state.write(str(time.time()))
os.rename(state.name, 'state')
print(time.time(), file=open('worker.log', 'a'))
subprocess.run(['./helper'])
for task in range(300):
    while subprocess.run([os.environ['PSQL'], '-XAqc', statements.WORK % task]).returncode: time.sleep(0.2)
    time.sleep(0.2)
";

#[test]
fn a_change_to_any_file_that_the_agents_read_is_named_and_a_log_is_none() {
    let exploration = Exploration::of(
        "[postgres]
         setup = 'schema.sql'
         [target]
         command = ['python3', '-m', 'worker']
         [queue]
         executions = 'select task_id from effects'",
    );
    let (home, library) = (&exploration.pgchaos, Pgchaos::create());
    home.write("schema.sql", "create table effects (task_id int unique);\n");
    home.write("worker.py", WORKER);
    home.write("settings/a.conf", "a\n");
    let work = "WORK = 'insert into effects values (%d) on conflict do nothing'\n";
    library.write("statements.py", work);
    let mut copy = std::process::Command::new("cp");
    output_of(copy.arg(host::program("true")).arg(home.path("helper")));
    // From now on Python opens only the compiled form.
    let mut compile = std::process::Command::new("python3");
    output_of(compile.args(["-m", "compileall"]).arg(library.folder()));
    let resume = || {
        let call = exploration.call(RESUME).env("PYTHONPATH", library.folder());
        call.env("PSQL", Postgres::system_binaries().join("psql"))
    };
    resume().finish().exits(0);
    let cells = exploration.all("cells");

    let files = ["schema.sql", "worker.py", "helper", "settings/a.conf"].map(|it| home.path(it));
    for file in files.iter().chain([&library.path("statements.py")]) {
        let before = fs::read(file).unwrap();
        fs::write(file, [&before[..], b"\n"].concat()).unwrap();
        let ended = resume().finish().exits(2);
        ended.says(&format!("changed since: {}", file.display()));
        fs::write(file, before).unwrap();
    }
    home.write("settings/b.conf", "");
    resume().finish().exits(2).says("b.conf (new)");
    fs::remove_file(home.path("settings/b.conf")).unwrap();
    let elsewhere = resume().env("PYTHONPATH", "/opt");
    elsewhere.finish().exits(2).says("$PYTHONPATH");

    for name in ["worker.log", "state", "notes.txt"] {
        home.write(name, "other");
    }
    resume().finish().exits(0).says("--resume kept 3 cells");
    assert_eq!(exploration.all("cells"), cells);

    fs::remove_file(home.path("out/inputs.json")).unwrap();
    let mut hurried = resume();
    hurried.command.args(["--budget", "0s"]);
    hurried.finish().exits(4).says("--resume started again");
    assert_eq!(exploration.all("cells").len(), 0);
}

#[test]
fn a_change_meanwhile_is_a_doubt_and_a_build_tool_keeps_no_cell() {
    let exploration = Exploration::of("[target]\ncommand = ['true']");
    let home = &exploration.pgchaos;
    let mut copy = std::process::Command::new("cp");
    output_of(copy.arg(host::program("sh")).arg(home.path("make")));
    home.write("work.sql", "select 1;\n");
    let psql = Postgres::system_binaries().join("psql");
    let agent = format!(
        "while sleep 0.2; do {} -XAqf work.sql; done",
        psql.display()
    );
    let call = |flags: &str| {
        let flags = format!("--kinds stall --record 1s {flags} -- ./make -c '{agent}'");
        exploration.call(&flags)
    };
    let run = call("").start();
    eventually("the recording is done", || {
        home.path("out/inputs.json").exists()
    });
    home.write("work.sql", "select 22;\n");
    let changed = format!("changed meanwhile: {}", home.path("work.sql").display());
    run.finish().exits(4).says(&changed);

    let resumed = call("--resume --budget 0s").finish().exits(4);
    resumed
        .says("started again")
        .says("make builds from sources");
}

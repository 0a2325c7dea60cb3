//! Backends that a trigger stops under TLS, and who may resume them.

use std::io::Write;
use std::process::{Command, Stdio};

use pgchaos_tests::*;

const HOLD_A_COMMIT: &str = "--when before-commit --times 1";

/// A psql whose insert of `n` a run of its own withholds, in a backend that is stopped.
struct Withheld {
    run: Run,
    backend: i32,
    psql: Process,
    _cgroup: Cgroup,
}

impl Withheld {
    /// Each has its own `pgchaos`, and so a runtime folder that the others know nothing of.
    fn by(kind: &str, n: u32, pgchaos: &Pgchaos, postgres: &Postgres) -> Self {
        let (cgroup, port) = (Cgroup::create(), postgres.port);
        let line = format!("inject {kind} {HOLD_A_COMMIT} --cgroup {cgroup} --port {port} --json");
        let mut run = pgchaos.call(&line).start().armed();
        let mut psql = Command::new(Postgres::system_binaries().join("psql"));
        psql.arg("--no-psqlrc").envs(postgres.variables());
        psql.env("PGAPPNAME", cgroup.name()).in_cgroup(&cgroup);
        psql.stdin(Stdio::piped()).stdout(Stdio::null());
        let mut psql = Process::spawn(psql.stderr(Stdio::null()), Signal::SIGKILL);
        let input = psql.child.stdin.as_mut().unwrap();
        writeln!(input, "insert into notes values ({n});").unwrap();
        run.wait_for(Event::Hit);
        let name = cgroup.name();
        let sql = format!("select pid from pg_stat_activity where application_name = '{name}'");
        let withheld = Self {
            backend: postgres.sql(&sql)[0][0].parse().unwrap(),
            run,
            psql,
            _cgroup: cgroup,
        };
        eventually("the backend is stopped", || is_stopped(withheld.backend));
        withheld
    }
}

fn is_stopped(pid: i32) -> bool {
    let stat = procfs::process::Process::new(pid).and_then(|process| process.stat());
    stat.is_ok_and(|stat| stat.state == 'T')
}

fn stored(postgres: &Postgres) -> Vec<String> {
    postgres.sql("select n from notes order by n").concat()
}

#[test]
fn the_guardian_resumes_only_its_own_runs_backend_and_an_orphan_never_commits() {
    let scene = Scene::around(Postgres::start_with_tls());
    let (postgres, [first, second]) = (&scene.postgres, [(); 2].map(|()| Pgchaos::create()));
    let mut staying = Withheld::by("blackhole", 1, &first, postgres);
    let mut killed = Withheld::by("orphan", 2, &second, postgres);
    assert!(!killed.psql.wait().success());
    killed.run.signal(Signal::SIGKILL);
    none_left("guardians", || second.processes());
    postgres.wait_for_clients(1);
    assert!(is_stopped(staying.backend));
    assert_eq!(stored(postgres), [""; 0]);

    // A pgchaos that is only stopped still has its locks, which its own guardian must ignore.
    staying.run.stop();
    eventually("the commit runs", || stored(postgres) == ["1"]);
}

#[test]
fn a_backend_that_two_runs_stop_is_resumed_by_the_last_to_end() {
    let scene = Scene::around(Postgres::start_with_tls());
    let (postgres, other) = (&scene.postgres, Pgchaos::create());
    for (earlier, trigger_ends_first) in [true, false].into_iter().enumerate() {
        let withheld = Withheld::by("blackhole", 1, &other, postgres);
        let backend = withheld.backend;
        scene.cgroup.adopt(backend.cast_unsigned());
        let signal = scene.inject_at(&format!("--pid {backend}"), "kill --signal STOP");
        let mut runs = vec![signal, withheld.run];
        runs.rotate_left(usize::from(trigger_ends_first));
        for run in runs {
            assert!(is_stopped(backend));
            assert_eq!(scene.notes(), earlier);
            run.interrupt().exits(0);
        }
        eventually("the commit runs", || scene.notes() == earlier + 1);
        drop(withheld.psql);
        postgres.wait_for_clients(0);
    }
}

#[test]
fn a_backend_that_somebody_else_resumes_is_a_doubt() {
    let scene = Scene::around(Postgres::start_with_tls());
    let withheld = Withheld::by("blackhole", 1, &scene.pgchaos, &scene.postgres);
    let backend = nix::unistd::Pid::from_raw(withheld.backend);
    nix::sys::signal::kill(backend, Signal::SIGCONT).unwrap();
    eventually("the commit runs", || scene.notes() == 1);
    let ended = withheld.run.interrupt();
    ended.exits(4).says("something resumed a backend");
}

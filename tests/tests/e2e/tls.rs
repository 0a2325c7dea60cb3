//! Triggers under TLS, beyond the commits of the drivers' matrix.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use pgchaos_tests::*;

const TAPS: [&str; 2] = ["--probes auto", "--probes agent"];
const INSERT: &str = "insert into notes values (1)";
const JOIN_CGROUP: &str = r#"echo $$ > "$0/cgroup.procs" && exec "$@""#;

/// One TLS connection, in the scene's cgroup.
struct Psql {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Psql {
    fn connect(scene: &Scene) -> Self {
        Self::connect_through(scene, &[], "127.0.0.1")
    }

    fn connect_through(scene: &Scene, wrapper: &[&str], host: &str) -> Self {
        let mut child = Command::new("sh")
            .args(["-c", JOIN_CGROUP])
            .arg(scene.cgroup.path())
            .args(wrapper)
            .arg(Postgres::system_binaries().join("psql"))
            .args(["--no-psqlrc", "--quiet", "--output=/dev/null"])
            .envs(scene.postgres.variables())
            .envs([("PGHOST", host), ("PGSSLMODE", "require")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut psql = Self { child, output };
        assert!(psql.runs("select 1"));
        psql
    }

    fn send(&mut self, sql: &str) {
        let input = self.child.stdin.as_mut().unwrap();
        input
            .write_all(format!("{sql};\n\\echo :ERROR\n").as_bytes())
            .unwrap();
    }

    /// psql exits when it loses its connection.
    fn succeeded(&mut self) -> bool {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line == "false\n"
    }

    fn runs(&mut self, sql: &str) -> bool {
        self.send(sql);
        self.succeeded()
    }
}

impl Drop for Psql {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

fn scene() -> Scene {
    Scene::around(Postgres::start_with_tls())
}

#[test]
fn a_transaction_begun_before_the_run_is_cut_at_its_commit() {
    let scene = scene();
    for tap in TAPS {
        for (when, stored) in [("before-commit", 0), ("after-commit", 1)] {
            scene.postgres.sql("truncate notes");
            let mut psql = Psql::connect(&scene);
            assert!(psql.runs("begin") && psql.runs(INSERT));
            let _run = scene.inject(&format!("reset --when {when} {tap}"));
            assert!(!psql.runs("commit"), "{when} {tap}");
            scene.postgres.wait_for_clients(0);
            assert_eq!(scene.notes(), stored, "{when} {tap}");
        }
    }
}

/// A failure to load them so would only make pgchaos slow to exit.
#[test]
fn probes_are_multi_links_from_linux_6_6() {
    let scene = scene();
    let run = scene.inject("reset --when before-statement --sql notes");
    let _psql = Psql::connect(&scene);
    let links = |kind: &str| {
        let descriptions = bpf::descriptions(run.pid());
        descriptions.filter(|it| it.contains(kind)).count()
    };
    let has_them = procfs::KernelVersion::current().unwrap() >= procfs::KernelVersion::new(6, 6, 0);
    assert_eq!(links("probe_multi\n") != 0, has_them);
    assert_eq!(links("link_type:\tperf\n") != 0, !has_them);
}

/// The two kinds of connection are read in different functions, one within the other.
#[test]
fn a_connection_that_joins_late_is_read_beside_a_new_one_and_neither_twice() {
    let scene = scene();
    let outside = Cgroup::create();
    let leave = ["sh", "-c", JOIN_CGROUP, &outside.to_string()];
    let mut late = Psql::connect_through(&scene, &leave, "127.0.0.1");
    let mut run = scene.inject("reset --when before-statement --sql 'into notes' --skip 1");
    let mut new = Psql::connect(&scene);
    scene.cgroup.adopt(late.child.id());
    run.wait_for_with(Event::ConnectionOpened, "existing", true);
    assert!(new.runs(INSERT));
    assert!(!late.runs(INSERT));
    assert!(!new.runs(INSERT));
    scene.postgres.wait_for_clients(0);
    assert_eq!(scene.notes(), 1);
}

/// Its uprobes have yet to be verified, which the run's loop does not wait for.
#[test]
fn a_connection_that_joins_late_is_read_though_it_is_the_first_under_tls() {
    let scene = scene();
    let outside = Cgroup::create();
    for tap in TAPS {
        let leave = ["sh", "-c", JOIN_CGROUP, &outside.to_string()];
        let mut late = Psql::connect_through(&scene, &leave, "127.0.0.1");
        let mut run = scene.inject(&format!("reset --when before-statement --sql notes {tap}"));
        scene.cgroup.adopt(late.child.id());
        run.wait_for_with(Event::ConnectionOpened, "existing", true);
        assert!(!late.runs(INSERT), "{tap}");
    }
    scene.postgres.wait_for_clients(0);
    assert_eq!(scene.notes(), 0);
}

#[test]
fn a_library_in_use_that_loses_its_probes_to_a_writer_is_a_doubt() {
    let scene = scene();
    let linked = output_of(Command::new("ldd").arg(Postgres::system_binaries().join("psql")));
    let library = linked
        .split_whitespace()
        .find(|it| it.contains("/libssl.so"));
    let copy = scene.pgchaos.path("libssl.so");
    output_of(Command::new("cp").arg(library.unwrap()).arg(&copy));
    let run = scene.inject("reset --when before-commit --probes agent");
    let preload = format!("LD_PRELOAD={}", copy.display());
    let _psql = Psql::connect_through(&scene, &["env", &preload], "127.0.0.1");
    std::fs::File::options().write(true).open(copy).unwrap();
    run.interrupt()
        .exits(4)
        .says("libssl.so was opened for writing");
}

#[test]
fn a_statement_of_many_records_is_matched_in_its_last() {
    let scene = scene();
    let long = format!(
        "insert into notes select length('{}') as marker",
        "x".repeat(3 << 20)
    );
    for tap in TAPS {
        for (when, stored) in [("before-statement", 0), ("after-statement", 1)] {
            scene.postgres.sql("truncate notes");
            let _run = scene.inject(&format!("reset --when {when} --sql 'as marker' {tap}"));
            let mut psql = Psql::connect(&scene);
            assert!(psql.runs(&long.replace("notes", "warmups").replace("marker", "other")));
            assert!(!psql.runs(&long), "{when} {tap}");
            scene.postgres.wait_for_clients(0);
            assert_eq!(scene.notes(), stored, "{when} {tap}");
        }
    }
}

#[test]
fn in_transaction_delivers_the_reply_and_lets_nothing_more_through() {
    let scene = scene();
    for tap in TAPS {
        let mut run = scene.inject(&format!("reset --when in-transaction --sql notes {tap}"));
        let mut psql = Psql::connect(&scene);
        assert!(psql.runs("begin") && psql.runs(INSERT), "{tap}");
        assert!(!psql.runs("commit"), "{tap}");
        assert_eq!(
            run.wait_for(Event::Hit)["statement"],
            "insert into notes values (?)"
        );
        scene.postgres.wait_for_clients(0);
        assert_eq!(scene.notes(), 0);
    }
}

#[test]
fn the_commit_of_a_failed_transaction_is_no_commit() {
    let scene = scene();
    for tap in TAPS {
        for when in ["before-commit", "after-commit"] {
            let run = scene.inject(&format!("reset --when {when} {tap}"));
            let mut psql = Psql::connect(&scene);
            assert!(psql.runs("begin") && psql.runs(INSERT) && !psql.runs("select 1/0"));
            assert!(psql.runs("commit"), "{when} {tap}");
            run.interrupt().exits(4);
        }
    }
}

#[test]
fn a_commit_that_a_blackhole_holds_runs_when_it_lifts_even_by_sigkill() {
    let scene = scene();
    for (earlier, signal) in [Signal::SIGINT, Signal::SIGKILL].into_iter().enumerate() {
        let mut run = scene.inject("blackhole --when before-commit");
        let mut psql = Psql::connect(&scene);
        psql.send(INSERT);
        run.wait_for(Event::Hit);
        assert_eq!(scene.notes(), earlier);
        run.signal(signal);
        assert!(psql.succeeded());
        assert_eq!(scene.notes(), earlier + 1);
    }
}

#[test]
fn an_orphan_keeps_its_lock_and_never_commits() {
    let scene = scene();
    let locks = || scene.postgres.count("pg_locks where locktype = 'advisory'");
    for tap in TAPS {
        let run = scene.inject(&format!("orphan --when before-commit {tap}"));
        let mut psql = Psql::connect(&scene);
        assert!(psql.runs("select pg_advisory_lock(1)") && psql.runs("begin") && psql.runs(INSERT));
        assert!(!psql.runs("commit"));
        assert_eq!(locks(), 1, "{tap}");
        run.interrupt().exits(0);
        scene.postgres.wait_for_clients(0);
        assert_eq!((locks(), scene.notes()), (0, 0), "{tap}");
    }
}

#[test]
fn the_servers_probes_find_a_connection_behind_nat() {
    let nat = Nat::create();
    let options = PostgresOptions {
        namespace: Some(&nat.server),
        tls: true,
        ..Default::default()
    };
    let scene = Scene::around(Postgres::start_with(&options));
    let mut run = scene.inject("reset --when after-commit");
    let enter = format!("--net={}", nat.agent.path());
    for host in [Nat::SERVER_V4, Nat::SERVER_V6] {
        assert!(!Psql::connect_through(&scene, &["nsenter", &enter], host).runs(INSERT));
    }
    assert!(
        run.wait_for_many(Event::Hit, 2)
            .iter()
            .all(|hit| hit["outcome"].is_null())
    );
    assert_eq!(scene.notes(), 2);
}

#[test]
fn an_idle_connection_is_hit_and_one_in_a_transaction_is_not() {
    let scene = scene();
    let (mut idle, mut busy) = (Psql::connect(&scene), Psql::connect(&scene));
    assert!(busy.runs("begin"));
    let mut run = scene.inject("reset --when idle");
    run.wait_for(Event::Hit);
    assert!(!idle.runs("select 1") && busy.runs("select 1"));
}

#[test]
fn kinds_that_need_plaintext_leave_tls_alone_and_say_so() {
    let scene = scene();
    let mut psql = Psql::connect(&scene);
    for fault in ["error", "corrupt"] {
        let run = scene.inject(fault);
        assert!(psql.runs("select 1"));
        run.interrupt().exits(4).says("plaintext only");
    }
}

#[test]
fn min_rows_needs_the_servers_probes() {
    let scene = scene();
    let fault = "reset --when after-statement --sql notes --min-rows 1";
    let run = scene.inject(&format!("{fault} --probes agent"));
    assert!(Psql::connect(&scene).runs(INSERT));
    run.interrupt().exits(4).says("`min_rows` is refused");

    let _run = scene.inject(fault);
    let mut psql = Psql::connect(&scene);
    assert!(psql.runs("delete from notes where false") && !psql.runs(INSERT));
}

#[test]
fn with_the_agents_probes_a_copy_gets_its_data_before_its_reply_is_withheld() {
    let scene = scene();
    for (earlier, when) in ["after-commit", "after-statement"].into_iter().enumerate() {
        let _run = scene.inject(&format!("reset --when {when} --sql copy --probes agent"));
        assert!(!Psql::connect(&scene).runs("\\copy notes from program 'seq 100'"));
        scene.postgres.wait_for_clients(0);
        assert_eq!(scene.notes(), 100 * (earlier + 1), "{when}");
    }
}

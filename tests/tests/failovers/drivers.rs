//! What the agent and the server each see of each fault, with three drivers, in plaintext and under TLS.

use pgchaos_tests::*;

use crate::{INSERT, inject_with_dsn};

const LOST: &str = "lost|57P01";

struct Stage {
    console: Console,
    scene: Scene,
    driver: Driver,
    is_tls: bool,
}

impl Stage {
    /// With a fresh connection and no notes.
    #[track_caller]
    fn arm(&mut self, fault: &str) -> Run {
        self.console.play(&[("connect", "ok")]);
        self.scene.postgres.sql("truncate notes");
        inject_with_dsn(&self.scene, fault)
    }

    #[track_caller]
    fn lift(&self, run: Run, notes: usize) {
        run.interrupt();
        assert_eq!(self.scene.notes(), notes);
        assert_eq!(self.scene.postgres.traces_of_faults(), [""; 0]);
    }

    fn an_error_at_a_statement_aborts_the_transaction(&mut self) {
        let run = self
            .arm("error --severity error --sqlstate 40P01 --sql 'into notes' --skip 1 --times 1");
        self.console.play(&[
            ("connect", "ok"),
            ("begin", "ok"),
            (INSERT, "ok"),
            (INSERT, "40P01 deadlock detected"),
            ("select 1", "25P02"),
            ("rollback", "ok"),
            (INSERT, "ok"),
        ]);
        self.lift(run, 1);
    }

    fn an_error_reaches_a_prepared_read(&mut self) {
        let run = self
            .arm("error --severity error --sqlstate 57014 --sql 'from notes' --skip 8 --times 1");
        let read = "select count(*) from notes";
        self.console.play(&[("connect", "ok")]);
        self.console.play(&[(read, "ok 0"); 8]);
        self.console.play(&[(read, "57014"), (read, "ok 0")]);
        self.lift(run, 0);
    }

    fn an_error_at_a_commit_rolls_it_back(&mut self) {
        let run = self.arm("error --severity error --when before-commit --times 2");
        self.console.play(&[
            ("connect", "ok"),
            ("begin", "ok"),
            (INSERT, "ok"),
            ("commit", "40001 could not serialize"),
            ("select count(*) from notes", "ok 0"),
            (INSERT, "40001"),
            (INSERT, "ok"),
        ]);
        self.lift(run, 1);
    }

    fn a_demoted_session_answers_pings_and_cannot_write(&mut self) {
        let run = self.arm("demote");
        self.console.play(&[
            ("select 1", "ok 1"),
            (INSERT, "25006"),
            ("show transaction_read_only", "ok on"),
            ("connect", "ok"),
            (INSERT, "ok"),
        ]);
        self.lift(run, 1);
    }

    fn terminate_lands_on_either_side_of_a_commit(&mut self) {
        for (when, notes) in [("before-commit", 0), ("after-commit", 1)] {
            let run = self.arm(&format!("terminate --when {when} --times 1"));
            self.console
                .play(&[("connect", "ok"), ("begin", "ok"), (INSERT, "ok")]);
            self.console.play(&[("commit", LOST)]);
            self.lift(run, notes);
        }
    }

    fn refuse_begins_at_its_trigger(&mut self) {
        let run = self.arm("refuse --when after-commit");
        let steps = [
            ("connect", "ok"),
            (INSERT, "ok"),
            ("select 1", "ok"),
            ("connect", "lost"),
        ];
        self.console.play(&steps);
        self.lift(run, 1);
    }

    fn a_lost_reply_is_followed_by_a_refused_retry(&mut self) {
        self.scene.postgres.sql("truncate notes");
        let run = self.scene.run(
            "duration = '60s'
             [[fault]]\nname = 'lost'\nkind = 'reset'\nwhen = 'after-commit'
             [[fault]]\nafter = 'lost'\nkind = 'refuse'",
        );
        self.console
            .play(&[("connect", "ok"), (INSERT, "lost"), ("connect", "lost")]);
        self.lift(run, 1);
    }

    fn a_silent_connection_is_forgotten(&mut self) {
        let mut run = self.arm("reset --when idle --idle-for 300ms --connections new --times 1");
        self.console.play(&[("connect", "ok")]);
        run.wait_for(Event::Hit);
        self.console.play(&[(INSERT, "lost")]);
        self.lift(run, 0);
    }

    fn a_login_dies_in_its_middle(&mut self) {
        let postgres = &self.scene.postgres;
        postgres.sql("create role guarded login password 'secret'");
        let guarded = [("PGUSER", "guarded"), ("PGPASSWORD", "secret")];
        let mut guarded = Console::start(&self.scene, self.driver, &guarded);
        let run = self.arm("reset --when login --times 2");
        guarded.play(&[("connect", "lost")]);
        self.console.play(&[("connect", "lost"), ("connect", "ok")]);
        guarded.play(&[("connect", "ok"), ("select current_user", "ok guarded")]);
        self.lift(run, 0);
    }

    fn an_error_at_login_is_read_as_the_servers(&mut self) {
        let run = self.arm("error --when login --sqlstate 57P03 --times 1");
        let outcome = self.console.ask("connect");
        assert!(
            outcome.contains("the database system is starting up"),
            "{outcome}"
        );
        // libpq gives no code for a failure to connect.
        assert!(
            outcome.starts_with("57P03") || self.driver == Driver::Psycopg,
            "{outcome}"
        );
        self.console.play(&[("connect", "ok"), (INSERT, "ok")]);
        self.lift(run, 1);
    }

    fn an_upload_is_cut_partway(&mut self) {
        let run = self.arm("reset --after-request-bytes 100kB");
        self.console
            .play(&[("upload 90000", "ok"), ("upload 300000", "lost")]);
        self.lift(run, 1);
        if self.driver != Driver::NodePostgres {
            let run = self.arm("close --sql copy --after-request-bytes 10kB");
            let steps = [
                ("connect", "ok"),
                ("copy 10", "ok"),
                ("upload 90000", "ok"),
                ("copy 10000", "lost"),
            ];
            self.console.play(&steps);
            self.lift(run, 11);
        }
    }

    fn a_held_fatal_comes_before_its_close(&mut self) {
        let run = self.arm("error --when before-statement --sql 'into notes' --hold 300ms");
        self.console.play(&[("connect", "ok")]);
        // A FATAL cannot be forged into a session that is encrypted, and the run says so.
        self.console
            .play(&[(INSERT, if self.is_tls { "ok" } else { LOST })]);
        let said = run.interrupt().stderr();
        assert_eq!(
            said.contains("works in plaintext only"),
            self.is_tls,
            "{said}"
        );
        assert_eq!(self.scene.notes(), usize::from(self.is_tls));
    }
}

fn play_all(driver: Driver, is_tls: bool) {
    let scene = Scene::around(if is_tls {
        Postgres::start_with_tls()
    } else {
        Postgres::start()
    });
    let console = Console::start(&scene, driver, &[]);
    let mut stage = Stage {
        console,
        scene,
        driver,
        is_tls,
    };
    stage.an_error_at_a_statement_aborts_the_transaction();
    stage.an_error_reaches_a_prepared_read();
    stage.an_error_at_a_commit_rolls_it_back();
    stage.a_demoted_session_answers_pings_and_cannot_write();
    stage.terminate_lands_on_either_side_of_a_commit();
    stage.refuse_begins_at_its_trigger();
    stage.a_lost_reply_is_followed_by_a_refused_retry();
    stage.a_silent_connection_is_forgotten();
    stage.a_login_dies_in_its_middle();
    stage.an_error_at_login_is_read_as_the_servers();
    stage.an_upload_is_cut_partway();
    stage.a_held_fatal_comes_before_its_close();
}

macro_rules! row {
    ($name:ident, $driver:expr) => {
        mod $name {
            use super::*;

            #[test]
            fn plaintext() {
                play_all($driver, false);
            }

            #[test]
            fn tls() {
                play_all($driver, true);
            }
        }
    };
}

row!(psycopg, Driver::Psycopg);
row!(asyncpg, Driver::Asyncpg);
row!(node_postgres, Driver::NodePostgres);

#[test]
fn an_error_at_a_login_that_verifies_the_certificate_is_no_quiet_pass() {
    let scene = Scene::around(Postgres::start_with_tls());
    let variables = scene.postgres.variables();
    let (_, certificate) = variables
        .iter()
        .find(|it| it.0 == "SERVER_CERTIFICATE")
        .unwrap();
    let verifying = [("PGSSLMODE", "verify-ca"), ("PGSSLROOTCERT", certificate)];
    let mut console = Console::start(&scene, Driver::Psycopg, &verifying);
    let mut run = scene.inject("error --when login --times 1");
    console.play(&[("connect", "lost")]);
    run.wait_for(Event::Hit);
    console.play(&[("connect", "ok")]);
    run.interrupt().says("a certificate of its own");
}

#[test]
fn an_error_is_raised_with_probes_on_the_agent_too() {
    let scene = Scene::around(Postgres::start_with_tls());
    let mut console = Console::start(&scene, Driver::Psycopg, &[]);
    let fault = "error --severity error --when before-commit --times 1 --probes agent";
    let _run = inject_with_dsn(&scene, fault);
    console.play(&[("connect", "ok"), (INSERT, "40001"), (INSERT, "ok")]);
    assert_eq!(scene.notes(), 1);
}

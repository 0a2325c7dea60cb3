//! Cuts a driver's commits over a Unix socket, beside a bystander on the same socket.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use socket2::SockAddr;

use crate::client::{Client, Login};
use crate::{Driver, Scene, patience};

/// Each of pgchaos's runs cuts so many at most, to end within a test's patience.
const CUTS_A_RUN: usize = 250;

/// Cuts `rounds` commits in `mode` at `when`, and panics if one goes the wrong way, if the bystander
/// loses a query, or if the server restarts. Gives how many queries the bystander made.
pub fn cut_locally(scene: &Scene, driver: Driver, mode: &str, when: &str, rounds: usize) -> usize {
    let (postgres, cell) = (&scene.postgres, format!("{driver:?}, {mode}, {when}"));
    postgres.sql("truncate notes");
    let is_over = AtomicBool::new(false);
    let connect = || {
        let socket = SockAddr::unix(postgres.socket()).unwrap();
        Client::connect(&socket, &Login::default(), patience()).expect("the bystander connects")
    };
    let stand_by = || {
        let (mut lasting, mut queries) = (connect(), 0);
        while !is_over.load(Relaxed) {
            // It is what the fault matches.
            let sql =
                "begin; insert into notes select 1 where false; commit; select pg_sleep(0.002)";
            lasting.query(sql).expect(&cell);
            queries += 1;
            if queries % 10 == 0 {
                connect().query(sql).expect(&cell);
            }
        }
        queries
    };
    let cut = || {
        for first in (0..rounds).step_by(CUTS_A_RUN) {
            let count = CUTS_A_RUN.min(rounds - first);
            let argv = [driver.argv(), vec![mode.into(), count.to_string()]].concat();
            let call = scene.wrap(
                &format!("reset --when {when} --sql 'insert into notes' --for 1h"),
                &argv,
            );
            let ended = call
                .env("PGHOST", postgres.socket_folder())
                .finish()
                .exits(0);
            assert_eq!(ended.stdout(), vec!["error"; count].join("\n"), "{cell}");
            assert_eq!(scene.recorded_hits().len(), count, "{cell}");
        }
    };
    let queries = thread::scope(|scope| {
        let (bystander, cut) = (scope.spawn(stand_by), scope.spawn(cut).join());
        is_over.store(true, Relaxed);
        cut.and(bystander.join()).expect(&cell)
    });
    // A backend that lived on could still commit.
    postgres.wait_for_local_clients_to_end();
    let stored = if when == "after-commit" { rounds } else { 0 };
    assert_eq!(scene.notes(), stored, "{cell}");
    assert!(!postgres.log().contains("reinitializing"), "{cell}");
    queries
}

//! Exact commit triggers under TLS, with the server and its clients in containers of their own.

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

use pgchaos_tests::*;

use crate::lab::*;

const FAULTS: [&str; 2] = [
    "kind = 'reset', when = 'before-commit', sql = 'values (0)'",
    "kind = 'reset', when = 'after-commit', sql = 'values (1)'",
];

/// Cuts `rounds` commits on either side. Each `psql` must connect with TLS.
pub fn assert_commits_are_cut_exactly(
    lab: &Lab,
    flags: &str,
    rounds: usize,
    psql: impl Fn(usize) -> Command,
) -> Ended {
    sql("truncate notes");
    let mut run = lab.run(flags, &FAULTS);
    for round in 0..rounds {
        for n in 0..2 {
            let insert = format!("insert into notes values ({n})");
            let mut psql = psql(round);
            psql.args(["begin", &insert, "commit"].map(|sql| format!("--command={sql}")));
            let output = psql.stdin(Stdio::null()).output().unwrap();
            let answered = String::from_utf8_lossy(&output.stdout);
            let seen = (output.status.code(), answered.as_ref());
            assert_eq!(
                seen,
                (Some(2), "BEGIN\nINSERT 0 1\n"),
                "{flags}: {output:?}"
            );
        }
    }
    run.wait_for_many(Event::Hit, 2 * rounds);
    let ended = run.interrupt();
    none_left("transactions", || {
        sql("select pid from pg_stat_activity where backend_xid is not null")
    });
    assert_eq!(sql("select n from notes"), vec!["1"; rounds], "{flags}");
    ended
}

/// Of each commit whose reply was withheld. A hit has an `outcome` only where that is unknown.
pub fn outcomes(ended: &Ended) -> Vec<String> {
    let hits = ended.all(Event::Hit).into_iter();
    let after_commit = hits.filter(|hit| hit["fault"] == 1);
    Vec::from_iter(after_commit.map(|hit| hit["outcome"].as_str().unwrap_or("known").into()))
}

#[test]
fn probes_on_either_side_cut_commits_exactly_and_a_bystander_loses_none() {
    const ROUNDS: usize = 2;
    let lab = Lab::enter();
    // The same statements, from the same image, into a table of its own.
    sql("drop table if exists spared; create table spared (n int)");
    let mut psql = psql_in(BYSTANDER);
    psql.arg("--set=ON_ERROR_STOP=1").stdin(Stdio::piped());
    let mut bystander = Process::spawn(psql.stdout(Stdio::null()), Signal::SIGKILL);
    let (mut input, is_over) = (
        bystander.child.stdin.take().unwrap(),
        AtomicBool::new(false),
    );
    let sent = std::thread::scope(|scope| {
        let sender = scope.spawn(|| {
            let turns = (0..5000).take_while(|_| !is_over.load(Ordering::Relaxed));
            let send = |turn| {
                std::thread::sleep(A_WHILE);
                writeln!(
                    input,
                    "begin; insert into spared values ({}); commit;",
                    turn % 2
                )
                .unwrap();
            };
            turns.map(send).count()
        });
        let _stop = SetOnDrop(&is_over);
        for (probes, outcome) in [("auto", "known"), ("agent", "unknown")] {
            let flags = format!("--compose lab/worker --probes {probes}");
            let psql = |round| psql_in(WORKERS[round % 2]);
            let ended = assert_commits_are_cut_exactly(&lab, &flags, ROUNDS, psql);
            assert_eq!(outcomes(&ended), [outcome; ROUNDS]);
        }
        is_over.store(true, Ordering::Relaxed);
        sender.join().unwrap()
    });
    drop(input);
    assert!(bystander.wait().success() && sent > 0);
    assert_eq!(sql("select count(*) from spared"), [sent.to_string()]);
}

struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

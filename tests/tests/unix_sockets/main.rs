//! Connections over a Unix socket.

mod drivers;
mod kinds;
mod safety;
mod targets;
mod triggers;
mod verdicts;

use pgchaos_tests::*;

const INSERT: &str = "insert into notes values (1)";

/// A read meets the end of file, and a write that comes later a broken pipe.
#[track_caller]
fn assert_ended(answer: Answer) {
    let broken_pipe = Failure::Errno(nix::errno::Errno::EPIPE as i32);
    let failure = answer.expect_err("the connection has ended");
    assert!(
        [Failure::EndOfFile, broken_pipe].contains(&failure),
        "{failure:?}"
    );
}

/// Counts once the backend is gone, so that nothing can be stored later.
#[track_caller]
fn stored_after(scene: &Scene, connection: &Connection) -> usize {
    scene.postgres.wait_for_end_of(connection);
    scene.notes()
}

fn is_stopped(connection: &Connection) -> bool {
    let stat = procfs::process::Process::new(connection.backend).and_then(|it| it.stat());
    stat.is_ok_and(|stat| stat.state == 'T')
}

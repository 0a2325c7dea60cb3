//! The probes for Unix sockets read this kernel's own structures.

use pgchaos_tests::*;

#[test]
fn the_commit_triggers_work_on_old_and_new_connections_over_a_unix_socket() {
    let scene = Scene::create();
    let old = [(); 2].map(|()| scene.connect_locally());
    let mut run = scene.run(
        "duration = '10m'
         baseline = '0s'
         fault = [{ kind = 'reset', when = 'before-commit', sql = 'values (0)' },
                  { kind = 'orphan', when = 'after-commit', sql = 'values (1)' }]",
    );
    for connections in [old, [(); 2].map(|()| scene.connect_locally())] {
        for (value, connection) in connections.iter().enumerate() {
            let answer = connection.query(&format!("insert into notes values ({value})"));
            assert_eq!(answer, Err(Failure::EndOfFile));
        }
    }
    run.wait_for_many(Event::Hit, 4);
    run.interrupt();
    scene.postgres.wait_for_local_clients_to_end();
    assert_eq!(scene.postgres.sql("select n from notes"), [["1"], ["1"]]);
}

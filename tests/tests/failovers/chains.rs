//! `name` and `after`.

use pgchaos_tests::*;

use crate::INSERT;

fn chain(leader: &str, follower: &str) -> String {
    format!(
        "duration = '60s'\n[[fault]]\nname = 'first'\n{leader}\n[[fault]]\nafter = 'first'\n{follower}"
    )
}

#[test]
fn the_very_first_retry_after_a_lost_reply_is_refused() {
    let scene = Scene::create();
    for kind in ["reset", "terminate"] {
        let leader = format!("kind = '{kind}'\nwhen = 'after-commit'\ntimes = 1");
        let mut run = scene.run(&chain(&leader, "kind = 'refuse'\ntimes = 2"));
        let (connection, server) = (scene.connect(), scene.postgres.address());
        assert!(scene.agent.visit(server).is_ok());
        assert!(connection.query(INSERT).is_err());
        assert_eq!(
            [(); 2].map(|()| scene.agent.visit(server)),
            [REFUSED, REFUSED]
        );
        assert!(scene.agent.visit(server).is_ok());
        run.wait_for_with(Event::FaultStarted, "fault", 1);
        run.interrupt();
        std::fs::remove_dir_all(scene.pgchaos.path("out")).unwrap();
    }
    assert_eq!(scene.notes(), 2);
}

#[test]
fn a_follower_whose_leader_never_fires_is_never_armed() {
    let scene = Scene::create();
    let _connection = scene.connect();
    let file =
        chain("kind = 'reset'\nwhen = 'after-commit'", "kind = 'reset'").replace("60s", "300ms");
    let ended = scene
        .run(&file)
        .finish()
        .exits(4)
        .says("its `after` names never fired");
    assert_eq!(ended.all(Event::FaultStarted).len(), 1);
}

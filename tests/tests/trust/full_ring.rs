//! The kernel has more to tell than its ring holds, since pgchaos is not reading.

use std::process::Command;

use pgchaos_tests::*;

use crate::INSERT;

/// Its events would fill the ring several times.
const ATTEMPTS: &str = "30000";

/// Each attempt is refused by this host, at an address on which the server does not listen.
fn flood(scene: &Scene) {
    let nobody = scene.postgres.address_on("127.0.0.2");
    let mut agent = Command::new(host::built("test-agent"));
    agent.args(["knock", &nobody.to_string(), ATTEMPTS]);
    output_of(agent.in_cgroup(&scene.cgroup));
}

fn lost_events(ended: &Ended) -> u64 {
    let stderr = ended.stderr();
    let (_, rest) = stderr.split_once("ring was full, and lost ").unwrap();
    let digits = rest.split(' ').next().unwrap().replace(',', "");
    digits.parse().unwrap()
}

#[test]
fn what_was_lost_before_the_faults_is_counted_and_is_no_pass() {
    let scene = Scene::create();
    let victim = scene.connect();
    let mut run = scene.start(
        "baseline = '1s'\nduration = '200ms'\nsettle = '0s'
         [[fault]]\nkind = 'reset'\nconnections = 'existing'",
    );
    run.wait_for(Event::Attached);
    run.stop();
    flood(&scene);
    let unheard_of = scene.connect();
    unheard_of.assert_works();
    run.signal(Signal::SIGCONT);
    assert_eq!(victim.read(), RESET);
    let ended = run.finish().exits(4);
    assert!(lost_events(&ended) > 1000);
}

/// On a busy host the lease may run out first, which lets the insert through.
#[test]
fn a_cut_whose_event_was_lost_does_not_leave_its_connection_held() {
    let scene = Scene::create();
    let connection = scene.connect();
    connection.assert_works();
    let mut run = scene.run("duration = '10m'\n[[fault]]\nkind = 'reset'\nwhen = 'before-commit'");
    run.stop();
    flood(&scene);
    connection.send(INSERT);
    run.signal(Signal::SIGCONT);
    let answer = connection.read();
    assert!(answer == RESET || answer.is_ok(), "{answer:?}");
    assert_eq!(scene.notes(), usize::from(answer.is_ok()));
    assert!(lost_events(&run.interrupt().exits(4)) > 1000);
}

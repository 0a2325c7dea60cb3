//! Containers that the kubelet restarts, and pods that take another's place.

use pgchaos_tests::*;
use serde_json::json;

use crate::cluster::{self, DATABASE, inject};
use crate::pod::Pod;

#[test]
fn a_fault_follows_a_restarted_container_and_a_replaced_pod() {
    cluster::postgres();
    let pgchaos = Pgchaos::create();
    let pod = Pod::of_agent("shop/web-0");
    let agent = pod.agent("main");
    let mut run = inject(&pgchaos, "shop/web-*", "refuse --for 30m");
    assert_eq!(agent.visit(DATABASE), REFUSED);

    drop(agent);
    run.wait_for_with(Event::AgentExited, "agent", "shop/web-0");
    pod.wait_for_restarts(1);
    let agent = pod.agent("main");
    assert_eq!(agent.visit(DATABASE), REFUSED);

    // A StatefulSet's pod comes back under its name, and a Deployment's under another.
    pod.delete();
    let pods = ["shop/web-0", "shop/web-x7k2p", "shop/website"].map(Pod::of_agent);
    let agents = pods.each_ref().map(|pod| pod.agent("main"));
    assert_eq!(agents[0].visit(DATABASE), REFUSED);
    assert_eq!(agents[1].visit(DATABASE), REFUSED);
    agents[2].connect(DATABASE).assert_works();

    let joined = run.interrupt().exits(0).all(Event::AgentJoined);
    let mut names = Vec::from_iter(joined.iter().map(|it| it["agent"].as_str().unwrap()));
    names.dedup();
    assert_eq!(names, ["shop/web-0", "shop/web-x7k2p"]);
    agents[0].connect(DATABASE).assert_works();
}

#[test]
fn a_kill_leaves_the_sandbox_and_the_containers_are_seen_to_return() {
    let (postgres, pgchaos) = (cluster::postgres(), Pgchaos::create());
    let pod = Pod::with_sidecar("shop/killed");
    let (main, side) = (pod.agent("main"), pod.agent("side"));
    let (connection, of_sidecar) = (main.connect(DATABASE), side.connect(DATABASE));

    // The agent stays, since its sidecar does.
    let mut run = inject(
        &pgchaos,
        &pod.name,
        "kill --when after-commit --times 1 --for 30m",
    );
    connection.send("insert into notes values (1)");
    run.wait_for(Event::VictimEnded);
    let address = connection.client.ip();
    drop((connection, main));
    pod.wait_for_restarts(1);
    // Until it is driven, the container is a shell, and not the program that was killed.
    let _successor = pod.agent("main");
    run.wait_for(Event::VictimReturned);
    of_sidecar.assert_works();
    assert_eq!(postgres.count("notes"), 1);
    run.interrupt();

    let mut run = inject(&pgchaos, &pod.name, "kill --for 30m");
    assert_eq!(
        run.wait_for(Event::Hit)["pids"].as_array().unwrap().len(),
        2
    );
    run.wait_for(Event::VictimReturned);
    assert_eq!(pod.wait_for_restarts(2)["status"]["podIP"], json!(address));
}

//! Each way to name agents, and agents that come and go.

use std::collections::BTreeSet;

use pgchaos_tests::*;

#[test]
fn a_cgroup_covers_its_descendants_but_not_its_parent() {
    let scene = Scene::create();
    let target = scene.cgroup.child("target");
    let below = target.child("below");
    let agent = Agent::start(&below);
    let (inside, above) = (agent.connect(scene.postgres.address()), scene.connect());
    let _run = scene.inject_at(&format!("--cgroup {target}"), "reset");
    assert_eq!(inside.read(), RESET);
    above.assert_works();
}

#[test]
fn a_cgroup_may_be_named_as_proc_shows_it_and_by_a_glob() {
    let scene = Scene::create();
    let cgroups = ["web-1", "web-2", "db"].map(|name| scene.cgroup.child(name));
    let agents = cgroups.each_ref().map(Agent::start);
    let [one, two, other] = agents
        .each_ref()
        .map(|agent| agent.connect(scene.postgres.address()));
    let _run = scene.inject_at(
        &format!("--cgroup '/{}/web-*'", scene.cgroup.name()),
        "reset",
    );
    assert_eq!([one.read(), two.read()], [RESET, RESET]);
    other.assert_works();
}

/// A socket stays in the cgroup that it was born in.
#[test]
fn a_process_that_moved_after_connecting() {
    let scene = Scene::create();
    let birthplace = Cgroup::create();
    let neighbour = Agent::start(&birthplace);
    let spared = neighbour.connect(scene.postgres.address());
    for by_pid in [false, true] {
        let agent = Agent::start(&birthplace);
        let connection = agent.connect(scene.postgres.address());
        scene.cgroup.adopt(agent.pid);
        let _run = if by_pid {
            scene.inject_at(&format!("--pid {}", agent.pid), "reset")
        } else {
            scene.inject("reset")
        };
        assert_eq!(connection.read(), RESET);
        scene.postgres.wait_for_end_of(&connection);
        spared.assert_works();
    }
}

#[test]
fn a_pid_covers_the_children_it_had_but_not_its_parent() {
    let scene = Scene::create();
    let target = scene.agent.fork();
    let grandchild = target.fork().fork().connect(scene.postgres.address());
    let parent = scene.connect();
    let _run = scene.inject_at(&format!("--pid {}", target.pid), "reset");
    assert_eq!(grandchild.read(), RESET);
    parent.assert_works();
}

#[test]
fn a_pid_covers_the_first_connection_of_a_later_child() {
    let scene = Scene::create();
    let neighbour = Agent::start(&scene.cgroup);
    let _run = scene.inject_at(&format!("--pid {}", scene.agent.pid), "refuse");
    let server = scene.postgres.address();
    assert_eq!(scene.agent.fork().visit(server), REFUSED);
    assert_eq!(scene.agent.fork().fork().visit(server), REFUSED);
    neighbour.fork().connect(server).assert_works();
}

#[test]
fn a_list_of_pids() {
    let scene = Scene::create();
    let agents = [(); 2].map(|()| Agent::start(&scene.cgroup));
    let connections = agents
        .each_ref()
        .map(|agent| agent.connect(scene.postgres.address()));
    let spared = scene.connect();
    let target = format!("--pid {} --pid {}", agents[0].pid, agents[1].pid);
    let _run = scene.inject_at(&target, "reset");
    assert_eq!(
        connections.map(|connection| connection.read()),
        [RESET, RESET]
    );
    spared.assert_works();
}

#[test]
fn a_process_name_is_exact_unless_it_is_a_glob() {
    let scene = Scene::create();
    let name = host::unique_name();
    let agents = [name.clone(), format!("{name}x")].map(|name| Agent::named(&name, &scene.cgroup));
    let [exact, longer] = agents
        .each_ref()
        .map(|agent| agent.connect(scene.postgres.address()));
    let spared = scene.connect();

    let run = scene.inject_at(&format!("--process {name}"), "reset");
    assert_eq!(exact.read(), RESET);
    longer.assert_works();
    run.interrupt();

    let _run = scene.inject_at(&format!("--process '{name}*'"), "reset");
    assert_eq!(longer.read(), RESET);
    spared.assert_works();
}

#[test]
fn a_named_process_is_followed_through_a_restart_in_another_cgroup() {
    let scene = Scene::create();
    let name = host::unique_name();
    let first = Agent::named(&name, &scene.cgroup);
    let mut run = scene.inject_at(&format!("--process {name}"), "refuse");
    drop(first);
    run.wait_for(Event::AgentExited);

    let elsewhere = Cgroup::create();
    let second = Agent::named(&name, &elsewhere);
    run.wait_for_with(Event::AgentJoined, "pid", second.pid);
    assert_eq!(second.visit(scene.postgres.address()), REFUSED);
}

#[test]
fn a_latecomer_to_a_cgroup_is_hit_from_its_first_packet() {
    let scene = Scene::create();
    let mut run = scene.inject("refuse");
    let below = scene.cgroup.child("later");
    let latecomer = Agent::start(&below);
    assert_eq!(latecomer.visit(scene.postgres.address()), REFUSED);
    run.wait_for_with(Event::AgentJoined, "pid", latecomer.pid);
}

#[test]
fn a_share_hits_the_chosen_agents_and_no_others() {
    let scene = Scene::create();
    let swarm = Cgroup::create();
    let agents = [(); 4].map(|()| Agent::start(&swarm));
    let connect = |agent: &Agent| [(); 2].map(|()| agent.connect(scene.postgres.address()));
    let connections = agents.each_ref().map(connect);
    let mut run = scene.inject_at(&format!("--cgroup {swarm} --share 50%"), "reset");

    let mut chosen_agents = 0;
    for (agent, connections) in agents.iter().zip(&connections) {
        let chosen = run.wait_for_with(Event::AgentJoined, "pid", agent.pid)["chosen"] == true;
        chosen_agents += u32::from(chosen);
        for connection in connections {
            assert_eq!(connection.query("select 1") == RESET, chosen);
        }
    }
    assert_eq!(chosen_agents, 2);
}

#[test]
fn a_target_that_dies_with_its_cgroup_does_not_break_the_rollback() {
    let scene = Scene::create();
    for by_pid in [false, true] {
        let doomed = Cgroup::create();
        let agent = Agent::start(&doomed);
        let target = if by_pid {
            format!("--pid {}", agent.pid)
        } else {
            format!("--cgroup {doomed}")
        };
        let connection = agent.connect(scene.postgres.address());
        let mut run = scene.inject_at(&target, "blackhole --for 2s");
        let footprint = Footprint::of(&mut run, &scene.pgchaos);
        connection.send("select 1");
        run.wait_for(Event::Hit);
        drop((agent, doomed));
        run.finish().exits(0).first(Event::RolledBack);
        footprint.assert_gone();
    }
}

#[test]
fn started_agents_each_get_a_name_a_cgroup_and_the_server() {
    let pgchaos = Pgchaos::create();
    let mut run = pgchaos.run(&format!(
        "duration = '60s'
         [target]
         {}
         count = 3
         [[fault]]
         kind = 'reset'
         every = '300ms'",
        Worker::as_target("")
    ));
    let footprint = Footprint::of(&mut run, &pgchaos);
    let mut names = BTreeSet::new();
    for joined in run.wait_for_many(Event::AgentJoined, 3) {
        let name = joined["agent"].as_str().unwrap().to_owned();
        let members = footprint
            .cgroup
            .join("agents")
            .join(&name)
            .join("cgroup.procs");
        let members = std::fs::read_to_string(members).unwrap();
        assert_eq!(members.trim(), joined["pid"].to_string());
        run.wait_for_with(Event::Hit, "agent", &*name);
        names.insert(name);
    }
    assert_eq!(names.len(), 3);

    run.interrupt();
    let read = |file| std::fs::read_to_string(file).unwrap();
    let outputs: Vec<_> = pgchaos.files_in("out").into_iter().map(read).collect();
    let greeted = outputs.iter().filter(|text| text.starts_with("working as"));
    assert_eq!(greeted.collect::<BTreeSet<_>>().len(), 3);
}

//! Agents that reach the server's container by its published port.

use std::process::Command;

use pgchaos_tests::*;

use crate::bridge::assert_each_kind_works;
use crate::commits::{assert_commits_are_cut_exactly, outcomes};
use crate::lab::*;

/// `outcome` is what can be known of a commit under TLS from the host's loopback.
fn assert_faults_reach_the_published_port(lab: &Lab, outcome: &str) {
    let cgroup = Cgroup::create();
    let on_the_host = format!("--cgroup {cgroup} --port 5434");
    let agent = Agent::start(&cgroup);
    let routes = [(&agent, PUBLISHED), (&agent, PUBLISHED_ON_BRIDGE)];
    assert_each_kind_works(lab, &on_the_host, &routes);

    sql("truncate notes");
    let routes = [(&agent_in(WORKERS[0]), PUBLISHED_ON_BRIDGE)];
    assert_each_kind_works(lab, "--compose lab/worker --port 5434", &routes);

    let ended = assert_commits_are_cut_exactly(lab, &on_the_host, 1, |_| {
        let mut psql = Command::new(Postgres::system_binaries().join("psql"));
        psql.args(["-X", &format!("{DSN}?sslmode=require")]);
        psql.in_cgroup(&cgroup);
        psql
    });
    assert_eq!(outcomes(&ended), [outcome]);
}

/// The proxy hides which backend serves a connection, so the probes go on the agent.
#[test]
fn with_the_userland_proxy() {
    assert_faults_reach_the_published_port(&Lab::enter(), "unknown");
}

/// A restart of the engine is slow, so this one tries the other cgroup driver too. It leaves the
/// engine so, and runs last by its name.
#[test]
fn without_the_userland_proxy_and_with_the_driver_cgroupfs() {
    let lab = Lab::enter();
    lab.give_engine(&[
        "--userland-proxy=false",
        "--exec-opt=native.cgroupdriver=cgroupfs",
    ]);
    assert_faults_reach_the_published_port(&lab, "known");
}

//! pgchaos in the image and the DaemonSet that it ships, with no more rights than those give.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Once;

use nix::sys::signal::kill;
use nix::unistd::Pid;
use pgchaos_tests::*;
use serde_json::Value;

use crate::cluster::{self, DATABASE, DSN, api, kubectl, wait_for};
use crate::pod::Pod;

const PODS: &str = "namespaces/pgchaos/pods";

/// The name of the DaemonSet's pod, once one other than `former` runs.
fn running_pod(former: &str) -> String {
    static APPLIED: Once = Once::new();
    APPLIED.call_once(|| {
        let manifest = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../packaging/kubernetes/pgchaos.yaml"
        );
        output_of(&mut kubectl(&["apply", "--validate=false", "-f", manifest]));
    });
    let list = wait_for("pgchaos's pod runs", PODS, |list| {
        let pod = &list["items"][0];
        pod["status"]["containerStatuses"][0]["ready"] == true && pod["metadata"]["name"] != former
    });
    list["items"][0]["metadata"]["name"]
        .as_str()
        .unwrap()
        .into()
}

/// `kubectl exec` of pgchaos with these arguments.
fn in_pod(line: &str) -> Invocation {
    let mut command = kubectl(&[
        "exec",
        "--namespace=pgchaos",
        "daemonset/pgchaos",
        "--",
        "pgchaos",
    ]);
    command.args(shlex::split(line).unwrap());
    command.stdin(std::process::Stdio::null());
    Invocation { command }
}

#[test]
fn it_has_the_rights_that_it_needs() {
    let postgres = cluster::postgres();
    let pod = Pod::of_agent("shop/reached");
    running_pod("");
    let doctor = in_pod("doctor --json").finish().exits(0).stdout();
    let lines: Vec<Value> = serde_json::from_str(&doctor).unwrap();
    for check in [
        "capabilities",
        "eBPF programs",
        "SOCK_DESTROY",
        "pods",
        "gate",
    ] {
        let line = lines.iter().find(|line| line["check"] == check).unwrap();
        assert_eq!(line["status"], "ok", "{line}");
    }

    let agent = pod.agent("main");
    let connection = agent.connect(DATABASE);
    let inject = |fault| in_pod(&format!("inject {fault} --pod shop/reached --json"));
    let run = inject("reset --when after-commit --times 1 --for 30m")
        .start()
        .armed();
    assert_eq!(connection.query("insert into notes values (1)"), RESET);
    interrupt(run).exits(0);

    // The probes go on the server's file, in another pod, and stop a backend of another user.
    let run = inject("reset --when before-commit --times 1 --for 30m")
        .start()
        .armed();
    let mut psql = kubectl(&["exec", "--namespace=shop", "reached", "--"]);
    psql.arg(Postgres::system_binaries().join("psql"));
    psql.args(["sslmode=require", "-c", "insert into notes values (2)"]);
    assert_eq!(psql.output().unwrap().status.code(), Some(2));
    interrupt(run).exits(0);
    assert_eq!(postgres.sql("select n from notes"), [["1"]]);

    inject("throttle --cpu 10% --for 1s").finish().exits(0);
    inject("kill --for 1s").finish().first(Event::Hit);
    pod.wait_for_restarts(1);

    fs::write("/etc/pgchaos/stop", "").unwrap();
    let stopped = inject("reset").finish();
    fs::remove_file("/etc/pgchaos/stop").unwrap();
    stopped.exits(2).says("/etc/pgchaos/stop");
    let everything = in_pod("inject reset --pod '*/*'").finish();
    everything.exits(2).says("includes pgchaos itself");
}

#[test]
fn nothing_is_left_when_pgchaos_or_its_pod_is_killed() {
    let postgres = cluster::postgres();
    let pod = Pod::of_agent("shop/left");
    let agent = pod.agent("main");
    for kills_the_pod in [false, true] {
        let own_pod = running_pod("");
        // An orphaned backend, a frozen pod and a demoted server would each outlast a bare kill.
        let experiment = format!(
            "name = 'lasting'\nduration = '30m'\ntarget.pod = 'shop/left'\npostgres.dsn = '{DSN}'
             fault = [{{ kind = 'orphan' }}, {{ kind = 'freeze' }}, {{ kind = 'demote' }}]"
        );
        fs::write("/etc/pgchaos/lasting.toml", experiment).unwrap();
        let connection = agent.connect(DATABASE);
        let mut run = in_pod("run /etc/pgchaos/lasting.toml --json")
            .start()
            .armed();
        for fault in 0..2 {
            run.wait_for_with(Event::Hit, "fault", fault);
        }
        eventually("the server is demoted", || {
            !postgres.traces_of_faults().is_empty()
        });
        assert!(postgres.has_backend(&connection));
        assert_eq!(frozen_cgroups().len(), 1);
        let (id, pgchaos) = id_and_pid(&mut run);
        let objects = BpfObjects::held_by(pgchaos.cast_unsigned());
        assert!(!objects.remaining().is_empty());

        if kills_the_pod {
            kill_container_of(pgchaos);
            api(
                "DELETE",
                &format!("{PODS}/{own_pod}?gracePeriodSeconds=0"),
                Value::Null,
            );
        } else {
            kill(Pid::from_raw(pgchaos), Signal::SIGKILL).unwrap();
        }
        none_left("eBPF objects", || objects.remaining());
        none_left("frozen cgroups", frozen_cgroups);
        none_left("changes to the server", || postgres.traces_of_faults());
        postgres.wait_for_end_of(&connection);
        let own = [
            Cgroup::mount().join(format!("pgchaos-{id}")),
            Path::new("/run/pgchaos/runs").join(&id),
        ];
        none_left("the run's folders", || {
            Vec::from_iter(own.iter().filter(|it| it.exists()))
        });
        agent
            .connect(DATABASE)
            .query("insert into notes values (1)")
            .unwrap();
        if kills_the_pod {
            running_pod(&own_pod);
        }
    }
}

fn frozen_cgroups() -> Vec<String> {
    let mut grep = Command::new("grep");
    grep.args(["-rlx", "1", "--include=cgroup.freeze"])
        .arg(Cgroup::mount());
    let found = String::from_utf8(grep.output().unwrap().stdout).unwrap();
    found.lines().map(String::from).collect()
}

/// Of a run in the pod. It is found by its guardian, whose cgroup has to be outside the pod's.
fn id_and_pid(run: &mut Run) -> (String, i32) {
    let id = run.wait_for(Event::Started)["run"]
        .as_str()
        .unwrap()
        .to_owned();
    let members = Cgroup::mount().join(format!("pgchaos-{id}/guardian/cgroup.procs"));
    let guardian = fs::read_to_string(members).unwrap().trim().parse().unwrap();
    let guardian = procfs::process::Process::new(guardian).unwrap();
    (id, guardian.stat().unwrap().ppid)
}

/// kubectl passes no signal on.
fn interrupt(mut run: Run) -> Ended {
    kill(Pid::from_raw(id_and_pid(&mut run).1), Signal::SIGINT).unwrap();
    run.finish()
}

/// All its processes at once and without warning, as the out-of-memory killer ends a container.
fn kill_container_of(pid: i32) {
    let cgroup = fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap();
    let cgroup = Cgroup::mount().join(cgroup.trim().strip_prefix("0::/").unwrap());
    assert!(cgroup.to_string_lossy().contains("kubepods"), "{cgroup:?}");
    fs::write(cgroup.join("cgroup.kill"), "1").unwrap();
}

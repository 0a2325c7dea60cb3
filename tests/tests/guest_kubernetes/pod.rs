//! A pod of the tests, whose containers run the guest's programs as an unprivileged user.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use pgchaos_tests::*;
use serde_json::{Value, json};

use crate::cluster::{DATABASE, FOLDER, api, wait_for};

/// It is deleted on drop.
pub struct Pod {
    /// `NAMESPACE/NAME`.
    pub name: String,
}

/// Runs a line of the shell.
pub fn container(name: &str, line: &str) -> Value {
    let mount = |name: &str| json!({"name": name, "mountPath": format!("/{name}")});
    json!({
        "name": name,
        "image": "localhost/test:1",
        "command": ["sh", "-c", line],
        "env": [
            {"name": "PGHOST", "value": DATABASE.ip()},
            {"name": "PGUSER", "value": "postgres"},
        ],
        "volumeMounts": (["usr", "tmp", "agent", "pipes"].map(mount)),
    })
}

/// Runs `test-agent`, for [`Pod::agent`] to drive.
pub fn agent_container(name: &str) -> Value {
    let line = format!("exec /agent </pipes/{name}.in >/pipes/{name}.out");
    container(name, &line)
}

impl Pod {
    /// With one container, `main`.
    pub fn of_agent(name: &str) -> Self {
        Self::start(name, json!({"containers": [agent_container("main")]}))
    }

    /// With `main`, and the sidecar `side`: an init container that goes on running.
    pub fn with_sidecar(name: &str) -> Self {
        let (main, mut side) = (agent_container("main"), agent_container("side"));
        side["restartPolicy"] = "Always".into();
        Self::start(
            name,
            json!({"containers": [main], "initContainers": [side]}),
        )
    }

    /// Returns once its containers run.
    pub fn start(name: &str, mut spec: Value) -> Self {
        let pod = Self { name: name.into() };
        let pipes = pod.pipes();
        let _of_a_namesake = fs::remove_dir_all(&pipes);
        fs::create_dir_all(&pipes).unwrap();
        let names = ["main.in", "main.out", "side.in", "side.out"];
        output_of(
            Command::new("mkfifo")
                .arg("-m666")
                .args(names)
                .current_dir(&pipes),
        );
        let volume = |(name, path)| json!({"name": name, "hostPath": {"path": path}});
        let volumes = [
            ("usr", "/usr".into()),
            ("tmp", "/tmp".into()),
            ("agent", host::built("test-agent")),
            ("pipes", pipes),
        ];
        spec["volumes"] = volumes.map(volume).to_vec().into();
        spec["securityContext"] = json!({
            "runAsUser": host::unprivileged_user().uid.as_raw(),
            "seccompProfile": {"type": "RuntimeDefault"},
        });
        spec["terminationGracePeriodSeconds"] = 1.into();
        let (namespace, name) = name.split_once('/').unwrap();
        let body = json!({"metadata": {"name": name, "labels": {"name": name}}, "spec": spec});
        api("POST", &format!("namespaces/{namespace}/pods"), body);
        pod.wait_for_restarts(0);
        pod
    }

    /// Waits until all its containers run, the first that is no sidecar after so many restarts.
    #[track_caller]
    pub fn wait_for_restarts(&self, count: u64) -> Value {
        wait_for(&format!("{} runs", self.name), &self.path(), |pod| {
            let all = pod["status"]["containerStatuses"].as_array();
            all.is_some_and(|all| {
                all[0]["restartCount"].as_u64() >= Some(count)
                    && all.iter().all(|it| it["state"]["running"].is_object())
            })
        })
    }

    /// When this is dropped, the container exits and the kubelet restarts it.
    pub fn agent(&self, container: &str) -> Agent {
        let relay = r#"exec 3>"$0.in" 4<"$0.out"; cat <&4 3>&- & exec cat >&3"#;
        let mut shell = Command::new("sh");
        Agent::from_command(shell.args(["-c", relay]).arg(self.pipes().join(container)))
    }

    /// Returns once its containers have ended, and its name is free.
    pub fn delete(self) {
        let path = self.path();
        drop(self);
        wait_for("the pod is gone", &path, |answer| answer["code"] == 404);
    }

    fn path(&self) -> String {
        format!("namespaces/{}", self.name.replace('/', "/pods/"))
    }

    fn pipes(&self) -> PathBuf {
        [FOLDER, "pipes", &self.name].iter().collect()
    }
}

impl Drop for Pod {
    fn drop(&mut self) {
        api("DELETE", &self.path(), Value::Null);
    }
}

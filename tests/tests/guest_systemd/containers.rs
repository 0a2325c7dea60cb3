//! A Podman container as the target, with network, PID and cgroup namespaces of its own.

use std::path::Path;
use std::process::Command;

use pgchaos_tests::*;
use tempfile::TempDir;

const STORE: &str = "/var/lib/containers";

/// It needs no image: the agent and the libraries are the guest's, mounted into an empty root.
struct Container {
    name: String,
    root: TempDir,
}

impl Container {
    fn new() -> Self {
        host::require_guest();
        // Podman's store cannot live on the overlay that is the guest's root.
        std::fs::create_dir_all(STORE).unwrap();
        output_of(Command::new("mount").args(["-t", "tmpfs", "tmpfs", STORE]));
        Self {
            name: host::unique_name(),
            root: host::scratch_folder(),
        }
    }

    fn start(&self, network: &Namespace) -> Agent {
        let mut podman = Command::new(host::program("podman"));
        podman.args([
            "run",
            "--runtime=runc",
            "--interactive",
            "--log-driver=none",
        ]);
        podman.args([
            "--name",
            &self.name,
            "--network",
            &format!("ns:{}", network.path()),
        ]);
        for folder in ["/usr", "/lib", "/lib64"] {
            if Path::new(folder).exists() {
                podman.arg(format!("--volume={folder}:{folder}:ro"));
            }
        }
        podman.arg(format!(
            "--volume={}:/agent:ro",
            host::built("test-agent").display()
        ));
        Agent::from_command(podman.arg("--rootfs").arg(self.root.path()).arg("/agent"))
    }

    fn id(&self) -> String {
        output_of(Command::new("podman").args(["inspect", "--format={{.Id}}", &self.name]))
    }

    fn remove(&self) {
        let remove = ["rm", "--force", "--time=0", &self.name];
        let _ = Command::new("podman").args(remove).output();
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        self.remove();
    }
}

#[test]
fn a_container_is_shown_hit_by_name_or_id_and_followed() {
    let container = Container::new();
    let nat = Nat::create();
    let scene = Scene::around(Postgres::start_with(&PostgresOptions {
        namespace: Some(&nat.server),
        ..Default::default()
    }));
    let server = scene.postgres.address_on(Nat::SERVER_V4);
    let agent = container.start(&nat.agent);
    assert_eq!(agent.pid, 1);
    let (id, connection) = (container.id(), agent.connect(server));

    let ps = scene
        .pgchaos
        .call(&format!("ps --json --port {}", server.port()));
    let rows: serde_json::Value = serde_json::from_str(&ps.finish().stdout()).unwrap();
    let shown = rows[0]["container"].as_str().unwrap();
    assert!(shown == container.name || id.starts_with(shown), "{shown}");

    let neighbour = Agent::start_in(&scene.cgroup, &nat.agent);
    let spared = neighbour.connect(server);
    let run = scene.inject_at(&format!("--container {}", &id[..12]), "reset");
    assert_eq!(connection.read(), RESET);
    scene.postgres.wait_for_end_of(&connection);
    spared.assert_works();
    run.interrupt();

    let mut run = scene.inject_at(
        &format!("--container {}", container.name),
        "refuse --for 10m",
    );
    assert_eq!(agent.fork().visit(server), REFUSED);
    container.remove();
    run.wait_for(Event::AgentExited);
    let successor = container.start(&nat.agent);
    run.wait_for_many(Event::AgentJoined, 2);
    assert_eq!(successor.visit(server), REFUSED);
    neighbour.connect(server).assert_works();
}

//! The cluster that all the tests share, with Postgres in a pod behind a Service.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use pgchaos_tests::*;
use serde_json::{Value, json};

use crate::pod::{Pod, container};

pub const FOLDER: &str = "/run/node";
/// The Service's. The server itself listens on another port.
pub const DATABASE: SocketAddr =
    SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::new(10, 96, 0, 20), 5432));
pub const DSN: &str = "postgresql://postgres@10.96.0.20/postgres";

/// Starts the cluster if need be, and gives its server with an empty table `notes (n int)`.
pub fn postgres() -> &'static Postgres {
    static SERVER: LazyLock<Postgres> = LazyLock::new(|| {
        start_node();
        start_database()
    });
    SERVER.sql("drop table if exists notes; create table notes (n int)");
    &SERVER
}

/// On the node, aimed at the Service's port. Returns once the fault is armed.
#[track_caller]
pub fn inject(pgchaos: &Pgchaos, pods: &str, fault: &str) -> Run {
    let line = format!("inject {fault} --pod '{pods}' --seed 7 --json");
    pgchaos.call(&line).start().armed()
}

fn start_node() {
    host::require_guest();
    let has_systemd = Path::new("/run/systemd/system").exists();
    let driver = if has_systemd { "systemd" } else { "cgroupfs" };
    fs::create_dir_all(FOLDER).unwrap();
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/guest_kubernetes/node.sh");
    output_of(
        Command::new("sh")
            .arg(script)
            .arg(driver)
            .current_dir(FOLDER),
    );
    for name in ["shop", "blog"] {
        api("POST", "namespaces", json!({"metadata": {"name": name}}));
    }
    wait_for("the node is ready", "nodes/node", |node| {
        let mut conditions = node["status"]["conditions"]
            .as_array()
            .into_iter()
            .flatten();
        conditions.any(|it| it["type"] == "Ready" && it["status"] == "True")
    });
}

/// The pod takes over a stopped server's folder, so the harness still reaches its Unix socket.
fn start_database() -> Postgres {
    let mut postgres = Postgres::start_with_tls();
    postgres.stop();
    let (folder, port) = (postgres.socket_folder(), postgres.port);
    let access = "local all all trust\nhost all all all trust\n";
    fs::write(folder.join("data/pg_hba.conf"), access).unwrap();
    let program = Postgres::system_binaries().join("postgres");
    let (program, folder) = (program.display(), folder.display());
    let line = format!("exec {program} -D {folder}/data -k {folder} -p {port} -h '*'");
    let pod = Pod::start(
        "default/db",
        json!({"containers": [container("db", &line)]}),
    );
    std::mem::forget(pod);
    let service = json!({
        "metadata": {"name": "db"},
        "spec": {
            "clusterIP": DATABASE.ip(),
            "selector": {"name": "db"},
            "ports": [{"port": DATABASE.port(), "targetPort": port}],
        },
    });
    api("POST", "namespaces/default/services", service);
    eventually("the Service leads to the server", || {
        TcpStream::connect_timeout(&DATABASE, Duration::from_secs(2)).is_ok()
    });
    let mut is_ready = Command::new(Postgres::system_binaries().join("pg_isready"));
    is_ready.args(["--quiet", "--dbname", DSN]);
    eventually("the server is ready", || {
        is_ready.status().unwrap().success()
    });
    postgres
}

/// Emulated, this takes seconds to start, so the tests use it only where a user would.
pub fn kubectl(arguments: &[&str]) -> Command {
    let mut kubectl = Command::new("kubectl");
    kubectl.env("KUBECONFIG", format!("{FOLDER}/kubeconfig"));
    kubectl.args(arguments);
    kubectl
}

/// `path` is below /api/v1. Only a GET or a DELETE may find nothing.
#[track_caller]
pub fn api(method: &str, path: &str, body: Value) -> Value {
    let mut curl = Command::new("curl");
    curl.args(["-sS", "--cacert", "cert.pem", "-X", method]);
    // On a busy host the server gives up on a slow handshake.
    curl.args(["--retry", "5", "--retry-all-errors"]);
    curl.args(["-H", "Authorization: Bearer test"]);
    if !body.is_null() {
        curl.args(["--json", &body.to_string()]);
    }
    curl.arg(format!("https://127.0.0.1:6443/api/v1/{path}"));
    let answer: Value = serde_json::from_str(&output_of(curl.current_dir(FOLDER))).unwrap();
    let is_missing = method != "POST" && answer["code"] == 404;
    assert!(answer["status"] != "Failure" || is_missing, "{answer}");
    answer
}

/// Gives the object once it fits.
#[track_caller]
pub fn wait_for(what: &str, path: &str, fits: impl Fn(&Value) -> bool) -> Value {
    let deadline = std::time::Instant::now() + 2 * patience();
    loop {
        let object = api("GET", path, Value::Null);
        if fits(&object) {
            return object;
        }
        if std::time::Instant::now() > deadline {
            let logs = ["-n20", "kubelet.log", "containerd.log"];
            let logs = output_of(Command::new("tail").args(logs).current_dir(FOLDER));
            panic!("gave up waiting until {what}: {object:#}\n{logs}");
        }
        // Each question takes processor time from the kubelet.
        std::thread::sleep(Duration::from_secs(2));
    }
}

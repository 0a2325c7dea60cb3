//! The proxies that pgchaos is compared with. Both pass everything.

use std::net::{Ipv4Addr, TcpStream};
use std::process::{Command, Stdio};

use pgchaos_tests::{Postgres, Process, Scene, Signal, eventually, host};
use serde_json::json;

pub struct Proxy {
    pub name: &'static str,
    pub port: u16,
    _process: Process,
}

impl Proxy {
    /// socat, and Toxiproxy if `TOXIPROXY` is the path of its server.
    pub fn all(scene: &Scene) -> Vec<Self> {
        let server = scene.postgres.address();
        let port = Postgres::free_port();
        let mut socat = Command::new(host::program("socat"));
        socat.arg(format!(
            "TCP4-LISTEN:{port},bind=127.0.0.1,fork,nodelay,backlog=64"
        ));
        socat.arg(format!("TCP4:{server},nodelay"));
        let mut proxies = vec![Self::start("socat", port, socat)];

        if let Some(program) = std::env::var_os("TOXIPROXY") {
            let (port, api) = (Postgres::free_port(), Postgres::free_port().to_string());
            let listen = format!("127.0.0.1:{port}");
            let config = json!([{"name": "postgres", "listen": listen, "upstream": server}]);
            scene.pgchaos.write("toxiproxy.json", &config.to_string());
            let mut toxiproxy = Command::new(program);
            toxiproxy.args(["-host", "127.0.0.1", "-port", &api, "-config"]);
            toxiproxy.arg(scene.pgchaos.path("toxiproxy.json"));
            toxiproxy.env("LOG_LEVEL", "fatal");
            proxies.push(Self::start("Toxiproxy", port, toxiproxy));
        }
        proxies
    }

    fn start(name: &'static str, port: u16, mut command: Command) -> Self {
        command.stdout(Stdio::null()).stderr(Stdio::null());
        let process = Process::spawn(&mut command, Signal::SIGKILL);
        eventually(&format!("{name} listens"), || {
            TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok()
        });
        Self {
            name,
            port,
            _process: process,
        }
    }
}

//! A running `pgchaos daemon`, and a client of its API on a bare socket.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use serde_json::Value;

use crate::{Ended, Invocation, Pgchaos, Run, Signal, eventually, patience};

pub const TOKEN: &str = "a-token-for-the-tests";

/// On drop it is stopped as systemd would stop it.
pub struct Daemon {
    run: Run,
    pub socket: PathBuf,
    /// Such as `http://127.0.0.1:4242`, if it was given `--listen`.
    pub url: Option<String>,
}

impl Daemon {
    /// Its socket, `state` and `experiments` are in the folder of `pgchaos`, and its token is
    /// [`TOKEN`].
    #[track_caller]
    pub fn start(pgchaos: &Pgchaos, flags: &str) -> Self {
        Self::start_from(Self::invocation(pgchaos, flags))
    }

    /// For a test that changes its environment or its place before [`Self::start_from`].
    pub fn invocation(pgchaos: &Pgchaos, flags: &str) -> Invocation {
        std::fs::create_dir_all(pgchaos.path("experiments")).unwrap();
        let line = format!("daemon --state-dir state --experiments experiments {flags}");
        pgchaos.call(&line).env("PGCHAOS_TOKEN", TOKEN)
    }

    /// Returns once it listens.
    #[track_caller]
    pub fn start_from(invocation: Invocation) -> Self {
        let has_port = invocation.command.get_args().any(|word| word == "--listen");
        let mut run = invocation.start();
        let mut addresses = Vec::new();
        eventually("the daemon listens", || {
            assert!(!run.has_ended(), "the daemon ended");
            let said = run.stderr();
            let lines = said.split_inclusive('\n');
            let said =
                lines.filter_map(|line| line.strip_prefix("listening on ")?.strip_suffix('\n'));
            addresses = said.map(str::to_owned).collect();
            addresses.len() > usize::from(has_port)
        });
        Self {
            run,
            socket: addresses[0].strip_prefix("unix:").unwrap().into(),
            url: addresses.get(1).cloned(),
        }
    }

    pub fn pid(&self) -> u32 {
        self.run.pid()
    }

    /// The process of each live run.
    pub fn workers(&self) -> Vec<u32> {
        workers_of(self.pid())
    }

    pub fn signal(&mut self, signal: Signal) {
        self.run.signal(signal);
    }

    #[track_caller]
    pub fn end_with(mut self, signal: Signal) -> Ended {
        self.signal(signal);
        self.run.finish()
    }

    /// As root, on the socket.
    pub fn api(&self) -> Api {
        Api::on_socket(&self.socket)
    }

    /// Over plain TCP, as yet with no token.
    #[track_caller]
    pub fn port(&self) -> Api {
        let address = self
            .url
            .as_ref()
            .and_then(|url| url.strip_prefix("http://"));
        Api {
            address: Address::Port(address.expect("the daemon has no plain port").into()),
            headers: Vec::new(),
        }
    }
}

/// A route that begins with `/` is taken whole; the others are under `/api/chaos/`.
#[derive(Clone)]
pub struct Api {
    address: Address,
    headers: Vec<String>,
}

#[derive(Clone)]
enum Address {
    Socket(PathBuf),
    Port(String),
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub text: String,
}

impl Api {
    pub fn on_socket(path: impl Into<PathBuf>) -> Self {
        Self {
            address: Address::Socket(path.into()),
            headers: Vec::new(),
        }
    }

    pub fn with(mut self, header: &str) -> Self {
        self.headers.push(format!("{header}\r\n"));
        self
    }

    pub fn with_token(self) -> Self {
        self.with(&format!("Authorization: Bearer {TOKEN}"))
    }

    #[track_caller]
    pub fn get(&self, route: &str) -> Value {
        self.send("GET", route, "").json(200)
    }

    /// Gives the run, once it is armed.
    #[track_caller]
    pub fn start(&self, route: &str, body: &Value) -> Value {
        self.post(route, body).json(201)
    }

    pub fn post(&self, route: &str, body: &Value) -> Reply {
        self.send("POST", route, &body.to_string())
    }

    #[track_caller]
    pub fn remove(&self, run: &Value) -> Value {
        let route = format!("injections/{}", id_of(run));
        self.send("DELETE", &route, "").json(200)
    }

    /// The run, as it is now.
    #[track_caller]
    pub fn look_at(&self, run: &Value) -> Value {
        self.get(&format!("runs/{}", id_of(run)))
    }

    /// The run, once it has ended.
    #[track_caller]
    pub fn wait_for(&self, run: &Value) -> Value {
        let ended = self.get(&format!(
            "runs/{}?wait={}s",
            id_of(run),
            patience().as_secs()
        ));
        assert!(ended["ended"].is_string(), "it has not ended: {ended}");
        ended
    }

    pub fn send(&self, method: &str, route: &str, body: &str) -> Reply {
        let (mut reply, mut rest) = self.open(method, route, body);
        rest.read_to_string(&mut reply.text).unwrap();
        reply
    }

    /// Returns once the daemon has taken the listener on.
    #[track_caller]
    pub fn listen(&self, route: &str) -> impl Iterator<Item = Value> + use<> {
        let (reply, rest) = self.open("GET", route, "");
        assert!(reply.head.contains("text/event-stream"), "{reply:?}");
        let event =
            |line: String| Some(serde_json::from_str(line.strip_prefix("data: ")?).unwrap());
        rest.lines().map(Result::unwrap).filter_map(event)
    }

    /// Sends the request, and leaves the answer unread.
    pub fn request(&self, method: &str, route: &str, body: &str) -> Box<dyn Read + Send> {
        let prefix = if route.starts_with('/') {
            ""
        } else {
            "/api/chaos/"
        };
        let host = match &self.address {
            Address::Socket(_) => "localhost",
            Address::Port(address) => address,
        };
        // An answer to HTTP/1.0 is never chunked, and ends with the connection.
        let request = format!(
            "{method} {prefix}{route} HTTP/1.0\r\nHost: {host}\r\nContent-Length: {}\r\n{}\r\n{body}",
            body.len(),
            self.headers.concat()
        );
        match &self.address {
            Address::Socket(path) => {
                let mut stream = UnixStream::connect(path).unwrap();
                stream.set_read_timeout(Some(2 * patience())).unwrap();
                stream.write_all(request.as_bytes()).unwrap();
                Box::new(stream)
            }
            Address::Port(address) => {
                let mut stream = TcpStream::connect(address).unwrap();
                stream.set_read_timeout(Some(2 * patience())).unwrap();
                stream.write_all(request.as_bytes()).unwrap();
                Box::new(stream)
            }
        }
    }

    fn open(&self, method: &str, route: &str, body: &str) -> (Reply, impl BufRead + use<>) {
        let mut answer = BufReader::new(self.request(method, route, body));
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(answer.read_line(&mut head).unwrap(), 0, "no answer: {head}");
        }
        let reply = Reply {
            status: head.split(' ').nth(1).unwrap().parse().unwrap(),
            head: head.to_lowercase(),
            text: String::new(),
        };
        (reply, answer)
    }
}

impl Reply {
    #[track_caller]
    pub fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        assert!(self.head.contains("application/json"), "{self:?}");
        serde_json::from_str(&self.text).unwrap()
    }

    #[track_caller]
    pub fn is_refused(&self, status: u16, code: &str, cause: &str) {
        let error = self.json(status);
        assert_eq!(error["code"], code, "{error}");
        assert!(error["error"].as_str().unwrap().contains(cause), "{error}");
    }
}

#[track_caller]
pub fn id_of(run: &Value) -> &str {
    run["id"].as_str().unwrap()
}

pub fn workers_of(daemon: u32) -> Vec<u32> {
    let all = procfs::process::all_processes().unwrap();
    let stats = all.filter_map(|process| process.ok()?.stat().ok());
    let children = stats.filter(|stat| stat.ppid == daemon.cast_signed());
    children.map(|stat| stat.pid.cast_unsigned()).collect()
}

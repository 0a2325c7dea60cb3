//! The agent that a test drives step by step.

use std::io::{self, Write};
use std::process::{self, Child, Command, ExitCode, Stdio};

use pgchaos_tests::client::{Client, Login};
use pgchaos_tests::script::{Action, Channel, Request};
use pgchaos_tests::{Answer, patience};
use socket2::{Domain, SockAddr, Socket, Type};

pub fn run() -> ExitCode {
    let mut agent = Agent::default();
    for line in io::stdin().lines() {
        let answer = agent.obey(serde_json::from_str(&line.unwrap()).unwrap());
        println!("{}", serde_json::to_string(&answer).unwrap());
    }
    ExitCode::SUCCESS
}

#[derive(Default)]
struct Agent {
    connections: Vec<Client>,
    children: Vec<(Channel, Child)>,
}

impl Agent {
    fn obey(&mut self, request: Request) -> Answer {
        match request {
            Request::Hello => row(&[&process::id()]),
            Request::Connect { server, within } => {
                let client = Client::connect(&server.into(), &Login::default(), within)?;
                let local = client.socket.local_addr()?.as_socket().unwrap();
                let answer = row(&[&self.connections.len(), &client.backend, &local]);
                self.connections.push(client);
                answer
            }
            Request::ConnectLocally(path) => {
                let client =
                    Client::connect(&SockAddr::unix(path)?, &Login::default(), patience())?;
                let answer = row(&[&self.connections.len(), &client.backend, &"0.0.0.0:0"]);
                self.connections.push(client);
                answer
            }
            Request::On(connection, action) => act(&mut self.connections[connection], action),
            Request::Fork => {
                let mut command = Command::new("/proc/self/exe");
                let mut child = command
                    .stdin(Stdio::piped())
                    .stdout(Stdio::piped())
                    .spawn()?;
                self.children.push((Channel::to(&mut child), child));
                row(&[&(self.children.len() - 1)])
            }
            Request::Child(child, request) => self.children[child].0.ask(&request),
        }
    }
}

fn act(client: &mut Client, action: Action) -> Answer {
    match action {
        Action::Read(within) => return client.read(within),
        Action::Cancel => return client.cancel(),
        Action::Write(bytes) => client.socket.write_all(&bytes)?,
        Action::Send(sql) => client.send(&sql)?,
        Action::Abandon => client.socket = Socket::new(Domain::UNIX, Type::STREAM, None)?,
        Action::SetUserTimeout(timeout) => client.socket.set_tcp_user_timeout(Some(timeout))?,
    }
    Ok(Vec::new())
}

fn row(values: &[&dyn ToString]) -> Answer {
    Ok(vec![values.iter().map(|value| value.to_string()).collect()])
}

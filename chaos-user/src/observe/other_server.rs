//! Looks for a Postgres that started agents use in place of the one that they were given.
//!
//! The kernel programs see only the ports of the experiment, so this asks the agents' own sockets.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use socket2::Socket;
use tokio::sync::mpsc;

use crate::history::{Event, port_of_socket};
use crate::target::{Cgroup, Process, Servers, database_in_title};

/// Those of Postgres, of PgBouncer, and of hosted poolers.
const USUAL_PORTS: [u16; 5] = [5432, 5433, 6432, 6543, 25060];
/// A connection of `psql` lasts little longer.
const SHORTEST_REST: Duration = Duration::from_millis(3);
const LONGEST_REST: Duration = Duration::from_secs(1);
/// Agents mostly connect as they start, so with each second a rest lasts so many more searches.
const REST_PER_SEARCH: f64 = 20.0;

/// The search ends when this is dropped.
pub struct OtherServerSearch {
    pub found: mpsc::Receiver<Event>,
}

impl OtherServerSearch {
    /// `agents` holds a cgroup for each. `known` are the ports of the experiment.
    pub fn start(agents: Cgroup, known: Vec<u16>) -> Result<Self> {
        let (sender, found) = mpsc::channel(1);
        let search = move || {
            let began = Instant::now();
            let mut is_postgres = known.iter().map(|&port| (port, false)).collect();
            while !sender.is_closed() {
                let turn = Instant::now();
                if let Some(event) = look(&agents, &known, &mut is_postgres) {
                    return drop(sender.try_send(event));
                }
                let searches = REST_PER_SEARCH * (1.0 + began.elapsed().as_secs_f64());
                let rest = SHORTEST_REST + turn.elapsed().mul_f64(searches);
                std::thread::sleep(rest.min(LONGEST_REST));
            }
        };
        let thread = std::thread::Builder::new().name("other-server".into());
        thread
            .spawn(search)
            .context("cannot watch the agents' sockets")?;
        Ok(Self { found })
    }
}

fn look(agents: &Cgroup, known: &[u16], is_postgres: &mut HashMap<u16, bool>) -> Option<Event> {
    let cgroups = agents.with_descendants().into_iter();
    cgroups.filter(|it| it != agents).find_map(|agent| {
        let mut sockets = agent.pids().into_iter().flat_map(Process::copy_sockets);
        let place = sockets.find_map(|socket| place_of(socket.ok()?, known, is_postgres))?;
        let agent = agent.folder.file_name()?.to_string_lossy().into_owned();
        Some(Event::OtherDatabase { agent, place })
    })
}

fn place_of(socket: Socket, known: &[u16], is_postgres: &mut HashMap<u16, bool>) -> Option<String> {
    let (own, peer) = (socket.local_addr().ok()?, socket.peer_addr().ok()?);
    // While the copy is open, the agent's own close would not end the connection.
    drop(socket);
    if let Some(path) = peer.as_pathname() {
        let is_other = !known.contains(&port_of_socket(path.to_str()?)?);
        return is_other.then(|| format!("the Postgres at {}", path.display()));
    }
    let (client, server): (SocketAddr, SocketAddr) = own.as_socket().zip(peer.as_socket())?;
    let port = server.port();
    let is_it = is_postgres
        .entry(port)
        .or_insert_with(|| USUAL_PORTS.contains(&port) || Servers::find().ports.contains(&port));
    is_it.then(|| {
        let backend = Servers::find().backend_of(client, server);
        match backend.and_then(database_in_title) {
            Some(database) => format!("the database `{database}` at {server}"),
            None => format!("the Postgres at {server}"),
        }
    })
}

//! Whether the evidence is about the agents: the observer may be on another server or database than
//! they are, or be unable to see them there.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use chaos_ebpf::DATABASE;
use itertools::Itertools;

use super::RunState;
use super::outcome::A_DATABASE;
use super::run_state::{Connection, ServerAddress, View};
use super::words::some_of;
use crate::experiment;
use crate::history::port_of_socket;

/// A connection that lasts this long is in a sample, unless something stands in between.
const SURE_TO_BE_SAMPLED: f64 = 2.5;

/// What the experiment's queries need before their answers say anything about the agents.
pub fn needed_for_data(run: &RunState) -> Option<String> {
    let view = run.backends.view.as_ref()?;
    let servers = UsedServers::of(run, view);
    if servers.observed.is_empty() && !servers.others.is_empty() {
        return Some(servers.needs(view));
    }
    let observed = connections(run).filter(|it| servers.has(it));
    let others = other_databases(run, view, observed.collect())?;
    let here = &view.database;
    Some(match &others[..] {
        [] => format!("agents that use the database `{here}`, which none was seen to"),
        _ => format!(
            "a dsn for the database that the agents used, `{}`; this one names `{here}`",
            some_of(&others)
        ),
    })
}

/// What the samples of the backends need before they can show those of the agents.
pub fn needed_for_backends(run: &RunState) -> Option<String> {
    let backends = &run.backends;
    if backends.sampled.is_none() {
        return Some(A_DATABASE.into());
    }
    let view = backends.view.as_ref()?;
    let servers = UsedServers::of(run, view);
    let hit = || connections(run).filter(|it| it.hit.is_some());
    if !servers.others.is_empty()
        && (servers.observed.is_empty() || hit().any(|it| !servers.has(it)))
    {
        return Some(servers.needs(view));
    }
    let is_unlisted = |it: &Connection| view.database_of(it).is_none();
    if view.hidden > 0 && (hit().any(is_unlisted) || connections(run).all(is_unlisted)) {
        return Some(
            "a role in the dsn that may see the agents' backends: grant it pg_read_all_stats"
                .into(),
        );
    }
    (connections(run).next().is_none() && view.sessions.is_empty())
        .then(|| "agents that connect to the server; none was seen to".into())
}

/// The servers that the agents used beside the observed one.
pub fn other_places(run: &RunState) -> Option<String> {
    let others = &UsedServers::of(run, run.backends.view.as_ref()?).others;
    let place = some_of(others);
    (!others.is_empty())
        .then(|| format!("the agents used the server at {place}, which was not observed"))
}

/// A run whose faults are all on other services has no need of the disposable server.
pub fn unused_server(run: &RunState) -> Option<String> {
    let (agent, place) = run.other_database.as_ref()?;
    let mut faults = run.plan.faults.iter();
    (run.plan.postgres.server == experiment::Server::Disposable && connections(run).next().is_none() && faults.any(|it| it.service == experiment::DATABASE))
        .then(|| format!("{agent} used {place}, and no agent used the disposable server. Have them read DATABASE_URL, or name their database with --dsn"))
}

/// Those to the database on which an agent got in.
fn connections(run: &RunState) -> impl Iterator<Item = &Connection> {
    let agents = run.agents.values();
    let all = agents.flat_map(|agent| agent.connections_to(DATABASE));
    all.filter(|it| it.was_answered)
}

fn was_sure_to_be_sampled(run: &RunState, connection: &Connection) -> bool {
    connection.ended().unwrap_or(run.end()) - connection.opened > SURE_TO_BE_SAMPLED
}

/// The addresses that the agents connected to.
pub struct UsedServers {
    observed: BTreeSet<ServerAddress>,
    others: BTreeSet<ServerAddress>,
}

impl UsedServers {
    fn of<'a>(run: &'a RunState, view: &View) -> &'a Self {
        run.used_servers.get_or_init(|| {
            let used = connections(run).filter_map(|it| Some((it.server.clone()?, it)));
            let by_address = used.into_group_map();
            let is_observed = |it: &ServerAddress| leads_here(run, view, it, &by_address[it]);
            let (observed, others) = by_address.keys().cloned().partition(is_observed);
            Self { observed, others }
        })
    }

    fn has(&self, connection: &Connection) -> bool {
        (connection.server.as_ref()).is_none_or(|it| self.observed.contains(it))
    }

    fn needs(&self, view: &View) -> String {
        let reached = view.reached_at.map(|it| format!("; this one led to {it}"));
        let (others, reached) = (some_of(&self.others), reached.unwrap_or_default());
        format!("a dsn for the server that the agents used, at {others}{reached}")
    }
}

/// A backend with a connection's port or PID is proof. Brief connections and relayed ones leave none, and
/// then the address and the server's count of sessions must agree.
fn leads_here(run: &RunState, view: &View, address: &ServerAddress, used: &[&Connection]) -> bool {
    if used.iter().any(|it| view.database_of(it).is_some()) {
        return true;
    }
    let is_missed = || view.hidden == 0 && used.iter().any(|it| was_sure_to_be_sampled(run, it));
    let address = match address {
        ServerAddress::Tcp(address) => *address,
        ServerAddress::Unix(path) => {
            let has_its_port = view.address.map(|it| it.port()) == port_of_socket(path);
            return has_its_port && !view.sessions.is_empty() && !is_missed();
        }
    };
    let is_at = |it: Option<SocketAddr>| it.is_some_and(|it| alike(it) == alike(address));
    let sessions = view.sessions_in(&view.database);
    let ports = run.plan.postgres.server.dsn().and_then(|it| it.get("port"));
    let is_another_host_of_the_dsn =
        ports.is_some_and(|ports| ports.split(',').any(|it| it.parse() == Ok(address.port())));
    if is_at(view.reached_at) && !is_at(view.address) {
        // The same pooler or relay as the observer's.
        true
    } else if is_at(view.address) {
        !view.sessions.is_empty()
    } else if view.reached_at.map(|it| it.port()) == Some(address.port()) {
        !is_missed() && sessions * 2 >= used.len() as u64
    } else {
        sessions > 0 && !is_another_host_of_the_dsn
    }
}

/// `localhost` is either of two addresses.
fn alike(address: SocketAddr) -> (IpAddr, u16) {
    match address.ip().to_canonical() {
        IpAddr::V6(Ipv6Addr::LOCALHOST) => ([127, 0, 0, 1].into(), address.port()),
        ip => (ip, address.port()),
    }
}

/// `None` if the agents used the observed database; else those that they were seen to use.
fn other_databases(run: &RunState, view: &View, all: Vec<&Connection>) -> Option<Vec<String>> {
    let here = view.sessions_in(&view.database);
    if all.is_empty() {
        // Agents on a pooler's Unix socket show only in the server's count.
        return (here == 0).then(Vec::new);
    }
    // One that only made a database for the work to come says nothing.
    let onset = run.onset().unwrap_or(0.0);
    let mut telling = all.clone();
    telling.retain(|it| it.ended().is_none_or(|ended| ended >= onset));
    let telling = if telling.is_empty() { &all } else { &telling };
    let listed = BTreeSet::from_iter(telling.iter().filter_map(|it| view.database_of(it)));
    let is_unlisted = |it: &&&Connection| view.database_of(it).is_none();
    if listed.contains(view.database.as_str()) {
        return None;
    } else if !telling.iter().any(|it| is_unlisted(&it)) {
        return Some(listed.into_iter().map(Into::into).collect());
    }
    // A pooler serves many connections with a few sessions.
    let unlisted = || all.iter().filter(is_unlisted);
    if here > 0 && unlisted().any(|it| was_sure_to_be_sampled(run, it)) {
        return None;
    }
    let count = unlisted().count() as u64;
    let busier = (view.sessions.iter())
        .filter(|&(_, &there)| here * 2 <= count && there > here && there * 2 >= count);
    let names: Vec<_> = busier.map(|(name, _)| name.clone()).collect();
    (!names.is_empty()).then_some(names)
}

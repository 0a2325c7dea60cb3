//! Whether the evidence is about the agents: the observer may be on another server or database than
//! they are, or be unable to see them there.

use std::collections::{BTreeSet, HashMap};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use chaos_ebpf::DATABASE;

use super::RunState;
use super::outcome::A_DATABASE;
use super::run_state::{Connection, View};
use super::words::some_of;
use crate::experiment::{self, Selector};
use crate::history::clock;

/// A connection that lasts this long is in a sample, unless something stands in between.
const SURE_TO_BE_SAMPLED: f64 = 2.5;

/// What the experiment's queries need before their answers say anything about the agents.
pub fn needed_for_data(run: &RunState) -> Option<String> {
    let view = run.backends.view.as_ref()?;
    let servers = Servers::of(run, view);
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
    let servers = Servers::of(run, view);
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
    let servers = Servers::of(run, run.backends.view.as_ref()?);
    let others: Vec<_> = servers.others.iter().map(ToString::to_string).collect();
    (!others.is_empty()).then(|| {
        format!(
            "the agents used the server at {}, which was not observed",
            some_of(&others)
        )
    })
}

/// A run whose faults are all on other services has no need of the disposable server.
pub fn unused_server(run: &RunState) -> Option<String> {
    let (agent, place) = run.other_database.as_ref()?;
    let mut faults = run.plan.faults.iter();
    (run.plan.postgres.server == experiment::Server::Disposable && connections(run).next().is_none() && faults.any(|it| it.service == experiment::DATABASE))
        .then(|| format!("{agent} used {place}, and no agent used the disposable server. Have them read DATABASE_URL, or name their database with --dsn"))
}

/// The sources of evidence that stop short of the end, so that what they would have shown is unknown.
pub fn lost_sources(run: &RunState) -> Vec<String> {
    let (plan, mut lost) = (&run.plan, Vec::new());
    if run.revision == 0 || run.interrupted.is_some() {
        return lost;
    }
    let has_output =
        matches!(plan.target.selector, Selector::Command(_)) || !plan.events.files.is_empty();
    match &run.output {
        None if has_output => lost.push("the agents' output was not read to its end".into()),
        None => {}
        Some(output) => lost.extend(output.unmatched.iter().map(|pattern| {
            format!("`file` under [events] matched no file: {pattern}. Name the files that the agents write")
        })),
    }
    let is_observed = plan.postgres.server == experiment::Server::Disposable
        || plan.postgres.server.dsn().is_some();
    let backends = &run.backends;
    if is_observed && !backends.is_blind() && backends.sampled.is_none_or(|at| at < run.end()) {
        lost.push("the observer has no sample from the end of the run".into());
    }
    if plan.health.is_some() && run.health_after_rollback.is_none() {
        lost.push("the health check gave no answer after the rollback; give it a shorter `interval`, or the run a longer `settle`".into());
    }
    let unknown = run.hits.iter().find(|details| {
        let noted = |cookie| run.agents.get(&details.agent)?.connection(cookie)?.hit;
        details.connection.is_some_and(|it| noted(it).is_none())
    });
    lost.extend(unknown.map(|it| {
        format!(
            "the history lacks the connection that was hit at {}",
            clock(it.hit.at)
        )
    }));
    lost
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
struct Servers {
    observed: BTreeSet<SocketAddr>,
    others: BTreeSet<SocketAddr>,
}

impl Servers {
    fn of(run: &RunState, view: &View) -> Self {
        let mut by_address: HashMap<SocketAddr, Vec<&Connection>> = HashMap::new();
        for connection in connections(run) {
            if let Some(server) = connection.server {
                by_address.entry(server).or_default().push(connection);
            }
        }
        let addresses = by_address.keys().copied();
        let (observed, others) =
            addresses.partition(|&address| leads_here(run, view, address, &by_address[&address]));
        Self { observed, others }
    }

    fn has(&self, connection: &Connection) -> bool {
        connection
            .server
            .is_none_or(|it| self.observed.contains(&it))
    }

    fn needs(&self, view: &View) -> String {
        let others: Vec<_> = self.others.iter().map(ToString::to_string).collect();
        let reached = view.reached_at.map(|it| format!("; this one led to {it}"));
        format!(
            "a dsn for the server that the agents used, at {}{}",
            some_of(&others),
            reached.unwrap_or_default()
        )
    }
}

/// A backend with a connection's port is proof. Brief connections and relayed ones leave none, and
/// then the address and the server's count of sessions must agree.
fn leads_here(run: &RunState, view: &View, address: SocketAddr, used: &[&Connection]) -> bool {
    if used.iter().any(|it| view.database_of(it).is_some()) {
        return true;
    }
    let is_at = |it: Option<SocketAddr>| it.is_some_and(|it| alike(it) == alike(address));
    let sessions = view.sessions_in(&view.database);
    let is_another_host_of_the_dsn = || {
        let ports = run
            .plan
            .postgres
            .server
            .dsn()
            .and_then(|dsn| dsn.get("port"));
        ports.is_some_and(|ports| ports.split(',').any(|it| it.parse() == Ok(address.port())))
    };
    if is_at(view.reached_at) && !is_at(view.address) {
        // The same pooler or relay as the observer's.
        true
    } else if is_at(view.address) {
        !view.sessions.is_empty()
    } else if view
        .reached_at
        .is_some_and(|it| it.port() == address.port())
    {
        let is_missed = view.hidden == 0 && used.iter().any(|it| was_sure_to_be_sampled(run, it));
        !is_missed && sessions * 2 >= used.len() as u64
    } else {
        sessions > 0 && !is_another_host_of_the_dsn()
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
        // Agents on a Unix socket show only in the server's count.
        return (here == 0).then(Vec::new);
    }
    // One that only made a database for the work to come says nothing.
    let onset = run.onset().unwrap_or(0.0);
    let mut telling = all.clone();
    telling.retain(|it| it.ended().is_none_or(|ended| ended >= onset));
    let telling = if telling.is_empty() { &all } else { &telling };
    let listed: BTreeSet<&str> = telling
        .iter()
        .filter_map(|it| view.database_of(it))
        .collect();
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

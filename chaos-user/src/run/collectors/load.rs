//! Runs `[load]` once its server is ready. It is in no agent's cgroup, so no fault can hit it.

use std::collections::HashSet;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use futures_util::stream::{self, LocalBoxStream};
use futures_util::{FutureExt, StreamExt};
use hyper_util::client::proxy::matcher::Matcher;
use itertools::Itertools;

use super::{Collector, Sources, Until};
use crate::checks::RunState;
use crate::experiment::{Ready, with_port};
use crate::history::Event;
use crate::observe::http;
use crate::sandbox::{CommandFailed, environment};
use crate::target::{Cgroup, Namespace, Process, SocketTable};

const BETWEEN_LOOKS: Duration = Duration::from_millis(25);
const TIME_TO_ANSWER: Duration = Duration::from_secs(5);
/// A server may open a port for its metrics before it opens `PORT`.
const TIME_FOR_THE_OWN_PORT: Duration = Duration::from_secs(1);

struct Load(Option<LocalBoxStream<'static, Event>>);

pub fn start(sources: &Sources) -> Result<Option<Box<dyn Collector>>> {
    let (plan, runner) = (sources.plan, sources.sandbox.runner.clone());
    let (Some(load), Some(given), Some(agents)) =
        (plan.load.clone(), sources.load_port, sources.started_agents)
    else {
        return Ok(None);
    };
    let (agents, folder, limit) = (agents.clone(), plan.folder.clone(), plan.duration);
    // Without a comparison, the load may go on for as long as the run does.
    let load_limit = plan.compare.as_ref().map_or(Duration::MAX, |_| limit);
    let mut environment = environment(sources.dsn);
    let events = async move {
        let port = match await_server(&agents, given, load.ready(given), limit).await {
            Ok(port) => port,
            Err(error) => return stream::iter([unfinished(&error)]).boxed_local(),
        };
        let started = Event::LoadStarted {
            fixed_port: Some(port).filter(|&it| it != given),
        };
        let ended = async move {
            let argv = Vec::from_iter(load.command.iter().map(|it| with_port(it, port)));
            environment.push(("PORT".into(), port.to_string()));
            match runner.call((&argv, &folder, environment), load_limit).await {
                Ok(()) => Event::LoadEnded { failure: None },
                Err(error) if error.is::<CommandFailed>() => Event::LoadEnded {
                    failure: Some(error.to_string()),
                },
                Err(error) => unfinished(&error.context("the load did not finish")),
            }
        };
        stream::iter([started])
            .chain(ended.into_stream())
            .boxed_local()
    };
    let events = events.flatten_stream().boxed_local();
    Ok(Some(Box::new(Load(Some(events)))))
}

fn unfinished(error: &anyhow::Error) -> Event {
    let why = format!("{error:#}");
    Event::Unfinished { why }
}

/// Gives the port for the load. It must be the agent's, or the load would go to some other server.
async fn await_server(
    agents: &Cgroup,
    given: u16,
    ready: Option<Ready>,
    limit: Duration,
) -> Result<u16> {
    let mut sockets = SocketTable::open(&Namespace::of_process(std::process::id())?)?;
    let (began, wanted) = (Instant::now(), ready.as_ref().map_or(given, |it| it.port));
    let (mut listens_since, mut last_answer) = (None, None);
    loop {
        let held = agents.pids().into_iter().flat_map(Process::socket_inodes);
        let held: HashSet<u64> = held.collect();
        let listeners = sockets.listening_on(0)?.into_iter();
        let ports = listeners.filter(|it| held.contains(&it.inode));
        let ports = Vec::from_iter(ports.map(|it| it.client.port()).sorted().dedup());
        let for_the_load = if ports.contains(&given) {
            given
        } else {
            wanted
        };
        let has_waited = !ports.is_empty()
            && listens_since.get_or_insert_with(Instant::now).elapsed() > TIME_FOR_THE_OWN_PORT;
        match (ready.as_ref().map(|it| &it.url), ports.first()) {
            (Some(Some(url)), _) if ports.contains(&wanted) => {
                let proxies = Matcher::builder().build();
                let answer = tokio::time::timeout(TIME_TO_ANSWER, http::status(url, &proxies));
                last_answer = Some(match answer.await {
                    Ok(Ok(status)) if !status.is_server_error() => return Ok(for_the_load),
                    Ok(Ok(status)) => format!("it answered {status}"),
                    Ok(Err(error)) => format!("{error:#}"),
                    Err(_) => "it did not answer".into(),
                });
            }
            _ if ports.contains(&wanted) => return Ok(for_the_load),
            (None, Some(&other)) if has_waited => return Ok(other),
            _ => {}
        }
        if began.elapsed() > limit {
            let why = last_answer.unwrap_or_else(|| match &ports[..] {
                [] => "it listens on no TCP port. Have it listen on the one in PORT".into(),
                _ => format!(
                    "it listens on {}, and not on {wanted}",
                    ports.iter().join(" and ")
                ),
            });
            let limit = humantime::format_duration(limit);
            bail!("the server was not ready for its load within `duration` ({limit}): {why}");
        }
        tokio::time::sleep(BETWEEN_LOOKS).await;
    }
}

impl Collector for Load {
    fn poll(&mut self, cx: &mut Context, _: &RunState) -> Poll<Vec<Event>> {
        let Some(events) = &mut self.0 else {
            return Poll::Pending;
        };
        let event = std::task::ready!(events.poll_next_unpin(cx));
        self.0.take_if(|_| event.is_none());
        Poll::Ready(Vec::from_iter(event))
    }

    fn finish(&mut self, _: Until) {
        self.0 = None;
    }
}

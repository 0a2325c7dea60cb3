//! The sources of evidence that stop short of the end, so that what they would have shown is unknown.

use super::RunState;
use crate::experiment::Server;
use crate::history::clock;

pub fn lost_sources(run: &RunState) -> Vec<String> {
    let (plan, backends, mut lost) = (&run.plan, &run.backends, Vec::new());
    if run.revision == 0 || run.interrupted.is_some() {
        return lost;
    }
    let has_output = plan.target.selector.is_started() || !plan.events.files.is_empty();
    if has_output && run.output.is_none() {
        lost.push("the agents' output was not read to its end".into());
    }
    for pattern in run.output.iter().flat_map(|output| &output.unmatched) {
        lost.push(format!(
            "`file` under [events] matched no file: {pattern}. Name the files that the agents write"
        ));
    }
    let server = &plan.postgres.server;
    let has_a_dsn = *server == Server::Disposable || server.dsn().is_some();
    let is_observed = has_a_dsn && plan.target.selector.test().is_none();
    if is_observed && !backends.is_blind() && backends.sampled.is_none_or(|at| at < run.end()) {
        lost.push("the observer has no sample from the end of the run".into());
    }
    if plan.health.is_some() && run.health_after_rollback.is_none() {
        lost.push("the health check gave no answer after the rollback; give it a shorter `interval`, or the run a longer `settle`".into());
    }
    let is_noted = |hit| run.connection_of(hit).is_some_and(|it| it.hit.is_some());
    let mut on_connections = run.hits.iter().filter(|it| it.connection.is_some());
    if let Some(unknown) = on_connections.find(|it| !is_noted(it.hit)) {
        let at = clock(unknown.hit.at);
        lost.push(format!(
            "the history lacks the connection that was hit at {at}"
        ));
    }
    lost
}

//! Why a fault never fired.

use super::RunState;
use crate::experiment::{Connections, Fault, Kind, When};
use crate::faults::Pattern;

pub fn why_unfired(run: &RunState, fault: &Fault) -> String {
    let is_started = run.plan.target.selector.is_started();
    let id = run.plan.service_id(&fault.service);
    let is_unused = (run.agents.values()).all(|it| it.connections_to(id).next().is_none());
    let needs_no_connection = fault.is_timed_act() && !fault.kind.ends_backends();
    let mut faults = run.plan.faults.iter().zip(&run.faults);
    if faults.any(|(other, state)| fault.follows(other) && state.hits == 0) {
        "the fault that its `after` names never fired".into()
    } else if needs_no_connection && fault.kind == Kind::Demote {
        "no session was open when it was due. Give it a later `at`, or a trigger".into()
    } else if needs_no_connection && fault.probability < 1.0 {
        "its `probability` never came up".into()
    } else if let Some(port) = fault.kind.listener() {
        format!("no process that pgchaos may hit listened on port {port} when it was due")
    } else if needs_no_connection && fault.kind.acts_on_processes() {
        "the target had no process that pgchaos may hit when it was due".into()
    } else if needs_no_connection {
        "it did not take effect before it ended".into()
    } else if is_unused && let Some(service) = run.plan.service(id) {
        format!(
            "the target had no TCP connection to {service}. If it reaches the service at another address, as through a proxy or a container's own resolver, give that with --service"
        )
    } else if is_unused && run.plan.target.selector.is_in_containers() {
        format!(
            "the target had no connection to port {}. Give --port with the port that the containers connect to: between containers that is the server's own, such as 5432, and not the published one",
            run.port.unwrap_or_default()
        )
    } else if is_unused {
        format!(
            "the target had no connection to port {}. If it uses another port, give --port; if a pooler's Unix socket, which pgchaos cannot follow, have it connect to 127.0.0.1",
            run.port.unwrap_or_default()
        )
    } else if fault.probability == 0.0 {
        "its probability is 0".into()
    } else if Pattern::of(fault) == Pattern::Sweeps && is_started && fault.every.is_none() {
        "no connection was open at its one sweep. Give it a later `at`, an `every`, or a trigger such as `when = \"request\"`".into()
    } else if fault.kind.is_http_error() {
        "no HTTP/1 request that the agents sent tripped it".into()
    } else if fault.kind == Kind::Refuse && fault.trigger.when != When::Now {
        "nothing tripped it, or no agent tried to connect afterwards".into()
    } else if fault.trigger.idle_for.is_some() {
        "no connection was idle and silent for so long; a keepalive ends a silence too".into()
    } else if fault.kind.raises() {
        "nothing that the agents sent tripped it where the server could raise the error".into()
    } else if fault.trigger.when != When::Now {
        "nothing that the agents sent tripped it".into()
    } else if fault.connections == Connections::New || fault.kind == Kind::Refuse {
        "no agent opened a connection that it could take".into()
    } else {
        "it found no connection, or no traffic, to act on".into()
    }
}

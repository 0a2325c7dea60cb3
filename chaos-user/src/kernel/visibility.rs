//! What to tell the user when a fault cannot see its traffic, and the ways out.

use anyhow::Result;
use chaos_ebpf::{DATABASE, Event, MAX_TLS_READERS, Unreadable, UprobeSite};

use super::connections::Connections;
use super::notice::Notice;
use super::rules::Rules;
use super::uprobes::Uprobes;
use crate::experiment::{Fault, Probes, ServiceId, When};
use crate::faults::{needs_plaintext, works_on_unix_sockets};

pub fn unreadable(cause: Unreadable, agent: &str, port: u16) -> Option<Notice> {
    Some(match cause {
        Unreadable::GSSAPI => Notice::Doubt(format!(
            "triggers cannot see the statements of {agent}: it encrypts with GSSAPI. Connect with gssencmode=disable"
        )),
        Unreadable::NOT_POSTGRES => Notice::Doubt(format!(
            "{agent} does not speak the Postgres protocol on port {port}. Check the port, or use a trigger that serves any protocol: now, connect or request"
        )),
        _ => return None,
    })
}

pub fn unread_tls(agent: &str, pid: u32, uprobes: &Uprobes) -> Notice {
    let reason = uprobes.why_unread(pid).unwrap_or("no probe read it");
    let on_the_server = match uprobes.choice {
        Probes::Auto => "Connect straight to a Postgres on this host",
        Probes::Agent => "Leave out `--probes agent` for a Postgres on this host",
    };
    Notice::Doubt(format!(
        "triggers cannot see the statements of {agent} under TLS: {reason}. \
         {on_the_server}, connect with sslmode=disable, or use a trigger that needs no plaintext: now, connect or request"
    ))
}

pub fn encrypted(rules: &Rules, service: ServiceId, connections: &Connections) -> Vec<Notice> {
    let way_out = match service {
        DATABASE => "Connect with sslmode=disable",
        _ => "Connect without TLS",
    };
    let mut notices: Vec<_> = rules.faults_on(service).filter_map(|fault| {
        let (kind, on_service) = (fault.kind.name(), fault.on_service());
        if fault.trigger.request_line().is_some() {
            return Some(Notice::Doubt(format!(
                "`method` and `path` cannot be read under TLS, so `{kind}`{on_service} left those connections alone. Use plain HTTP, as to a local mock; or leave them out, and choose the request with `when = \"{}\"` and `skip`",
                fault.trigger.when
            )));
        }
        if fault.kind.is_http_error() {
            return Some(Notice::Note(format!(
                "under TLS `error`{on_service} can only reset the connection, so the agents see a reset and no status. For the status, have them use plain HTTP, as to a local mock"
            )));
        }
        needs_plaintext(fault).then(|| Notice::Doubt(format!(
            "`{kind}`{on_service} works in plaintext only, and left the TLS connections alone. {way_out}, or use `reset` or `close`"
        )))
    }).collect();
    if rules.settings.framing != 0 && connections.count() > MAX_TLS_READERS as usize {
        notices.push(Notice::Doubt(format!(
            "the target has over {MAX_TLS_READERS} connections, and under TLS triggers can follow only so many. Aim at a part of it, or connect with sslmode=disable"
        )));
    }
    notices
}

pub fn uprobes(attached: &Result<UprobeSite>, faults: &[Fault]) -> Option<Notice> {
    let needs_reply =
        |it: &Fault| it.trigger.min_rows.is_some() && it.trigger.when != When::InTransaction;
    match attached {
        Err(error) => Some(Notice::Note(format!("cannot attach probes to read TLS: {error:#}"))),
        Ok(UprobeSite::AGENT) if faults.iter().any(needs_reply) => Some(Notice::Doubt(
            "`min_rows` is refused under TLS with probes on the agent alone, which cannot read a reply before it is delivered. \
             Run the server on this host, connect with sslmode=disable, or leave `min_rows` out".into(),
        )),
        Ok(_) => None,
    }
}

/// For the faults that leave a Unix socket alone.
pub fn unix_socket(rules: &Rules) -> impl Iterator<Item = Notice> {
    let faults = rules.faults_on(DATABASE);
    faults.filter(|it| !works_on_unix_sockets(it)).map(|fault| Notice::Note(format!(
        "`{}` has no meaning on a Unix socket, and left those connections alone. Use `reset`, `close`, `stall` or `orphan`, or connect to 127.0.0.1",
        fault.kind.name()
    )))
}

/// A run with no fault on the database has lost nothing by it, unless it records the statements.
pub fn unread_socket(rules: &Rules, agent: &str, path: &str, why: &str) -> Option<Notice> {
    let is_needed =
        rules.faults_on(DATABASE).next().is_some() || rules.run_settings().transcribes != 0;
    is_needed.then(|| Notice::Doubt(format!(
        "pgchaos cannot follow the connections of {agent} through {path}: {why}. Connect to 127.0.0.1"
    )))
}

/// For a `stall` on a Unix socket that lands in the middle of a backend's write.
pub fn whole_write(firing: &Event) -> Option<Notice> {
    let text = "on a Unix socket `stall` holds whole writes of the server's, so fewer bytes arrived than `after_bytes` allows";
    (firing.due_now != 0).then(|| Notice::Note(text.into()))
}

//! What to tell the user when a fault cannot see its traffic, and the ways out.

use chaos_ebpf::{DATABASE, MAX_TLS_READERS, Unreadable};

use super::injector::Injector;
use super::notice::Notice;
use crate::experiment::{Fault, ServiceId, When};
use crate::faults::needs_plaintext;

impl Injector {
    pub(super) fn note_blindness(
        &mut self,
        blindness: Unreadable,
        service: ServiceId,
        agent: &str,
    ) {
        let notice = match blindness {
            Unreadable::ENCRYPTED => return self.note_encrypted(service),
            Unreadable::NO_UPROBES => Notice::Doubt(format!(
                "triggers cannot see the statements of {agent}: it uses TLS, its server is not a Postgres on this host, and its TLS library is not an OpenSSL that can be probed. \
                 Run the server on this host, connect with sslmode=disable, or use a trigger that needs no plaintext: now, connect or request"
            )),
            Unreadable::GSSAPI => Notice::Doubt(format!(
                "triggers cannot see the statements of {agent}: it encrypts with GSSAPI. Connect with gssencmode=disable"
            )),
            Unreadable::NOT_POSTGRES => Notice::Doubt(format!(
                "{agent} does not speak the Postgres protocol on port {}. Check the port, or use a trigger that serves any protocol: now, connect or request",
                self.port
            )),
            _ => return,
        };
        self.notices.push(notice);
    }

    pub(super) fn note_encrypted(&mut self, service: ServiceId) {
        let way_out = match service {
            DATABASE => "Connect with sslmode=disable",
            _ => "Connect without TLS",
        };
        let notices: Vec<_> = self.faults_on(service).filter_map(|fault| {
            let (kind, on_service) = (fault.kind.name(), fault.on_service());
            if fault.kind.is_http_error() {
                return Some(Notice::Note(format!(
                    "under TLS `error`{on_service} can only reset the connection, so the agents see a reset and no status. For the status, have them use plain HTTP, as to a local mock"
                )));
            }
            needs_plaintext(fault).then(|| Notice::Doubt(format!(
                "`{kind}`{on_service} works in plaintext only, and left the TLS connections alone. {way_out}, or use `reset` or `close`"
            )))
        }).collect();
        self.notices.extend(notices);
        if self.has_framing && self.tracked.len() > MAX_TLS_READERS as usize {
            self.notices.push(Notice::Doubt(format!(
                "the target has over {MAX_TLS_READERS} connections, and under TLS triggers can follow only so many. Aim at a part of it, or connect with sslmode=disable"
            )));
        }
    }

    pub(super) fn note_agent_tap(&mut self) {
        let needs_reply = |fault: &Fault| {
            fault.trigger.min_rows.is_some() && fault.trigger.when != When::InTransaction
        };
        if self.faults.iter().any(needs_reply) {
            self.notices.push(Notice::Doubt(
                "`min_rows` is refused under TLS with probes on the agent alone, which cannot read a reply before it is delivered. \
                 Run the server on this host, connect with sslmode=disable, or leave `min_rows` out"
                    .into(),
            ));
        }
    }
}

//! What to tell the user when a fault cannot see its traffic, and the ways out.

use chaos_ebpf::Blindness;

use super::injector::Injector;
use super::notice::Notice;
use crate::experiment::{Fault, When};
use crate::faults::needs_plaintext;

impl Injector {
    pub(super) fn note_blindness(&mut self, blindness: Blindness, agent: &str) {
        let reads_texts = |fault: &Fault| {
            fault.trigger.matcher.is_some() || fault.trigger.when == When::BeforeCommit
        };
        let notice = match blindness {
            Blindness::ENCRYPTED => return self.note_encrypted(),
            Blindness::UNTAPPED => Notice::Doubt(format!(
                "triggers cannot see the statements of {agent}: it uses TLS, its server is not a Postgres on this host, and its TLS library is not an OpenSSL that can be probed. \
                 Run the server on this host, connect with sslmode=disable, or use a trigger that needs no plaintext: now, connect or request"
            )),
            Blindness::GSSAPI => Notice::Doubt(format!(
                "triggers cannot see the statements of {agent}: it encrypts with GSSAPI. Connect with gssencmode=disable"
            )),
            Blindness::NOT_POSTGRES => Notice::Doubt(format!(
                "{agent} does not speak the Postgres protocol on port {}. Check the port, or use a trigger that serves any protocol: now, connect or request",
                self.port
            )),
            Blindness::UNSEEN_STATEMENT if self.faults.iter().any(reads_texts) => {
                Notice::Note(format!(
                    "{agent} runs statements that it prepared before pgchaos attached, whose text triggers cannot see. \
                 Start it after pgchaos, or put a `reset` first so that it prepares them again"
                ))
            }
            Blindness::LOST_PLACE => Notice::Note(format!(
                "the parser lost its place on a connection of {agent} for a while, so a trigger may have missed a match"
            )),
            _ => return,
        };
        self.notices.push(notice);
    }

    pub(super) fn note_encrypted(&mut self) {
        for fault in self.faults.iter().filter(|fault| needs_plaintext(fault)) {
            self.notices.push(Notice::Doubt(format!(
                "`{}` works in plaintext only, and left the TLS connections alone. Connect with sslmode=disable, or use `reset` or `close`",
                fault.kind.name()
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

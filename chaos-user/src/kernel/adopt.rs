//! Brings in the connections that the programs did not see being opened.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use chaos_ebpf::{Connection, DATABASE, Joined, Stage, TCP_SYN_SENT, UprobeSite};

use super::injector::Injector;
use super::network::Network;
use super::notice::Notice;
use super::scope::membership;
use super::tracked::{Opening, Tracked};
use super::{now, visibility};
use crate::faults::needs_plaintext;
use crate::target::{Cgroup, OpenSocket, TargetAgents};

/// A connection that has sent nothing for so long is unlikely to be about to.
const AT_REST: Duration = Duration::from_millis(20);

impl Injector {
    /// `own` is the cgroup of pgchaos's helpers, which are never hit.
    pub fn follow(&mut self, target: &mut TargetAgents, own: Option<&Cgroup>) -> Result<()> {
        let (programs, resolver) = (&mut self.programs, &self.services.resolver);
        let (found, listed) = self.scope.update(target, own, programs, resolver)?;
        for (namespace, sockets) in found {
            let network = self.connections.networks.add(namespace);
            let network = network.context("cannot enter the target's network namespace")?;
            for (pid, socket) in sockets {
                self.adopt(target, &network, pid, &socket, listed)?;
            }
        }
        if !std::mem::replace(&mut self.scope.has_begun, true) {
            self.with_unix(|unix, cx| unix.begin(cx, target));
        }
        Ok(())
    }

    /// Notices the end of adopted connections, which the programs do not report.
    pub fn reconcile(&mut self) {
        let ports = self.resolver().ports();
        for cookie in self.connections.closed_unreported(&ports) {
            self.note_closed(cookie, now());
        }
        self.connections.networks.release_unused();
    }

    fn adopt(
        &mut self,
        target: &TargetAgents,
        network: &Rc<Network>,
        pid: u32,
        socket: &OpenSocket,
        listed: Duration,
    ) -> Result<()> {
        let (cookie, route) = (socket.cookie, socket.route());
        let service = (self.resolver()).service_at(socket.server.ip(), socket.server.port());
        let ends = target.agent_of(pid).zip(service);
        let Some((agent, service)) = ends.filter(|_| !self.connections.is_known(cookie)) else {
            return Ok(());
        };
        let (now, chosen) = (now(), target.agent(agent).chosen);
        let (born, ordinal) = self.scope.admit(now);
        let last_request = now.saturating_sub(socket.since_sent).as_nanos() as u64;
        let awaits = socket.since_sent < socket.since_received;
        let mut entry = Connection::adopted(ordinal, membership(chosen), last_request, awaits);
        (entry.born, entry.service) = (born.as_nanos() as u64, service);
        // Whether it has sent keepalives is not known.
        entry.last_packet = now.as_nanos() as u64;
        if socket.state == TCP_SYN_SENT {
            (entry.stage, entry.turns, entry.awaits_reply) = (Stage::CONNECTING, 0, 0);
            (entry.joined, entry.login) = (Joined::AT_HANDSHAKE, chaos_ebpf::Login::FRESH);
        }
        let opening = Opening {
            cookie,
            agent,
            pid,
            chosen,
            service,
            ends: route.ends(),
            born,
            ordinal,
            reports_close: false,
        };
        let connection = Tracked {
            opening,
            route,
            network: network.clone(),
        };
        let minds_tls = self.rules.settings.minds_tls != 0;
        if chosen && service == DATABASE && minds_tls && entry.stage == Stage::OPEN {
            if !self.examine_encryption(&connection, &mut entry, listed) {
                self.scope.examined.remove(&pid);
                return Ok(());
            }
            // A busy one may begin a transaction between this check and the entry's insertion.
            if socket.since_sent >= AT_REST
                && self.uprobes.servers.says_idle(route, listed) == Some(true)
            {
                entry.joined = Joined::IDLE;
            }
        }
        let what = connection.activity();
        self.connections.adopt(connection, entry)?;
        self.tell((agent, service), cookie, now, what);
        Ok(())
    }

    /// An adopted connection may stay silent until a fault is due, so its server is asked.
    /// False if it must be adopted later, when its uprobes are ready.
    fn examine_encryption(
        &mut self,
        tracked: &Tracked,
        entry: &mut Connection,
        since: Duration,
    ) -> bool {
        let (route, service) = (tracked.route, tracked.service);
        let servers = self.uprobes.servers.scanned_since(since);
        let uses_tls = servers.uses_tls(route.client, route.server);
        if uses_tls == Some(true) {
            entry.tls.encrypted = 1;
            let notices = visibility::encrypted(&self.rules, service, &self.connections);
            self.notices.extend(notices);
        } else if uses_tls.is_none() && self.rules.faults_on(service).any(needs_plaintext) {
            self.notices.push(Notice::Note("some connections were open before the run, and are taken for plaintext until they send something".into()));
        }
        if self.rules.settings.framing != 0 && uses_tls != Some(false) {
            entry.tls.site = self.attach_uprobes(tracked, since);
            // Until the run has begun, there is no lease to renew.
            while entry.tls.site == UprobeSite::UNDECIDED && !self.scope.has_begun {
                self.uprobes.files.end_searches(|_| true);
                self.programs.uprobes.wait_for("");
                entry.tls.site = self.attach_uprobes(tracked, since);
            }
            return entry.tls.site != UprobeSite::UNDECIDED;
        }
        true
    }

    pub(super) fn attach_uprobes(&mut self, connection: &Tracked, since: Duration) -> UprobeSite {
        let site = (self.uprobes).attach(connection, since, &mut self.programs, &mut self.stopped);
        (self.notices).extend(visibility::uprobes(&site, &self.rules.faults));
        site.unwrap_or(UprobeSite::NONE)
    }
}

//! What a kind of fault must say of itself, and what follows from that.

use std::fmt::{self, Display, Formatter};

use super::fatal::Fatal;
use super::{
    Argv, Behaviour, ErrorCode, Key, Kind, Problem, ProcessAct, Section, ServerAct, Severity,
    Signal,
};
use crate::experiment::{Fault, Server};

pub(super) trait Definition {
    /// What it does, how long one firing lasts, and how a hit shows.
    fn properties(self: Box<Self>) -> (Behaviour, Lifetime, Symptom);

    /// What follows its name in a description, with a space in front.
    fn details(&self) -> String {
        String::new()
    }

    /// Whether it writes into the Postgres protocol, which it cannot under TLS.
    fn needs_plaintext(&self) -> bool {
        false
    }

    fn needs_target() -> bool
    where
        Self: Sized,
    {
        true
    }

    fn listener(&self) -> Option<u16> {
        None
    }

    /// Why `hold` is refused, for a reason other than [`Lifetime::Instant`].
    fn why_no_hold(&self) -> Option<Problem> {
        None
    }
}

/// The keys of `[[fault]]` that belong to a kind.
pub(super) trait Keys: Sized {
    const KEYS: &[Key];

    /// `None` for a mistake that was reported.
    fn read(section: &Section) -> Option<Self>;
}

/// How long one firing goes on.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lifetime {
    /// Both ends of a hit connection learn of its end at once.
    Instant,
    /// It is not taken back, but takes time or leaves a connection half open.
    Once,
    UntilLifted,
}

/// How a hit shows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Symptom {
    /// Something fails, or may.
    Failure,
    /// All that was sent still arrives, and the agent runs on.
    Slowness,
    /// The victims stand still.
    Halt,
    /// Requests are acknowledged, and not answered.
    NoReplies,
    /// Not even acknowledgments get through.
    NoPackets,
    /// The agent's end is closed, and the server is not told.
    ServerHalfOpen,
    /// The server's end is closed, and the agent is not told.
    AgentHalfOpen,
}

/// The server and the target that a fault is to work with.
pub struct ServerAndTarget<'a> {
    pub server: &'a Server,
    pub is_part_of_a_cgroup: bool,
}

/// What the kernel's rule for the fault does.
pub fn behaviour(fault: &Fault) -> Behaviour {
    match &fault.kind {
        kind if kind.kills() || kind.halts() => super::on_trigger::behaviour(fault),
        Kind::Error {
            code: ErrorCode::Sqlstate(sqlstate),
            message,
            severity: Severity::Fatal,
        } => Behaviour::End(Box::new(Fatal::new(
            sqlstate,
            message,
            fault.hold.is_some(),
        ))),
        kind => kind.behaviour(),
    }
}

impl Kind {
    pub fn behaviour(&self) -> Behaviour {
        self.definition().properties().0
    }

    fn lifetime(&self) -> Lifetime {
        self.definition().properties().1
    }

    fn symptom(&self) -> Symptom {
        self.definition().properties().2
    }

    /// Whether it is done to processes or the server, and not to packets.
    pub fn is_act(&self) -> bool {
        self.behaviour().is_act()
    }

    pub fn process_act(&self) -> Option<ProcessAct> {
        match self.behaviour() {
            Behaviour::OnProcesses(act) => Some(act),
            _ => None,
        }
    }

    pub fn server_act(&self) -> Option<ServerAct> {
        match self.behaviour() {
            Behaviour::OnServer(act) => Some(act),
            _ => None,
        }
    }

    pub fn acts_on_processes(&self) -> bool {
        self.process_act().is_some()
    }

    pub fn signal(&self) -> Option<Signal> {
        match self.process_act()? {
            ProcessAct::Signal(signal) => Some(signal),
            _ => None,
        }
    }

    /// Whether it works through a cgroup's own files, and so on all that is in the cgroup.
    pub fn holds_cgroups(&self) -> bool {
        self.acts_on_processes() && self.signal().is_none()
    }

    /// Whether it is done to the server's processes for the target's connections.
    pub fn ends_backends(&self) -> bool {
        use ServerAct::EndBackends;
        matches!(self.behaviour(), Behaviour::OnServer(EndBackends(_)))
    }

    /// Whether every client of the server feels it, in the target or not.
    pub fn affects_server(&self) -> bool {
        self.shuts_server() || *self == Self::Demote
    }

    /// Whether the server turns new connections away because of it.
    pub fn shuts_server(&self) -> bool {
        self.takes_server_down() || *self == Self::Exhaust
    }

    pub fn takes_server_down(&self) -> bool {
        self.server_act().is_some_and(|it| it.takes_server_down())
    }

    /// Whether the server raises an error on a session that lives on.
    pub fn raises(&self) -> bool {
        matches!(self.server_act(), Some(ServerAct::Raise { .. }))
    }

    /// Whether it makes statements fail on connections that stay open.
    pub fn spares_sessions(&self) -> bool {
        self.raises() || *self == Self::Demote
    }

    /// Whether the server needs triggers or a standby before it can be armed.
    pub fn prepares_server(&self) -> bool {
        self.raises() || matches!(self, Self::Failover { .. })
    }

    pub fn takes_trigger(&self) -> bool {
        use ServerAct::{Command, HoldSlots};
        match self.behaviour() {
            Behaviour::OnProcesses(_) => self.kills() || self.halts(),
            behaviour => !matches!(behaviour, Behaviour::OnServer(HoldSlots | Command { .. })),
        }
    }

    pub fn happens_once(&self) -> bool {
        self.server_act().is_some_and(|it| it.happens_once())
    }

    pub fn lasts(&self) -> bool {
        self.lifetime() == Lifetime::UntilLifted
    }

    pub fn is_over_at_once(&self) -> bool {
        self.lifetime() == Lifetime::Instant
    }

    /// Whether a hit connection is gone for good.
    pub fn ends_connections(&self) -> bool {
        !self.is_act() && !self.lasts()
    }

    /// Whether it sends a signal that is not taken back.
    pub fn kills(&self) -> bool {
        self.acts_on_processes() && self.is_over_at_once()
    }

    pub fn halts(&self) -> bool {
        self.symptom() == Symptom::Halt
    }

    pub fn only_slows(&self) -> bool {
        self.symptom() == Symptom::Slowness
    }

    /// Whether it leaves the agent waiting, with no error to wake it.
    pub fn silences(&self) -> bool {
        self.symptom() == Symptom::NoReplies || self.withholds_acknowledgments()
    }

    pub fn withholds_acknowledgments(&self) -> bool {
        matches!(self.symptom(), Symptom::NoPackets | Symptom::AgentHalfOpen)
    }

    /// Whether the server is kept from learning that the agent has gone.
    pub fn hides_the_end(&self) -> bool {
        use Symptom::{NoPackets, NoReplies, ServerHalfOpen};
        matches!(self.symptom(), NoReplies | NoPackets | ServerHalfOpen)
    }

    pub fn is_http_error(&self) -> bool {
        matches!(self, Self::Error { code, .. } if matches!(code, ErrorCode::Status(_)))
    }

    pub fn needs_plaintext(&self) -> bool {
        self.definition().needs_plaintext()
    }

    /// The port whose listener it hits in place of the target.
    pub fn listener(&self) -> Option<u16> {
        self.definition().listener()
    }

    /// The user's commands that it runs: each field that is one.
    pub fn commands(&self) -> Vec<&Argv> {
        let fields = self.fields().into_iter();
        let commands = fields.filter_map(|field| match field.downcast_ref::<Option<Argv>>() {
            Some(optional) => optional.as_ref(),
            None => field.downcast_ref(),
        });
        commands.collect()
    }

    pub(in crate::experiment) fn why_no_hold(&self) -> Option<Problem> {
        self.definition().why_no_hold()
    }

    /// What its act needs of the server or the target, and lacks.
    pub(in crate::experiment) fn unmet_need(&self, given: &ServerAndTarget) -> Option<Problem> {
        use Behaviour::{OnProcesses, OnServer};
        let has_login = !matches!(given.server, Server::Existing { dsn: None, .. });
        let kind = self.name();
        let (cause, help) = match self.behaviour() {
            OnProcesses(ProcessAct::Limit(..)) if given.is_part_of_a_cgroup => (
                format!("{kind} limits a target cgroup as a whole, and cannot take a part of it"),
                "leave out `share` and `probability`, or aim at processes, units or containers",
            ),
            OnServer(ServerAct::EndBackends(_) | ServerAct::HoldSlots | ServerAct::Demote)
                if !has_login =>
            {
                (
                    format!("{kind} has to log in to the database"),
                    "give it a `dsn`",
                )
            }
            OnServer(ServerAct::Raise { .. }) if !has_login => (
                "for an error that the session survives, pgchaos has to log in to the database"
                    .into(),
                "give it a `dsn`",
            ),
            OnServer(ServerAct::Failover { .. }) if *given.server != Server::Disposable => (
                "failover needs the disposable server, of which pgchaos can make a standby".into(),
                "use `pgchaos run` with a command as the target, and leave out the dsn and the port; or fail your own cluster over with the kind command",
            ),
            OnServer(ServerAct::Restart(None)) if *given.server != Server::Disposable => (
                "pgchaos did not start this server, so it does not know how to restart it".into(),
                "give the fault a `run`, such as \"systemctl restart postgresql\"; or, with `pgchaos run` and a command as the target, leave out the dsn and the port for a disposable server",
            ),
            _ => return None,
        };
        Some(Problem::new(cause).help(help))
    }
}

impl Display for Kind {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.name(), self.definition().details())?;
        self.listener().map_or(Ok(()), |port| {
            write!(f, " of whoever listens on port {port}")
        })
    }
}

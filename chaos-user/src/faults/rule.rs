//! From a fault to the kernel's rule for it.

use std::time::Duration;

use bytemuck::Zeroable;
use chaos_ebpf::{Chance, Counted, Directions, Effect, Moment, Rule, mix};

use super::{Behaviour, Remains, behaviour};
use crate::experiment::{Connections, Direction, Fault, Kind, When};

/// Who decides that a fault fires, and so what `times` and `skip` count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    /// User space ends the open connections, or does its act, once or at each interval.
    Sweeps,
    /// User space switches a lasting rule or act on and off.
    Pulses,
    /// The kernel counts the connections that trip the rule.
    Trips,
}

impl Pattern {
    pub fn of(fault: &Fault) -> Self {
        if fault.trigger.when != When::Now || fault.counts_connections() {
            Self::Trips
        } else if fault.kind.lasts() {
            Self::Pulses
        } else {
            Self::Sweeps
        }
    }
}

/// The rule for fault number `index`, which was armed at `armed` and is live until `until`,
/// both on the kernel's clock.
pub fn rule_for(fault: &Fault, index: usize, seed: u64, armed: Duration, until: Duration) -> Rule {
    let nanos = |time: Duration| time.as_nanos() as u64;
    let (effect, direction, loss) = match behaviour(fault) {
        Behaviour::Drop { direction, chance } => (Effect::DROP, direction, chance),
        Behaviour::Relay(_) => (Effect::DIVERT, Direction::Reply, Chance::CERTAIN),
        Behaviour::OnServer(act) if fault.pauses() => {
            // The FATAL of a backend that is ended need not wait for the pause's end.
            let holds_replies = fault.trigger.withholds_reply() || !act.ends_sessions();
            let direction = if holds_replies {
                Direction::Both
            } else {
                Direction::Request
            };
            (Effect::PAUSE, direction, Chance::CERTAIN)
        }
        _ if fault.kind == Kind::Refuse && fault.trigger.when != When::Now => {
            (Effect::REFUSE, Direction::Both, Chance::CERTAIN)
        }
        // An ending, or an act, whose rule is never switched on.
        _ => (Effect::CUT, Direction::Both, Chance::CERTAIN),
    };
    let (born_from, born_before) = match fault.connections {
        Connections::All => (0, u64::MAX),
        Connections::Existing => (0, nanos(armed)),
        Connections::New => (nanos(armed), u64::MAX),
    };
    let counted = Pattern::of(fault) == Pattern::Trips;
    let trigger = &fault.trigger;
    let (counted_bytes, allowance) = match (trigger.after_request_bytes, trigger.when) {
        (Some(bytes), When::Request) => (Counted::REQUEST, Some(bytes)),
        (Some(bytes), _) => (Counted::COPY, Some(bytes)),
        (None, When::Reply) => (Counted::REPLY, Some(0)),
        (None, _) => (Counted::REPLY, trigger.after_bytes),
    };
    let moment = match trigger.when {
        When::Now if fault.kind == Kind::Refuse => Moment::ATTEMPT,
        When::Now if !counted => Moment::NOW,
        When::Now | When::Connect => Moment::CONNECT,
        When::Request if !fault.kind.is_http_error() && trigger.request_line().is_none() => {
            Moment::REQUEST
        }
        When::Idle if trigger.idle_for.is_some() => Moment::SILENT,
        _ => Moment::FRAMED,
    };
    Rule {
        until: nanos(until),
        born_from,
        born_before,
        hold: (fault.hold.filter(|_| counted && !fault.pauses())).map_or(u64::MAX, nanos),
        gap: fault.every.filter(|_| counted).map_or(0, nanos),
        seed: mix(seed, index as u64),
        probability: Chance::of(fault.probability),
        loss,
        skip: if counted { fault.skip.into() } else { 0 },
        times: fault.times.filter(|_| counted).map_or(u64::MAX, u64::from),
        countdown: allowance.map_or(0, |bytes| bytes.saturating_add(1)),
        counted: counted_bytes,
        idle_for: trigger.idle_for.map_or(0, nanos),
        effect,
        moment,
        directions: match direction {
            Direction::Both => Directions::BOTH,
            Direction::Request => Directions::REQUEST,
            Direction::Reply => Directions::REPLY,
        },
        spares_trigger: (moment == Moment::CONNECT || spares_trigger(fault)).into(),
        needs_plaintext: needs_plaintext(fault).into(),
        backend_signal: backend_signal(fault) as u8,
        ..Rule::zeroed()
    }
}

/// Whether the message that trips the fault still reaches its receiver.
pub fn spares_trigger(fault: &Fault) -> bool {
    let when = fault.trigger.when;
    !fault.trigger.counts_bytes()
        && matches!(when, When::Idle | When::InFlight | When::InTransaction)
}

/// Whether it has a meaning on a Unix socket, which loses no packets and takes no forged ones.
pub fn works_on_unix_sockets(fault: &Fault) -> bool {
    let kind = &fault.kind;
    kind.is_act() || matches!(kind, Kind::Reset | Kind::Close | Kind::Orphan | Kind::Stall)
}

pub fn needs_plaintext(fault: &Fault) -> bool {
    fault.kind.needs_plaintext() && !answers_login(fault) || fault.trigger.request_line().is_some()
}

/// Whether it answers the StartupMessage with a FATAL, as a server does that takes no clients.
pub fn answers_login(fault: &Fault) -> bool {
    fault.trigger.when == When::Login && sends_fatal(fault)
}

pub fn sends_fatal(fault: &Fault) -> bool {
    matches!(behaviour(fault), Behaviour::End(ending) if ending.message().is_some())
}

pub fn stops_backends(fault: &Fault) -> bool {
    backend_signal(fault) == libc::SIGSTOP
}

/// A probe on the server reads a request only once the backend has it. To withhold it even so,
/// a backend that is to lose its connection is terminated, and one that is to live is stopped.
fn backend_signal(fault: &Fault) -> i32 {
    let withholds_request = matches!(
        fault.trigger.when,
        When::BeforeStatement | When::BeforeCommit | When::Cancel
    );
    match behaviour(fault) {
        _ if !withholds_request || fault.kind == Kind::Refuse => 0,
        // A server does not shut down while one of its backends is stopped.
        Behaviour::OnServer(act) if act.takes_server_down() => libc::SIGTERM,
        Behaviour::OnServer(_) => libc::SIGSTOP,
        Behaviour::End(ending) if ending.remains() != Remains::Server => libc::SIGTERM,
        Behaviour::End(_) => libc::SIGSTOP,
        Behaviour::Drop { direction, chance }
            if direction != Direction::Reply && chance == Chance::CERTAIN =>
        {
            libc::SIGSTOP
        }
        _ => 0,
    }
}

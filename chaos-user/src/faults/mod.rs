//! What each kind of fault does, and when. Nothing here does I/O.
//!
//! A kind is one file that implements [`Behaviour`], and one line in [`behaviour`].

mod bandwidth;
mod blackhole;
mod close;
mod corrupt;
mod cut;
mod error;
mod http_error;
mod latency;
mod loss;
pub mod matchers;
mod orphan;
mod reset;
mod rule;
mod schedule;
mod stall;
mod tripwire;
mod vanish;

use std::time::Duration;

use chaos_ebpf::Chance;

pub use cut::{Cut, Ending, Forgery, Remains, Side};
pub use rule::{Pattern, needs_plaintext, rule_for, sends_fatal, spares_trigger, stops_backends};
pub use schedule::{Schedule, Step};

use crate::experiment::{Direction, ErrorCode, Fault, Kind};

pub enum Behaviour {
    /// The kernel holds the connection, and user space ends it.
    End(Box<dyn Ending>),
    /// The kernel drops packets by itself.
    Drop {
        direction: Direction,
        chance: Chance,
    },
    /// The kernel takes the reply off the wire, and user space delivers it.
    Relay(Box<dyn Relay>),
    /// The kernel has no part in it: user space does it to processes or to the server.
    Act,
}

/// What happens to a reply's bytes between the wire and the agent.
pub trait Relay {
    /// When to deliver `bytes`, which it may alter; `None` for when the fault lifts. They may
    /// leave no sooner than `ready`, and the bytes before them leave at `previous`.
    fn carry(
        &self,
        bytes: &mut [u8],
        ready: Duration,
        previous: Duration,
        random: &mut fastrand::Rng,
    ) -> Option<Duration>;

    /// The most bytes to deliver in one go.
    fn burst(&self) -> usize {
        usize::MAX
    }
}

pub fn behaviour(fault: &Fault) -> Behaviour {
    match fault.kind {
        Kind::Reset | Kind::Refuse => Behaviour::End(Box::new(reset::Reset)),
        Kind::Close => Behaviour::End(Box::new(close::Close)),
        Kind::Orphan => Behaviour::End(Box::new(orphan::Orphan)),
        Kind::Vanish => Behaviour::End(Box::new(vanish::Vanish)),
        Kind::Error {
            ref code,
            ref message,
        } => Behaviour::End(match code {
            ErrorCode::Sqlstate(sqlstate) => Box::new(error::Fatal::new(sqlstate, message)),
            ErrorCode::Status(status) => Box::new(http_error::HttpError::new(*status, message)),
        }),
        Kind::Blackhole { direction } => blackhole::behaviour(direction),
        Kind::Loss { percent, direction } => loss::behaviour(percent, direction),
        Kind::Stall => Behaviour::Relay(Box::new(stall::Stall)),
        Kind::Latency { delay, jitter } => {
            Behaviour::Relay(Box::new(latency::Latency { delay, jitter }))
        }
        Kind::Bandwidth { bytes_per_second } => {
            Behaviour::Relay(Box::new(bandwidth::Bandwidth { bytes_per_second }))
        }
        Kind::Corrupt => Behaviour::Relay(Box::new(corrupt::Corrupt)),
        Kind::Kill { .. } | Kind::Freeze { .. } => tripwire::behaviour(fault),
        Kind::Throttle { .. }
        | Kind::Memory { .. }
        | Kind::Terminate
        | Kind::Restart { .. }
        | Kind::Exhaust
        | Kind::Command { .. } => Behaviour::Act,
    }
}

//! What a kind of fault asks of the kernel and of user space. Nothing here does I/O.

use std::time::Duration;

use chaos_ebpf::Chance;

use super::{Direction, Ending};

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

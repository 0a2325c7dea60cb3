//! `blackhole`: every packet is dropped, acknowledgments too, so TCP's own timeouts fire.

use chaos_ebpf::Chance;

use super::Behaviour;
use crate::experiment::Direction;

pub fn behaviour(direction: Direction) -> Behaviour {
    Behaviour::Drop {
        direction,
        chance: Chance::CERTAIN,
    }
}

//! `loss`: each packet is dropped by chance.

use chaos_ebpf::Chance;

use super::Behaviour;
use crate::experiment::Direction;

pub fn behaviour(percent: f64, direction: Direction) -> Behaviour {
    Behaviour::Drop {
        direction,
        chance: Chance::of(percent / 100.0),
    }
}

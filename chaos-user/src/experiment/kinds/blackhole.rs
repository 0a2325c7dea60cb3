//! `blackhole`: every packet is dropped, acknowledgments too, so TCP's own timeouts fire.

use chaos_ebpf::Chance;

use super::*;
use crate::experiment::words::Word;

#[rustfmt::skip]
pub const DIRECTION: Key =
    key("direction", Shape::Choice(Direction::names), "Which packets are lost: {choices}.")
        .default("both").flag(Group::Kind, "WAY", "blackhole, loss: {choices} [default: {default}]");

impl Keys for Blackhole {
    const KEYS: &[Key] = &[DIRECTION];

    fn read(section: &Section) -> Option<Self> {
        let direction = section.get_or_default("direction", values::variant("direction"));
        Some(Self { direction })
    }
}

impl Definition for Blackhole {
    fn properties(self: Box<Self>) -> (Behaviour, Lifetime, Symptom) {
        let (direction, chance) = (self.direction, Chance::CERTAIN);
        (
            Behaviour::Drop { direction, chance },
            UntilLifted,
            NoPackets,
        )
    }

    fn details(&self) -> String {
        match self.direction {
            Direction::Both => String::new(),
            Direction::Request => " of requests".into(),
            Direction::Reply => " of replies".into(),
        }
    }
}

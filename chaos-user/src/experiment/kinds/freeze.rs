//! `freeze`: the processes stand still, by their cgroup's freezer.

use super::*;

#[rustfmt::skip]
pub const LISTENER: Key = key("listener", Shape::PORT, "A TCP port. Whoever listens on it is hit.")
    .otherwise("the target").flag(Group::Kind, "PORT", "kill, freeze: hit whoever listens on this TCP port, in place of the target");

impl Keys for Freeze {
    const KEYS: &[Key] = &[LISTENER];

    fn read(section: &Section) -> Option<Self> {
        let listener = section.get("listener", |node| values::integer(node, 1..=u16::MAX));
        Some(Self { listener })
    }
}

impl Definition for Freeze {
    fn properties(self: Box<Self>) -> (Behaviour, Lifetime, Symptom) {
        (
            Behaviour::OnProcesses(ProcessAct::Freeze),
            UntilLifted,
            Halt,
        )
    }

    fn listener(&self) -> Option<u16> {
        self.listener
    }
}

//! `kill` and `freeze` with a trigger: what the kernel does to the connection that trips them, so
//! that nothing gets through while user space turns to the process.

use crate::experiment::{Behaviour, Direction, Fault, Kind};

pub fn behaviour(fault: &Fault) -> Behaviour {
    if fault.is_timed_act() && fault.kind.kills() {
        // Only for a connection on which another fault is withholding a message.
        Kind::Reset.behaviour()
    } else if fault.is_timed_act() {
        fault.kind.behaviour()
    } else if fault.kind.kills() {
        // The agent's end is reset only after the signal, or it could act on the error first.
        Kind::Vanish.behaviour()
    } else if fault.trigger.withholds_reply() {
        // Unlike a dropped reply, a held one arrives as soon as the process is thawed.
        Kind::Stall.behaviour()
    } else {
        let direction = Direction::Request;
        Kind::Blackhole { direction }.behaviour()
    }
}

//! `kill` and `freeze` with a trigger: what the kernel does to the connection that trips them, so
//! that nothing gets through while user space turns to the process.

use super::{Behaviour, Blackhole, Definition, Reset, Stall, Vanish};
use crate::experiment::{Direction, Fault, When};

pub fn behaviour(fault: &Fault) -> Behaviour {
    let withholds_reply = fault.trigger.after_bytes.is_some()
        || matches!(
            fault.trigger.when,
            When::InFlight | When::AfterStatement | When::AfterCommit
        );
    if fault.is_timed_act() && fault.kind.kills() {
        // Only for a connection on which another fault is withholding a message.
        Reset {}.behaviour(fault)
    } else if fault.is_timed_act() {
        Behaviour::Act
    } else if fault.kind.kills() {
        // The agent's end is reset only after the signal, or it could act on the error first.
        Vanish {}.behaviour(fault)
    } else if withholds_reply {
        // Unlike a dropped reply, a held one arrives as soon as the process is thawed.
        Stall {}.behaviour(fault)
    } else {
        let direction = Direction::Request;
        Blackhole { direction }.behaviour(fault)
    }
}

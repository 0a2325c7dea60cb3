//! `exhaust`: pgchaos takes the server's free connection slots.

use super::*;

impl Definition for Exhaust {
    fn properties(self: Box<Self>) -> (Behaviour, Lifetime, Symptom) {
        (
            Behaviour::OnServer(ServerAct::HoldSlots),
            UntilLifted,
            Failure,
        )
    }

    fn needs_target() -> bool {
        false
    }
}

//! `refuse`: a reset at the first SYN.

use super::*;

impl Definition for Refuse {
    fn properties(&self) -> (Subject, Lifetime, Symptom) {
        (Subject::Connections, UntilLifted, Failure)
    }

    fn behaviour(&self, _: &Fault) -> Behaviour {
        Behaviour::End(Box::new(Reset {}))
    }
}

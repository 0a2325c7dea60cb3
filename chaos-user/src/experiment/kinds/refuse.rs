//! `refuse`: a reset at the first SYN.

use super::*;

impl Definition for Refuse {
    fn properties(self: Box<Self>) -> (Behaviour, Lifetime, Symptom) {
        (Behaviour::End(Box::new(Reset {})), UntilLifted, Failure)
    }
}

//! `refuse`: a reset at the first SYN. With a trigger, it begins when another connection trips that.

use super::*;

impl Definition for Refuse {
    fn properties(self: Box<Self>) -> (Behaviour, Lifetime, Symptom) {
        (Behaviour::End(Box::new(Reset {})), UntilLifted, Failure)
    }
}

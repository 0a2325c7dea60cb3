//! `corrupt`: replies arrive damaged, with checksums that fit, as through a faulty middlebox.

use super::*;

impl Definition for Corrupt {
    fn properties(self: Box<Self>) -> (Behaviour, Lifetime, Symptom) {
        (Behaviour::Relay(self), UntilLifted, Failure)
    }

    fn needs_plaintext(&self) -> bool {
        true
    }
}

impl Relay for Corrupt {
    fn carry(&self, bytes: &mut [u8], times: Times, random: &mut Rng) -> Option<Duration> {
        // A reply's first byte is a message's type, and none has its top bit set: so no driver
        // can miss the damage. The other byte may be anywhere, also in a value.
        if let Some((first, rest)) = bytes.split_first_mut() {
            *first ^= 0x80;
            if !rest.is_empty() {
                rest[random.usize(..rest.len())] ^= random.u8(1..);
            }
        }
        Some(times.ready)
    }
}

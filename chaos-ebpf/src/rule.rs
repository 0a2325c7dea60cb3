//! A fault, as the kernel knows it. All times are nanoseconds of `CLOCK_MONOTONIC`.

use bytemuck::{Pod, Zeroable};

use crate::code::codes;
use crate::{Chance, RunSettings};

/// Sets of rules are the bits of a `u32`.
pub const MAX_RULES: usize = 32;

/// Written by user space while the rule's bit in [`Switch::active`] is clear.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Rule {
    /// The rule's own deadline, which holds even if the lease is renewed for ever.
    pub until: u64,
    /// Takes connections opened in this span only.
    pub born_from: u64,
    pub born_before: u64,
    /// How long a firing of a lasting effect lasts.
    pub hold: u64,
    /// The least time between firings.
    pub gap: u64,
    pub seed: u64,
    /// For each match; with [`Moment::NOW`], for each connection.
    pub probability: Chance,
    /// For each packet that [`Effect::DROP`] could drop.
    pub loss: Chance,
    pub skip: u64,
    pub times: u64,
    /// One more than the bytes that pass before the fault lands, or 0.
    pub countdown: u64,
    /// For how long no packet must have passed, at [`Moment::SILENT`].
    pub idle_for: u64,
    pub effect: Effect,
    pub moment: Moment,
    /// What [`Effect::DROP`] drops, or [`Effect::PAUSE`] holds.
    pub directions: Directions,
    /// Whether the packet that trips the rule is the last to pass, not the first to be held.
    pub spares_trigger: u8,
    /// It forges or alters bytes, which TLS would only take for a broken record.
    pub needs_plaintext: u8,
    /// What keeps a backend from running a request that it has already decrypted, or 0.
    pub backend_signal: u8,
    pub counted: Counted,
    pub padding: u8,
}

impl Rule {
    /// Whether it passes every packet of a connection that was never hit, unless the framing
    /// names it.
    pub fn is_dormant(&self) -> bool {
        let is_swept = self.moment == Moment::NOW && self.effect == Effect::CUT;
        let waits_for_attempts = self.effect == Effect::REFUSE;
        self.countdown == 0 && !waits_for_attempts && (self.moment == Moment::FRAMED || is_swept)
    }
}

codes! {
    Effect {
        /// Hold the connection both ways, for user space to end it.
        CUT = 1,
        DROP = 2,
        /// Take the reply's bytes off the wire, for user space to deliver later.
        DIVERT = 3,
        /// Hold the connection's bytes while user space acts on the server.
        PAUSE = 4,
        /// Leave the connection alone, and cut those that are attempted during the rule's `hold`.
        REFUSE = 5,
    }
}

codes! {
    /// When a rule trips. The hooks tell the first four from TCP alone.
    Moment {
        NOW = 0,
        /// The first SYN.
        ATTEMPT = 1,
        /// The handshake's last ACK.
        CONNECT = 2,
        /// The first bytes sent after the handshake or a reply.
        REQUEST = 3,
        /// When the Postgres framing names the rule; on another service, as a request starts.
        FRAMED = 4,
        /// A control segment finds the connection idle.
        SILENT = 5,
    }
}

codes! {
    /// Whose bytes a countdown counts.
    Counted {
        REPLY = 0,
        REQUEST = 1,
        /// The data that is to follow the COPY that trips the rule.
        COPY = 2,
        /// That data, from a client that has not waited for the server's invitation.
        EARLY_COPY = 3,
    }
}

codes! {
    Directions {
        REQUEST = 1,
        REPLY = 2,
        BOTH = 3,
    }
}

impl Directions {
    #[inline(always)]
    pub fn include(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

/// A rule's counters, which only the kernel writes.
/// The programs see each as a [`Counter`](crate::atomic::Counter), and user space as a number.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Zeroable)]
pub struct RuleCounts<N = u64> {
    pub matches: N,
    pub firings: N,
    pub last_fired: N,
}

// SAFETY: fields of one integer type leave no padding, and any bits are valid.
unsafe impl Pod for RuleCounts {}

/// What user space rewrites to renew the lease, and to turn rules on and off in one step.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Switch {
    /// Past this time every packet passes, whatever the rules and holds say.
    pub lease_until: u64,
    /// Until this time user space can be counted on to see to a new connection that waits for its probes.
    pub attended_until: u64,
    pub active: u32,
    /// Counts the hits that user space makes by itself, which also ask for fresh answers.
    pub acts: u32,
    /// The rules for which [`Rule::is_dormant`] holds.
    pub dormant: u32,
    /// Whether the probes on a backend's reads and writes are attached, for Unix sockets.
    pub reads_unix_sockets: u32,
    /// The same in every rewriting.
    pub run: RunSettings,
}

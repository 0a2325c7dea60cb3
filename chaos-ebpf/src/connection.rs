//! What the kernel keeps for each connection to one of the run's services.

use bytemuck::{Pod, Zeroable};

use crate::code::codes;
use crate::wire::Flags;
use crate::{
    Boundary, Counted, Directions, Exchange, Login, MAX_RULES, Membership, Moment, Packet,
    SHORTEST_WELCOME, Tls, rarely,
};

/// A cut connection is held this long past its rule's deadline, so that a trigger at the last
/// moment still has its follow-up before the withheld message could get through.
pub const FOLLOW_UP_GRACE: u64 = 2_000_000_000;

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Connection {
    /// 0 for one that was open before the run.
    pub born: u64,

    pub netns_cookie: u64,
    /// Its place among the run's connections, which seeds its chances.
    pub ordinal: u64,
    pub packets_at_risk: u64,
    pub last_request: u64,
    /// Of any kind, keepalives too. Kept only in a run with an `idle_for`.
    pub last_packet: u64,
    /// The count of the run's hits when this connection last reported an answer, or a try.
    pub answered_at_hit: u64,
    pub tried_at_hit: u64,
    /// One more than the index of the rule that cut it, or 0.
    pub cut_by: u64,
    pub cut_until: u64,
    pub reply_count: Countdown,
    pub request_count: Countdown,
    pub tls: Tls,
    /// Kept only in a run with an `error` on the database.
    pub boundary: Boundary,
    /// The [`Flags::MISSES`] that have been reported, of requests and of replies, and the rules
    /// that were switched on then.
    pub missed: [Flags; 2],
    pub missed_under: u32,
    /// The rules that pause it, and have let its requests go on.
    pub resumed_requests: u32,
    pub login: Login,
    pub membership: Membership,
    pub stage: Stage,
    pub awaits_reply: u8,
    /// Requests so far, up to 255.
    pub turns: u8,
    /// A NAT in the agent's own namespace rewrites its packets.
    pub translated: u8,
    /// A rule has fired on it, now or earlier.
    pub was_hit: u8,
    /// The [`crate::Unreadable`] causes that have been reported, a bit each.
    pub reported: u8,
    /// Whether any request has been seen.
    pub has_spoken: u8,
    pub joined: Joined,
    pub service: u8,
    /// Kept only for a service other than the database.
    pub exchange: Exchange,
    /// It is cut and the server's end is gone, so what the agent still sends may leave.
    pub drains: u8,
    /// The requests that did not start as TLS does, up to 255.
    pub plain_requests: u8,
    /// The framing has seen for itself that the packets are TLS, and needs no more of them.
    pub is_opaque: u8,
    pub padding: [u8; 5],
    /// For each rule with a lasting effect, when its hold on this connection ends.
    pub held_until: [u64; MAX_RULES],
}

/// The bytes of one direction that a rule lets pass. The rule that tripped last has it.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Countdown {
    /// One more than the bytes that may yet pass, or 0.
    pub left: u64,
    /// The sequence number up to which they have been counted.
    pub to: u32,
    pub rule: u8,
    pub counted: Counted,
    pub padding: [u8; 2],
}

codes! {
    Stage {
        /// `connect` was called, and the first SYN is about to leave.
        CREATED = 0,
        CONNECTING = 1,
        OPEN = 2,
    }
}

codes! {
    /// Where in its life a connection was when the programs first saw it.
    Joined {
        AT_HANDSHAKE = 0,
        MIDWAY = 1,
        /// Midway, when its backend said that it was outside a transaction.
        IDLE = 2,
    }
}

impl Connection {
    /// One that was open before the programs were attached.
    pub fn adopted(ordinal: u64, membership: Membership, last_request: u64, awaits: bool) -> Self {
        Self {
            ordinal,
            membership,
            last_request,
            awaits_reply: awaits.into(),
            stage: Stage::OPEN,
            joined: Joined::MIDWAY,
            exchange: Exchange::SERVED,
            login: Login::OVER,
            turns: u8::MAX,
            ..Self::zeroed()
        }
    }

    /// The key of its session, given its socket's cookie.
    #[inline(always)]
    pub fn session(&self, cookie: u64) -> u64 {
        match self.tls.session {
            0 => cookie,
            of_the_agent => of_the_agent,
        }
    }

    #[inline(always)]
    pub fn is_cut(&self, now: u64) -> bool {
        self.cut_by != 0 && now < self.cut_until
    }

    #[inline(always)]
    pub fn is_cut_by_any(&self, rules: u32) -> bool {
        self.cut_by != 0 && rules >> ((self.cut_by - 1) % MAX_RULES as u64) & 1 != 0
    }

    #[inline(always)]
    pub fn is_encrypted(&self) -> bool {
        self.tls.encrypted != 0
    }

    /// Takes note of a packet that the agent sends, and names the moment that it marks.
    #[inline(always)]
    pub fn note_request(&mut self, packet: &Packet, now: u64) -> Moment {
        if rarely(self.stage == Stage::CREATED) {
            self.stage = Stage::CONNECTING;
            return Moment::ATTEMPT;
        }
        if rarely(self.stage == Stage::CONNECTING && !packet.is_syn()) {
            self.stage = Stage::OPEN;
            if packet.payload == 0 {
                return Moment::CONNECT;
            }
        }
        if packet.payload == 0 {
            return Moment::NOW;
        }
        self.last_request = now;
        self.has_spoken = 1;
        if self.awaits_reply != 0 {
            return Moment::NOW;
        }
        self.awaits_reply = 1;
        self.turns = self.turns.saturating_add(1);
        Moment::REQUEST
    }

    /// Takes note of a packet that reaches the agent.
    #[inline(always)]
    pub fn note_delivery(&mut self, packet: &Packet) {
        if packet.direction == Directions::REPLY && packet.payload != 0 {
            self.awaits_reply = 0;
        }
    }

    /// Whether a reply segment with these first and last bytes shows that the server is serving, which
    /// a handshake or a FATAL does not.
    #[inline(always)]
    pub fn is_successful_reply(&self, head: [u8; 3], tail: [u8; 6], length: u32) -> bool {
        if ends_with_ready(tail) {
            return true;
        }
        // TLS hides ReadyForQuery. The third request at the earliest is the StartupMessage; a
        // successful login is answered with more parameters than a FATAL has bytes, and even
        // SCRAM is over by the seventh.
        const APPLICATION_DATA: [u8; 3] = [0x17, 3, 3];
        head == APPLICATION_DATA
            && (self.turns >= 7 || self.turns >= 3 && length >= SHORTEST_WELCOME)
    }
}

/// Whether the last bytes of a reply are a ReadyForQuery.
#[inline(always)]
pub fn ends_with_ready(tail: [u8; 6]) -> bool {
    matches!(tail, [b'Z', 0, 0, 0, 5, b'I' | b'T' | b'E'])
}

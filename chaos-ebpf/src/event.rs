//! What the kernel tells user space, and the control segments that user space sends back.

use bytemuck::{Pod, Zeroable};

use crate::code::codes;
use crate::wire::{Committer, Flags, Text};
use crate::{Membership, Packet, Place, UprobeSite};

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Event {
    pub at: u64,
    pub cookie: u64,
    pub netns_cookie: u64,
    /// The socket's cgroup, in [`EventKind::OPENED`].
    pub cgroup: u64,
    pub ordinal: u64,
    /// Counts a rule's firings from 1; 0 where user space counts them.
    pub firing: u64,
    pub last_request: u64,
    pub ends: Ends,
    pub numbers: Numbers,
    /// The packet that caused the event.
    pub packet: Packet,
    /// In [`EventKind::OPENED`]: who connects, and the known process that it descends from.
    /// In a firing: the backend that was sent the rule's signal, if one was.
    pub pid: u32,
    pub ancestor: u32,
    /// The backend of a connection over a Unix socket, in [`EventKind::OPENED`] and
    /// [`EventKind::STOPPED`].
    pub backend: u32,
    /// In [`EventKind::SEGMENT`]: the rules that divert it. In [`EventKind::MISSED`]: those that
    /// are switched on. In [`EventKind::STOPPED`]: those that hold it, unless it is cut.
    pub rules: u32,
    /// In [`EventKind::SEGMENT`]: how many bytes follow the event, and how many of them come
    /// before the point where a counting rule landed.
    pub captured: u32,
    pub due_now: u32,
    /// Where the next message of the replies starts, if `place` is known.
    pub boundary: u32,
    /// In [`EventKind::MISSED`].
    pub missed: Flags,
    pub kind: EventKind,
    pub rule: u8,
    pub membership: Membership,
    pub awaits_reply: u8,
    pub translated: u8,
    /// Whether `packet` went on to its receiver.
    pub passed: u8,
    pub encrypted: u8,
    pub site: UprobeSite,
    /// In [`EventKind::UNREADABLE`].
    pub cause: Unreadable,
    pub service: u8,
    pub place: Place,
    /// In a firing.
    pub committer: Committer,
    /// In a firing: matches that were to be let pass share its packet.
    pub is_shared: u8,
    pub padding: [u8; 5],
}

/// A rule's [`EventKind::CUT`] or [`EventKind::TOUCHED`], with the statement that tripped it; or
/// [`EventKind::MISSED`], with the query that may have written; or [`EventKind::OPENED`], with a Unix
/// socket's path.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Firing {
    pub event: Event,
    pub statement: Text,
}

codes! {
    /// What keeps the rules from seeing a connection's traffic. Each is a bit.
    Unreadable {
        /// Reported for any TLS connection, for the rules that need plaintext on the wire.
        ENCRYPTED = 1,
        /// It is TLS, and no probe delivers its plaintext.
        NO_UPROBES = 2,
        GSSAPI = 4,
        NOT_POSTGRES = 8,
    }
}

codes! {
    EventKind {
        OPENED = 1,
        CLOSED = 2,
        /// The agent closed the descriptor of a hit connection.
        RELEASED = 3,
        /// The first request since the run's last hit.
        TRIED = 4,
        /// The first successful reply since the run's last hit.
        ANSWERED = 5,
        /// A rule with a lasting effect fired on the connection.
        TOUCHED = 6,
        /// A rule cut the connection, which now waits for user space to end it.
        CUT = 7,
        /// A control segment arrived, or a cut connection had a further packet.
        NUMBERS = 8,
        /// A diverted segment.
        SEGMENT = 9,
        UNREADABLE = 10,
        /// A rule may have missed a match.
        MISSED = 11,
        /// The pause has ended, or lets requests go on.
        RESUMED = 12,
        /// A backend on a Unix socket stops, before it can act on `packet` or send it.
        STOPPED = 13,
    }
}

/// The socket's own view of its ends. Addresses are in network order, and IPv4 is mapped into IPv6.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Ends {
    pub local: [u32; 4],
    pub remote: [u32; 4],
    pub local_port: u16,
    pub remote_port: u16,
    pub interface: u32,
}

/// From the socket's TCP state. A packet's header alone is not enough with data in flight.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Numbers {
    pub rcv_nxt: u32,
    pub snd_una: u32,
    pub snd_nxt: u32,
    pub data_segments_sent: u32,
    pub state: u32,
}

pub const TCP_ESTABLISHED: u32 = 1;
pub const TCP_SYN_SENT: u32 = 2;
pub const TCP_CLOSE_WAIT: u32 = 8;

/// What a control segment asks: a forged segment with no flags, which TCP would discard. Its
/// acknowledgment number is the run's token, and its sequence number is this value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    Report,
    Cut {
        rule: u8,
    },
    /// Trip the rule if the connection sits idle. `server_says_idle` counts only while no request
    /// has been seen.
    TripIfIdle {
        rule: u8,
        server_says_idle: bool,
    },
    /// Let the packets of a cut connection leave. TCP takes a dropped one as never sent, so until
    /// they do, no acknowledgment can free an agent that is blocked on writing. On a Unix socket,
    /// let the backend run to its end.
    Drain,
    /// End the rule's pause; or, with `keeps_replies`, let only the requests go on.
    Resume {
        rule: u8,
        keeps_replies: bool,
    },
}

impl Control {
    pub fn encode(self) -> u32 {
        match self {
            Self::Report => 0,
            Self::Drain => 0x400,
            Self::Resume {
                rule,
                keeps_replies,
            } => (5 + u32::from(keeps_replies)) << 8 | u32::from(rule),
            Self::Cut { rule } => 0x100 | u32::from(rule),
            Self::TripIfIdle {
                rule,
                server_says_idle,
            } => (2 + u32::from(server_says_idle)) << 8 | u32::from(rule),
        }
    }

    #[inline(always)]
    pub fn decode(seq: u32) -> Self {
        let rule = seq as u8 % 32;
        match seq >> 8 {
            1 => Self::Cut { rule },
            2 | 3 => Self::TripIfIdle {
                rule,
                server_says_idle: seq >> 8 == 3,
            },
            4 => Self::Drain,
            5 | 6 => Self::Resume {
                rule,
                keeps_replies: seq >> 8 == 6,
            },
            _ => Self::Report,
        }
    }
}

/// Counters of the whole run, which only the kernel writes.
/// The programs see each as a [`Counter`](crate::atomic::Counter), and user space as a number.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Zeroable)]
pub struct Totals<N = u64> {
    pub connections: N,
    pub hits: N,
    pub lost_events: N,
    /// Connections that found the table full, and so were left alone.
    pub untracked: N,
    /// Diverted segments that found their ring full. TCP sends them again.
    pub lost_segments: N,
    /// Pieces of a recording that found their ring full.
    pub lost_excerpts: N,
    /// How often a prepared statement or a portal was given a name.
    pub names: N,
    /// What the capture of calls had no room for, in its ring or its table.
    pub lost_pieces: N,
}

// SAFETY: fields of one integer type leave no padding, and any bits are valid.
unsafe impl Pod for Totals {}

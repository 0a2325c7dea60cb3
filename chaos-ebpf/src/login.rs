//! Follows a Postgres login from its packets alone, so that it needs no uprobe under TLS.

use crate::code::codes;
use crate::{Directions, Moment, PacketContext};

codes! {
    /// How far a connection's login has got.
    Login {
        /// At most a request for encryption has been sent.
        FRESH = 0,
        HANDSHAKING = 1,
        /// The StartupMessage has been sent, or is about to be.
        STARTED = 2,
        /// The server has asked for a password.
        CHALLENGED = 3,
        OVER = 4,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoginStep {
    /// The StartupMessage, or the ClientHello that comes before it.
    Startup,
    /// The client's first answer to a challenge, or the reply that lets it in without one.
    Authentication,
}

/// The reply that ends a login lists the server's parameters, and no challenge is so long.
pub const SHORTEST_WELCOME: u32 = 300;

impl Login {
    /// `head` is the start of the packet's payload.
    #[inline(always)]
    pub fn follow(&mut self, context: &PacketContext, head: [u8; 9]) -> Option<LoginStep> {
        use LoginStep::{Authentication, Startup};
        let (is_request, length) = (
            context.packet.direction == Directions::REQUEST,
            context.packet.payload,
        );
        let (next, step) = match (*self, is_request, head) {
            (Self::FRESH, true, [0, _, _, _, 0, 3, ..]) => (Self::STARTED, Some(Startup)),
            (Self::FRESH, true, [0x16, 3, ..]) => (Self::HANDSHAKING, Some(Startup)),
            (Self::HANDSHAKING, true, _) if context.moment == Moment::REQUEST => {
                (Self::STARTED, None)
            }
            (Self::CHALLENGED, true, _) => (Self::OVER, Some(Authentication)),
            (Self::STARTED | Self::CHALLENGED, false, _) => match head {
                [b'R', 0, 0, 0, 8, 0, 0, 0, 0] => (Self::OVER, Some(Authentication)),
                [b'E', ..] => (Self::OVER, None),
                // The rest of a TLS 1.2 handshake.
                [0x14 | 0x16, 3, ..] => return None,
                _ if length >= SHORTEST_WELCOME => (Self::OVER, Some(Authentication)),
                _ => (Self::CHALLENGED, None),
            },
            _ => return None,
        };
        *self = next;
        step
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::LoginStep::{Authentication, Startup};
    use super::*;
    use crate::Packet;

    const STARTUP: &[u8] = b"\0\0\0\x50\0\x03\0\0u";
    const HELLO: &[u8] = b"\x16\x03\x01";
    const DATA: &[u8] = b"\x17\x03\x03";

    /// The packets take turns, the agent's first. Gives each step with its packet's place.
    fn steps(packets: &[(&[u8], u32)]) -> Vec<(usize, LoginStep)> {
        let mut login = Login::FRESH;
        let follow = |(place, &(start, payload)): (usize, &(&[u8], u32))| {
            let mut head = [0; 9];
            head[..start.len()].copy_from_slice(start);
            let context = PacketContext {
                packet: Packet {
                    payload,
                    direction: [Directions::REQUEST, Directions::REPLY][place % 2],
                    ..Packet::zeroed()
                },
                moment: [Moment::REQUEST, Moment::NOW][place % 2],
                cookie: 1,
                now: 1,
                active: 0,
                framed: 0,
            };
            Some((place, login.follow(&context, head)?))
        };
        packets.iter().enumerate().filter_map(follow).collect()
    }

    #[test]
    fn it_lands_on_the_first_password_message_and_on_no_query() {
        let challenge = (&b"R\0\0\0\x17\0\0\0\x0a"[..], 24);
        let plain = [
            (STARTUP, 80),
            challenge,
            (b"p", 55),
            (b"R", 400),
            (b"Q", 20),
        ];
        assert_eq!(steps(&plain), [(0, Startup), (2, Authentication)]);
        let tls = [
            (HELLO, 300),
            (HELLO, 1500),
            (DATA, 90),
            (DATA, 60),
            (DATA, 99),
        ];
        assert_eq!(steps(&tls), [(0, Startup), (4, Authentication)]);
    }

    #[test]
    fn with_no_password_it_lands_on_the_reply_that_lets_the_client_in() {
        let plain = [(STARTUP, 80), (b"R\0\0\0\x08", 9), (b"Q", 20)];
        assert_eq!(steps(&plain), [(0, Startup), (1, Authentication)]);
        let tls = [
            (HELLO, 300),
            (HELLO, 1500),
            (DATA, 90),
            (DATA, 420),
            (DATA, 40),
        ];
        assert_eq!(steps(&tls), [(0, Startup), (3, Authentication)]);
    }

    #[test]
    fn a_cancel_request_is_no_login() {
        assert_eq!(steps(&[(b"\0\0\0\x10\x04\xd2\x16\x2e", 16)]), []);
    }
}

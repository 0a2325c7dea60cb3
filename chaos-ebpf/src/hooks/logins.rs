//! Names the rules that land on a login.

use aya_ebpf::bindings::__sk_buff;
use chaos_ebpf::{Connection, LoginStep, PacketContext};

use crate::activity::is_database;
use crate::global::global;
use crate::maps::setting;
use crate::{headers, report};

global! {
    pub fn follow as pgchaos_follow_login([skb] connection: Connection, context: PacketContext) {
        if !is_database(connection) || context.packet.payload == 0 {
            return None;
        }
        let head = headers::load(skb, context.packet.offset).unwrap_or_default();
        note(head, connection, context);
        Some(())
    }
}

/// `head` is the start of the packet's payload.
#[inline(always)]
pub fn note(head: [u8; 9], connection: &mut Connection, context: &mut PacketContext) {
    context.framed |= match connection.login.follow(context, head) {
        Some(LoginStep::Startup) => setting!(startup_rules),
        Some(LoginStep::Authentication) => setting!(authentication_rules),
        None => 0,
    };
}

/// Under TLS, user space answers such a login in the server's place, and so must read it.
#[inline(always)]
pub fn copy_request(skb: *mut __sk_buff, connection: &mut Connection, context: &mut PacketContext) {
    if connection.drains != 0
        && context.packet.payload != 0
        && connection.is_cut_by_any(setting!(startup_rules))
    {
        report::segment(skb, connection, context, 0, 0);
    }
}

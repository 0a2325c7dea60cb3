//! Keeps a rule that has a method or a path from the HTTP requests that lack them.

use aya_ebpf::bindings::__sk_buff;
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use chaos_ebpf::{MAX_RULES, PacketContext, RequestMatch, RequestPattern};

use crate::global::global;
use crate::headers::PayloadAt;
use crate::maps::setting;

#[map]
static REQUEST_PATTERNS: Array<RequestPattern> = Array::with_max_entries(MAX_RULES as u32, 0);

/// For a packet that starts a request in plaintext.
#[inline(always)]
pub fn keep_matching(skb: *mut __sk_buff, context: &mut PacketContext) {
    for rule in 0..setting!(rule_count) {
        if setting!(pattern_rules) >> (rule % 32) & 1 != 0 {
            keep_if_matching(skb, context, &mut RequestMatch::default(), rule);
        }
    }
}

global! {
    fn keep_if_matching as pgchaos_match_request(
        [skb] context: PacketContext, state: RequestMatch; rule
    ) {
        if setting!(pattern_rules) == 0 {
            return None;
        }
        REQUEST_PATTERNS.get(rule)?.compare(&PayloadAt(skb, context.packet.offset), state);
        context.framed &= !(u32::from(state.has_matched == 0) << (rule % 32));
        Some(())
    }
}

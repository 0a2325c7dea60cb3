//! Tells user space that a rule may have missed a match.

use chaos_ebpf::wire::Flags;
use chaos_ebpf::{Connection, Directions, EventKind, Firing, PacketContext, rarely};

use crate::global::global;
use crate::maps::{SWITCH, setting};
use crate::{framing, report};

/// Each cause is reported once for a connection, and again if another rule is switched on. While
/// none is, nothing can be missed.
#[inline(always)]
pub fn report(flags: Flags, connection: &mut Connection, context: &mut PacketContext) {
    if rarely(flags.has(Flags::MISSES)) {
        report_news(connection, context, (flags.0 & Flags::MISSES.0).into());
    }
}

global! {
    fn report_news as pgchaos_report_miss(connection: Connection, context: PacketContext; flags) {
        let active = SWITCH.get(0).filter(|_| setting!(framing) != 0)?.active;
        if active & !connection.missed_under != 0 {
            (connection.missed, connection.missed_under) = ([Flags(0); 2], active);
        }
        let [of_requests, of_replies] = &mut connection.missed;
        let told = if context.packet.direction == Directions::REQUEST { of_requests } else { of_replies };
        let news = Flags(flags as u16 & !told.0);
        if active == 0 || news == Flags(0) {
            return None;
        }
        *told |= news;

        let mut reserved = report::reserve::<Firing>()?;
        let firing = reserved.as_mut_ptr();
        let event = report::begin(firing.cast(), EventKind::MISSED, context.cookie, connection);
        (event.packet.direction, event.rules, event.missed) = (context.packet.direction, active, news);
        let call = framing::call_text(connection.session(context.cookie));
        report::copy_text(call.filter(|_| news.has(Flags::MAY_WRITE)), firing);
        reserved.submit(0);
        Some(())
    }
}

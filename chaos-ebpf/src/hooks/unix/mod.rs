//! Follows the target's connections over a Unix socket, from inside their backends.

pub mod opening;
pub mod traffic;

use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use aya_ebpf::helpers::generated::{bpf_ktime_get_ns, bpf_send_signal};
use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use bytemuck::Zeroable;
use chaos_ebpf::{
    Connection, Control, EventKind, MAX_UNIX_CONNECTIONS, Moment, Packet, PacketContext,
    UnixBackend,
};

use crate::maps::{Exclusive, SWITCH};
use crate::{control, report};

const SIGTERM: u32 = 15;
const SIGSTOP: u32 = 19;

/// By PID. A backend that is not here is never touched.
#[map]
static UNIX_BACKENDS: HashMap<u32, UnixBackend> =
    HashMap::with_max_entries(MAX_UNIX_CONNECTIONS, BPF_F_NO_PREALLOC);

/// User space runs this itself, as it has no control segment to send.
#[inline(always)]
pub fn handle_control(
    cookie: u64,
    control: Control,
    connections: &mut Exclusive<Connection>,
) -> Option<()> {
    let (connection, context) = (connections.get(&cookie)?, &mut context_of(cookie));
    control::obey(control, connection, context, |rule, connection, _| {
        if let Some(mut reserved) = report::reserve() {
            let event = report::begin(reserved.as_mut_ptr(), EventKind::CUT, cookie, connection);
            (event.rule, event.numbers.data_segments_sent) = (rule, connection.turns.into());
            reserved.submit(0);
        }
    })
}

/// With the rules that are switched on and have a meaning here, and as yet no packet.
#[inline(always)]
fn context_of(cookie: u64) -> PacketContext {
    // SAFETY: the helper takes no arguments.
    let now = unsafe { bpf_ktime_get_ns() };
    let switch = SWITCH.get(0).filter(|switch| now < switch.lease_until);
    PacketContext {
        cookie,
        now,
        packet: Packet::zeroed(),
        active: switch.map_or(0, |switch| switch.active & switch.run.unix_rules),
        moment: Moment::NOW,
        framed: 0,
    }
}

#[inline(always)]
fn current_pid() -> u32 {
    (bpf_get_current_pid_tgid() >> 32) as u32
}

/// It reaches the backend before that runs another instruction of its own.
#[inline(always)]
fn signal(signal: u32) {
    // SAFETY: the helper takes only a number.
    unsafe { bpf_send_signal(signal) };
}

//! The programs that pgchaos attaches to a cgroup: thin entry points over the library.
#![no_std]
#![no_main]

mod headers;
mod lifetime;
mod maps;
mod owner;
mod report;
mod socket;
mod traffic;

use aya_ebpf::macros::{cgroup_skb, cgroup_sock, sock_ops};
use aya_ebpf::programs::{SkBuffContext, SockContext, SockOpsContext};
use chaos_ebpf::Directions;

const ALLOW: i32 = 1;

#[cgroup_skb(egress)]
fn pgchaos_egress(context: SkBuffContext) -> i32 {
    traffic::passes(&context, Directions::REQUEST).into()
}

#[cgroup_skb(ingress)]
fn pgchaos_ingress(context: SkBuffContext) -> i32 {
    traffic::passes(&context, Directions::REPLY).into()
}

#[sock_ops]
fn pgchaos_state(context: SockOpsContext) -> u32 {
    lifetime::follow_state(&context);
    ALLOW as u32
}

#[cgroup_sock(sock_release)]
fn pgchaos_release(context: SockContext) -> i32 {
    lifetime::note_release(&context);
    ALLOW
}

/// The helpers that read the current task are open only to GPL-compatible programs.
// SAFETY: the loader reads this section by name, and no other symbol has this one.
#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

/// The verifier refuses a program that could get here.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}

//! The programs that pgchaos attaches to cgroups and to TLS functions: thin entry points over the library.
#![no_std]
#![no_main]

mod activity;
mod agent_probes;
mod boundaries;
mod framing;
mod global;
mod headers;
mod lifetime;
mod maps;
mod memory;
mod misses;
mod orders;
mod owner;
mod reading;
mod report;
mod rules;
mod server_probes;
mod socket;
mod traffic;
mod transcript;

use aya_ebpf::macros::{cgroup_skb, cgroup_sock, sock_ops, uprobe, uretprobe};
use aya_ebpf::programs::{
    ProbeContext, RetProbeContext, SkBuffContext, SockContext, SockOpsContext,
};
use chaos_ebpf::Directions;

use crate::agent_probes::Call;
use crate::memory::Registers;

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

#[uprobe]
fn pgchaos_server_opens(context: ProbeContext) {
    server_probes::before_handshake(Registers::of(&context));
}

#[uprobe]
fn pgchaos_server_reads(context: ProbeContext) {
    server_probes::before_read(Registers::of(&context));
}

#[uretprobe]
fn pgchaos_server_has_read(context: RetProbeContext) {
    server_probes::after_read(Registers::of(&context));
}

#[uprobe]
fn pgchaos_server_writes(context: ProbeContext) {
    server_probes::before_write(Registers::of(&context));
}

#[uprobe]
fn pgchaos_agent_reads(context: ProbeContext) {
    agent_probes::before_read(Registers::of(&context), Call::Plain);
}

#[uprobe]
fn pgchaos_agent_reads_ex(context: ProbeContext) {
    agent_probes::before_read(Registers::of(&context), Call::Extended);
}

#[uprobe]
fn pgchaos_agent_writes(context: ProbeContext) {
    agent_probes::before_write(Registers::of(&context));
}

#[uprobe]
fn pgchaos_agent_encrypts(context: ProbeContext) {
    agent_probes::before_record(Registers::of(&context));
}

#[uretprobe]
fn pgchaos_agent_has_written(context: RetProbeContext) {
    agent_probes::after_write(Registers::of(&context));
}

#[uretprobe]
fn pgchaos_agent_has_read(context: RetProbeContext) {
    agent_probes::after_read(Registers::of(&context));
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

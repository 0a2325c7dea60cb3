//! The programs that pgchaos attaches to cgroups and to TLS functions: thin entry points over the library.
#![no_std]
#![no_main]
#![feature(asm_experimental_arch)]

mod activity;
mod agent_uprobes;
mod boundaries;
mod calls;
mod control;
mod framing;
mod global;
mod headers;
mod lifetime;
mod logins;
mod maps;
mod memory;
mod misses;
mod owner;
mod registers;
mod report;
mod request_lines;
mod rules;
mod server_uprobes;
mod socket;
mod traffic;
mod transcript;
mod triggers;
mod unix;

use aya_ebpf::macros::{
    cgroup_skb, cgroup_sock, cgroup_sock_addr, raw_tracepoint, sock_ops, uprobe, uretprobe,
};
use aya_ebpf::programs::{
    ProbeContext, RawTracePointContext, RetProbeContext, SkBuffContext, SockAddrContext,
    SockContext, SockOpsContext,
};
use chaos_ebpf::{Control, Directions};

use crate::agent_uprobes::openssl::{self, Call};
use crate::agent_uprobes::{go, rustls};
use crate::maps::Access;
use crate::registers::Registers;

const ALLOW: i32 = 1;

/// Defines the entry points, and gives each run of one its [`Access`].
macro_rules! programs {
    ($(
        #[$($kind:tt)+]
        fn $name:ident($context:ident: $of:ident, $access:pat) $(-> $result:ident)? $body:block
    )+) => {$(
        #[$($kind)+]
        fn $name($context: $of) $(-> $result)? {
            // SAFETY: only the kernel calls an entry point, so the program holds no reference yet.
            let $access = &mut unsafe { Access::new() };
            $body
        }
    )+};
}

programs! {
    #[cgroup_skb(egress)]
    fn pgchaos_egress(context: SkBuffContext, access) -> i32 {
        traffic::passes(&context, Directions::REQUEST, &mut access.connections).into()
    }

    #[cgroup_skb(ingress)]
    fn pgchaos_ingress(context: SkBuffContext, access) -> i32 {
        traffic::passes(&context, Directions::REPLY, &mut access.connections).into()
    }

    #[sock_ops]
    fn pgchaos_state(context: SockOpsContext, access) -> u32 {
        lifetime::follow_state(&context, &mut access.connections);
        ALLOW as u32
    }

    #[cgroup_sock(sock_release)]
    fn pgchaos_release(context: SockContext, access) -> i32 {
        lifetime::note_release(&context, &mut access.connections);
        ALLOW
    }

    #[uprobe]
    fn pgchaos_server_opens(context: ProbeContext, access) {
        server_uprobes::before_handshake(Registers::of(&context), access);
    }

    #[uprobe]
    fn pgchaos_server_reads(context: ProbeContext, access) {
        server_uprobes::before_read(Registers::of(&context), access);
    }

    #[uretprobe]
    fn pgchaos_server_has_read(context: RetProbeContext, access) {
        server_uprobes::after_read(Registers::of(&context), access);
    }

    #[uprobe]
    fn pgchaos_server_writes(context: ProbeContext, access) {
        server_uprobes::before_write(Registers::of(&context), access);
    }

    #[uprobe]
    fn pgchaos_agent_reads(context: ProbeContext, _) {
        openssl::before_read(Registers::of(&context), Call::Plain);
    }

    #[uprobe]
    fn pgchaos_agent_reads_ex(context: ProbeContext, _) {
        openssl::before_read(Registers::of(&context), Call::Extended);
    }

    #[uprobe]
    fn pgchaos_agent_writes(context: ProbeContext, _) {
        openssl::before_write(Registers::of(&context));
    }

    #[uprobe]
    fn pgchaos_agent_encrypts(context: ProbeContext, access) {
        openssl::before_record(Registers::of(&context), access);
    }

    #[uretprobe]
    fn pgchaos_agent_has_written(context: RetProbeContext, access) {
        openssl::after_write(Registers::of(&context), access);
    }

    #[uretprobe]
    fn pgchaos_agent_has_read(context: RetProbeContext, access) {
        openssl::after_read(Registers::of(&context), access);
    }

    #[uprobe]
    fn pgchaos_go_encrypts(context: ProbeContext, _) {
        go::before_encrypt(Registers::of(&context));
    }

    #[uprobe]
    fn pgchaos_go_has_encrypted(context: ProbeContext, access) {
        go::after_encrypt(Registers::of(&context), access);
    }

    #[uprobe]
    fn pgchaos_go_decrypts(context: ProbeContext, access) {
        go::before_decrypt(Registers::of(&context), access);
    }

    #[uprobe]
    fn pgchaos_go_has_decrypted(context: ProbeContext, access) {
        go::after_decrypt(Registers::of(&context), access);
    }

    #[uprobe]
    fn pgchaos_rustls_encrypts(context: ProbeContext, _) {
        rustls::before_encrypt(Registers::of(&context));
    }

    #[uretprobe]
    fn pgchaos_rustls_has_encrypted(_context: RetProbeContext, access) {
        rustls::after_encrypt(access);
    }

    #[uprobe]
    fn pgchaos_rustls_decrypts(context: ProbeContext, access) {
        rustls::before_decrypt(Registers::of(&context), access);
    }

    #[uretprobe]
    fn pgchaos_rustls_has_decrypted(_context: RetProbeContext, access) {
        rustls::after_decrypt(access);
    }

    #[uprobe]
    fn pgchaos_unix_opens(_context: ProbeContext, access) {
        unix::opening::before_session(&mut access.connections);
    }

    #[uprobe]
    fn pgchaos_unix_reads(context: ProbeContext, access) {
        unix::traffic::before_read(Registers::of(&context), access);
    }

    #[uretprobe]
    fn pgchaos_unix_has_read(context: RetProbeContext, access) {
        unix::traffic::after_read(Registers::of(&context), access);
    }

    #[uprobe]
    fn pgchaos_unix_writes(context: ProbeContext, access) {
        unix::traffic::before_write(Registers::of(&context), access);
    }

    #[uprobe]
    fn pgchaos_unix_exits(_context: ProbeContext, access) {
        unix::traffic::before_exit(access);
    }

    #[raw_tracepoint]
    fn pgchaos_unix_control(context: RawTracePointContext, access) {
        let control = Control::decode(context.arg::<u64>(1) as u32);
        unix::handle_control(context.arg(0), control, &mut access.connections);
    }

    #[cgroup_skb(egress)]
    fn pgchaos_calls_egress(context: SkBuffContext, access) -> i32 {
        calls::sockets::passes(context.skb.skb, &mut access.connections).into()
    }

    #[cgroup_sock_addr(connect4)]
    fn pgchaos_calls_connect4(context: SockAddrContext, _) -> i32 {
        calls::sockets::note_attempt::<false>(context.sock_addr);
        ALLOW
    }

    #[cgroup_sock_addr(connect6)]
    fn pgchaos_calls_connect6(context: SockAddrContext, _) -> i32 {
        calls::sockets::note_attempt::<true>(context.sock_addr);
        ALLOW
    }

    #[cgroup_sock(sock_release)]
    fn pgchaos_calls_release(context: SockContext, _) -> i32 {
        calls::sockets::note_release(context.sock);
        ALLOW
    }

    #[uprobe]
    fn pgchaos_calls_writes(context: ProbeContext, _) {
        calls::openssl::before_write(Registers::of(&context));
    }

    #[uprobe]
    fn pgchaos_calls_encrypts(context: ProbeContext, _) {
        calls::openssl::before_record(Registers::of(&context));
    }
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

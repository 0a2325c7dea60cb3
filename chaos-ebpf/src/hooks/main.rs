#![no_std]
#![no_main]

#[aya_ebpf::macros::cgroup_skb(egress)]
fn egress(_: aya_ebpf::programs::SkBuffContext) -> i32 {
    1
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}

//! The two places that the kernel reads a connection's bytes from.

use aya_ebpf::bindings::__sk_buff;
use aya_ebpf::helpers::generated::{bpf_probe_read_user, bpf_skb_load_bytes};
use chaos_ebpf::wire::{Source, WINDOW, Window};

pub struct Packet(pub *mut __sk_buff);

impl Source for Packet {
    #[inline(always)]
    fn read(&self, offset: u32, len: u32, window: &mut Window) -> bool {
        // SAFETY: the packet is the program's context, and the length fits the window.
        unsafe {
            bpf_skb_load_bytes(
                self.0.cast(),
                offset,
                window.as_mut_ptr().cast(),
                bounded(len),
            ) == 0
        }
    }
}

/// An address in the current process.
pub struct UserMemory(pub u64);

impl Source for UserMemory {
    #[inline(always)]
    fn read(&self, offset: u32, len: u32, window: &mut Window) -> bool {
        let address = self.0.wrapping_add(offset.into()) as *const _;
        // SAFETY: the helper checks the address, and the length fits the window.
        unsafe { bpf_probe_read_user(window.as_mut_ptr().cast(), bounded(len), address) == 0 }
    }
}

/// The same length, in a form that the verifier can see is from 1 to [`WINDOW`].
#[inline(always)]
fn bounded(len: u32) -> u32 {
    // SAFETY: it is a reference. The load hides what the compiler knows, or it would drop the mask.
    let len = unsafe { core::ptr::read_volatile(&len) };
    len.wrapping_sub(1) % WINDOW as u32 + 1
}
